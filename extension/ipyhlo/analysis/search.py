"""Which pass added or removed an op?"""

from __future__ import annotations

from ipyhlo.compilation import Compilation
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.stages.result import Step


def kind(op: str) -> str:
    """An op's name in a form common to StableHLO and HLO: stablehlo.all_gather and all-gather-start are all-gather."""
    return op.strip().lower().rpartition(".")[2].replace("_", "-").removesuffix("-start")


def count(snapshot: Snapshot, op: str) -> int:
    """A name with a dialect is taken exactly. A bare one matches in any dialect."""
    if "." in op:
        return snapshot.op_counts.get(op.strip().lower(), 0)
    return sum(number for name, number in snapshot.op_counts.items() if kind(name) == kind(op))


def find(compilation: Compilation, op: str, stages: tuple[str, ...] = ("stablehlo", "hlo")) -> list[Step]:
    stages = tuple(stage for stage in stages if stage == "stablehlo" or "." not in op)  # HLO has no dialects
    steps = (step for stage in stages for step in compilation.stage(stage).steps)
    return [step for step in steps if step.changed and count(step._before, op) != count(step._after, op)]


def last_to_add(steps: tuple[Step, ...], op: str) -> Step | None:
    return next((s for s in reversed(steps) if s.changed and count(s._after, op) > count(s._before, op)), None)
