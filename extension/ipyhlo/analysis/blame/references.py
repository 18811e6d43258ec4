"""What blame holds a compiled result against."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ipyhlo import activity, execution
from ipyhlo.analysis import trials
from ipyhlo.compilation import Compilation
from ipyhlo.delta_debugging import fewest
from ipyhlo.errors import CompileError
from ipyhlo.options.exclusions import Exclusion
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps.node import Node

_STRUCTURAL = (
    "layout-assignment",
    "copy-insertion",
    "flatten-call-graph",
    "shardy",
    "sharding",
    "spmd",
    "float-norm",
)
_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Reference:
    name: str  # as in "it differs from …"
    outputs: list[np.ndarray]


def is_structural(suspect: Exclusion) -> bool:
    """Without such a pass, XLA may still give a result, but not that of the program. So no reference goes without."""
    return suspect.stage == HLO.name and any(part in suspect.name for part in _STRUCTURAL)


def suspects(compilation: Compilation) -> dict[Exclusion, list[Node]]:
    """The passes that changed the program, each with its steps that did, in the order of the pipeline."""
    found: dict[Exclusion, list[Node]] = {}
    for node in (*compilation.stage(STABLEHLO).steps, *compilation.stage(HLO).steps):
        if node.changed and node.kind == "pass":
            found.setdefault(Exclusion(node.id.stage, node.name), []).append(node)
    return found


def fewest_passes(compilation: Compilation, inputs: Sequence[np.ndarray], run_seconds: float) -> Reference:
    """Once some passes are off, others find work to do. So this takes rounds."""
    timeout = trials.timeout(compilation, run_seconds)
    outputs: dict[frozenset[Exclusion], list[np.ndarray]] = {}

    def without(off: set[Exclusion]) -> Compilation:
        names = tuple(sorted(map(str, off)))
        return trials.trial(compilation, timeout=timeout, excluded_passes=names, fastmath=False, xla_flags=())

    def runs(off: set[Exclusion]) -> bool:
        with activity.prefixed(f"Compiling without {len(off)} passes"), contextlib.suppress(CompileError):
            outputs[frozenset(off)] = execution.execute(without(off), inputs, trials.patience(run_seconds)).outputs
        return frozenset(off) in outputs

    off: set[Exclusion] = set()
    needed: set[Exclusion] = set()
    for _ in range(_MOST_ROUNDS):
        if not (
            new := [each for each in suspects(without(off)) if each not in needed | off and not is_structural(each)]
        ):
            break
        everything = off | set(new)
        needed.update(fewest(new, lambda on: runs(everything.difference(on))))  # noqa: B023
        off = everything - needed
    if frozenset(off) not in outputs and not runs(off):
        raise CompileError("This IR gives no result under the default options, so there is nothing to compare it with.")
    return Reference("a compile with the fewest passes that will run", outputs[frozenset(off)])
