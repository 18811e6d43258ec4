"""Small edits to a module: open it, make and replace ops, change a function's type, and print it again."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.passmanager import PassManager

from ipyhlo.errors import CompileError
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import inliner
from ipyhlo.mlir.queries import named_functions
from ipyhlo.steps.blob import Blob

WHILE = "stablehlo.while"
BRANCHING = ("stablehlo.case", "stablehlo.if")


def parse(source: str | bytes) -> Any:
    with diagnosed():
        return bindings.parsed(source.encode() if isinstance(source, str) else source)


@contextlib.contextmanager
def diagnosed(preface: str = "") -> Iterator[None]:
    try:
        yield
    except ir.MLIRError as error:
        raise CompileError(preface + _diagnostics(error)) from None


def _diagnostics(error: Any) -> str:
    """MLIR's own wording leads with each op's whole call stack. We give the innermost place, after the message."""
    lines = []
    for diagnostic in error.error_diagnostics:
        place = re.search(r'"([^"]+)":(\d+):\d+', str(diagnostic.location))
        lines.append(diagnostic.message + (f" ({place[1]}, line {place[2]})" if place else ""))
        lines += [f"  {note.message[:300]}" for note in diagnostic.notes]
    return ("\n".join(lines) or str(error))[:8_000]


@contextlib.contextmanager
def opened(source: Blob) -> Iterator[Any]:
    module = parse(source.raw)
    with module.context, ir.Location.unknown(), diagnosed():
        yield module


def closed(module: Any) -> Blob:
    """The module as text. Raises if it is not valid."""
    module.operation.verify()
    return Blob.of(bindings.printed(module, generic=True))


def run_passes(module: Any, pipeline: str) -> None:
    PassManager.parse(f"builtin.module({pipeline})").run(module.operation)


def functions(module: Any) -> list[Any]:
    return [op.operation for op in named_functions(module).values()]


def entry(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"].operation


def body(op: Any, region: int = 0) -> Any:
    return op.regions[region].blocks[0]


def ops_in(block: Any) -> list[Any]:
    """A block's ops, without its terminator."""
    return [op.operation for op in block.operations][:-1]


def terminator(block: Any) -> Any:
    return block.operations[len(block.operations) - 1].operation


def is_array(type_: Any) -> bool:
    return isinstance(type_, ir.RankedTensorType) and type_.has_static_shape


def drop_uncalled(module: Any) -> None:
    """Any mention of a function's name counts as a call."""
    while True:
        text = bindings.printed(module, located=False, generic=True, most_elements=0).decode()
        named = named_functions(module)
        spare = [op for name, op in named.items() if name != "main" and str(ir.FlatSymbolRefAttr.get(name)) not in text]
        if not spare:
            return
        for op in spare:
            op.operation.erase()


def flattened(source: Blob) -> Blob:
    """The module with its calls inlined."""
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


def supplant(old: Any, new: Any) -> None:
    for result, replacement in zip(old.results, new.results):
        result.replace_all_uses_with(replacement)
    old.erase()


def replace(old: Any, name: str, operands: Sequence[Any], attributes: dict[str, Any]) -> None:
    """Put a new op, with the same result types and location, in the place of an old one."""
    types, place = [result.type for result in old.results], ir.InsertionPoint(old)
    supplant(old, ir.Operation.create(name, types, list(operands), attributes, loc=old.location, ip=place))


def give_back(block: Any, values: Sequence[Any]) -> None:
    """Make a block return these values."""
    replace(terminator(block), terminator(block).name, values, {})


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
