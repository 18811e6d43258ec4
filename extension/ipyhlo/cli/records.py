"""Results as --json gives them. docs/reference/command.md lists these fields."""

from __future__ import annotations

from typing import Any

from ipyhlo.capturing.compiles import Compile, Compiles
from ipyhlo.ir.model import Source
from ipyhlo.steps.result import Failure


def of(value: object, *names: str) -> dict[str, Any]:
    """Some of its public attributes, under their own names."""
    return {name: _plain(getattr(value, name)) for name in names}


def _plain(value: object) -> object:
    if isinstance(value, Source):
        return of(value, "file", "line", "text")
    return failure(value) if isinstance(value, Failure) else value


def failure(value: Failure | None) -> dict[str, Any] | None:
    return of(value, "pass_name", "message", "stage") if value else None


def _compile(each: Compile) -> dict[str, Any]:
    times, kinds = ("seconds", "trace_seconds"), ("is_eager", "is_cache_hit")
    return of(each, "number", "name", "source", *times, "reason", "since", *kinds, "failure", "calls", "device_seconds")


def capture(compiles: Compiles) -> dict[str, Any]:
    return of(compiles, "summary", "seconds", "idle_seconds") | {"compiles": list(map(_compile, compiles))}
