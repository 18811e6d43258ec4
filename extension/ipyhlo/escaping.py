"""Escaping of control characters, so that a name from someone else's file cannot steer the terminal."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import ParamSpec

P = ParamSpec("P")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """With each control character but the tab and the line feed spelt out, as in \\x1b."""
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def printable(function: Callable[P, str]) -> Callable[P, str]:
    """For a summary, a repr or a str that may hold a name."""
    return functools.wraps(function)(lambda *args, **kwargs: harmless(function(*args, **kwargs)))
