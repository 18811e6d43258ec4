"""The kernels that XLA generates for a program, and the library calls among them."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from more_itertools import flatten, map_reduce

from ipyhlo import activity
from ipyhlo.ir import machine_code
from ipyhlo.ir.hlo import attributes, buffer_assignment
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.hlo.excerpt import Cutter, Excerpt
from ipyhlo.ir.model import Listing, Op
from ipyhlo.options.limits import Limits
from ipyhlo.runtime import compiler
from ipyhlo.runtime.job import Job
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.cache import Cache
from ipyhlo.steps.result import CACHE_BYTES
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.targets.target import Target
from ipyhlo.worker import scratch
from ipyhlo.xla import jobs

_DEFINE = re.compile(
    r'^define (?!internal|private|linkonce)[^@\n]*@"?([^"(\n]+)"?\(.*?^\}\n?', re.MULTILINE | re.DOTALL
)
_LAUNCH = re.compile(
    r"kernel=(\S+), profile_annotation=(\S+), launch dimensions=blocks: \{(.*?)\}, threads/block: \{(.*?)\}"
    r".*shmem_bytes=(\d+)"
)
_LIBRARY_OPS = ("dot", "convolution", "custom-call", "fft", "cholesky", "triangular-solve", "sort")
_NOT_DUMPED = "; XLA did not dump this."
_ELIDED = re.compile(r"^ +(?:ROOT )?(%\S+) = \S+ constant\((\{\.\.\.\})\)", re.MULTILINE)


class Texts(NamedTuple):
    unoptimized: Snapshot  # LLVM IR, or a comment where there is none
    optimized: Snapshot
    machine_code: Snapshot


class Launch(NamedTuple):
    instruction: str
    blocks: int
    threads: int
    shared_bytes: int


@dataclass(frozen=True)
class Kernel:
    name: str
    instruction: str
    note: str
    texts: Texts | None = None  # None for a library call
    ptx_module: Blob | None = None  # all that ptxas needs for it
    launch: Launch | None = None
    excerpt: Excerpt | None = None  # to compile it on its own


def _weight(compiled: tuple[list[Kernel], float]) -> int:
    return sum(len(text.blob.packed) + 1_000 for kernel in compiled[0] for text in kernel.texts or ())


_compiled: Cache[Job, tuple[list[Kernel], float]] = Cache(CACHE_BYTES // 4, weigh=_weight)


def of_job(job: Job, final_hlo: Snapshot, limits: Limits) -> list[Kernel]:
    """Compile once more, now dumping the emitters' output, which would slow the hlo stage. Raises Stopped."""
    if (known := _compiled.get(job)) and known[1] <= limits.seconds:
        return known[0]
    activity.report("XLA: generating code")
    with scratch.dump_space() as folder:
        seconds = jobs.call(job, limits, compiler.dump_kernels, str(folder))
        scratch.check_room()
        files = sorted(folder.glob("*.*"))
        found = _with_excerpts(read(files, final_hlo, job.target), final_hlo.listing, files)
        return _compiled.put(job, (found, seconds))[0]


def _with_excerpts(kernels: list[Kernel], listing: Listing, files: Sequence[Path]) -> list[Kernel]:
    """Cut the excerpts now, while the program is parsed, so that opening a kernel is quick however large that is."""
    assigned = next(_contents(files, buffer_assignment.FILE_ENDING), None)
    cutter = Cutter(Flow(listing), buffer_assignment.parse(assigned) if assigned else [])
    places = {op.label: at for at, op in enumerate(listing.ops) if op.name}
    return [
        dataclasses.replace(kernel, excerpt=cutter.excerpt(places[kernel.instruction]))
        if kernel.instruction and kernel.texts
        else kernel
        for kernel in kernels
    ]


def whole_excerpt(job: Job, kernel: Kernel, limits: Limits) -> Excerpt:
    """HLO is printed without the values of large constants. For the rare kernel that holds one, XLA compiles again."""
    assert kernel.excerpt
    if not _ELIDED.search(text := kernel.excerpt.text):
        return kernel.excerpt
    values = jobs.call(job, limits, compiler.constants_named, [name for name, _ in _ELIDED.findall(text)])
    text = _ELIDED.sub(lambda found: found[0].replace(found[2], values[found[1]]), text)
    return dataclasses.replace(kernel.excerpt, text=text)


