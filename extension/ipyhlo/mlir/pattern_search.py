"""Find the patterns that mattered in an Enzyme pass.

Patterns enable one another, so applying them one by one does not end where the pass does. Instead we shrink the pass
to a small set with the same output, and then grow that set again, each time from the pass's own input.
"""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass

from jaxlib.mlir import ir

from ipyhlo import activity
from ipyhlo.delta_debugging import fewest
from ipyhlo.mlir import pass_manager
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.pipeline import Pass, pattern_name
from ipyhlo.steps.snapshot import Snapshot

_MOST_ORDERING_RUNS = 60


@dataclass(frozen=True)
class Rewrite:
    pattern: str  # or "" for what the driver did with no pattern's help
    after: Snapshot
    seconds: float


class _Trials:
    def __init__(self, step: Pass, before: Snapshot) -> None:
        self._step = step
        self.module = pass_manager.parse(before.with_locations().blob.raw)
        with self.module.context, ir.Location.unknown():
            self._input = enzyme_opt.Input(step, self.module)
        self.results: dict[frozenset[str], tuple[Snapshot, float]] = {frozenset(): (before, 0.0)}

    def after(self, names: list[str]) -> Snapshot:
        chosen = frozenset(names)
        if chosen not in self.results:
            activity.report(f"Finding the patterns that mattered: run {len(self.results)}")
            patterns = tuple(pattern for pattern in self._step.patterns if pattern_name(pattern) in chosen)
            start = time.perf_counter()
            with self.module.context, ir.Location.unknown(), pass_manager.diagnosed():
                module, _ = self._input.run(dataclasses.replace(self._step, patterns=patterns))
                self.results[chosen] = (pass_manager.snapshot(module), time.perf_counter() - start)
        return self.results[chosen][0]

    def gives(self, names: list[str], goal: Snapshot) -> bool:
        return self.after(names).blob is goal.blob


def find(step: Pass, before: Snapshot) -> tuple[list[Rewrite], int]:
    """The rewrites in order, and how many runs of the pass it took to find them."""
    trials = _Trials(step, before)
    names = list(dict.fromkeys(map(pattern_name, step.patterns)))
    goal = trials.after(names)
    needed = fewest(_by_relevance(names, before, goal), lambda kept: trials.gives(kept, goal))
    # Enzyme's driver also folds constants and drops dead ops, and may do so when no pattern applies.
    if not needed and goal.blob is not before.blob:
        return [Rewrite("", goal, trials.results[frozenset(names)][1])], len(trials.results) - 1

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
    return rewrites, len(trials.results) - 1


def _by_relevance(names: list[str], before: Snapshot, after: Snapshot) -> list[str]:
    """Put first the patterns whose names mention this program's ops, so that the rest can be dropped in big blocks."""
    words = {word[:3] for op in (*before.op_counts, *after.op_counts) for word in op.partition(".")[2].split("_")}

    def is_about_absent_op(word: str) -> bool:
        return word in _OP_WORDS and word[:3] not in words

    return sorted(names, key=lambda name: sum(map(is_about_absent_op, name.split("_"))) > 0)


_OP_NAMES = """
    abs and broadcast cbrt ceil clamp compare complex concat concatenate conj conv convert convolution div dot dus
    dynamic exp extend fft floor gather if imag iota log max min mul neg not or pad pow power real reduce rem reshape
    reverse rotate scatter select sign slice sort sqrt sub transpose tuple while window wrap xor licm loop
"""
_OP_WORDS = frozenset(_OP_NAMES.split())
