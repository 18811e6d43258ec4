"""The spelling of options on a magic's line. It is the inverse of `reading`."""

from __future__ import annotations

from collections.abc import Mapping


def spelling(value: object) -> str:
    """A value as it is typed on a magic's line."""
    if value is None:
        return "auto"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) and value.is_integer() else str(value)


def quoted(text: str) -> str:
    """The text, in quotes if a magic's line needs them."""
    if text and not any(mark in text for mark in " (){}'\"#"):
        return text
    return f"'{text}'" if '"' in text else f'"{text}"'


def spelt_out(options: Mapping[str, object]) -> list[str]:
    """Each option as `name=value`."""
    return [f"{name}={quoted(spelling(value))}" for name, value in options.items()]
