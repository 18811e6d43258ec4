"""The guard for Enzyme's optimize-communication, which keeps that pass from changing results.

It writes a sharded slice update as `operand * mask + pad(update)`. That keeps a NaN or an infinity that the update
should overwrite, and it does not clamp the update's start.
"""

from __future__ import annotations

from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ipyhlo.mlir import surgery
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.mlir.queries import constant_integer, ops_named

_UPDATE = "stablehlo.dynamic_update_slice"
_OWN = "ipyhlo.own"  # marks the program's own products, to tell them from Enzyme's


def run_guarded(step: Pass, module: Any) -> tuple[Any, float]:
    for op in ops_named(module, _UPDATE, "stablehlo.dynamic_slice"):
        _clamp_starts(op)
    for product in _float_products(module):
        product.attributes[_OWN] = ir.UnitAttr.get()
    module, seconds = enzyme_opt.Input(step, module, _starts_at_run_time).run(step)
    for product in _float_products(module):
        if _OWN in product.attributes:
            del product.attributes[_OWN]
        else:
            _mask_by_selecting(product)
    return module, seconds


def _clamp_starts(op: Any) -> None:
    """Clamp constant starts, as the op does. XLA's partitioner, too, can be wrong about one that is out of bounds."""
    is_update = op.name == _UPDATE
    window = op.operands[1] if is_update else op.result
    first = 2 if is_update else 1
    for at, (whole, part) in enumerate(zip(op.operands[0].type.shape, window.type.shape), first):
        start = op.operands[at]
        if (value := constant_integer(start)) is not None and not 0 <= value <= whole - part:
            clamped = start.owner.operation.clone(ip=ir.InsertionPoint(op))
            number = ir.IntegerAttr.get(start.type.element_type, min(max(value, 0), whole - part))
            clamped.attributes["value"] = ir.DenseElementsAttr.get_splat(start.type, number)
            op.operands[at] = clamped.result


def _starts_at_run_time(op: Any) -> bool:
    """The pass gives up on such an update half-way, and then fails."""
    return op.name == _UPDATE and None in map(constant_integer, list(op.operands)[2:])


def _float_products(module: Any) -> list[Any]:
    """Scalars are left out, because a mark on a reduction's own product would not survive printing."""
    products = ops_named(module, "stablehlo.multiply")
    floats = (op for op in products if not isinstance(op.result.type.element_type, ir.IntegerType))
    return [op for op in floats if op.result.type.rank > 0]


def _mask_by_selecting(product: Any) -> None:
    """Turn `operand * mask` into a select. Where the mask is zero, it is itself the value wanted."""
    operand, mask = product.operands
    with product.location, ir.InsertionPoint(product):
        keeps = stablehlo.ConvertOp(ir.RankedTensorType.get(mask.type.shape, ir.IntegerType.get_signless(1)), mask)
        select = stablehlo.SelectOp(keeps.result, operand, mask)
    for op in (keeps, select):
        for name in product.attributes:
            op.attributes[name] = product.attributes[name]
    surgery.supplant(product, select)
