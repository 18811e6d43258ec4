"""Liveness analysis of a scheduled module: the live range in which each value holds its memory.

XLA can dump this too, but only together with a list of every value's uses, which would slow each compile.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from more_itertools import map_reduce

from ipyhlo.ir.hlo.buffer_assignment import Slot
from ipyhlo.ir.hlo.dataflow import Flow, Path

_PASSIVE = frozenset({"tuple", "get-tuple-element", "bitcast", "opt-barrier", "add-dependency", "domain"})


@dataclass(eq=False)
class Life:
    """A value's live range. Times are positions in the schedule, and both ends count."""

    slot: Slot
    op: int
    start: int
    end: int
    readers: list[int] = field(default_factory=list)
    # The values that alias one array through a loop or a branch. They share this list.
    kin: list[Life] = field(default_factory=list)
    is_loop_state: bool = False


_Holds = dict[Path, Life]


class Lifetimes:
    def __init__(self, flow: Flow, slots: Iterable[Slot]) -> None:
        self._flow = flow
        self._slots = map_reduce(slots, lambda slot: slot.instruction)
        self.schedule: list[int] = []
        self.lives: dict[Slot, Life] = {}
        self._holds: dict[int, _Holds] = {}
        self.outputs = self._walk(flow.listing.entry, [])
        _keep(self.outputs.values(), len(self.schedule) - 1)

    def slots_of(self, at: int) -> dict[Path, Slot]:
        """Where the arrays of an op's result lie, whether it made them or only passes them on."""
        return {path: life.slot for path, life in self._holds.get(at, {}).items() if life.slot.type[:1] != "("}

    def _walk(self, scope: int, arguments: list[_Holds]) -> _Holds:
        flow = self._flow
        if flow.root(scope) not in self._holds:
            for at in flow.body(scope):
                given = [_below(self._holds[source], path) for source, path in flow.inputs(at)]
                self._holds[at] = self._step(at, given, arguments)
        return self._holds[flow.root(scope)]

    def _step(self, at: int, given: list[_Holds], arguments: list[_Holds]) -> _Holds:
        flow = self._flow
        name, inner, began = flow.ops[at].name, flow.inner(at), len(self.schedule)
        results = [
            self._walk(callee, [given[1 + branch]] if name == "conditional" else given)
            for branch, callee in enumerate(inner)
        ]
        now = len(self.schedule)
        self.schedule.append(at)
        own = {slot.path: self._born(slot, at, now) for slot in self._slots.get(flow.ops[at].label, ())}
        for result in results[1:] if name == "while" else results:  # a condition's is read at once
            _keep(result.values(), now)
        if name == "while":
            return self._loop(at, given[0], results[1], own, began)
        if name == "get-tuple-element":
            given = [_below(given[0], (flow.number(at),))]
        for life in (life for holds in given for life in holds.values()):
            life.end = now
            if name not in _PASSIVE and not inner:
                life.readers.append(at)
        if name == "conditional":
            for path, life in own.items():
                _relate([life, *(result[path] for result in results if path in result)])
        return self._passed_on(at, given, results, arguments) | own

    def _passed_on(self, at: int, given: list[_Holds], results: list[_Holds], arguments: list[_Holds]) -> _Holds:
        """What an op's result holds without having made it."""
        name = self._flow.ops[at].name
        if name == "parameter":
            return arguments[self._flow.number(at)] if arguments else {}
        if name == "tuple":
            return _tupled(given)
        if name.endswith("-start"):  # until it is done, it holds its operands and its result
            return _tupled([_tupled(given), *results])
        if name.endswith("-done"):
            return _below(given[0], (1,)) or given[0]
        if results:
            return results[0]
        is_in_place = name in _PASSIVE or self._flow.ops[at].label not in self._slots
        return given[0] if given and is_in_place else {}

    def _loop(self, at: int, initial: _Holds, final: _Holds, own: _Holds, began: int) -> _Holds:
        """State is handed over when the loop begins. What it only reads lives until it ends."""
        flow = self._flow
        inside = [self._holds[flow.parameters(callee)[0]] for callee in flow.ops[at].callees]
        for path, life in initial.items():
            life.end = max(life.end, began if path in own else len(self.schedule) - 1)
        for path, life in inside[0].items():  # the condition reads little of it, but all of it waits for the body
            if path in own and path in inside[1]:
                life.end = max(life.end, inside[1][path].start - 1)
        for path, life in own.items():
            state = [life, *(holds[path] for holds in (initial, *inside, final) if path in holds)]
            for each in _relate(state):
                each.is_loop_state = True
        return initial | own

    def _born(self, slot: Slot, at: int, now: int) -> Life:
        life = self.lives[slot] = Life(slot, at, now, now)
        life.kin.append(life)
        return life


def _keep(lives: Iterable[Life], until: int) -> None:
    for life in lives:
        life.end = max(life.end, until)


def _below(holds: _Holds, path: Path) -> _Holds:
    return {key[len(path) :]: life for key, life in holds.items() if key[: len(path)] == path} if path else holds


def _tupled(members: list[_Holds]) -> _Holds:
    return {(index, *path): life for index, holds in enumerate(members) for path, life in holds.items()}


def _relate(lives: list[Life]) -> list[Life]:
    kin = sorted({other for life in lives for other in life.kin}, key=lambda life: life.start)
    for life in kin:
        life.kin = kin
    return kin
