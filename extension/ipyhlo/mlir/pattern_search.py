"""The search for the patterns that mattered in an Enzyme pass, by delta debugging.

Patterns enable one another, so applying them one by one does not end where the pass does. Instead we shrink the pass
to a small set with the same output, and then grow that set again, each time from the pass's own input.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any

from ipyhlo import activity
from ipyhlo.delta_debugging import fewest
from ipyhlo.mlir import pass_manager, surgery
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.steps.snapshot import Snapshot

_MOST_ORDERING_RUNS = 60


@dataclass(frozen=True)
class Rewrite:
    pattern: str  # or "" for what the driver did with no pattern's help
    after: Snapshot
    seconds: float


class _Trials:
    """Runs of the pass with subsets of its patterns, each made once."""

    def __init__(self, step: Pass, before: Snapshot, module: Any) -> None:
        self._step, self._names = step, frozenset(step.pattern_names)
        self._input = enzyme_opt.Input(step, module)
        self.results: dict[frozenset[str], tuple[Snapshot, float]] = {frozenset(): (before, 0.0)}

    def after(self, names: list[str]) -> Snapshot:
        chosen = frozenset(names)
        if chosen not in self.results:
            activity.report(f"Finding the patterns that mattered: run {len(self.results)}")
            fewer = self._step.without(self._names - chosen)
            start = time.perf_counter()
            module, _ = self._input.run(fewer)
            self.results[chosen] = (pass_manager.snapshot(module), time.perf_counter() - start)
        return self.results[chosen][0]


def find(step: Pass, before: Snapshot) -> tuple[list[Rewrite], int]:
    """The rewrites in order, and how many runs of the pass it took to find them."""
    with surgery.opened(before.with_locations().blob) as module:
        trials = _Trials(step, before, module)
        return _rewrites(trials, step.pattern_names, before), len(trials.results) - 1


def _rewrites(trials: _Trials, names: list[str], before: Snapshot) -> list[Rewrite]:
    goal = trials.after(names)
    needed = fewest(_by_relevance(names, before, goal), lambda kept: trials.after(kept).blob is goal.blob)
    # Enzyme's driver also folds constants and drops dead ops, and may do so when no pattern applies.
    if not needed and goal.blob is not before.blob:
        return [Rewrite("", goal, trials.results[frozenset(names)][1])]

    rewrites: list[Rewrite] = []
    chosen: list[str] = []
    budget = len(trials.results) + _MOST_ORDERING_RUNS
    while needed:
        current = trials.after(chosen).blob
        fires = (
            name for name in needed if len(trials.results) > budget or trials.after([*chosen, name]).blob != current
        )
        name = next(fires, needed[0])
        needed.remove(name)
        chosen.append(name)
        after = trials.after(chosen)
        rewrites.append(Rewrite(name, after if needed else goal, trials.results[frozenset(chosen)][1]))
    return rewrites


def _by_relevance(names: list[str], before: Snapshot, after: Snapshot) -> list[str]:
    """Put first the patterns whose names mention this program's ops, so that the rest can be dropped in big blocks."""
    words = {word[:3] for op in (*before.op_counts, *after.op_counts) for word in op.partition(".")[2].split("_")}
    absent = {word for word in _OP_WORDS if word[:3] not in words}
    return sorted(names, key=lambda name: not absent.isdisjoint(name.split("_")))


_OP_NAMES = """
    abs and broadcast cbrt ceil clamp compare complex concat concatenate conj conv convert convolution div dot dus
    dynamic exp extend fft floor gather if imag iota log max min mul neg not or pad pow power real reduce rem reshape
    reverse rotate scatter select sign slice sort sqrt sub transpose tuple while window wrap xor licm loop
"""
_OP_WORDS = frozenset(_OP_NAMES.split())
