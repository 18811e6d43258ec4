"""Which MLIR pass, and which of Enzyme's patterns in it, turned a right module into a wrong one?"""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

from ipyhlo import activity
from ipyhlo.analysis.result_check import Judge
from ipyhlo.compilation import Compilation
from ipyhlo.ir import diff
from ipyhlo.ir.model import Source
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.passes import safe_patterns
from ipyhlo.passes.pipeline import Pass, pattern_name
from ipyhlo.stages import stablehlo
from ipyhlo.stages.result import Step
from ipyhlo.worker import client

_MOST_SUSPECTS = 12


@dataclass(frozen=True)
class Culprit:
    step: Step  # a pass, or one of its rewrites
    is_pattern: bool
    source: Source | None
    remedy: dict[str, Any]  # seen to restore the result, or empty


def find(compilation: Compilation) -> Culprit:
    """For a compilation whose result is known to differ."""
    judge = Judge(compilation)
    passes = dict(zip(compilation.stage("stablehlo").steps, compilation.plan.active))
    with activity.prefixed("Finding the pass that changes the result"):
        outer = _first_wrong([step for step in passes if step.changed], judge)
        listed = compilation.plan.without_excluded_patterns(passes[outer])
        step, fault = _pattern(outer, listed, judge, compilation) or (outer, outer)
        return Culprit(step, step is not outer, _source(fault), _remedy(compilation, judge, step, outer))


def _first_wrong(steps: list[Step], judge: Judge) -> Step:
    """By bisection. The last one is wrong, and a module that XLA cannot compile counts as right."""
    low, high = 0, len(steps) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if judge.is_wrong(steps[middle]._after) else (middle + 1, high)
    return steps[high]


def _pattern(outer: Step, listed: Pass, judge: Judge, compilation: Compilation) -> tuple[Step, Step] | None:
    """The pattern's place among the rewrites, and a step in which it acts alone.

    The last pattern that a wrong result needs may only have opened the way for another. The guilty one is that which,
    alone, makes a wrong module out of the right one that the others leave.
    """

    def applying(names: set[str], module: Snapshot) -> Step:
        patterns = tuple(pattern for pattern in listed.patterns if pattern_name(pattern) in names)
        return stablehlo.apply(dataclasses.replace(listed, patterns=patterns), module, compilation.options)

    try:
        rewrites = [rewrite for rewrite in outer.rewrites() if rewrite._switchable]
    except client.Stopped:  # part of a set of patterns can crash where the whole does not
        return None
    if not rewrites:
        return None
    last = _first_wrong(rewrites, judge)
    needed = rewrites[: rewrites.index(last) + 1]
    suspects = sorted(needed, key=lambda rewrite: rewrite.name in safe_patterns.LEFT_OUT)
    for suspect in suspects[::-1][:_MOST_SUSPECTS]:
        with contextlib.suppress(client.Stopped):
            others = applying({rewrite.name for rewrite in needed} - {suspect.name}, outer._before)._after
            alone = applying({suspect.name}, others)
            if alone.changed and judge.is_wrong(others) is False and judge.is_wrong(alone._after):
                return suspect, alone
    return last, last


def _source(step: Step) -> Source | None:
    """A pattern replaces the last op of those that it matches."""
    listing = step._before.listing
    removed, _, modified, partners = diff.changes(step.diff())
    rewritten = [at for at, partner in enumerate(partners) if partner in modified]
    sources = (
        listing.own_sources[at] for at in (*reversed(removed), *rewritten) if "constant" not in listing.ops[at].name
    )
    return next(filter(None, sources), None)


def _remedy(compilation: Compilation, judge: Judge, step: Step, outer: Step) -> dict[str, Any]:
    options = compilation.options
    remedies: list[dict[str, Any]] = [
        {"excluded_passes": [*options.excluded_passes, f"stablehlo:{step.name}"]},
        {"safe_patterns": True},
        *({name: False} for name in ("no_nan", "all_finite")),
        {"excluded_passes": [*options.excluded_passes, f"stablehlo:{outer.name}"]},
    ]
    for remedy in remedies:
        mended = options.updated(remedy)
        if mended == options:
            continue
        if "excluded_passes" in remedy:  # a trial keeps the plan, and so the user's passes as they were
            trial = compilation.on_trial(options.timeout, excluded_passes=mended.excluded_passes)
        else:
            trial = Compilation(compilation.program, mended, compilation.entry, trial=True)
        if (final := trial.stage("stablehlo").final) and judge.is_wrong(final) is False:
            return remedy
    return {}
