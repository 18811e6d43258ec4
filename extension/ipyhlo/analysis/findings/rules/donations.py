"""Donated arguments that no output reuses."""

from __future__ import annotations

from collections.abc import Iterator

from ipyhlo.analysis.attribution import origins
from ipyhlo.analysis.cures.rules import donation
from ipyhlo.analysis.findings.finding import MIB, Finding
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import parser
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Source
from ipyhlo.programs.values import Value
from ipyhlo.stages.hlo import HLO

_KEEP = "Pass keep_unused=True to jax.jit."
_SAME_PLACE = "Give the output the placement of the argument, with out_shardings."


def find(compilation: Compilation) -> Iterator[Finding]:
    donated = [value for value in compilation.program.parameters if value.donated]
    if not donated or compilation.options.donated_args == "none":
        return
    final, inputs = compilation.final(HLO), compilation.lowering.inputs
    aliases = parser.aliases(final.abridged)
    reused = {inputs[number] for number in aliases.values() if number < len(inputs)}
    free = {at: output for at, output in enumerate(compilation.program.outputs) if at not in aliases}
    unused = [value for value in donated if value not in reused]
    if donation.is_wholesale(compilation.program):
        unused = [value for value in unused if any(output.shape == value.shape for output in free.values())]
    if not unused:
        return
    flow = Flow((compilation.stage(HLO).initial or final).listing)
    parameters = dict(zip(reversed(inputs), sorted(flow.parameters(flow.listing.entry).items(), reverse=True)))
    for value in unused:
        reason, advice, source = "the function never reads it, so JAX drops it.", _KEEP, None
        if value in parameters:
            reason, advice, source = _why_unused(flow, value, parameters[value][1], free)
        message = f"The donation of {value.name} ({value.type}, {size(value.bytes)}) is not used: {reason}"
        yield Finding("unused_donation", message, None, source, weight=value.bytes / MIB, advice=advice)


def _why_unused(flow: Flow, value: Value, parameter: int, free: dict[int, Value]) -> tuple[str, str, Source | None]:
    """The line is that of the output which it could have become, if that is made of it. Or else one that reads it."""
    alike = [at for at in free if free[at].shape == value.shape]
    if not alike:
        return (
            "no output that still needs a buffer has its shape.",
            "Return its new value, or do not donate it.",
            origins.read_at(flow, parameter),
        )
    roots, steps = parser.outputs(flow.listing), _steps_from(flow, parameter)
    made_by = {at: roots[min(at, len(roots) - 1)] for at in alike}
    at = min(alike, key=lambda at: (steps.get(made_by[at], len(flow.ops)), free[at].dtype != value.dtype))
    output = free[at]
    source = origins.made_at(flow, made_by[at]) if made_by[at] in steps else origins.read_at(flow, parameter)
    if output.dtype != value.dtype:
        return (
            f"{output.name} has its shape, but its dtype is {output.dtype}, not {value.dtype}.",
            "Cast it back.",
            source,
        )
    return (
        f"{output.name} has its shape and dtype, but another sharding, layout or kind of memory.",
        _SAME_PLACE,
        source,
    )


def _steps_from(flow: Flow, start: int) -> dict[int, int]:
    steps, waiting = {start: 0}, [start]
    for at in waiting:
        fresh = [user for user in flow.listing.users(at) if user not in steps and flow.ops[user].name]
        steps |= dict.fromkeys(fresh, steps[at] + 1)
        waiting += dict.fromkeys(fresh)
    return steps
