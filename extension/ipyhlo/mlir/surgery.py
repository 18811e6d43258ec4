"""Small operations on a module, for taking values out of it and for cutting it down."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import inliner, pass_manager
from ipyhlo.steps.blob import Blob

WHILE = "stablehlo.while"
BRANCHING = ("stablehlo.case", "stablehlo.if")


@contextlib.contextmanager
def opened(source: Blob) -> Iterator[Any]:
    module = pass_manager.parse(source.raw)
    with module.context, ir.Location.unknown(), pass_manager.diagnosed():
        yield module


def closed(module: Any) -> Blob:
    """Raises if it is not valid."""
    module.operation.verify()
    return Blob.of(bindings.printed(module, generic=True))


def functions(module: Any) -> list[Any]:
    return [op.operation for op in module.body.operations if op.operation.name == "func.func"]


def entry(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"].operation


def body(op: Any, region: int = 0) -> Any:
    return op.regions[region].blocks[0]


def ops_in(block: Any) -> list[Any]:
    """Without the terminator."""
    return [op.operation for op in block.operations][:-1]


def terminator(block: Any) -> Any:
    return block.operations[len(block.operations) - 1].operation


def is_array(type_: Any) -> bool:
    return isinstance(type_, ir.RankedTensorType) and type_.has_static_shape


def drop_uncalled(module: Any) -> None:
    """Any mention of a function's name counts as a call."""
    while True:
        text = bindings.printed(module, located=False, generic=True, most_elements=0).decode()
        named = {op: op.attributes["sym_name"].value for op in functions(module)}
        spare = [op for op, name in named.items() if name != "main" and str(ir.FlatSymbolRefAttr.get(name)) not in text]
        if not spare:
            return
        for op in spare:
            op.erase()


def flattened(source: Blob) -> Blob:
    """With its calls inlined."""
    with opened(source) as module:
        inliner.inline_calls(module)
        drop_uncalled(module)
        return closed(module)


def make(name: str, type_: Any, *operands: Any, **attributes: Any) -> Any:
    """The result of a new op of StableHLO, at the current insertion point."""
    return ir.Operation.create(f"stablehlo.{name}", [type_], list(operands), attributes).result


def integer(number: int, shape: Sequence[int] = ()) -> Any:
    type_ = ir.RankedTensorType.get(list(shape), ir.IntegerType.get_signless(32))
    return make("constant", type_, value=ir.Attribute.parse(f"dense<{number}> : {type_}"))


def filled(number: int, type_: Any) -> Any:
    return make("convert", type_, integer(number, type_.shape))


def give_back(block: Any, values: Sequence[Any]) -> None:
    """Make a block return these."""
    old = terminator(block)
    ir.Operation.create(old.name, [], list(values), loc=old.location, ip=ir.InsertionPoint(old))
    old.erase()


def rebuilt(op: Any, operands: Sequence[Any], types: Sequence[Any]) -> Any:
    """A loop or a branch like this one, which takes over its regions. The caller moves the uses, and erases it."""
    new = ir.Operation.create(
        op.name, list(types), list(operands), regions=len(op.regions), loc=op.location, ip=ir.InsertionPoint(op)
    ).operation
    for at in range(len(op.regions)):
        body(op, at).append_to(new.regions[at])
    return new


def retype(function: Any, arguments: Sequence[int | None], results: Sequence[int | None]) -> None:
    """Make a function's type that of its block. Each argument and result keeps the attributes of the old one named."""
    block = body(function)
    types = [each.type for each in block.arguments], [each.type for each in terminator(block).operands]
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
    for name, were in (("arg_attrs", arguments), ("res_attrs", results)):
        if name in function.attributes:
            old = list(function.attributes[name])
            function.attributes[name] = ir.ArrayAttr.get(
                [ir.DictAttr.get({}) if at is None else old[at] for at in were]
            )
