"""Constants that differ between two runs, where the IR does not show it: large values are not printed."""

from __future__ import annotations

import collections
from collections.abc import Iterator

import numpy as np

from ipyhlo.analysis.attribution import origins
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import attributes, hlo_types
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Listing
from ipyhlo.programs.values import Value, have_same_bytes
from ipyhlo.runtime import compiler
from ipyhlo.stages.hlo import HLO, job_of
from ipyhlo.xla import jobs

ELIDED = "constant({...})"
_LONG_KEY = 120  # of an MLIR constant: its values are too many to take in at a glance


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
    """As when an array has been deleted, or a capture has no digest of it."""
    constants = (*a.program.constants, *b.program.constants)
    return a.program is not b.program and any(not each.is_held and not each.known_digest for each in constants)


def _extent(a: Value, b: Value) -> str:
    if not a.is_held or not b.is_held:
        return ""
    x, y = a.on_host(a.array), b.on_host(b.array)
    differing = np.count_nonzero((x != y) & ((x == x) | (y == y)))
    return f" in {differing:,} of {x.size:,} elements" if differing else " in the sign of a zero"


def in_module(a: Listing, b: Listing) -> Iterator[str]:
    """Large MLIR constants that only one side has, where the other has one of the same type."""

    def own(listing: Listing, other: Listing) -> dict[str, list[int]]:
        shared = {op.key for op in other.ops if op.name == "stablehlo.constant"}
        found = collections.defaultdict(list)
        for at, op in enumerate(listing.ops):
            if op.name == "stablehlo.constant" and len(op.key) > _LONG_KEY and op.key not in shared:
                found[op.type].append(at)
        return found

    theirs = own(b, a)
    for type_, indices in own(a, b).items():
        for at, _ in zip(indices, theirs[type_]):
            yield f"The constant {a.ops[at].label} ({type_}{_place(a, at)}) has other values in b."


def in_executable(a: Compilation, b: Compilation) -> Iterator[str]:
    """For two runs whose final HLO reads the same. This compiles each again."""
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
