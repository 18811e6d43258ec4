"""Cuts: the edits that make a module smaller. An op is named by its place in `survey`'s list."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.ir import mlir
from ipyhlo.ir.model import Source
from ipyhlo.ir.traversal import breadth_first
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import attributes, surgery
from ipyhlo.mlir.queries import find_ops
from ipyhlo.steps.blob import Blob

_OPEN = (surgery.WHILE, *surgery.BRANCHING, "sdy.manual_computation")  # the regions of others stay whole
_ALIAS = "tf.aliasing_output"
# Where an argument's value comes from: an old argument, an op of @main with one of its results, or nowhere.
Whence = int | tuple[int, int] | None


@dataclass(frozen=True)
class Listed:
    name: str
    regions: int
    results: int
    is_leaf: bool  # it has no operand, as a constant has none


@dataclass(frozen=True)
class Survey:
    ops: list[Listed]
    outputs: int
    sizes: list[int]  # of axes, the longest first
    weight: tuple[int, ...]  # less for a smaller module; the first is its number of ops


@dataclass(frozen=True)
class Edited:
    module: Blob
    arguments: list[Whence]


class Editing:
    """A module, with what its arguments and results were at the start."""

    def __init__(self, module: Any) -> None:
        self.module, self.main = module, surgery.entry(module)
        self.block = surgery.body(self.main)
        self.ops = [op for function in surgery.functions(module) for op in _listed(function)]
        self.arguments: dict[Any, Whence] = {value: at for at, value in enumerate(self.block.arguments)}
        self.results: list[int | None] = list(range(len(self.returned)))

    @property
    def returned(self) -> list[Any]:
        return list(surgery.terminator(self.block).operands)

    def give_back(self, kept: Collection[int], more: Sequence[Any] = ()) -> None:
        surgery.give_back(self.block, [*(value for at, value in enumerate(self.returned) if at in kept), *more])
        self.results = [*(old for at, old in enumerate(self.results) if at in kept), *[None] * len(more)]

    def finish(self) -> Edited:
        for at in reversed(range(len(self.block.arguments))):
            if _is_unused(self.block.arguments[at]):
                self.block.erase_argument(at)
        whence = [self.arguments[value] for value in self.block.arguments]
        surgery.retype(self.main, [each if isinstance(each, int) else None for each in whence], self.results)
        self._realias()
        surgery.drop_uncalled(self.module)
        return Edited(surgery.closed(self.module), whence)

    def _realias(self) -> None:
        """A donated argument names its result by position."""
        if not (listed := attributes.listed(self.main)):
            return
        for own, argument in zip(listed, self.block.arguments):
            alias = own.pop(_ALIAS, None)
            if alias is None or alias.value not in self.results:
                continue
            at = self.results.index(alias.value)
            if self.returned[at].type == argument.type:
                own[_ALIAS] = ir.IntegerAttr.get(alias.type, at)
        self.main.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, listed)))


def edited(source: Blob, edit: Callable[..., None], *how: Any) -> Edited | None:
    """None if what the edit leaves is not valid."""
    try:
        with surgery.opened(source) as module:
            editing = Editing(module)
            edit(editing, *how)
            return editing.finish()
    except CompileError:
        return None


def survey(source: Blob) -> Survey:
    with surgery.opened(source) as module:
        editing = Editing(module)
        every = find_ops(module, lambda op: op.name not in ("builtin.module", "func.func", "sdy.mesh"))
        values = [*editing.block.arguments, *(result for op in every for result in op.results)]
        shapes = [value.type.shape for value in values if surgery.is_array(value.type)]
        ops = sum(not op.name.endswith(".return") for op in every)
        return Survey(
            [Listed(op.name, len(op.regions), len(op.results), not (op.operands or op.regions)) for op in editing.ops],
            len(editing.results),
            sorted({size for shape in shapes for size in shape if size > 1}, reverse=True),
            (ops, len(values) + len(editing.results), sum(map(math.prod, shapes))),
        )


def sources(source: Blob) -> list[Source]:
    with surgery.opened(source) as module:
        found = (mlir.source_at(str(op.location)) for op in Editing(module).ops if len(op.operands))
        return sorted({each.whole_line: each for each in found if each}.values())


def anonymous(source: Blob) -> Blob:
    """Without locations, and without the names that JAX gives the module and its results."""
    with surgery.opened(source) as module:
        if "sym_name" in module.operation.attributes:
            del module.operation.attributes["sym_name"]
        attributes.drop(surgery.entry(module), ("jax.result_info", "jax.arg_info"))
        return Blob.of(bindings.printed(module, located=False))


def _listed(holder: Any) -> Iterator[Any]:
    """The ops that may be cut. Those that decide when a loop ends are spared, or it might never end."""
    is_loop = holder.name == surgery.WHILE
    spared = _ending(holder) if is_loop else set()
    regions = [holder.regions[1]] if is_loop else holder.regions
    for block in (block for region in regions for block in region.blocks):
        for op in surgery.ops_in(block):
            if op not in spared:
                yield op
                yield from _listed(op) if op.name in _OPEN else ()


def _ending(loop: Any) -> set[Any]:
    """The ops of a loop's body on which its condition depends: a backward slice."""
    block = surgery.body(loop, 1)
    handed_on = list(surgery.terminator(block).operands)
    makers = {result: op for op in surgery.ops_in(block) for result in op.results}
    carried = {old: [new] for new, old in zip(handed_on, block.arguments)}
    tested = [new for new, old in zip(handed_on, surgery.body(loop, 0).arguments) if not _is_unused(old)]
    needed = breadth_first(tested, lambda value: _read_by(makers[value]) if value in makers else carried.get(value, ()))
    return {makers[value] for value in needed if value in makers}


