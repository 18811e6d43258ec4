"""Opaque ops: those that Enzyme cannot parse, or must not rewrite, go through its passes as custom calls."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.mlir.queries import find_ops
from ipyhlo.mlir.surgery import replace, supplant

_TARGET = "ipyhlo.opaque."


class Hidden:
    """Each distinct hidden op is kept as a template: a block whose arguments are all the values that it reads."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._numbers: dict[str, int] = {}
        self._templates: list[Any] = []

    @property
    def holds_any(self) -> bool:
        return bool(self._templates)

    def hide(self, names: Collection[str]) -> bool:
        """Replace the ops of these names, and return whether there were any."""
        return bool(names) and self.hide_where(lambda op: op.name in names)

    def hide_where(self, wanted: Callable[[Any], bool]) -> bool:
        ops = find_ops(self._module, lambda op: wanted(op) and _is_in_function(op), descend=False)
        ops = [op for op in ops if not _template_number(op)]
        for op in ops:
            self._disguise(op)
        return bool(ops)

    def _disguise(self, op: Any) -> None:
        captured = _captured(op)
        inputs = [*op.operands, *captured]
        template = ir.Operation.create("ipyhlo.template", regions=1, ip=False)
        block = template.regions[0].blocks.append(*(value.type for value in inputs))
        _copy(op, ir.InsertionPoint(block), list(block.arguments), captured)
        # Equal ops get the same target, so that CSE still merges them.
        printed = template.get_asm(print_generic_op_form=True)
        number = self._numbers.setdefault(printed, len(self._templates))
        if number == len(self._templates):
            self._templates.append(template)
        # We look at the template, because printing an op that is in a function numbers all the function's values.
        has_effect = not len(op.results) or "has_side_effect = true" in printed or "!stablehlo.token" in printed
        attributes = {
            "call_target_name": ir.StringAttr.get(f"{_TARGET}{number}"),
            "has_side_effect": ir.BoolAttr.get(has_effect),
        }
        replace(op, "stablehlo.custom_call", inputs, attributes)

    def restore(self, module: Any) -> None:
        while self._templates and (calls := find_ops(module, _template_number)):  # a hidden op may hold others
            for call in calls:
                block = self._templates[int(_template_number(call))].regions[0].blocks[0]
                original = block.operations[0].operation
                captured = list(block.arguments)[len(original.operands) :]
                copy = _copy(original, ir.InsertionPoint(call), list(call.operands), captured)
                copy.location = call.location
                supplant(call, copy)


def _template_number(op: Any) -> Any:
    if op.name != "stablehlo.custom_call":
        return ""
    target = op.attributes["call_target_name"].value
    return target.removeprefix(_TARGET) if target.startswith(_TARGET) else ""


def _is_in_function(op: Any) -> bool:
    return op.parent is not None and op.parent.name != "builtin.module"


def _captured(op: Any) -> list[Any]:
    """The values from outside that an op's regions read."""
    if not len(op.regions):
        return []
    ops = find_ops(op)
    inside = {result for inner in ops for result in inner.results}
    inside |= {arg for inner in ops for region in inner.regions for block in region.blocks for arg in block.arguments}
    return list(dict.fromkeys(value for inner in ops[1:] for value in inner.operands if value not in inside))


def _copy(op: Any, where: Any, inputs: list[Any], captured: list[Any]) -> Any:
    """Clone an op so that it reads `inputs` in place of its operands and then of `captured`."""
    copy = op.clone(ip=where).operation
    count = len(op.operands)
    for at in range(count):
        copy.operands[at] = inputs[at]
    replacements = dict(zip(captured, inputs[count:]))
    for inner in find_ops(copy)[1:] if replacements else ():
        for at, value in enumerate(inner.operands):
            if value in replacements:
                inner.operands[at] = replacements[value]
    return copy
