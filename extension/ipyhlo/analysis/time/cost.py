"""XLA's cost analysis of a program, with the FLOPs and bytes of its loops multiplied by their trip counts."""

from __future__ import annotations

import dataclasses

from ipyhlo import targets
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import forms
from ipyhlo.ir.hlo.cost_analysis import Meter
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.mlir.reading import hlo_reading
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.result import Cost
from ipyhlo.worker import client
from ipyhlo.worker.process import Stopped

_MOST_ELIDED_BYTES = 1 << 28  # XLA's parser allocates them
_MISCOUNTED = frozenset({"while", "gather", "scatter", "dynamic-slice"})  # in a fusion, XLA may count the whole array


def cost(compilation: Compilation) -> Cost:
    return compilation.once(cost, lambda: _with_totals(compilation))


def _with_work(compilation: Compilation, given: Cost) -> Cost:
    """XLA dumps no count of FLOPs. It can count those of a text for the CPU, if it can parse that."""
    final = compilation.final(HLO)
    if compilation.target != targets.CPU or (forms.elided_bytes(final.abridged) or 0) > _MOST_ELIDED_BYTES:
        return given
    try:
        flops, accessed = client.MLIR.call(compilation.options.limits, hlo_reading.work, final.blob)
    except Stopped:
        return given
    return dataclasses.replace(given, flops=flops, bytes_accessed=accessed)


def _with_totals(compilation: Compilation) -> Cost:
    """On CPU, XLA's count of FLOPs lacks only the later iterations. On a GPU it misses or misreads libraries' calls."""
    final, given = compilation.final(HLO), compilation.stage(HLO).cost
    if Has.MODULE not in compilation.program.has and not compilation.is_stored:
        given = _with_work(compilation, given)
    xlas = given.flops if compilation.target == targets.CPU else None
    if xlas is not None and _MISCOUNTED.isdisjoint(final.op_counts):
        return dataclasses.replace(given, total_flops=xlas, total_bytes_accessed=given.bytes_accessed or 0.0)
    listing = final.listing
    meter = Meter(Flow(listing))
    once, unrolled = (meter.of_computation(listing.entry, unroll) for unroll in (False, True))
    if once is None or unrolled is None:
        return given
    flops = unrolled.flops + (xlas - once.flops if xlas else 0)
    return dataclasses.replace(given, total_flops=flops, total_bytes_accessed=unrolled.bytes)
