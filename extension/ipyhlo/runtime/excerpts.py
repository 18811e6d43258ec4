"""Generate the code for one instruction of a compiled program, with every pass printing its IR.

jaxlib compiles only StableHLO, which has neither fusions nor layouts. So it is given an empty program, and a transform
swaps in the real HLO once XLA's passes have run. This worker does nothing else: LLVM's printing is for a whole process.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ipyhlo.ir.hlo.excerpt import Excerpt
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import pass_manager
from ipyhlo.runtime import compiler
from ipyhlo.runtime.job import Job

LLVM_LOG = "llvm-passes.log"
_FLAGS = {
    "xla_dump_hlo_as_text": True,
    "xla_dump_emitter_re": "mlir-fusion|triton-to-llvm|llvm|ptx",
    "xla_gpu_force_compilation_parallelism": 1,  # threads would print into each other's lines
    "xla_disable_hlo_passes": "dce,fusion-wrapper,rematerialization,tuple-simplifier,pdl-launch-annotation",
    "xla_enable_hlo_passes_only": "",
}


def dump_passes(job: Job, excerpt: Excerpt, folder: str) -> None:
    """Compile the excerpt with the job's target and options. The job's own module is not read."""
    devices = job.target.devices(job.devices, job.client_devices)
    parameters = ", ".join(f"%{at}: tensor<{size}xui8>" for at, size in enumerate(excerpt.sizes))
    empty = pass_manager.parse(f"func.func @main({parameters}) {{ return }}")
    options = bindings.with_flags_of_this_process(compiler.compile_options(job))
    options.parameter_is_tupled_arguments = False
    build = options.executable_build_options
    build.allow_spmd_sharding_propagation_to_parameters = build.allow_spmd_sharding_propagation_to_output = [False]
    with (
        bindings.replacing_hlo(excerpt.text, devices[0].client, job.target.platform),
        _stderr_in(Path(folder, LLVM_LOG)),
    ):
        compiler.with_dumps(empty, devices, lambda: options, _FLAGS | {"xla_dump_to": folder})


@contextlib.contextmanager
def _stderr_in(file: Path) -> Iterator[None]:
    usual = os.dup(2)
    try:
        with file.open("wb") as opened:
            os.dup2(opened.fileno(), 2)
        yield
    finally:
        os.dup2(usual, 2)
        os.close(usual)
