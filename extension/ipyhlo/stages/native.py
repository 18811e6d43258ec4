"""The native stage: each kernel's assembly or PTX."""

from __future__ import annotations

from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import kernel_summary, kernels
from ipyhlo.stages.llvm import LLVM
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.result import StageResult
from ipyhlo.xla import inside


def _run(context: Context) -> StageResult:
    level = kernels.Level(
        "asm", lambda texts: (None, texts.machine_code), inside.native_steps, kernel_summary.of_threads
    )
    return kernels.stage_result(context, NATIVE, level)


NATIVE: Stage = Stage("native", "native", after=LLVM.name, run=_run, needs=Has.STEPS, has_before=False)
