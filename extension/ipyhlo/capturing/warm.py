"""Explain a cache miss of a function that was compiled before the capture began, from what JAX's caches hold."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from ipyhlo.analysis.compare import call_changes
from ipyhlo.jax_private.compiles import Trace
from ipyhlo.programs import describing
from ipyhlo.stored.call_facts import Facts

_WARM = "It was already compiled before this block."
_UNSEEN = "What has changed since is out of sight: it may be a static value, the tree structure, or a placement."
_START_EARLIER = "To learn which, put one capture around both its first call and this one."


def reason(facts: Facts, paths: Sequence[str], traces: Sequence[Trace]) -> tuple[str, list[str]]:
    """The changes and the cures. `paths` are those of the call's arrays, and one of the `traces` is its own."""
    if not traces:
        return "", []
    comparable = [trace for trace in traces if len(trace.avals) == len(paths) and facts.arrays.keys() >= set(paths)]
    found = sorted((call_changes.between(_as_then(facts, paths, trace), facts) for trace in comparable), key=len)
    if len(found) < 2 or not (changes := found[1]):
        return f"{_WARM} {_UNSEEN}", [_START_EARLIER]
    return " ".join([_WARM, *call_changes.sentences(changes)]), call_changes.cures(changes)


def _as_then(facts: Facts, paths: Sequence[str], trace: Trace) -> Facts:
    arrays = {path: describing.retyped(facts.arrays[path], aval) for path, aval in zip(paths, trace.avals)}
    return msgspec.structs.replace(facts, arrays=facts.arrays | arrays, settings=trace.settings)
