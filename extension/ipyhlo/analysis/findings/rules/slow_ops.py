"""Ops that XLA leaves to far slower code than it has for them."""

from __future__ import annotations

import string
from collections.abc import Iterator

from more_itertools import map_reduce

from ipyhlo.analysis import units
from ipyhlo.analysis.findings.finding import Finding
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import attributes
from ipyhlo.ir.hlo.cost_analysis import Meter
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Op
from ipyhlo.stages.hlo import HLO

LEAST_FLOPS = 10**7
_FLOPS_PER_WEIGHT = 10**5  # which that code does in the time that it takes to copy a MiB


def find(compilation: Compilation) -> Iterator[Finding]:
    """XLA's conv-canonicalization puts a convolution's axes in order only in the entry computation."""
    final = compilation.final(HLO)
    if compilation.target.platform != "cpu" or "convolution" not in final.op_counts:
        return
    flow = Flow(final.listing)
    meter = Meter(flow)
    convolutions = (at for at, op in enumerate(flow.ops) if op.name == "convolution")
    nested = (at for at in convolutions if not _is_in_the_librarys_order(flow.ops[at]) and _is_nested(flow, at))
    by_line = map_reduce(nested, lambda at: (source := flow.source(at)) and source.line_alone)
    for source, slow in by_line.items():
        flops = sum(meter.of_op(at).flops * (flow.runs(flow.ops[at].parent, guess=True) or 0) for at in slow)
        if flops >= LEAST_FLOPS:
            message, advice = _in_words(flow, slow)
            yield Finding("slow_op", message, source=source, weight=flops / _FLOPS_PER_WEIGHT, advice=advice)


def _is_in_the_librarys_order(convolution: Op) -> bool:
    labels = attributes.dim_labels(convolution)
    spatial = labels[0][1:-1]
    return labels == (f"b{spatial}f", f"{spatial}io", f"b{spatial}f") and not spatial.strip(string.digits)


def _is_nested(flow: Flow, at: int) -> bool:
    callers = flow.callers.get(flow.ops[at].parent, ())
    return any(flow.ops[each].name in ("while", "conditional") or _is_nested(flow, each) for each in callers)


def _in_words(flow: Flow, slow: list[int]) -> tuple[str, str]:
    loop = flow.loop_around(slow[0])
    place = "a branch" if loop is None else "a loop"
    is_unrollable = loop is not None and flow.trips(loop) is not None
    cure = "Unroll the loop, as with scan(..., unroll=True)" if is_unrollable else "Move it out"
    if not any(map(flow.is_backward, slow)):
        cure += ', or use the layout ("NHWC", "HWIO", "NHWC")'
    count = units.counted(len(slow), "convolution")
    return (
        f"{count} in {place} cannot use the CPU's fast library, which is often ten or more times as quick. XLA puts "
        "the axes in that library's order only outside loops and branches."
    ), f"{cure}."
