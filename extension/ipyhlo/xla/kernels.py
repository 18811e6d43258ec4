"""The kernels that XLA generates for a program, and the library calls among them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ipyhlo import activity
from ipyhlo.cache import Cache
from ipyhlo.ir import flat
from ipyhlo.ir.blob import Blob
from ipyhlo.ir.model import Listing
from ipyhlo.ir.result import CACHE_BYTES
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.options.limits import Limits
from ipyhlo.targets.target import Target
from ipyhlo.worker import scratch, xla
from ipyhlo.worker.job import Job
from ipyhlo.xla import jobs

_DEFINE = re.compile(
    r'^define (?!internal|private|linkonce)[^@\n]*@"?([^"(\n]+)"?\(.*?^\}\n?', re.MULTILINE | re.DOTALL
)
_LIBRARY_OPS = ("dot", "convolution", "custom-call", "fft", "cholesky", "triangular-solve", "sort")


@dataclass(frozen=True)
class Kernel:
    name: str
    instruction: str
    note: str
    is_library_call: bool
    unoptimized: Blob  # LLVM IR, or a comment where there is none
    optimized: Blob
    machine_code: Blob


def _weight(compiled: tuple[list[Kernel], float]) -> int:
    return sum(len(blob.packed) + 500 for k in compiled[0] for blob in (k.unoptimized, k.optimized, k.machine_code))


_compiled: Cache[Job, tuple[list[Kernel], float]] = Cache(CACHE_BYTES // 4, weigh=_weight)


def of_job(job: Job, final_hlo: Snapshot, limits: Limits) -> list[Kernel]:
    """Compile once more, now dumping the emitters' output, which would slow the hlo stage. Raises Stopped."""
    if (known := _compiled.get(job)) and known[1] <= limits.seconds:
        return known[0]
    activity.report("XLA: generating code")
    with scratch.dump_space() as folder:
        seconds = jobs.lane(job).call(limits, xla.dump_kernels, job, str(folder))
        scratch.check_room()
        return _compiled.put(job, (read(sorted(folder.glob("*.*")), final_hlo, job.target), seconds))[0]


def read(files: Sequence[Path], final_hlo: Snapshot, target: Target) -> list[Kernel]:
    unoptimized, optimized = (
        flat.by_function((file.read_text(errors="replace") for file in files if file.name.endswith(suffix)), _DEFINE)
        for suffix in ("ir-no-opt.ll", "ir-with-opt.ll")
    )
    native = target.machine_code(files)
    kernels = []
    for name, instruction, note, is_call in _in_order(final_hlo.listing, {*unoptimized, *optimized, *native}):
        absent = f"; {note}" if is_call else "; XLA did not dump this."
        texts = (unoptimized.get(name) or optimized.get(name), optimized.get(name), native.get(name))
        kernels.append(Kernel(name, instruction, note, is_call, *(Blob.of(text or absent) for text in texts)))
    return kernels


def _in_order(listing: Listing, names: set[str]) -> list[tuple[str, str, str, bool]]:
    """The first fields of each Kernel, in the order of the program. Identical fusions share the first one's kernel."""

    def plain(name: str) -> str:
        return re.sub(r"\W", "_", name.removeprefix("%")).removesuffix("_kernel")

    waiting = {plain(name): name for name in sorted(names)}
    fused = {callee for op in listing.ops if op.name == "fusion" for callee in op.callees}
    kernels = []
    for op in listing.ops:
        if not op.name or op.parent in fused:
            continue
        if name := waiting.pop(plain(op.label), None):
            kind = "Triton fusion" if "__triton" in op.key else op.name
            kernels.append((name, op.label, f"The kernel of the {kind} {op.label}.", False))
        elif op.name in _LIBRARY_OPS or (op.name == "fusion" and "kind=kCustom" in op.key and "__triton" not in op.key):
            target = re.search(r'custom_call_target="([^"]*)"|"kind":"([^"]*)"', op.key)
            what = (target[1] or target[2]) if target else op.name
            note = f"{op.label} ({what}) is a library call. XLA generates no kernel for it."
            kernels.append((op.label.removeprefix("%"), op.label, note, True))
    return kernels + [(name, "", "A function that kernels or the runtime call.", False) for name in waiting.values()]
