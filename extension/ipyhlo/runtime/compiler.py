"""Compile with XLA, in the worker. This goes straight to the backend, so JAX's caches play no part.

JAX itself is imported only when it is needed, since that takes longer than most compiles.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import os
import pickle
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.ir import source_files
from ipyhlo.ir.hlo import buffer_assignment
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import handover, pass_manager
from ipyhlo.runtime import own_passes, plugins, stand_in
from ipyhlo.runtime.job import RENUMBERED, Job
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.result import Cost
from ipyhlo.worker.main import free_later, is_worker

# XLA puts the module's name in each dump's file name, and drops the pass's name when that gets too long.
_LONGEST_NAME = 60
STAND_IN_NAME = "module_with_a_long_name"
_FRAME = re.compile(r"\n  (\S.*?)(:\d+:\d+ \[.*\])$", re.MULTILINE)
_NO_DUMPS = {
    "xla_dump_to": "",
    "xla_dump_hlo_pass_re": "",
    "xla_dump_hlo_module_re": "",
    "xla_dump_hlo_pipeline_re": "",
    "xla_dump_emitter_re": "",
    "xla_dump_max_hlo_modules": -1,
    **{f"xla_dump_hlo_as_{form}": False for form in ("text", "proto", "dot", "html", "url")},
    **{
        f"xla_dump_{name}": False
        for name in ("hlo_snapshots", "hlo_to_subfolder", "include_timestamp", "fusion_visualization", "compact_gte")
    },
    "xla_dump_buffer_assignment_analysis": False,
}
_absent_flags: set[str] = set()  # those of ours that this XLA is too old for
COUNTING_NAME = "ipyhlo_counts_passes"
_TINY = f"module @{COUNTING_NAME} {{ func.func @main() {{ return }} }}"
_MOST_RENUMBERED = 16


@dataclass(frozen=True)
class Compiled:
    text: Blob
    seconds: float
    cost: Cost
    buffers: Blob | None


def warm_up() -> None:
    pass_manager.parse("module {}")


def long_name(module_text: str) -> str:
    """The module's name, if it will be compiled under a stand-in."""
    name = re.search(r'^(?:module @"?|"builtin\.module"\(\) <\{sym_name = ")([^\s"]+)', module_text, re.MULTILINE)
    return name[1] if name and len(name[1]) > _LONGEST_NAME else ""


def _devices(job: Job) -> list[Any]:
    return job.target.devices(job.devices, job.client_devices)


def compile_options(job: Job) -> Any:
    """The job's options. Real devices are assigned here, since the kernel does not know this process's numbers."""
    options = pickle.loads(job.options)
    if job.target.needs_hardware:
        bindings.assign(options, _devices(job))
    return options


def compiled(
    job: Job, dump_flags: dict[str, Any], quick: bool = False, callbacks: Sequence[Any] = ()
) -> tuple[Any, Any]:
    """The executable, and the module that XLA was given."""
    raw = job.module.skeleton
    module = handover.for_xla(job.module)
    attributes = module.operation.attributes
    if "sym_name" in attributes and len(attributes["sym_name"].value) > _LONGEST_NAME:
        attributes["sym_name"] = ir.StringAttr.get(STAND_IN_NAME, module.context)
    if is_worker() and b"custom_call" in raw:
        importlib.import_module("jax")  # which registers its own targets
    if b"mosaic_gpu" in raw:  # importing it tells its compiler, through the environment, where its libraries are
        importlib.import_module("jax.experimental.mosaic.gpu")
    if b"lapack_" in raw or b"blas_" in raw:
        bindings.initialize_lapack()

    def options() -> Any:
        made = compile_options(job)
        given = dict(job.target.backend.quick if quick else {}) | dict(made.env_option_overrides)
        made.env_option_overrides = list(given.items())
        if renumbered := _renumbered(job, made):
            made.executable_build_options.debug_options.xla_disable_hlo_passes = ",".join([*job.disabled, *renumbered])
        return made

    with (
        plugins.installed(job.plugins, _devices(job), job.target.platform),
        own_passes.installed(job, module, _devices(job)[0].client, dump_flags.get("xla_dump_to", "")),
        stand_in.applied(job, module) as flags,
    ):
        return with_dumps(module, _devices(job), options, dump_flags | flags, callbacks), module


def with_dumps(
    module: Any,
    devices: list[Any],
    fresh_options: Callable[[], Any],
    flags: dict[str, Any],
    callbacks: Sequence[Any] = (),
) -> Any:
    """Compile with these flags, and with no dumps but those that they ask for."""
    while True:
        options = fresh_options()
        ours = _NO_DUMPS | flags
        overrides = dict(options.env_option_overrides) | ours
        options.env_option_overrides = [
            each for each in overrides.items() if each[0] not in _absent_flags & ours.keys()
        ]
        try:
            return bindings.compile_module(module, devices, options, callbacks)
        except RuntimeError as error:
            absent = re.search(r"No such compile option: '(\w+)'", str(error))
            if not absent or absent[1] not in ours:
                raise CompileError(_FRAME.sub(_if_the_users, str(error))[:8_000]) from None
            _absent_flags.add(absent[1])


