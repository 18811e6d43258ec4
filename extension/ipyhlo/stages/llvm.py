"""The llvm stage: each kernel before and after LLVM's optimizer."""

from __future__ import annotations

from ipyhlo.options.limits import Limits
from ipyhlo.programs.capabilities import Has
from ipyhlo.runtime.job import Job
from ipyhlo.stages import kernels
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import StageResult
from ipyhlo.xla import inside
from ipyhlo.xla.kernels import Kernel


def _inside(job: Job, kernel: Kernel, limits: Limits, outer: PassId) -> list[Node]:
    return inside.of_kernel(job, kernel, limits).to_llvm.nodes(outer)


def _run(context: Context) -> StageResult:
    level = kernels.Level("llvm", lambda kernel: (kernel.unoptimized, kernel.optimized), _inside)
    return kernels.stage_result(context, LLVM, level)


LLVM: Stage = Stage("llvm", "LLVM", after=HLO.name, run=_run, needs=Has.STEPS)
