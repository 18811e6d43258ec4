"""A kernel's summary: its lines of Python, its hot loop, its vectors, and on a GPU its registers and memory."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from ipyhlo.errors import CompileError
from ipyhlo.ir import loops, machine_code
from ipyhlo.ir.hlo import hlo_types
from ipyhlo.ir.model import Source
from ipyhlo.options.limits import Limits
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.targets import cuda_tools
from ipyhlo.xla.kernels import Kernel

_MOST_LINES, _MOST_OPS = 6, 5
_SASS = " The last step inside it has its SASS."
_KIND = re.compile(r"^(?:(?:ld|st)\.)?\w+")  # without the types that PTX adds
_LLVM_VECTOR = re.compile(r"<(\d+) x (?!i1>)(\w+)>")
_PTX_VECTOR = re.compile(r"\s(?:ld|st)\.global\S*\.v(\d)\.[a-z]+(\d+)")
_REGISTERS = {
    512: re.compile(r"\bzmm\d"),
    256: re.compile(r"\bymm\d"),
    128: re.compile(r"^\s+(?:v?p[a-z]+|v?(?:add|sub|mul|div|m[ia][nx]|sqrt|f\w+)p[sd])\s.*\bxmm\d|\bv\d+\.\d+[bhsd]"),
}


def of_code(kernel: Kernel, code: Snapshot, sources: Sequence[Source]) -> str:
    return " ".join([kernel.note, *_origin(sources), *_work(code)])


def _origin(sources: Sequence[Source]) -> Iterator[str]:
    lines = sorted({source.whole_line: source for source in sources}.values())
    if len(lines) == 1:
        text = f", `{textwrap.shorten(lines[0].text, 80, placeholder='…')}`" if lines[0].text else ""
        yield f"It computes {lines[0].label}:{lines[0].line}{text}."
    elif lines:
        more = f" and {len(lines) - _MOST_LINES} more" if len(lines) > _MOST_LINES else ""
        yield f"It computes {', '.join(f'{line.label}:{line.line}' for line in lines[:_MOST_LINES])}{more}."


def _work(code: Snapshot) -> Iterator[str]:
    listing = machine_code.parse(code.language, code.text)
    everything = [op for op in listing.ops if op.name]
    hot = set(loops.of(listing).hot)
    ops = [op for op in everything if op.line in hot] or everything
    if not ops:
        return
    texts = [listing.lines[op.line] for op in ops]
    commonest = Counter(_KIND.findall(op.name)[0] for op in ops).most_common(_MOST_OPS)
    size = f"Its hot loop has {len(ops):,} of its" if hot else "It has no loop, and"
    yield f"{size} {len(everything):,} instructions: {', '.join(f'{count:,} {name}' for name, count in commonest)}."
    yield _vectors(code.language, texts)


def _vectors(language: str, lines: list[str]) -> str:
    if language == "llvm":
        used = Counter(found.groups() for line in lines if (found := _LLVM_VECTOR.search(line)))
        if used:
            (count, dtype), _ = used.most_common(1)[0]
            return f"Its vectors are mostly of {count} × {dtype}."
    elif moved := [int(found[1]) * hlo_types.bits(found[2]) for line in lines if (found := _PTX_VECTOR.search(line))]:
        return f"It loads or stores vectors of {max(moved)} bits."
    elif bits := next((bits for bits, register in _REGISTERS.items() if any(map(register.search, lines))), 0):
        return f"Its vectors have {bits} bits."
    if language == "asm" and any(".global" in line for line in lines):
        return "It loads and stores scalars."
    return "It works on scalars."


def of_threads(kernel: Kernel, limits: Limits) -> str:
    if not kernel.ptx_module:
        return ""
    ptx = kernel.ptx_module.text
    try:
        used = cuda_tools.usage(ptx, kernel.name, limits.seconds)
    except CompileError as error:
        return f"Its registers are not known. {error}"
    spills = f"spills {used.spilled_bytes:,} B" if used.spilled_bytes else "spills none"
    said = f"Each thread has {used.registers} registers, and {spills}."
    sass = _SASS if kernel.excerpt else ""
    if launch := kernel.launch:
        shared = f"{used.shared_bytes + launch.shared_bytes:,} B of shared memory"
        return f"{said} It runs as {launch.blocks:,} × {launch.threads:,} threads, with {shared} for each block.{sass}"
    more = ", and its launch adds more" if ".extern .shared" in ptx else ""
    return f"{said} It declares {used.shared_bytes:,} B of shared memory{more}.{sass}"
