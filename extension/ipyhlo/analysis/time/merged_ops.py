"""A merged op does the work of several lines, but has the metadata of only one. This shares its time among them.

XLA makes such ops when it merges matrix products, and when it combines collectives.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from more_itertools import map_reduce

from ipyhlo.analysis.attribution.lineage import Lineage
from ipyhlo.analysis.communication.collectives import Collective, collectives
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo.collectives import kind_of, result_type
from ipyhlo.ir.hlo.cost_analysis import Meter
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Source
from ipyhlo.ir.scopes import Site
from ipyhlo.ir.traversal import breadth_first
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.node import Node


class Part(NamedTuple):
    """The share of an op's work that belongs to one call of one line, in one scope and phase."""

    site: Site
    amount: float

    @property
    def source(self) -> Source | None:
        return self.site.source


Shares = tuple[Part, ...]  # the largest first, and adding up to 1
_Key = tuple[str, tuple[Source, ...]]  # an op's metadata
_MERGER = "dot-merger"


def shares_of(parts: Iterable[Part]) -> Shares:
    """Sum the parts by stack and scope, and scale the sums to add up to 1."""
    alike = map_reduce((each for each in parts if each.amount), lambda each: (_lines(each), *each.site[1:]))
    sums = [same[0]._replace(amount=sum(each.amount for each in same)) for same in alike.values()]
    total = sum(each.amount for each in sums)
    return tuple(each._replace(amount=each.amount / total) for each in sorted(sums, key=lambda each: -each.amount))


def _lines(part: Part) -> tuple[tuple[str, int], ...]:
    return tuple(frame.whole_line for frame in part.source.stack) if part.source else ()


class Merged:
    def __init__(self, compilation: Compilation, flow: Flow, lineage: Lineage) -> None:
        self._compilation, self._flow, self._lineage = compilation, flow, lineage

    def shares(self, at: int, source: Source | None, product_flops: float) -> Shares:
        """Empty unless the op is merged. The slices that take a merged product apart go with it."""
        op = self._flow.ops[at]
        if kind_of(op):
            found = self._collectives.get(op.label)
            is_it = found and found.type == result_type(self._flow, at)  # the flow may be another compile's
            transfers = found.transfers if found and is_it else ()
            return shares_of(Part(Site(each.source, each.scope, each.phase), each.bytes_sent) for each in transfers)
        if not source or not self._products:
            return ()
        for flops, shares in self._products.get((self._flow.op_name(at), source.stack), ()):
            if not product_flops or math.isclose(flops, product_flops, rel_tol=0.1):  # XLA may pad it
                return shares
        return ()

    @cached_property
    def _collectives(self) -> dict[str, Collective]:
        return {each.instruction: each for each in collectives(self._compilation)}

    @cached_property
    def _products(self) -> dict[_Key, list[tuple[float, Shares]]]:
        """Each merged product's FLOPs and lines. A later run of the pass may merge it again."""
        found: dict[_Key, list[tuple[float, Shares]]] = {}

        def parts_of(key: _Key, flops: float) -> list[Part]:
            whole = [Part(self._flow.reading.site(key[0], self._lineage.trimmed(key[1][0])), 1)]
            shares = next((shares for merged, shares in found.get(key, ()) if merged == flops), whole)
            return [each._replace(amount=each.amount * flops) for each in shares]

        for step in self._compilation.stage(HLO).steps:
            for key, flops, replaced in _merged_by(step) if step.name == _MERGER and step.changed else ():
                shares = shares_of(part for each in replaced for part in parts_of(*each))
                found.setdefault(key, []).insert(0, (flops, shares))
        return found


def _merged_by(step: Node) -> Iterable[tuple[_Key, float, list[tuple[_Key, float]]]]:
    """Each new product, with those that it replaced: the ones whose operands it now reads, laid side by side."""
    before, after = Flow(step.before.listing), Flow(step.after.listing)
    gone = list(_products_only_in(before, after))
    for key, flops, inputs in _products_only_in(after, before):
        parts = [(part, own) for part, own, its_inputs in gone if its_inputs <= inputs]
        if math.isclose(sum(own for _, own in parts), flops):
            yield key, flops, parts


def _products_only_in(flow: Flow, other: Flow) -> Iterator[tuple[_Key, float, set[str]]]:
    """Each product that `other` lacks, with its FLOPs, and the nearest values upstream that both modules have."""
    theirs, meter = {(other.ops[op.parent].label, op.label) for op in other.ops if op.name}, Meter(flow)

    def is_in_both(at: int) -> bool:
        return (flow.ops[flow.ops[at].parent].label, flow.ops[at].label) in theirs

    def operands(at: int) -> list[int]:
        return [] if is_in_both(at) else [operand for operand, _ in flow.inputs(at)]

    for at, op in enumerate(flow.ops):
        if op.name == "dot" and not is_in_both(at) and (source := flow.source(at)):
            inputs = {flow.ops[each].label for each in breadth_first([at], operands) if is_in_both(each)}
            yield (flow.op_name(at), source.stack), meter.arithmetic(at).flops, inputs
