"""Lineage recovers the line of an op that has no metadata, by comparing the final HLO with XLA's input."""

from __future__ import annotations

from functools import cached_property

from more_itertools import map_reduce

from ipyhlo.analysis.attribution import origins
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo.cost_analysis import IDLE
from ipyhlo.ir.hlo.dataflow import Flow, Path
from ipyhlo.ir.model import Source
from ipyhlo.ir.traversal import breadth_first
from ipyhlo.stages.hlo import HLO

_TRIVIAL = IDLE | {"broadcast", "convert", "copy", "reshape", "transpose"}  # these vanish from any program
_MOST_LOOKED_AT = 200


class Lineage:
    """An op with no metadata replaces an op of XLA's input: one that fed the same readers, and whose line is now gone.

    If there is none, the op is a first step that XLA split off its reader, as it does with a long sum.
    """

    def __init__(self, compilation: Compilation, flow: Flow) -> None:
        self._flow, self._input = flow, compilation.stage(HLO).initial

    def made_at(self, at: int, path: Path = ()) -> Source | None:
        flow = self._flow
        if source := self.reordered_for(at) or origins.made_at(flow, at, path) or self._replaced(at, path):
            return source
        loop = flow.loop_around(at)
        return flow.source(loop) if loop else None

    def reordered_for(self, at: int) -> Source | None:
        """XLA adds a transpose for the op that reads it, but labels it as the op that made its operand."""
        flow = self._flow
        inner = flow.body(flow.ops[at].callees[0]) if flow.ops[at].name == "fusion" else [at]
        names = {flow.ops[each].name for each in inner} - IDLE
        if "transpose" not in names or not names <= {"transpose", "copy", "reshape"}:
            return None
        is_users = any(flow.op_name(each).endswith(("transpose", "reshape")) for each in inner)
        return None if is_users else self._of_reader(at)

    def _of_reader(self, at: int) -> Source | None:
        flow = self._flow
        for reader, _ in flow.readers(at):
            if flow.ops[reader].name in origins.COPIES:
                return self._of_reader(reader)
            if flow.ops[reader].name:
                return flow.source(reader) or self._replaced(reader, ())
        return None

    @cached_property
    def _initial(self) -> Flow:
        assert self._input
        return Flow(self._input.listing)

    @cached_property
    def _by_source(self) -> dict[Source | None, list[int]]:
        return map_reduce(range(len(self._initial.ops)), self._initial.source)

    @cached_property
    def _surviving(self) -> set[Source | None]:
        located = zip(self._flow.ops, self._flow.listing.own_sources)
        return set({id(source): source for op, source in located if op.name not in _TRIVIAL}.values())

    def _replaced(self, at: int, path: Path) -> Source | None:
        if not self._input:
            return None
        initial = self._initial

        def operands(op: int) -> list[int]:
            return [operand for operand, _ in initial.inputs(op)]

        def own_source(op: int) -> Source | None:
            return None if initial.ops[op].name in _TRIVIAL else initial.source(op)

        readers, outputs = self._readers(at, path)
        starts = [operand for source in readers for op in self._by_source.get(source, ()) for operand in operands(op)]
        root = initial.root(initial.listing.entry)
        starts += [initial.unpacked(root, (position,))[0] for position in outputs]
        upstream = breadth_first(starts, lambda op: () if own_source(op) else operands(op))
        vanished = [source for source in map(own_source, upstream) if source and source not in self._surviving]
        lines = {source.whole_line: source for source in vanished or readers}
        return next(iter(lines.values())) if len(lines) == 1 else None

    def _readers(self, at: int, path: Path) -> tuple[list[Source], list[int]]:
        """The sources of the first ops downstream that have one, and the outputs that it reaches before any."""
        flow, waiting = self._flow, [(at, path)]
        sources, outputs = [], []
        for held in waiting:
            for reader, position in flow.readers(*held):
                if reader == flow.listing.entry:
                    outputs.append(position)
                elif flow.ops[reader].name not in origins.COPIES and (source := flow.source(reader)):
                    sources.append(source)
                elif len(waiting) < _MOST_LOOKED_AT and (reader, ()) not in waiting:
                    waiting.append((reader, ()))
        return sources, outputs
