"""Dataflow analysis of HLO. It follows values into and out of tuples, fusions, calls, branches and loops."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property

from ipyhlo.ir import scopes
from ipyhlo.ir.hlo import attributes, hlo_types, metadata
from ipyhlo.ir.model import Listing, Source
from ipyhlo.ir.scopes import Site
from ipyhlo.ir.strings import QUOTED

Path = tuple[int, ...]  # into nested tuples
Held = tuple[int, Path]  # an op's result, or a member of it
CONTROL = frozenset({"while", "call", "conditional", "async-start"})  # their callees are scheduled op by op
_STARTS = ("call-start", "fusion-start")  # a call or a fusion that runs beside other ops, until its "-done"
_OP_NAME = re.compile(rf"op_name=({QUOTED})")
_readings: weakref.WeakKeyDictionary[Listing, scopes.Reading] = weakref.WeakKeyDictionary()


class Flow:
    def __init__(self, listing: Listing) -> None:
        self.listing, self.ops = listing, listing.ops
        self._parameters: dict[int, dict[int, int]] = {}

    def body(self, scope: int) -> Sequence[int]:
        return self.listing.children.get(scope, ())

    def root(self, scope: int) -> int:
        return self.ops[scope].operands[0][0] if self.ops[scope].operands else self.body(scope)[-1]

    def number(self, at: int) -> int:
        return attributes.number(self.ops[at])

    def parameters(self, scope: int) -> dict[int, int]:
        """A computation's parameters, by their numbers."""
        if scope not in self._parameters:
            self._parameters[scope] = {
                self.number(at): at for at in self.body(scope) if self.ops[at].name == "parameter"
            }
        return self._parameters[scope]

    def inputs(self, at: int) -> list[Held]:
        """An op's operands. Dumps write a member of a tuple as %name#1."""
        op = self.ops[at]
        if "%#" not in op.key:
            return [(source, ()) for source, _ in op.operands]
        paths = re.findall(r"%((?:#\d+)*)", op.key)
        return [(source, tuple(map(int, path.split("#")[1:]))) for (source, _), path in zip(op.operands, paths)]

    def type_of(self, at: int, path: Path = ()) -> str:
        type_ = self.ops[at].type
        for index in path:
            type_ = hlo_types.members(type_)[index]
        return type_

    def op_name(self, at: int) -> str:
        """JAX's name for it, such as jit(f)/transpose(jvp())/mul. A fusion that has none has its result's."""
        op = self.ops[at]
        if found := _OP_NAME.search(self.listing.lines[op.line]):
            return metadata.unescaped(found[1]) if "\\" in found[1] else found[1][1:-1]
        return self.op_name(self.root(op.callees[0])) if op.name == "fusion" else ""

    def is_backward(self, at: int) -> bool:
        return "transpose(" in self.op_name(at)

    def source(self, at: int) -> Source | None:
        return self.listing.own_sources[at]

    def site(self, at: int) -> Site:
        """By its own metadata. A parameter is in no scope, since its name is that of its argument."""
        return self.reading.site("" if self.ops[at].name == "parameter" else self.op_name(at), self.source(at))

    @cached_property
    def reading(self) -> scopes.Reading:
        if self.listing not in _readings:
            _readings[self.listing] = scopes.Reading.of(self.listing.lines)
        return _readings[self.listing]

    @cached_property
    def callers(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for at, op in enumerate(self.ops):
            for callee in op.callees:
                found.setdefault(callee, []).append(at)
        return found

    def inner(self, at: int) -> tuple[int, ...]:
        """The computations that an op runs op by op. A loop has its condition first."""
        op = self.ops[at]
        return op.callees if op.name in CONTROL or op.name in _STARTS else ()

    def trips(self, loop: int) -> int | None:
        return attributes.trips(self.ops[loop])

    def runs(self, scope: int, guess: bool = False) -> int | None:
        """How often a computation runs in one call of the program. A `guess` takes what is unknown to run once."""
        if scope == self.listing.entry:
            return 1
        total = 0
        for caller in self.callers.get(scope, ()):
            op = self.ops[caller]
            each = None if op.name == "conditional" else 1
            if op.name == "while":
                each = self.trips(caller)
                if each is not None and scope == op.callees[0]:  # the condition runs once more than the body
                    each += 1
            outer = self.runs(op.parent, guess)
            if outer is None or (each is None and not guess):
                return None
            total += outer * (1 if each is None else each)
        return total

    def loop_around(self, at: int) -> int | None:
        """The innermost loop that holds an op."""
        while callers := self.callers.get(self.ops[at].parent):
            at = callers[0]
            if self.ops[at].name == "while":
                return at
        return None

    def scheduled(self) -> Iterator[int]:
        """Every op outside fusions and reducers, in the order of XLA's schedule: what a loop holds, then the loop."""
        seen: set[int] = set()

        def walk(scope: int) -> Iterator[int]:
            seen.add(scope)
            for at in self.body(scope):
                for callee in self.inner(at) if self.ops[at].callees else ():
                    if callee not in seen:
                        yield from walk(callee)
                yield at

        return walk(self.listing.entry)

    def unpacked(self, at: int, path: Path = ()) -> Held:
        """Trace a value back through the ops that only pack and unpack tuples, within one computation."""
        while True:
            name = self.ops[at].name
            if name == "tuple" and path:
                at, outer = self.inputs(at)[path[0]]
                path = outer + path[1:]
            elif name in ("get-tuple-element", "opt-barrier"):
                taken = (self.number(at),) if name == "get-tuple-element" else ()
                at, outer = self.inputs(at)[0]
                path = outer + taken + path
            else:
                return at, path

    def _is_invariant(self, loop: int, path: Path) -> bool:
        body = self.ops[loop].callees[1]
        return self.unpacked(self.root(body), path) == (self.parameters(body)[0], path)

    def producer(self, at: int, path: Path = ()) -> Held:
        """The op that computes a value. State that a loop changes ends at its body's parameter, if read inside."""
        while True:
            at, path = self.unpacked(at, path)
            op = self.ops[at]
            if op.name in ("fusion", "call"):
                at = self.root(op.callees[0])
            elif op.name.endswith("-done") and (start := self.ops[self.inputs(at)[0][0]]).name in _STARTS:
                at = self.root(start.callees[0])
            elif op.name == "while" and not self._is_invariant(at, path):
                at = self.root(op.callees[1])
            elif given := self._given(at, path):
                at, path = given[0], given[1] + path
            else:
                return at, path

    def _given(self, at: int, path: Path) -> Held | None:
        """A loop's initial state, or for a parameter, what its computation's only caller passes."""
        if self.ops[at].name == "while":
            return self.inputs(at)[0]
        scope = self.ops[at].parent
        if self.ops[at].name != "parameter" or len(callers := self.callers.get(scope, [])) != 1:
            return None
        caller = self.ops[callers[0]]
        if caller.name in ("fusion", "call", *_STARTS):
            return self.inputs(callers[0])[self.number(at)]
        if caller.name == "conditional":
            return self.inputs(callers[0])[1 + caller.callees.index(scope)]
        return self.inputs(callers[0])[0] if caller.name == "while" and self._is_invariant(callers[0], path) else None

    def readers(self, at: int, path: Path = ()) -> Iterator[tuple[int, int]]:
        """The ops that compute with a value, each with the operand's position. The entry reads the outputs."""
        waiting, seen = [(at, path)], set()
        while waiting:
            if (held := waiting.pop()) in seen:
                continue
            seen.add(held)
            at, path = held
            onward: list[Held] = []
            for user in dict.fromkeys(self.listing.users(at)):
                if user == self.listing.entry:
                    yield user, path[0] if path else 0
                    continue
                if not self.ops[user].name:  # a computation, which returns the value to its callers
                    onward += [(caller, path) for caller in self.callers.get(user, ())]
                    continue
                for position, (source, outer) in enumerate(self.inputs(user)):
                    if source != at or path[: len(outer)] != outer[: len(path)]:
                        continue
                    passed = self._passed_on(user, position, path[len(outer) :])
                    if passed is None:
                        yield user, position
                    onward += passed or ()
            waiting += reversed(onward)

    def _passed_on(self, user: int, position: int, path: Path) -> list[Held] | None:
        """Where a value goes next, or None if this op computes with it."""
        op = self.ops[user]
        if op.name == "tuple":
            return [(user, (position, *path))]
        if op.name == "get-tuple-element":
            return [(user, path[1:])] if path[:1] in ((), (self.number(user),)) else []
        if op.name == "opt-barrier":
            return [(user, path)]
        if op.name in ("fusion", "call"):
            return [(self.parameters(op.callees[0])[position], path)]
        if op.name == "while":
            return [(self.parameters(op.callees[1])[0], path)]
        if op.name == "conditional" and position:
            return [(self.parameters(op.callees[position - 1])[0], path)]
        return None
