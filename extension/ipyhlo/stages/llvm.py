"""The llvm stage: each kernel before and after LLVM's optimizer."""

from __future__ import annotations

from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import kernels
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.result import StageResult
from ipyhlo.xla import inside


def _run(context: Context) -> StageResult:
    level = kernels.Level("llvm", lambda texts: (texts.unoptimized, texts.optimized), inside.llvm_steps)
    return kernels.stage_result(context, LLVM, level)


LLVM: Stage = Stage("llvm", "LLVM", after=HLO.name, run=_run, needs=Has.STEPS)
