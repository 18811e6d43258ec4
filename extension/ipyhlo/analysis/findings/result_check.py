"""A differential test of the MLIR passes and the user's HLO passes: the program runs with them and without.

It runs in the worker, on copies.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ipyhlo import activity, execution
from ipyhlo.analysis.findings.finding import Finding
from ipyhlo.analysis.numerics import distances, noise
from ipyhlo.analysis.numerics.distances import Distance
from ipyhlo.analysis.trials import patience
from ipyhlo.compilation import Compilation
from ipyhlo.escaping import printable
from ipyhlo.options.limits import Limits
from ipyhlo.runtime import running
from ipyhlo.runtime.job import Job
from ipyhlo.stages.hlo import HLO, job_for
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps.node import Node
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.worker.process import Stopped
from ipyhlo.xla import jobs

# Beyond any of these, the check waits to be asked.
MOST_OPS = 5_000
MOST_FLOPS = 10**10
MOST_BYTES = 256 << 20
MOST_SECONDS = 10.0
_Names = tuple[str, ...]
_REFUSED = Distance(unknown="XLA cannot compile what the passes made")


@dataclass(frozen=True, repr=False)
class ResultCheck:
    """What `run.check_result()` returns: whether the MLIR passes, or your HLO passes, changed the result.

    `verdict`, `reason`: "same result", "differs" or "not checked", and why.
    `distance`: how far the result is from that without the passes, if both were run.
    `waits`: whether it was left unchecked only because of its cost.
    `finding`: if the result differs, the pass at fault.
    `is_refused`: whether it was left unchecked because XLA cannot compile what the passes made.
    """

    verdict: Literal["same result", "differs", "not checked"]
    reason: str
    distance: Distance | None = None
    waits: bool = False
    finding: Finding | None = None
    is_refused: bool = False

    @printable
    def __repr__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.reason}"


def check(compilation: Compilation, asked: bool = False) -> ResultCheck:
    """Unless `asked`, a costly program is not checked, even if it has been before."""
    cheaply = compilation.once((check, False), lambda: _check(compilation, False))
    return compilation.once((check, True), lambda: _check(compilation, True)) if asked and cheaply.waits else cheaply


def _check(compilation: Compilation, asked: bool) -> ResultCheck:
    if not compilation.runs_passes:
        return ResultCheck("same result", "no MLIR pass runs.")
    lowered = compilation.stage(STABLEHLO)
    if not lowered.initial or not lowered.final:
        return ResultCheck("not checked", "an MLIR pass failed.")
    has_own = bool(compilation.options.hlo_passes)
    if has_own and (failure := compilation.stage(HLO).failure):
        return ResultCheck("not checked", f"{failure.pass_name} failed.")
    changing = {
        "the MLIR passes": lowered.final.blob is not lowered.initial.blob,
        "your HLO passes": own_steps(compilation),
    }
    if not (passes := " and ".join(name for name, has_changed in changing.items() if has_changed)):
        return ResultCheck(
            "same result", f"no {'pass of MLIR or of your own' if has_own else 'MLIR pass'} changed the program."
        )
    if obstacle := _obstacle(compilation):
        return ResultCheck("not checked", obstacle)
    if not asked and (cost := _too_costly(compilation, lowered.initial)):
        return ResultCheck("not checked", cost, waits=True)
    activity.report("Checking the result")
    try:
        judge = Judge(compilation, asked)
    except Stopped as error:
        if error.timed_out and error.while_running and not asked:
            return ResultCheck("not checked", f"it runs for over {MOST_SECONDS:g} s.", waits=True)
        return ResultCheck("not checked", f"without {passes}, the program gives no result. {error}")
    distance = judge.distance(lowered.final, compilation.options.hlo_passes)
    if distance.unknown:
        return ResultCheck("not checked", f"{distance.unknown}.", is_refused=distance is _REFUSED)
    if distance.verdict == "different":
        return ResultCheck("differs", f"{distances.extent(distance)}.", distance)
    how = "bit for bit" if distance.verdict == "identical" else "to within rounding"
    return ResultCheck("same result", f"with {passes} and without, {how}, on these arguments.", distance)


def own_steps(compilation: Compilation) -> list[Node]:
    """Those of the user's HLO passes that changed the program."""
    own = compilation.options.hlo_passes
    return [node for node in compilation.stage(HLO).steps if node.name in own and node.changed] if own else []


