"""Print a jaxpr, and find the user's call stack for each equation in the text."""

from __future__ import annotations

import bisect
import collections
import functools
from typing import Any

from ipyhlo.ir.jaxpr import equations
from ipyhlo.ir.model import Source, innermost_user_frame
from ipyhlo.jax_private import jaxprs
from ipyhlo.steps.snapshot import Snapshot

_Stack = tuple[jaxprs.Frame, ...]  # innermost first


def snapshot(jaxpr: Any) -> Snapshot:
    """The text with each equation's source. JAX's own comments lack callers, and point into libraries such as Flax."""
    text, spans = jaxprs.printed(jaxpr)
    stacks = _whole_stacks(jaxpr)
    source_of = functools.cache(lambda stack: innermost_user_frame(Source(*frame) for frame in stack))

    def source_at(offset: int) -> Source | None:
        at = bisect.bisect(spans, offset, key=lambda span: span[0]) - 1
        return source_of(stacks.get(id(spans[at][2]), ())) if at >= 0 and offset < spans[at][1] else None

    located = jaxpr.pretty_print(source_info=True, use_color=False)
    return Snapshot.of_jaxpr(text, located, list(map(source_at, equations(text))))


def _whole_stacks(jaxpr: Any) -> dict[int, _Stack]:
    """Each equation's whole call stack, by the id of its traceback.

    A traceback ends where the trace of its own jaxpr began, and the equation that holds that jaxpr has the rest. If
    several equations hold it, only the frames that they share are known.
    """
    holders: dict[int, list[tuple[Any, Any]]] = collections.defaultdict(list)
    for outer in jaxprs.nested(jaxpr):
        for equation in outer.eqns:
            for inner in jaxprs.inside(equation):
                holders[id(inner)].append((outer, equation.source_info.traceback))
    own: dict[tuple[int, ...], _Stack] = {}
    around: dict[int, _Stack] = {}

    def stack(within: Any, traceback: Any) -> _Stack:
        if id(within) not in around:
            theirs = [stack(*holder) for holder in holders[id(within)]]
            around[id(within)] = functools.reduce(_agreed, theirs) if theirs else ()
        if (key := jaxprs.stack_key(traceback)) not in own:
            own[key] = jaxprs.frames(traceback)
        return own[key] + around[id(within)]

    stacks: dict[int, _Stack] = {}
    for within in jaxprs.nested(jaxpr):
        for traceback in (equation.source_info.traceback for equation in within.eqns):
            found = stack(within, traceback)
            stacks[id(traceback)] = _agreed(stacks.get(id(traceback), found), found)
    return stacks


def _agreed(a: _Stack, b: _Stack) -> _Stack:
    return a if a == b else a[: next((at for at, (x, y) in enumerate(zip(a, b)) if x != y), len(b))]
