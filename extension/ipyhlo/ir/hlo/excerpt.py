"""Cut one instruction out of a compiled program, as a module for which XLA generates the same kernel.

A kernel's code depends on its buffers too: which of them are one and the same, and on a GPU, whether each is an
argument of the program, which is less aligned than a temporary. So each operand gets a buffer of the same kind.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ipyhlo.ir.hlo import hlo_types, parser
from ipyhlo.ir.hlo.buffer_assignment import Allocation, Slot
from ipyhlo.ir.hlo.dataflow import Flow, Path
from ipyhlo.ir.hlo.liveness import Lifetimes
from ipyhlo.ir.traversal import breadth_first

_Place = tuple[int, int]  # an allocation, and an offset in it


@dataclass(frozen=True)
class Excerpt:
    """The module returns nothing, and takes a row of bytes for each of `sizes`."""

    text: str
    sizes: tuple[int, ...]


class Cutter:
    def __init__(self, flow: Flow, allocations: Sequence[Allocation]) -> None:
        self._flow, self._allocations = flow, allocations
        self._places = {slot: (at, slot.offset) for at, each in enumerate(allocations) for slot in each.slots}
        self._lifetimes = Lifetimes(flow, self._places)

    def excerpt(self, at: int) -> Excerpt:
        op, body = self._flow.ops[at], _Body()
        read: dict[tuple[_Place, str], tuple[int, Path]] = {}
        attributes = self._flow.listing.lines[op.line].partition(f" {op.name}(")[2].partition(")")[2]
        operands, results = [], dict(_leaves(op.type))
        for number, (source, _) in enumerate(op.operands):
            slots = self._lifetimes.slots_of(source)
            leaves = {}
            for path, type_ in _leaves(self._flow.ops[source].type):
                slot = slots.get(path)
                place = self._places[slot] if slot else (-1, len(body.lines))
                is_argument = slot is not None and self._allocations[place[0]].kind == "argument"
                leaves[path] = body.array(type_, place, slot, is_argument)
                read.setdefault((place, type_), (number, path))
            operands.append(body.tupled(self._flow.ops[source].type, leaves))
        written = {path: self._places[slot] for path, slot in self._lifetimes.slots_of(at).items()}
        in_place = {path: read[key] for path, place in written.items() if (key := (place, results[path])) in read}
        attributes = re.sub(r", control-predecessors=\{[^{}]*\}", "", attributes)
        if op.name == "fusion" and in_place and "output_to_operand_aliasing=" not in attributes:
            pairs = (f"{_index(result)}: ({number}, {_index(path)})" for result, (number, path) in in_place.items())
            attributes += f", output_to_operand_aliasing={{{', '.join(pairs)}}}"
        body.lines.append(f"  {op.label} = {op.type} {op.name}({', '.join(operands)}){attributes}")
        body.keep_alive(set(written.values()))
        entry = "\n".join(["ENTRY %excerpt {", *body.lines, "  ROOT %nothing = () tuple()", "}"])
        text = "\n\n".join(["HloModule excerpt, is_scheduled=true", *self._computations(at), entry])
        return Excerpt(parser.METADATA.sub("", text), tuple(body.sizes))

    def _computations(self, at: int) -> list[str]:
        flow = self._flow

        def callees(scope: int) -> list[int]:
            return [callee for inner in flow.body(scope) for callee in flow.ops[inner].callees]

        spans = (flow.ops[scope].lines for scope in sorted(breadth_first(flow.ops[at].callees, callees)))
        return ["\n".join(flow.listing.lines[first : last + 1]) for first, last in spans]


class _Body:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.sizes: list[int] = []
        self._buffers: dict[_Place, tuple[str, str]] = {}
        self._arrays: dict[tuple[_Place, str], str] = {}

    def _add(self, type_: str, call: str) -> str:
        name = f"%given.{len(self.lines)}"
        self.lines.append(f"  {name} = {type_} {call}")
        return name

    def array(self, type_: str, place: _Place, slot: Slot | None, is_argument: bool) -> str:
        if type_.startswith("token"):
            return self._add(type_, "after-all()")
        if place not in self._buffers:
            self.sizes.append(slot.bytes if slot else hlo_types.size_in_bytes(type_))
            flat = f"u8[{self.sizes[-1]}]{{0}}"
            parameter = self._add(flat, f"parameter({len(self.sizes) - 1})")
            self._buffers[place] = flat, parameter if is_argument else self._add(flat, f"copy({parameter})")
        if (place, type_) not in self._arrays:
            self._arrays[place, type_] = self._add(type_, f"bitcast({self._buffers[place][1]})")
        return self._arrays[place, type_]

    def tupled(self, type_: str, leaves: dict[Path, str], path: Path = ()) -> str:
        if path in leaves:
            return leaves[path]
        members = [self.tupled(member, leaves, (*path, at)) for at, member in enumerate(_members(type_))]
        return self._add(type_, f"tuple({', '.join(members)})")

    def keep_alive(self, overwritten: set[_Place]) -> None:
        """Read each operand's buffer again at the end, or XLA might put a result there."""
        for place, (flat, name) in self._buffers.items():
            if place not in overwritten:
                self._add(flat, f"copy({name})")


def _members(type_: str) -> list[str]:
    return list(filter(None, hlo_types.members(type_)))


def _leaves(type_: str, path: Path = ()) -> list[tuple[Path, str]]:
    if not type_.startswith("("):
        return [(path, type_)]
    return [leaf for at, member in enumerate(_members(type_)) for leaf in _leaves(member, (*path, at))]


def _index(path: Path) -> str:
    return f"{{{','.join(map(str, path))}}}"
