"""The errors that users see, spelling hints for their messages, and tracebacks without ipyhlo's frames."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable
from types import TracebackType
from typing import ParamSpec, TypeVar

from ipyhlo.escaping import printable

P = ParamSpec("P")
T = TypeVar("T")
INTERRUPTED = "KeyboardInterrupt: the compile was stopped."
PACKAGES = ("ipyhlo", "ipyhlo_magics", "ipyhlo_widgets")
PACKAGE_FOLDER = os.path.dirname(__file__)


class _Printable(Exception):
    @printable
    def __str__(self) -> str:
        return super().__str__()


class OptionError(_Printable, ValueError):
    """An option's name or value is wrong, or this install cannot honour it."""


class CompileError(_Printable, RuntimeError):
    """The compiler could not produce what was asked for."""


class TimedOut(CompileError):
    """The compiler or the program ran past its time limit."""


class Cancelled(KeyboardInterrupt):
    """The user stopped a compile."""


def is_out_of_memory(message: str) -> bool:
    """XLA, CUDA and the allocators each have a spelling of their own."""
    return bool(re.search("RESOURCE_EXHAUSTED|OUT_OF_MEMORY|[Oo]ut of memory", message))


def briefly_interrupted(function: Callable[P, T]) -> Callable[P, T]:
    """An interrupt is no fault, so IPython gets a line for it, and none of our frames."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return function(*arguments, **keywords)
        except KeyboardInterrupt as error:
            error._render_traceback_ = lambda: [INTERRUPTED]  # type: ignore[attr-defined]
            raise error.with_traceback(None) from None

    return call


def _spelling(name: str) -> str:
    return name.lower().replace("-", "_")


def is_near_any(word: str, known: Iterable[str]) -> bool:
    """Whether it looks like a slip in typing one of those."""
    from rapidfuzz import fuzz

    return any(fuzz.ratio(word[:200], name, processor=_spelling) >= 80 for name in known)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space. It is empty if no name is near."""
    from rapidfuzz import fuzz, process
    from rapidfuzz.distance import OSA

    def is_near(a: str, b: str) -> bool:
        """A few keys were mistyped, or one is a part of the other."""
        short, long = sorted((a, b), key=len)
        return OSA.normalized_similarity(a, b) > 0.6 or (len(short) >= 3 and fuzz.partial_ratio(short, long) >= 90)

    def closeness(a: str, b: str, **_: object) -> float:
        return fuzz.ratio(a, b) + 0.5 * fuzz.partial_ratio(a, b)

    near = [name for name in sorted(known) if is_near(_spelling(word[:200]), _spelling(name))]
    nearest = process.extractOne(word[:200], near, scorer=closeness, processor=_spelling)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def user_frames(traceback: TracebackType | None) -> TracebackType | None:
    """The traceback without ipyhlo's frames."""
    kept = []
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in PACKAGES:
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
