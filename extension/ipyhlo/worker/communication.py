"""Enzyme's optimize-communication, kept from changing results.

It writes a sharded slice update as `operand * mask + pad(update)`. That keeps a NaN or an infinity that the update
should overwrite, and it does not clamp the update's start.
"""

from __future__ import annotations

from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ipyhlo.passes.pipeline import Pass
from ipyhlo.worker import enzyme, opaque
from ipyhlo.worker.sizes import constant_integer

_OWN = "ipyhlo.own"  # marks the program's own products, to tell them from Enzyme's


def run_guarded(step: Pass, module: Any) -> tuple[Any, float]:
    for product in _float_products(module):
        product.attributes[_OWN] = ir.UnitAttr.get()
    module, seconds = enzyme.Input(module, _may_need_clamping).run(step)
    for product in _float_products(module):
        if _OWN in product.attributes:
            del product.attributes[_OWN]
        else:
            _mask_by_selecting(product)
    return module, seconds


def _may_need_clamping(op: Any) -> bool:
    if op.name != "stablehlo.dynamic_update_slice":
        return False
    target, update, *starts = op.operands
    room = (whole - part for whole, part in zip(target.type.shape, update.type.shape))
    return any(start is None or not 0 <= start <= most for start, most in zip(map(constant_integer, starts), room))


def _float_products(module: Any) -> list[Any]:
    def is_wanted(op: Any) -> bool:
        if op.name != "stablehlo.multiply" or isinstance(op.result.type.element_type, ir.IntegerType):
            return False
        return op.result.type.rank > 0  # a mark on a reduction's own product would not survive printing

    return opaque.find_ops(module, is_wanted)


def _mask_by_selecting(product: Any) -> None:
    """Where the mask is zero it is itself the value wanted."""
    operand, mask = product.operands
    with product.location, ir.InsertionPoint(product):
        keeps = stablehlo.ConvertOp(ir.RankedTensorType.get(mask.type.shape, ir.IntegerType.get_signless(1)), mask)
        select = stablehlo.SelectOp(keeps.result, operand, mask)
    for op in (keeps, select):
        for name in product.attributes:
            op.attributes[name] = product.attributes[name]
    opaque.supplant(product, select)
