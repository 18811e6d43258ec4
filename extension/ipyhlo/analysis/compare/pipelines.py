"""Two pass pipelines side by side: the first pass at which they part, and the passes behind a gap in op counts."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

from ipyhlo.analysis.attribution import search
from ipyhlo.compilation import Compilation
from ipyhlo.ir.diff.diff import Diff
from ipyhlo.programs.dumps.replay import ALL_PASSES, NOT_DUMPED
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Stage
from ipyhlo.steps.node import Node
from ipyhlo.steps.snapshot import Snapshot


def differ(a: Snapshot | None, b: Snapshot | None) -> bool:
    return a != b and (a is None or b is None or bool(Diff(a.listing, b.listing)))


def has_every_pass(compilation: Compilation) -> bool:
    result = compilation.stage(HLO)
    return result.initial is not None and not any(node.name in (NOT_DUMPED, ALL_PASSES) for node in result.nodes)


def first_unshared_pass(a: Compilation, b: Compilation, stage: Stage) -> str:
    """A pass that only tidies is named only if there is no other."""
    steps = [c.stage(stage).steps for c in (a, b)]
    shared = {step.name for step in steps[0]} & {step.name for step in steps[1]}
    for counts in (_rewrites, lambda step: step.changed):
        for x, y in itertools.zip_longest(*(filter(counts, each) for each in steps)):
            if x is None or y is None or x.name != y.name or differ(x.after, y.after):
                names = list(dict.fromkeys(step.name for step in (x, y) if step))
                return " or ".join([name for name in names if name not in shared] or names)
    return "its start"


def _rewrites(step: Node) -> bool:
    """Whether a step does more than reorder ops, rename them, and drop spare constants."""
    if not step.changed:
        return False
    if any(search.kind(name) != "constant" for name in step.op_changes):
        return True
    diff = Diff(step.before.listing, step.after.listing)
    return bool(diff.added or diff.modified or diff.moved)


def op_counts(a: Compilation, b: Compilation, stage: Stage) -> dict[str, tuple[int, int]]:
    x, y = a.final(stage).op_counts, b.final(stage).op_counts
    pairs = {name: (x.get(name, 0), y.get(name, 0)) for name in sorted({*x, *y}) if x.get(name) != y.get(name)}
    return dict(sorted(pairs.items(), key=lambda item: -abs(item[1][0] - item[1][1])))


def gaps(a: Compilation, b: Compilation, stage: Stage) -> str:
    if not all(c.stage(stage).final for c in (a, b)):
        return ""
    counts = [(name, pair) for name, pair in op_counts(a, b, stage).items() if name not in ("parameter", "constant")]
    shown = sorted(counts, key=lambda item: all(item[1]))[:6]  # first, ops that one side lacks
    return "a and b have " + ", ".join(f"{x} and {y} {name}" for name, (x, y) in shown) if shown else ""


def after_xla(a: Compilation, b: Compilation) -> Iterator[str]:
    if said := gaps(a, b, HLO):
        yield f"After XLA, {said}."
        is_alike = a.target.platform == b.target.platform  # or they share few passes
        if is_alike and has_every_pass(a) and has_every_pass(b):
            yield from passes_behind_gaps(a, b)


def passes_behind_gaps(a: Compilation, b: Compilation) -> Iterator[str]:
    """Ops of which XLA received as many on both sides, and that a pass then removed more of on one side."""
    initial = [c.stage(HLO).initial for c in (a, b)]
    for op in list(op_counts(a, b, HLO))[:8]:
        if op in ("parameter", "constant", "broadcast") or len({s.op_counts.get(op) for s in initial if s}) > 1:
            continue
        removed = [_removed_by_pass(compilation, op) for compilation in (a, b)]
        name = max({**removed[0], **removed[1]}, key=lambda n: abs(removed[0][n] - removed[1][n]), default=None)
        if name and removed[0][name] != removed[1][name]:
            yield f"{name} removes {removed[0][name]} {op} ops in a, and {removed[1][name]} in b."


def _removed_by_pass(compilation: Compilation, op: str) -> Counter[str]:
    removed: Counter[str] = Counter()
    for step in search.find(compilation, op, only=HLO):
        removed[step.name] -= search.change(step, op)
    return Counter({name: number for name, number in removed.items() if number > 0})
