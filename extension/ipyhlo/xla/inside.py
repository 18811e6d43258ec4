"""The passes inside one kernel. They come from compiling just its instruction, so a large model costs no more."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ipyhlo import activity
from ipyhlo.errors import CompileError
from ipyhlo.ir import machine_code, pass_logs
from ipyhlo.options.limits import Limits
from ipyhlo.runtime import excerpts
from ipyhlo.runtime.job import Job
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.cache import Cache
from ipyhlo.steps.node import Kind, Node, PassId
from ipyhlo.steps.result import CACHE_BYTES
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.targets import cuda_tools
from ipyhlo.worker import client, scratch
from ipyhlo.worker.process import Stopped
from ipyhlo.xla import kernels
from ipyhlo.xla.kernels import Kernel

_ALONE = "The steps above are those of this kernel compiled on its own."
_SAME = f"{_ALONE} This is its text in the whole program, which has the same instructions."
_OTHER = f"{_ALONE} In the whole program, where its buffers lie otherwise, XLA generates this code, which differs."
_BETWEEN = "XLA changed the module outside any pass, as when it links in its own maths functions."
_PTXAS = "NVIDIA's assembler turns PTX into SASS, the instructions that the GPU runs."


@dataclass(frozen=True)
class Chain:
    """Steps that each start from the text that the last one left."""

    start: Snapshot
    links: list[Node]

    @property
    def end(self) -> Snapshot:
        return self.links[-1].after if self.links else self.start

    def add(self, name: str, after: Snapshot | None, note: str = "", kind: Kind = "pass") -> None:
        """A pass that goes through several functions or loops in a row is one step."""
        after = after or self.end
        if self.links and self.links[-1].name == name:
            self.links.pop()
        self.links.append(Node(PassId("", name), kind, self.end, after, note=note))

    def reach(self, name: str, after: Snapshot, note: str) -> None:
        if after != self.end:
            self.add(name, after, note, "between")

    def nodes(self, outer: PassId) -> list[Node]:
        """The steps, numbered and placed inside `outer`."""
        runs: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
        ids = (PassId(outer.stage, link.name, next(runs[link.name]), within=outer) for link in self.links)
        return [dataclasses.replace(link, id=id_) for link, id_ in zip(self.links, ids)]


@dataclass(frozen=True)
class Passes:
    to_llvm: Chain  # the emitter's, and those of LLVM's optimizer
    to_machine_code: Chain

    @property
    def weight(self) -> int:
        blobs = {link.after.blob for chain in (self.to_llvm, self.to_machine_code) for link in chain.links}
        return sum(len(blob.packed) + 500 for blob in blobs)


_found: Cache[tuple[Job, str], Passes] = Cache(CACHE_BYTES // 4, weigh=lambda passes: passes.weight)


def llvm_steps(job: Job, kernel: Kernel, limits: Limits, outer: PassId) -> list[Node]:
    return _cached(job, kernel, limits).to_llvm.nodes(outer)


def native_steps(job: Job, kernel: Kernel, limits: Limits, outer: PassId) -> list[Node]:
    nodes = _cached(job, kernel, limits).to_machine_code.nodes(outer)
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


def _cached(job: Job, kernel: Kernel, limits: Limits) -> Passes:
    return _found.fetch((job, kernel.name), lambda: _passes(job, kernel, limits))


def _passes(job: Job, kernel: Kernel, limits: Limits, may_retry: bool = True) -> Passes:
    activity.report(f"Compiling {kernel.name} on its own")
    lane = client.PRINTING_ON_ACCELERATOR if job.target.needs_hardware else client.PRINTING
    light = dataclasses.replace(job, module=Blob.of(""))
    with scratch.dump_space() as folder:
        try:
            excerpt = kernels.whole_excerpt(job, kernel, limits)
            lane.call(dataclasses.replace(limits, isolate=True), excerpts.dump_passes, light, excerpt, str(folder))
        except Stopped as error:
            if error.how == "crash" and may_retry:  # XLA crashes in about 1% of the compiles that print a loop's passes
                return _passes(job, kernel, limits, may_retry=False)
            raise CompileError(f"The passes inside {kernel.name} are not known. {error}") from None
        files = sorted(folder.glob("*.*"))
        texts = kernels.texts(files, job.target)
        name = kernel.name if kernel.name in texts or len(texts) != 1 else next(iter(texts))
        if name not in texts:
            raise CompileError(f"The passes inside {kernel.name} are not known: alone, it gives other kernels.")
        log = (folder / excerpts.LLVM_LOG).read_text(errors="replace")
        return _chained(kernel, name, texts[name], _emitters_log(files, name), list(pass_logs.of_llvm(log)))


def _emitters_log(files: list[Path], name: str) -> str:
    """A loop that is one kernel has a log for each fusion in it, and none of its own."""
    logs = (file for file in files if file.name.endswith((".mlir-passes.log", ".triton-to-llvm.txt")))
    own = re.compile(rf'(?:func @|sym_name = )"?{re.escape(name)}["(]')
    return next((text for file in logs if own.search(text := file.read_text(errors="replace"))), "")


def _chained(kernel: Kernel, name: str, alone: kernels.Texts, emitted: str, runs: list[pass_logs.Printed]) -> Passes:
    assert kernel.texts
    to_llvm = _emitting(pass_logs.of_mlir(emitted), alone.unoptimized)
    defines = re.compile(rf'^define .*@"?{re.escape(name)}"?\(', re.MULTILINE)
    is_ours = False  # XLA also optimizes a module of constants, and one for each other stage of a sort
    for run in (run for run in runs if not run.title):
        if run.before and (is_ours := bool(defines.search(run.before))):
            to_llvm.reach("(between passes)", Snapshot.of("llvm", run.before), _BETWEEN)
        if is_ours:
            to_llvm.add(run.name, Snapshot.of("llvm", run.after) if run.after else None)

    late = [run for run in runs if run.title and (run.function == name or defines.search(run.after or ""))]
    # For a GPU, XLA dumps the module only after the backend has run its own passes over LLVM IR.
    on_ir = next((at for at, run in enumerate(late) if _is_machine_ir(run)), 0) if kernel.ptx_module else 0
    for run in late[:on_ir]:
        module = to_llvm.end.text
        spliced = run.after and module.replace(
            machine_code.function_of(module, name), machine_code.function_of(run.after, name)
        )
        to_llvm.add(run.name, Snapshot.of("llvm", spliced) if spliced else None, run.title)
    to_llvm.reach("(between passes)", alone.optimized, _BETWEEN)
    _end_at(to_llvm, kernel.texts.optimized, name, kernel.name)

    backend = Chain(Snapshot.of("llvm", machine_code.function_of(alone.optimized.text, name)), [])
    for run in late[on_ir:]:
        language = "mir" if _is_machine_ir(run) else "llvm"
        after = Snapshot.of(language, machine_code.function_of(run.after, name)) if run.after else None
        backend.add(run.name, after, run.title)
    backend.reach("(emit code)", alone.machine_code, "Writes the instructions out.")
    _end_at(backend, kernel.texts.machine_code, name, kernel.name)
    return Passes(to_llvm, backend)


def _is_machine_ir(run: pass_logs.Printed) -> bool:
    return (run.after or "").startswith("# Machine code")


def _end_at(chain: Chain, real: Snapshot, name_alone: str, name: str) -> None:
    is_same = _instructions(chain.end, name_alone) == _instructions(real, name)
    chain.reach("(in the whole program)", real, _SAME if is_same else _OTHER)


def _emitting(runs: list[pass_logs.Printed], translated: Snapshot) -> Chain:
    """The IR is printed before each pass, so what the last one leaves is seen only once it is translated."""
    if not runs:
        return Chain(translated, [])
    texts = [Snapshot.of("mlir", run.before or "") for run in runs]
    chain = Chain(texts[0], [])
    for run, after in zip(runs, texts[1:]):
        chain.add(run.name, after)
    note = f"Runs {runs[-1].name}, and translates MLIR's LLVM dialect to LLVM IR."
    chain.add("(translate to LLVM IR)", translated, note, "between")
    return chain


def _instructions(code: Snapshot, name: str) -> list[str]:
    ops = machine_code.parse(code.language, machine_code.function_of(code.text, name)).ops
    return [op.key.replace(name, "") for op in ops if op.name]