def _contents(files: Sequence[Path], ending: str) -> Iterator[str]:
    return (file.read_text(errors="replace") for file in files if file.name.endswith(ending))


def texts(files: Sequence[Path], target: Target) -> dict[str, Texts]:
    """Each kernel's code, by its name."""
    before = machine_code.by_function(_contents(files, "ir-no-opt.ll"), _DEFINE)
    after = machine_code.by_function(_contents(files, "ir-with-opt.ll"), _DEFINE)
    native = target.backend.machine_code(files)
    return {
        name: Texts(
            Snapshot.of("llvm", before.get(name) or after.get(name, _NOT_DUMPED)),
            Snapshot.of("llvm", after.get(name, _NOT_DUMPED)),
            Snapshot.of("asm", native.get(name, _NOT_DUMPED)),
        )
        for name in {*before, *after, *native}
    }


def _launches(files: Sequence[Path]) -> dict[str, Launch]:
    """The first launch of each GPU kernel."""
    launches: dict[str, Launch] = {}
    for text in _contents(files, ".thunk_sequence.txt"):
        for name, instruction, *grids, shared in _LAUNCH.findall(text):
            blocks, threads = (math.prod(map(int, grid.split(","))) for grid in grids)
            launches.setdefault(name, Launch(f"%{instruction}", blocks, threads, int(shared)))
    return launches


def library_of(op: Op) -> str:
    """What an op of the final HLO calls if it has no kernel of its own, or ""."""
    if op.name in _LIBRARY_OPS:
        return attributes.library(op) or op.name
    is_custom = op.name == "fusion" and attributes.fusion_kind(op) == "Custom"
    return attributes.library(op) if is_custom and not attributes.is_tritons(op) else ""


def read(files: Sequence[Path], final_hlo: Snapshot, target: Target) -> list[Kernel]:
    """The kernels in XLA's dumps, in the order of the program. Identical fusions share the first one's kernel."""
    found, launches, ops = texts(files, target), _launches(files), final_hlo.listing.ops
    modules = {name: Blob.of(ptx) for ptx in _contents(files, ".ptx") for name in re.findall(r"\.entry (\w+)\(", ptx)}
    kernels: list[Kernel] = []

    def add(names: Sequence[str], instruction: str, note: str) -> None:
        for name in names:
            kernels.append(Kernel(name, instruction, note, found[name], modules.get(name), launches.get(name)))

    names = [*(name for name in launches if name in found), *sorted(found.keys() - launches.keys())]
    waiting = map_reduce(names, lambda name: _plain(launches[name].instruction if name in launches else name))
    fused = {callee for op in ops if op.name == "fusion" for callee in op.callees}
    for op in ops:
        if not op.name or op.parent in fused:
            continue
        if own := waiting.pop(_plain(op.label), None):
            kind = "Triton fusion" if attributes.is_tritons(op) else op.name
            article = "The" if len(own) == 1 else "A"
            add(own, op.label, f"{article} kernel of the {kind} {op.label}.")
        elif what := library_of(op):
            note = f"{op.label} ({what}) is a library call. XLA generates no kernel for it."
            kernels.append(Kernel(op.label.removeprefix("%"), op.label, note))
            for callee in op.callees:
                called = waiting.pop(_plain(ops[callee].label), [])
                add(called, op.label, f"The function that the {op.name} {op.label} calls.")
    for name in flatten(waiting.values()):
        if name in launches:
            add([name], "", f"The kernel of {launches[name].instruction}, inside an asynchronous op.")
        else:
            add([name], "", "A function that kernels or the runtime call.")
    return kernels


def _plain(name: str) -> str:
    """The part of a name that a kernel shares with its instruction."""
    return re.sub(r"\W", "_", name.removeprefix("%")).removesuffix("_kernel").removesuffix("_computation")
