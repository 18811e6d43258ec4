"""Find where a pass that is switched off would have run, when XLA does not say.

From jax 0.12 the log does say. Before that, and in the kernel, where there is no log, a skipped pass just leaves a gap.
The passes of a tiny program, compiled with all of them on, show what belongs in each gap.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Sequence

from ipyhlo.options.exclusions import XLA
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import StageResult

Place = tuple[str, str]  # a pipeline, and a pass in it
_FIRST, _LAST = ("", "<first>"), ("", "<last>")


def filled_in(result: StageResult, usual: Sequence[Node], disabled: Collection[str]) -> StageResult:
    if not usual or not result.initial or any(node.kind == "off" for node in result.nodes):
        return result
    names = {entry.partition(":")[0] for entry in disabled}
    order = [_FIRST, *((node.pipeline, node.name) for node in usual if node.kind == "pass"), _LAST]
    nodes: list[Node] = []
    next_run: collections.Counter[str] = collections.Counter()
    added: collections.Counter[str] = collections.Counter()

    def fill(start: Place, end: Place) -> None:
        assert result.initial
        module = nodes[-1].after if nodes else result.initial
        for pipeline, name in _between(start, end, order, names):
            nodes.append(Node(PassId(XLA, name, next_run[name]), "off", module, module, pipeline=pipeline))
            next_run[name] += 1
            added[name] += 1

    previous = _FIRST
    for node in result.nodes:
        if node.kind == "pass":
            fill(previous, (node.pipeline, node.name))
            previous = (node.pipeline, node.name)
        occurrence = node.id.occurrence + added[node.name]
        nodes.append(dataclasses.replace(node, id=dataclasses.replace(node.id, occurrence=occurrence)))
        next_run[node.name] = occurrence + 1
    if result.final:
        fill(previous, _LAST)
    return dataclasses.replace(result, nodes=tuple(nodes))


def _between(start: Place, end: Place, order: list[Place], names: set[str]) -> list[Place]:
    """A pipeline that repeats may go from its end back to its start, where the tiny program's did not."""
    one_round = [place for place in order if place[0] == start[0] == end[0]]
    for places in (order, one_round * 2):
        for first in (at + 1 for at, place in enumerate(places) if place == start):
            last = first
            while last < len(places) and places[last] != end and not names.isdisjoint(places[last]):
                last += 1
            if places[last : last + 1] == [end]:
                return places[first:last]
    return []