def _if_the_users(frame: re.Match[str]) -> str:
    """XLA ends some errors with the whole Python stack, which in a notebook is mostly the kernel's."""
    return f"\n  {source_files.label(frame[1])}{frame[2]}" if source_files.is_users(frame[1]) else ""


def _renumbered(job: Job, options: Any) -> list[str]:
    """The names that the next compile will give the runs of RENUMBERED that are off. A tiny one shows the count."""
    runs = [entry.partition(":")[2] for entry in job.disabled if entry.partition(":")[0] == RENUMBERED]
    if not runs or "xla_enable_hlo_passes_only" in dict(options.env_option_overrides):
        return []
    with tempfile.TemporaryDirectory() as folder:
        plain = type(options)()
        plain.env_option_overrides = [("xla_dump_to", folder), ("xla_dump_hlo_pass_re", f"{RENUMBERED}.*")]
        bindings.compile_module(pass_manager.parse(_TINY), _devices(job)[:1], plain)
        first = 1 + max(map(int, re.findall(rf"{RENUMBERED}-(\d+)", " ".join(os.listdir(folder)))), default=-1)
    return [f"{RENUMBERED}-{first + run}" for run in (map(int, runs) if all(runs) else range(_MOST_RENUMBERED))]


def compile_and_dump(job: Job, folder: str, passes: str, quick: bool) -> Compiled:
    """Compile, dumping after the passes that a regular expression matches. With none, only the two ends are dumped.

    A `quick` compile gives the true HLO, but not the true kernels.
    """
    return described(*_timed(job, folder, passes, "", quick), folder)


def described(executable: Any, seconds: float, folder: str) -> Compiled:
    """`folder` is where its compile dumped."""
    with ThreadPoolExecutor(1) as beside:  # the memory figures take as long as the rest, and free the interpreter
        memory = beside.submit(executable.get_compiled_memory_stats)
        text, work = Blob.of(bindings.compiled_text(executable)), _work(executable)
    # XLA may compile small modules of its own on the way, which it numbers after ours.
    assigned = min(Path(folder).glob(f"*{buffer_assignment.FILE_ENDING}"), default=None)
    return Compiled(text, seconds, _cost(work, memory.result()), Blob.of(assigned.read_bytes()) if assigned else None)


def dump_kernels(job: Job, folder: str) -> float:
    """Compile, dumping each kernel's code. Returns the seconds that the compile took."""
    return _timed(job, folder, "", "^(ptx|llvm)$", quick=False)[1]  # not triton-to-llvm, which is slow


def dumping(folder: str, passes: str = "", emitters: str = "") -> dict[str, Any]:
    return {
        "xla_dump_to": folder,
        "xla_dump_hlo_as_text": True,
        "xla_dump_hlo_pass_re": passes,
        "xla_dump_emitter_re": emitters,
    }


def _timed(job: Job, folder: str, passes: str, emitters: str, quick: bool) -> tuple[Any, float]:
    _devices(job)  # making a client is no part of the compile time
    start = time.perf_counter()
    executable, module = compiled(job, dumping(folder, passes, emitters), quick)
    free_later((executable, module))
    return executable, time.perf_counter() - start


def _work(executable: Any) -> dict[str, float]:
    with contextlib.suppress(RuntimeError):  # a GPU that is not there has no cost analysis
        return {"flops": 0.0, **executable.cost_analysis()}
    return {}


def _cost(work: dict[str, float], memory: Any) -> Cost:
    return Cost(
        max(work["flops"], 0.0) if work else None,
        work.get("bytes accessed"),
        memory.argument_size_in_bytes,
        memory.output_size_in_bytes,
        memory.temp_size_in_bytes,
        memory.alias_size_in_bytes,
    )


def large_constants(job: Job) -> list[str]:
    """A digest of each constant of the compiled program, in the order of its text."""
    return [hashlib.sha256(literal.encode()).hexdigest() for _, literal in _constants(job)]


def constants_named(job: Job, names: list[str]) -> dict[str, str]:
    return {name: literal for name, literal in _constants(job) if name in names}


def _constants(job: Job) -> list[tuple[str, str]]:
    text = bindings.compiled_text_in_full(compiled(job, {}, quick=True)[0])
    return re.findall(r"^ +(?:ROOT )?(%\S+) = \S+ constant\((.*?)\)(?:, \w+=.*)?$", text, re.MULTILINE)
