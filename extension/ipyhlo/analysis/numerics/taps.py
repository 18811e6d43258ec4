"""Taps: edits that make a module return some of the values inside it, after its own results."""

from __future__ import annotations

import collections
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.ir import mlir
from ipyhlo.ir.model import Source
from ipyhlo.mlir import surgery
from ipyhlo.mlir.queries import find_ops
from ipyhlo.mlir.reading import reading
from ipyhlo.steps.blob import Blob

ARGUMENT = -1
Path = tuple[tuple[int, int], ...]  # from @main inwards: a loop's or a branch's place in its block, and a region


@dataclass(frozen=True)
class Spot:
    """A value, by its op's place in a block. For an argument of the block, that is -1."""

    op: int
    result: int
    name: str
    shape: tuple[int, ...]
    dtype: Any
    source: Source | None
    scope: str  # JAX's name for the op, as in jit(f)/transpose(jvp())/mul
    regions: int
    returned_as: tuple[int, ...]  # its places among the block's results
    users: tuple[int, ...]  # the ops of its block that read it, or hold one that does
    operands: tuple[tuple[int, int] | None, ...]  # each one's op and result; None if it is from outside the block

    @property
    def is_returned(self) -> bool:
        return bool(self.returned_as)

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _block_at(module: Any, path: Path) -> tuple[list[Any], Any]:
    """The ops on the way, and the block."""
    holders, block = [], surgery.body(surgery.entry(module))
    for at, region in path:
        holders.append(block.operations[at].operation)
        block = surgery.body(holders[-1], region)
    return holders, block


def spots(source: Blob, path: Path = (), edition: str = "") -> list[Spot]:
    @functools.cache
    def source_at(location: str) -> Source | None:
        line = mlir.source_at(location)
        return line and line.in_edition(edition)

    found = []
    with surgery.opened(source) as module:
        block = _block_at(module, path)[1]
        ops = surgery.ops_in(block)
        places = {value: (ARGUMENT, number) for number, value in enumerate(block.arguments)}
        places |= {value: (at, number) for at, op in enumerate(ops) for number, value in enumerate(op.results)}
        returned, users = collections.defaultdict(list), collections.defaultdict(list)
        for number, value in enumerate(surgery.terminator(block).operands):
            returned[value].append(number)
        for at, op in enumerate(ops):
            for value in {value for inner in find_ops(op, lambda _: True) for value in inner.operands}:
                users[value].append(at)
        for value, (at, number) in places.items():
            if not surgery.is_array(value.type):
                continue
            type_, flow = reading.type_of(value.type), (tuple(returned[value]), tuple(users[value]))
            if at == ARGUMENT:
                found.append(Spot(at, number, "argument", *type_, None, "", 0, *flow, ()))
                continue
            op, location = ops[at], str(ops[at].location)
            scope = "/".join(reversed(re.findall(r'"([^"]*)"\((?!")', location)))
            operands = tuple(map(places.get, op.operands))
            found.append(
                Spot(at, number, op.name, *type_, source_at(location), scope, len(op.regions), *flow, operands)
            )
    return found


def tapped(source: Blob, path: Path, wanted: Sequence[tuple[int, int]]) -> Blob:
    """The module with taps. For each loop on the path it takes one more argument: the iteration to tap.

    Before the values it returns how often their block ran: a loop's number of iterations, or for a branch, 0 or 1.
    """
    with surgery.opened(source) as module:
        function = surgery.entry(module)
        main = surgery.body(function)
        arguments, results = len(main.arguments), len(surgery.terminator(main).operands)
        holders, block = _block_at(module, path)
        with ir.InsertionPoint(surgery.terminator(block)):
            taken = ((block.arguments if op == ARGUMENT else block.operations[op].results)[at] for op, at in wanted)
            values = [surgery.integer(1), *taken]
        loops = [op for op in holders if op.name == surgery.WHILE]
        iterations = [main.add_argument(values[0].type, ir.Location.unknown()) for _ in loops]
        for depth, (op, (_, region)) in enumerate(reversed(list(zip(holders, path)))):
            if op.name == surgery.WHILE:
                trips, *values = _out_of_loop(op, values, iterations.pop())
                values[0] = values[0] if depth else trips
            else:
                values = _out_of_branch(op, region, values)
        surgery.give_back(main, [*surgery.terminator(main).operands, *values])
        surgery.retype(function, [*range(arguments), *[None] * len(loops)], [*range(results), *[None] * len(values)])
        return surgery.closed(module)


def _out_of_loop(loop: Any, values: list[Any], iteration: Any) -> list[Any]:
    """The loop's count, and then the values."""
    with ir.InsertionPoint(loop):
        initial = [surgery.integer(0), *(surgery.filled(0, value.type) for value in values)]
    test, block = surgery.body(loop, 0), surgery.body(loop, 1)
    for value in initial:
        test.add_argument(value.type, ir.Location.unknown())
    count, *kept = (block.add_argument(value.type, ir.Location.unknown()) for value in initial)
    with ir.InsertionPoint(surgery.terminator(block)):
        equal = ir.Attribute.parse("#stablehlo<comparison_direction EQ>")
        is_now = surgery.make("compare", ir.Type.parse("tensor<i1>"), count, iteration, comparison_direction=equal)
        more = [
            surgery.make("add", count.type, count, surgery.integer(1)),
            *(surgery.make("select", old.type, is_now, new, old) for new, old in zip(values, kept)),
        ]
    surgery.give_back(block, [*surgery.terminator(block).operands, *more])
    return _widened(loop, [*loop.operands, *initial], more)


def _out_of_branch(branch: Any, region: int, values: list[Any]) -> list[Any]:
    for at in range(len(branch.regions)):
        block = surgery.body(branch, at)
        with ir.InsertionPoint(surgery.terminator(block)):
            more = values if at == region else [surgery.filled(0, value.type) for value in values]
        surgery.give_back(block, [*surgery.terminator(block).operands, *more])
    return _widened(branch, list(branch.operands), values)


def _widened(op: Any, operands: list[Any], more: list[Any]) -> list[Any]:
    own = len(op.results)
    new = surgery.rebuilt(op, operands, [value.type for value in (*op.results, *more)])
    for old, result in zip(op.results, new.results):
        old.replace_all_uses_with(result)
    op.erase()
    return list(new.results)[own:]
