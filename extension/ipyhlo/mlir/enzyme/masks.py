"""Products with a Boolean mask, which must reach XLA as they were written.

XLA turns `x * convert(mask)` into a select, which drops the NaNs and infinities that the mask covers. Folding the mask,
or moving an op past the conversion, is sound, and yet decides whether XLA does so.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.mlir.queries import find_ops, made_by


def _ops(names: str) -> frozenset[str]:
    return frozenset(f"stablehlo.{name}" for name in names.split())


_MOVING = _ops("broadcast_in_dim concatenate convert pad reshape reverse slice transpose")
_SHAPING = _MOVING | _ops("iota")
_ARITHMETIC = _ops("add and compare multiply negate not or subtract xor")


def in_products(module: Any) -> set[Any]:
    """The values that make such a mask, carry it to a product, or are that product."""
    found: set[Any] = set()
    for conversion in find_ops(module, _converts_a_mask):
        if carriers := _carriers(conversion.result):
            _add_makers(conversion.operands, found)
            found.update(carriers)
    return found


def _converts_a_mask(op: Any) -> bool:
    if op.name != "stablehlo.convert":
        return False
    return str(op.operands[0].type.element_type) == "i1" and not _is_integer(op.result)


def _is_integer(value: Any) -> bool:
    return isinstance(value.type.element_type, ir.IntegerType)


def _carriers(mask: Any) -> set[Any]:
    """The mask, its rearrangements and their products, if it has any. A dot counts, as XLA makes some into products."""
    moved, waiting, products, has_dot = {mask}, [mask], set(), False
    while waiting:
        for user in (use.owner.operation for use in waiting.pop().uses):
            has_dot |= user.name == "stablehlo.dot_general"
            if user.name == "stablehlo.multiply":
                products.add(user.result)
            elif user.name in _MOVING and user.result not in moved:
                moved.add(user.result)
                waiting.append(user.result)
    return moved | products if products or has_dot else set()


def _add_makers(values: Iterable[Any], found: set[Any]) -> None:
    """The rearrangements behind some values, and the Boolean and integer arithmetic."""
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        name = made_by(value)
        if value not in found and (name in _SHAPING or (name in _ARITHMETIC and _is_integer(value))):
            found.add(value)
            waiting.extend(value.owner.operands)
