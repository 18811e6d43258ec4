"""The native stage: each kernel's assembly or PTX."""

from __future__ import annotations

import functools

from ipyhlo import activity
from ipyhlo.errors import CompileError
from ipyhlo.options.limits import Limits
from ipyhlo.programs.capabilities import Has
from ipyhlo.runtime.job import Job
from ipyhlo.stages import kernel_summary, kernels
from ipyhlo.stages.llvm import LLVM
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import StageResult
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.targets import cuda_tools
from ipyhlo.xla import inside
from ipyhlo.xla.kernels import Kernel

_PTXAS = "NVIDIA's assembler turns PTX into SASS, the instructions that the GPU runs."


def _inside(job: Job, kernel: Kernel, limits: Limits, outer: PassId) -> list[Node]:
    nodes = inside.of_kernel(job, kernel, limits).to_machine_code.nodes(outer)
    if not kernel.ptx_module:
        return nodes
    id_, ptx = PassId(outer.stage, "ptxas", within=outer), nodes[-1].after
    activity.report("Disassembling")
    try:
        return [*nodes, Node(id_, "pass", ptx, _sass(kernel.ptx_module, kernel.name, limits.seconds), note=_PTXAS)]
    except CompileError as error:
        return [*nodes, Node(id_, "between", ptx, ptx, note=f"The SASS is not known. {error}")]


@functools.lru_cache(maxsize=32)
def _sass(module: Blob, name: str, seconds: float) -> Snapshot:
    return Snapshot.of("sass", cuda_tools.sass(module.text, name, seconds))


def _run(context: Context) -> StageResult:
    level = kernels.Level("asm", lambda kernel: (None, kernel.machine_code), _inside, kernel_summary.of_threads)
    return kernels.stage_result(context, NATIVE, level)


NATIVE: Stage = Stage("native", "native", after=LLVM.name, run=_run, needs=Has.STEPS, has_before=False)
