"""Instrument a StableHLO module to count the trips of its loops, and to leave each at a limit, for a short trace."""

from __future__ import annotations

import re
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.mlir import surgery
from ipyhlo.mlir.queries import find_ops
from ipyhlo.mlir.surgery import supplant
from ipyhlo.steps.blob import Blob

MARK = "ipyhlo_loop"  # a frontend attribute with the loop's number, which XLA keeps
OURS = "ipyhlo_counting"  # the name of the ops that count
_CALL, _MANUAL, _FRONTEND = "func.call", "sdy.manual_computation", "mhlo.frontend_attributes"
_Counts = dict[int, Any]  # by a loop's number, its trips so far; under _LIMIT, the most that any may make
_LIMIT = -1


def counting(source: Blob) -> tuple[Blob, int]:
    """The module takes the limit after its arguments, and returns each loop's count after its results.

    Its host callbacks give zeros, since a loop that is left early may look like an error to the code after it.
    """
    with surgery.opened(source) as module, ir.Location.name(OURS):
        for callback in find_ops(module, _is_callback):
            with ir.InsertionPoint(callback):
                zeros = [surgery.filled(0, result.type) for result in callback.results]
            for result, zero in zip(callback.results, zeros):
                result.replace_all_uses_with(zero)
            callback.erase()
        function = surgery.entry(module)
        block, counter = surgery.body(function), _Counter(module)
        arguments, results = len(block.arguments), len(surgery.terminator(block).operands)
        loops = counter.number(function)
        with ir.InsertionPoint.at_block_begin(block):
            given = dict.fromkeys(loops, _integer(0))
        counts = counter.through(block, given | {_LIMIT: _new_argument(block)})
        surgery.give_back(block, [*surgery.terminator(block).operands, *(counts[number] for number in loops)])
        surgery.retype(function, [*range(arguments), None], [*range(results), *[None] * len(loops)])
        return surgery.closed(module), len(loops)


def _is_callback(op: Any) -> bool:
    return op.name == "stablehlo.custom_call" and "_python_" in op.attributes["call_target_name"].value


def _count_type() -> Any:
    return ir.Type.parse("tensor<i64>")


def _new_argument(block: Any) -> Any:
    return block.add_argument(_count_type(), ir.Location.unknown())


def _integer(number: int) -> Any:
    return surgery.make("constant", _count_type(), value=ir.Attribute.parse(f"dense<{number}> : tensor<i64>"))


class _Counter:
    def __init__(self, module: Any) -> None:
        self._symbols = ir.SymbolTable(module.operation)
        self._inside: dict[Any, list[int]] = {}  # by op, the loops in it; a loop's own number is first
        self._loops = 0
        self._has_loops: dict[str, bool] = {}

    def number(self, op: Any) -> list[int]:
        """Each call of a function with loops gets a copy of it, so that its trips are counted apart."""
        found = []
        if op.name == surgery.WHILE:
            if self._holds_a_loop(surgery.body(op, 0)):
                raise CompileError("a loop's condition holds another loop")
            found, self._loops = [self._loops], self._loops + 1
        if op.name == _CALL and self._holds_a_loop(surgery.body(self._callee(op))):
            copy = self._callee(op).clone(ip=False).operation
            op.attributes["callee"] = ir.FlatSymbolRefAttr.get(self._symbols.insert(copy).value)
            found = self.number(copy)
        elif op.name in (surgery.WHILE, *surgery.BRANCHING, _MANUAL, "func.func"):
            blocks = (surgery.body(op, at) for at in range(len(op.regions)))
            found += [number for block in blocks for inner in surgery.ops_in(block) for number in self.number(inner)]
        self._inside[op] = found
        return found

    def _callee(self, call: Any) -> Any:
        return self._symbols[call.attributes["callee"].value].operation

    def _holds_a_loop(self, block: Any) -> bool:
        def is_one(op: Any) -> bool:
            if op.name != _CALL:
                return op.name == surgery.WHILE
            if (name := op.attributes["callee"].value) not in self._has_loops:
                self._has_loops[name] = self._holds_a_loop(surgery.body(self._callee(op)))
            return self._has_loops[name]

        found = (find_ops(op, lambda inner: inner.name in (surgery.WHILE, _CALL)) for op in surgery.ops_in(block))
        return any(is_one(op) for ops in found for op in ops)

    def through(self, block: Any, counts: _Counts) -> _Counts:
        """The counts at the end of a block."""
        counts = dict(counts)
        for op in surgery.ops_in(block):
            if numbers := self._inside.pop(op, None):
                counts |= self._threaded(op, {number: counts[number] for number in (*numbers, _LIMIT)})
        return counts

    def _threaded(self, op: Any, counts: _Counts) -> _Counts:
        """The op takes the counts as more operands, and gives them as more results."""
        holder = self._callee(op) if op.name == _CALL else op
        sizes = len(op.operands), len(op.results)
        is_branch, own = op.name in surgery.BRANCHING, next(iter(counts))
        for at in range(len(holder.regions)):
            block = surgery.body(holder, at)
            given = counts if is_branch else {number: _new_argument(block) for number in counts}
            ending = surgery.terminator(block)
            if op.name == surgery.WHILE and at == 0:
                with ir.InsertionPoint(ending):
                    less = ir.Attribute.parse("#stablehlo<comparison_direction LT>")
                    flag = ending.operands[0]
                    has_room = surgery.make("compare", flag.type, given[own], given[_LIMIT], comparison_direction=less)
                    surgery.give_back(block, [surgery.make("and", flag.type, flag, has_room)])
                continue
            ended = self.through(block, given)
            if op.name == surgery.WHILE:
                with ir.InsertionPoint(ending):
                    ended[own] = surgery.make("add", _count_type(), ended[own], _integer(1))
            surgery.give_back(block, [*ending.operands, *ended.values()])
        more = [None] * len(counts)
        if op.name == _CALL:
            surgery.retype(holder, [*range(sizes[0]), *more], [*range(sizes[1]), *more])
        types = [*(result.type for result in op.results), *(_count_type() for _ in counts)]
        new = surgery.rebuilt(op, [*op.operands, *(() if is_branch else counts.values())], types)
        for name in op.attributes:
            new.attributes[name] = _with_replicated(op.attributes[name], len(counts))
        if op.name == surgery.WHILE:
            marks = {each.name: each.attr for each in op.attributes[_FRONTEND]} if _FRONTEND in op.attributes else {}
            new.attributes[_FRONTEND] = ir.DictAttr.get(marks | {MARK: ir.StringAttr.get(str(own))})
        supplant(op, new)
        return dict(zip(counts, list(new.results)[sizes[1] :]))


def _with_replicated(attribute: Any, more: int) -> Any:
    """Extend an attribute that has a sharding for each value with `more` replicated ones. Others are unchanged."""
    text = str(attribute)
    if not text.startswith("#sdy.sharding_per_value<[") or not (mesh := re.search(r"<(@[^,]+|mesh<.*?>), \[", text)):
        return attribute
    return ir.Attribute.parse(text.removesuffix("]>") + f", <{mesh[1]}, []>" * more + "]>")
