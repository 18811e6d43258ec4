"""Constants and arguments whose values differ between two runs. The IR may not show it: large values are elided."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from more_itertools import map_reduce

from ipyhlo.analysis.attribution import origins
from ipyhlo.analysis.numerics import distances
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import attributes, hlo_types
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Listing
from ipyhlo.programs.values import Value, have_same_bytes
from ipyhlo.runtime import compiler
from ipyhlo.stages.hlo import HLO, job_of
from ipyhlo.xla import jobs

ELIDED = "constant({...})"
HIDDEN = "Their instructions match, but large constants were printed without their values, and may differ."
_LONG_KEY = 120  # of an MLIR constant: its values are too many to take in at a glance


def revalued(a: Compilation, b: Compilation) -> list[str]:
    """Inputs of one type on both sides that hold other numbers. They change no IR, but they do change results."""
    pairs = zip(a.program.parameters, b.program.parameters)
    alike = ((x, y) for x, y in pairs if x.type == y.type and x.is_held and y.is_held and x.array is not y.array)
    return [x.name for x, y in alike if not have_same_bytes(x.on_host(x.array), y.on_host(y.array))]


def captured(a: Compilation, b: Compilation) -> Iterator[str]:
    """Arrays that both functions closed over, in the same place and with the same type."""
    if a.program is b.program:
        return
    first, second = a.program.constants, b.program.constants
    if [value.type for value in first] != [value.type for value in second]:
        return
    for x, y in zip(first, second):
        if _differ(x, y):
            names = list(dict.fromkeys(value.name for value in (x, y) if value.name != Value.UNNAMED))
            label = " in a and ".join(names) + " in b" if len(names) == 2 else "".join(names)
            place = f", used at {source}" if (source := a.program.first_use(x)) else ""
            yield f"The captured constant {label + ' ' if label else ''}({x.type}{place}) differs{_extent(x, y)}."


def _differ(a: Value, b: Value) -> bool:
    if a.is_held and b.is_held:
        return not have_same_bytes(a.array, b.array)
    return len({a.digest, b.digest} - {""}) == 2


def are_unknown(a: Compilation, b: Compilation) -> bool:
    """Whether a constant's value is lost, as when it has been deleted, or a capture has no digest of it."""
    constants = (*a.program.constants, *b.program.constants)
    return a.program is not b.program and any(not each.is_held and not each.known_digest for each in constants)


def may_be_missing(a: Compilation, b: Compilation) -> bool:
    return a.program.may_lack_constants or b.program.may_lack_constants


def are_hidden(a: Compilation, b: Compilation) -> bool:
    final = a.stage(HLO).final
    return may_be_missing(a, b) and final is not None and ELIDED in final.abridged


def _extent(a: Value, b: Value) -> str:
    if not a.is_held or not b.is_held:
        return ""
    x, y = a.on_host(a.array), b.on_host(b.array)
    differing = np.count_nonzero(distances.differs(x, y))
    return f" in {differing:,} of {x.size:,} elements" if differing else " in the sign of a zero"


def in_module(a: Listing, b: Listing) -> Iterator[str]:
    """Large MLIR constants that only one side has, where the other has one of the same type."""

    def own(listing: Listing, other: Listing) -> dict[str, list[int]]:
        shared = {op.key for op in other.ops if op.name == "stablehlo.constant"}
        large = (at for at, op in enumerate(listing.ops) if op.name == "stablehlo.constant" and len(op.key) > _LONG_KEY)
        return map_reduce((at for at in large if listing.ops[at].key not in shared), lambda at: listing.ops[at].type)

    theirs = own(b, a)
    for type_, indices in own(a, b).items():
        for at, _ in zip(indices, theirs.get(type_, ())):
            yield f"The constant {a.ops[at].label} ({type_}{_place(a, at)}) has other values in b."


def in_executable(a: Compilation, b: Compilation) -> Iterator[str]:
    """Constants that differ in two runs whose final HLO reads the same. This compiles each again."""
    final = a.final(HLO)
    if ELIDED not in final.abridged or not (a.compiles_here and b.compiles_here) or job_of(a) == job_of(b):
        return
    first, second = (jobs.call(job_of(c), c.options.limits, compiler.large_constants) for c in (a, b))
    listing, shared = final.listing, set(second)
    holders = [at for at, op in enumerate(listing.ops) if op.name == "constant"]
    is_reordered = sorted(first) == sorted(second)
    for at, x, y in zip(holders, first, second):
        if attributes.literal(listing.ops[at]) == "{...}" and x != y and (is_reordered or x not in shared):
            op, type_ = listing.ops[at], hlo_types.without_layouts(listing.ops[at].type)
            yield f"XLA's constant {op.label} ({type_}{_place(listing, at)}) has other values in b."


def _place(listing: Listing, at: int) -> str:
    source = listing.own_sources[at] or origins.read_at(Flow(listing), at)
    return f", used at {source}" if source else ""
