"""A pass that multiplies the program, as inlining and fusion can."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ipyhlo.analysis import search, units
from ipyhlo.analysis.finding import HUNDRED_OPS, Finding, Proposal, switching_off
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo_work import IDLE
from ipyhlo.ir.model import Source
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.stages.hlo import HLO

LEAST_FACTOR = 4
LEAST_ADDED = 1_000
# Every fusion and call brings some of these, and they make no code.
_WRAPPING = IDLE | {"broadcast", "broadcast-in-dim", "call", "func", "fusion", "reshape", "return"}


def _size(snapshot: Snapshot) -> int:
    return sum(count for name, count in snapshot.op_counts.items() if search.kind(name) not in _WRAPPING)


def _final_size(compilation: Compilation) -> int:
    return _size(compilation.final(HLO))


def _by_line(snapshot: Snapshot, examples: dict[tuple[str, int], Source]) -> Counter[tuple[str, int]]:
    listing = snapshot.listing
    counted = (
        source
        for op, source in zip(listing.ops, listing.own_sources)
        if op.name and search.kind(op.name) not in _WRAPPING
    )
    lines: Counter[tuple[str, int]] = Counter()
    for source in filter(None, counted):
        lines[source.whole_line] += 1
        examples.setdefault(source.whole_line, source)
    return lines


def find(compilation: Compilation) -> Iterator[Finding | Proposal]:
    steps = (step for stage in compilation.stages if stage.has_passes for step in compilation.stage(stage).steps)
    for step in (step for step in steps if step.changed):
        before, after = _size(step.before), _size(step.after)
        if after < max(LEAST_FACTOR * before, before + LEAST_ADDED):
            continue
        examples: dict[tuple[str, int], Source] = {}
        old, new = (_by_line(snapshot, examples) for snapshot in (step.before, step.after))
        grown = [line for line, added in (new - old).most_common(3) if added >= (after - before) / 10]
        told = units.listed(f"{units.line(examples[line])} ({old[line]:,} to {new[line]:,})" for line in grown)
        message = f"{step.name} multiplies the program from {before:,} ops to {after:,}" + (
            f", mostly those of {told}." if told else "."
        )
        is_fusion = step.op_changes.get("fusion", 0) > 0
        if is_fusion:
            message += " It computes a chain of cheap ops again in every kernel that reads it. A scan, or jax.lax.optimization_barrier in the chain, stops that."
        elif any(search.kind(name) == "call" for name in step.before.op_counts) and (
            "inline" in step.name or "call" in step.name
        ):
            message += " It copies a function into each of its calls. A scan or a vmap would call it from one place."
        finding = Finding(
            "op_growth",
            message,
            compilation.step(step),
            examples[grown[0]] if grown else None,
            weight=(after - before) / HUNDRED_OPS,
        )
        yield (
            Proposal(finding, switching_off(compilation, step), "ops", _final_size, "{:,}".format)
            if is_fusion
            else finding
        )