def _obstacle(compilation: Compilation) -> str:
    lowering = compilation.lowering
    if why_not := execution.obstacle(compilation):
        return why_not
    if lowering.unrunnable:
        return "it has host callbacks, and the check runs no such program."
    if lowering.plugins.unportable or (not compilation.options.isolate and lowering.platform != "cpu"):
        return "it can run only in the kernel, and the check runs only in a worker."
    return ""


def _too_costly(compilation: Compilation, module: Snapshot) -> str:
    """What needs no compile is looked at first."""
    if "has_side_effect = true" in module.abridged:
        return "it has a custom call with side effects."
    if (ops := sum(module.op_counts.values())) > MOST_OPS:
        return f"it has {ops:,} ops, and the limit for checking unasked is {MOST_OPS:,}."
    held = module.blob.size + sum(value.bytes for value in (*compilation.lowering.inputs, *compilation.program.outputs))
    if held <= MOST_BYTES:
        cost = compilation.stage(HLO).cost
        held += cost.temporary_bytes or 0
        if (cost.flops or 0) > MOST_FLOPS:
            return f"it takes {cost.flops:.1e} FLOPs, and the limit for checking unasked is {MOST_FLOPS:.0e}."
    if held > MOST_BYTES:
        return f"it needs {held >> 20:,} MiB, and the limit for checking unasked is {MOST_BYTES >> 20} MiB."
    return ""


class Judge:
    """Compares the result of any module of the stablehlo stage with that of the first.

    `own` names those of the user's HLO passes that run on it.
    """

    def __init__(self, compilation: Compilation, patient: bool = True) -> None:
        """Raises Stopped if the first gives none."""
        self._compilation = compilation
        self._inputs = execution.inputs(compilation)
        plain = self._job(None, ())
        ran = self._run(plain, self._inputs, math.inf if patient else MOST_SECONDS)
        self._expected, self._seconds = ran.outputs, patience(ran.seconds)
        self._rounding = noise.rounding_of(
            compilation, self._inputs, lambda inputs: self._run(plain, inputs, self._seconds).outputs, self._expected
        )
        self._known: dict[tuple[Snapshot, _Names], Distance] = {}

    def distance(self, module: Snapshot, own: _Names = ()) -> Distance:
        if (module, own) not in self._known:
            self._known[module, own] = self._distance(self._job(module, own))
        return self._known[module, own]

    def _job(self, module: Snapshot | None, own: _Names) -> Job:
        job = job_for(self._compilation, module)
        return dataclasses.replace(job, own_passes=tuple(each for each in job.own_passes if each.name in own))

    def is_wrong(self, module: Snapshot, own: _Names = ()) -> bool | None:
        distance = self.distance(module, own)
        return None if distance.unknown else distance.verdict == "different"

    def _distance(self, job: Job) -> Distance:
        try:
            outputs = self._run(job, self._inputs, self._seconds).outputs
        except Stopped as error:
            if not error.while_running:
                return _REFUSED
            if error.timed_out:
                return Distance(unknown="with the passes, the program is still running after ten times as long")
            return Distance(mismatch="with the passes, the program crashes")
        return distances.distance(self._expected, outputs, self._rounding)

    def _run(self, job: Job, inputs: Sequence[np.ndarray], seconds: float) -> running.Executed:
        limits = Limits(True, self._compilation.options.timeout, seconds)
        return jobs.call(job, limits, running.execute, list(inputs))