def _read_by(op: Any) -> list[Any]:
    return [value for inner in find_ops(op, lambda _: True) for value in inner.operands]


def _is_unused(value: Any) -> bool:
    return next(iter(value.uses), None) is None


def _sees_main(op: Any, main: Any) -> bool:
    while op.parent.name in (surgery.WHILE, *surgery.BRANCHING):
        op = op.parent
    return op.parent == main


def cut(editing: Editing, removed: Collection[int], bypass: bool) -> None:
    """What a removed op gave becomes an argument, or with `bypass`, an operand of its own, where the types allow.

    A value that so loses its last use becomes a result.
    """
    doomed = [op for at, op in enumerate(editing.ops) if at in removed]
    places = {op: at for at, op in enumerate(surgery.ops_in(editing.block))}
    staying = [op for at, op in enumerate(editing.ops) if at not in removed and op in places and len(op.operands)]
    gone = {result for op in doomed for result in op.results}
    editing.give_back([at for at, value in enumerate(editing.returned) if value not in gone])
    for op in reversed(doomed):
        for number, result in enumerate(op.results):
            if not _is_unused(result):
                whence = (places[op], number) if op in places else None
                result.replace_all_uses_with(_stand_in(editing, op, result.type, whence, bypass))
        op.erase()
    loose = [op for op in staying if all(map(_is_unused, op.results))]
    editing.give_back(range(len(editing.results)), [v for op in loose for v in op.results if surgery.is_array(v.type)])
    _drop_dead(editing, leaves_only=True)


def _stand_in(editing: Editing, op: Any, type_: Any, whence: Whence, bypass: bool) -> Any:
    if bypass and (alike := next((each for each in op.operands if each.type == type_), None)) is not None:
        return alike
    if not surgery.is_array(type_):
        raise CompileError("only an array can be an argument")
    if not _sees_main(op, editing.main):
        with ir.InsertionPoint(op):
            return surgery.filled(1, type_)
    argument = editing.block.add_argument(type_, ir.Location.unknown())
    editing.arguments[argument] = whence
    return argument


def _drop_dead(editing: Editing, leaves_only: bool = False) -> None:
    for op in reversed([op for function in surgery.functions(editing.module) for op in _listed(function)]):
        if len(op.results) and all(map(_is_unused, op.results)) and not (leaves_only and len(op.operands)):
            op.erase()


def keep_outputs(editing: Editing, kept: Collection[int]) -> None:
    editing.give_back(kept)
    _drop_dead(editing)


def unwrap(editing: Editing, at: int, region: int) -> None:
    """Put one of a branch's regions in its place, or a loop's body, once."""
    op = editing.ops[at]
    block = surgery.body(op, region)
    for argument, operand in zip(block.arguments, op.operands):
        argument.replace_all_uses_with(operand)
    for inner in surgery.ops_in(block):
        inner.move_before(op)
    for result, value in zip(op.results, surgery.terminator(block).operands):
        result.replace_all_uses_with(value)
    op.erase()
    _drop_dead(editing)


def keep_carries(editing: Editing, at: int, kept: Collection[int]) -> None:
    """A loop's other values stay as they were at its start. Those that its condition reads are always kept."""
    loop = editing.ops[at]
    test, block = surgery.body(loop, 0), surgery.body(loop, 1)
    read = {value for op in _ending(loop) for value in _read_by(op)}
    numbers = range(len(loop.results))
    staying = [n for n in numbers if n in kept or not _is_unused(test.arguments[n]) or block.arguments[n] in read]
    surgery.give_back(block, [surgery.terminator(block).operands[n] for n in staying])
    for n in reversed([n for n in numbers if n not in staying]):
        loop.results[n].replace_all_uses_with(loop.operands[n])
        for each in (test, block):
            each.arguments[n].replace_all_uses_with(loop.operands[n])
            each.erase_argument(n)
    new = surgery.rebuilt(loop, [loop.operands[n] for n in staying], [loop.results[n].type for n in staying])
    for n, result in zip(staying, new.results):
        loop.results[n].replace_all_uses_with(result)
    loop.erase()
    _drop_dead(editing)


def unshard(editing: Editing) -> None:
    for op in find_ops(editing.module, lambda _: True):
        attributes.drop(op, ("sdy.sharding", "mhlo.sharding", "mhlo.num_partitions"))
    for op in find_ops(editing.module, lambda op: op.name in ("sdy.sharding_constraint", "sdy.reshard")):
        op.result.replace_all_uses_with(op.operands[0])
        op.erase()
    for op in find_ops(editing.module, lambda op: op.name == "sdy.mesh"):
        op.erase()
