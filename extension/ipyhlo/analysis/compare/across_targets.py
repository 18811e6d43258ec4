"""What differs when one program is compiled for two targets: its fusions, library calls, memory and collectives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from more_itertools import map_reduce

from ipyhlo.analysis import units
from ipyhlo.analysis.communication.collectives import collectives
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import attributes
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.stages.hlo import HLO
from ipyhlo.xla.kernels import library_of


def sentences(a: Compilation, b: Compilation) -> Iterator[str]:
    if a.target == b.target:
        return
    names = [c.target.platform if c.target.needs_hardware else c.target.name for c in (a, b)]
    if names[0] == names[1]:
        names = ["a", "b"]
    for topic, ours, theirs in zip(("Fusions", "Library calls", "Peak memory", "Collectives"), _facts(a), _facts(b)):
        if ours != theirs:
            yield f"{topic}: {ours} on {names[0]}; {theirs} on {names[1]}."
        elif ours != "none":
            yield f"{topic}: {ours} on both."


def _facts(compilation: Compilation) -> tuple[str, str, str, str]:
    flow = Flow(compilation.final(HLO).listing)
    ops = [flow.ops[at] for at in flow.scheduled()]
    calls = Counter(filter(None, map(library_of, ops)))
    fusions = [op for op in ops if op.name in ("fusion", "fusion-start") and not library_of(op)]
    by_triton = sum(map(attributes.is_tritons, fusions))
    peak, limit = peak_memory.peak_bytes(compilation), compilation.target.device.limit_bytes
    sent = map_reduce(collectives(compilation), lambda each: each.kind, lambda each: each.bytes_sent)
    moves = (f"{len(sizes):,} {kind} ({units.size(sum(sizes))} sent)" for kind, sizes in sorted(sent.items()))
    return (
        f"{len(fusions):,} ({by_triton:,} by Triton)" if by_triton else f"{len(fusions):,}",
        units.listed(f"{count:,} to {name}" for name, count in sorted(calls.items())) or "none",
        "unknown" if peak is None else units.size(peak) + (f" of the {units.size(limit)} allowed" if limit else ""),
        units.listed(moves, 6) or "none",
    )
