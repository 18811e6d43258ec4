"""Resizing: the edit that shortens the axes of a module's arrays. MLIR's verifier says whether the result is valid."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ipyhlo.analysis.reducing.cuts import Editing
from ipyhlo.errors import CompileError
from ipyhlo.mlir import surgery
from ipyhlo.mlir.queries import find_ops

Shape = list[int]
_DECLARING = ("stablehlo.broadcast_in_dim", "stablehlo.transpose", "stablehlo.dot_general", "stablehlo.dynamic_slice")


def resize(editing: Editing, sizes: Mapping[int, int]) -> None:
    """Every axis of one of these lengths gets the other. An op whose shape follows from its operands' follows them."""
    was: dict[Any, Shape] = {}

    def give(value: Any, shape: Shape | None = None) -> None:
        if surgery.is_array(value.type):
            was[value] = value.type.shape
            shape = [sizes.get(size, size) for size in was[value]] if shape is None else shape
            value.set_type(ir.RankedTensorType.get(shape, value.type.element_type))

    for op in find_ops(editing.module, lambda _: True):
        for at, result in enumerate(op.results):
            if op.name == surgery.WHILE:
                give(result, _shape(op.operands[at]))
            elif surgery.is_array(result.type):
                give(result, _derived(op, result.type.shape, was, sizes))
        for block in (block for region in op.regions for block in region.blocks):
            for at, argument in enumerate(block.arguments):
                give(argument, _shape(op.operands[at]) if op.name == surgery.WHILE else None)
        if op.name == "stablehlo.constant" and was[op.result] != op.result.type.shape:
            op.attributes["value"] = _cropped(op.attributes["value"], op.result.type)
    for function in surgery.functions(editing.module):
        block = surgery.body(function)
        surgery.retype(function, range(len(block.arguments)), range(len(surgery.terminator(block).operands)))


def _shape(value: Any) -> Shape | None:
    return value.type.shape if surgery.is_array(value.type) else None


def _derived(op: Any, old: Shape, was: Mapping[Any, Shape], sizes: Mapping[int, int]) -> Shape | None:
    """None where the old shape's own axes are to be shortened."""
    operands = [value for value in op.operands if value in was]
    given = operands[0].type.shape if operands else []
    mapped = [sizes.get(size, size) for size in old]
    if op.name == "stablehlo.slice":
        return _sliced(op, was[operands[0]], given, mapped)
    if op.name == "stablehlo.concatenate":
        axis = op.attributes["dimension"].value
        return [*given[:axis], sum(value.type.shape[axis] for value in operands), *given[axis + 1 :]]
    if op.name == "stablehlo.pad":
        paddings = zip(*(op.attributes[name] for name in ("edge_padding_low", "edge_padding_high", "interior_padding")))
        return [max(size + low + high + (size - 1) * gap, 0) for size, (low, high, gap) in zip(given, paddings)]
    if op.name == "stablehlo.reshape":
        return _holding(math.prod(given), mapped)
    if "slice_sizes" in op.attributes:
        wanted = [min(sizes.get(size, size), most) for size, most in zip(op.attributes["slice_sizes"], given)]
        op.attributes["slice_sizes"] = ir.DenseI64ArrayAttr.get(wanted)
    alike = (value.type.shape for value in operands if was[value] == old)
    return None if op.name in _DECLARING else next(alike, None)


def _sliced(op: Any, was: Shape, given: Shape, wanted: Shape) -> Shape:
    """It keeps its distance from the end, or else from the start, if there is room."""
    starts, limits, shape = [], [], []
    bounds = zip(*(op.attributes[name] for name in ("start_indices", "limit_indices", "strides")))
    for old, size, count, (start, limit, stride) in zip(was, given, wanted, bounds):
        count = min(count, -(-size // stride))
        span = max((count - 1) * stride + 1, 0)
        starts.append(size - span if limit == old and start else min(start, size - span))
        limits.append(starts[-1] + span)
        shape.append(count)
    op.attributes["start_indices"], op.attributes["limit_indices"] = map(ir.DenseI64ArrayAttr.get, (starts, limits))
    return shape


def _holding(elements: int, shape: Shape) -> Shape:
    """With one axis changed, if need be, to hold so many."""
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        rest = math.prod(shape[:axis] + shape[axis + 1 :])
        if rest and elements % rest == 0:
            return [*shape[:axis], elements // rest, *shape[axis + 1 :]]
    return shape


def _cropped(value: Any, type_: Any) -> Any:
    try:
        if value.is_splat:
            return ir.DenseElementsAttr.get_splat(type_, value.get_splat_value())
        corner = np.asarray(value)[tuple(map(slice, type_.shape))]
        return ir.DenseElementsAttr.get(np.ascontiguousarray(corner), type=type_.element_type, shape=type_.shape)
    except (AttributeError, TypeError, ValueError):  # MLIR's bindings cannot read every kind of constant
        raise CompileError("a constant cannot be cropped") from None
