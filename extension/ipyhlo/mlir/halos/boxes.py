"""Boxes: a value seen as rectangular parts of other arrays, and the way that it is sharded."""

from __future__ import annotations

import dataclasses
import math
import re
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.mlir import attributes
from ipyhlo.mlir.queries import CONSTANTS, constant_integer, made_by, scatter_start

UPDATES = ("stablehlo.dynamic_update_slice", "stablehlo.scatter")
_JOINS = ("stablehlo.concatenate", "stablehlo.pad", *UPDATES)
_MOST_BOXES, _DEEPEST = 16, 8
Axes = tuple[tuple[str, ...], ...]  # of the mesh, for each dimension
_Part = tuple[Any, tuple[int, ...] | None]  # an operand and where it starts, or None for a scalar that goes everywhere


@dataclass(frozen=True)
class Box:
    """From `start` up to `stop`, the element at an index is that of `source` at the index plus `offset`."""

    start: tuple[int, ...]
    stop: tuple[int, ...]
    source: Any  # an array, or a scalar or a splat that fills the box
    offset: tuple[int, ...]
    is_fill: bool = False

    def moved(self, by: tuple[int, ...]) -> Box:
        start, stop = (tuple(a + b for a, b in zip(edge, by)) for edge in (self.start, self.stop))
        return dataclasses.replace(self, start=start, stop=stop, offset=tuple(a - b for a, b in zip(self.offset, by)))

    def covers(self, other: Box) -> bool:
        return all(a <= b for a, b in zip((*self.start, *other.stop), (*other.start, *self.stop)))

    def within(self, shape: list[int]) -> Box | None:
        start, stop = tuple(max(at, 0) for at in self.start), tuple(map(min, self.stop, shape))
        return dataclasses.replace(self, start=start, stop=stop) if all(a < b for a, b in zip(start, stop)) else None


@dataclass(frozen=True)
class Mesh:
    name: str
    sizes: dict[str, int]

    def ways(self, axes: tuple[str, ...]) -> int:
        return math.prod(self.sizes[axis] for axis in axes)


def meshes(module: Any) -> dict[str, Mesh]:
    """The meshes by name, except those with an order of devices of their own."""
    found = {}
    for op in (view.operation for view in module.body.operations if view.operation.name == "sdy.mesh"):
        name, text = op.attributes["sym_name"].value, str(op.attributes["mesh"])
        if "device_ids" not in text:
            found[name] = Mesh(name, {axis: int(size) for axis, size in re.findall(r'"([^"]*)"=(\d+)', text)})
    return found


def sharding(value: Any) -> tuple[str, Axes] | None:
    """The mesh and the axes. None if they are not stated, or are parts of axes, or are unreduced."""
    owner = value.owner
    if isinstance(owner, ir.Block):
        at, owner = ir.BlockArgument(value).arg_number, owner.owner.operation
        if owner.name == "func.func":
            stated = attributes.listed(owner)
            return _parsed(str(stated[at].get("sdy.sharding", ""))) if stated else None
        if owner.name != "stablehlo.while":
            return None
    else:
        at = ir.OpResult(value).result_number
    for name in ("sharding", "out_shardings", "sdy.sharding"):
        if name in owner.attributes:
            each = re.findall(r"<@[^<>]*>", str(owner.attributes[name]))
            return _parsed(each[at]) if len(each) == len(owner.results) else None
    return None


def _parsed(text: str) -> tuple[str, Axes] | None:
    found = re.search(r"<@([\w$.]+), \[([^\]]*)\]", text)
    if not found or '":(' in found[2] or "unreduced" in text:
        return None
    return found[1], tuple(tuple(re.findall(r'"([^"]*)"', dim)) for dim in re.findall(r"\{(.*?)\}", found[2]))


def is_root(op: Any) -> bool:
    """Whether it joins boxes into a value that something other than another join needs."""
    if op.name not in _JOINS or _parts(op) is None:
        return False
    return any(use.owner.operation.name not in _JOINS or _parts(use.owner.operation) is None for use in op.result.uses)


def of(value: Any, depth: int = 0) -> list[Box]:
    """The boxes that a value is made of. Where they overlap, the later one counts."""
    shape, zeros = value.type.shape, (0,) * value.type.rank
    parts = _parts(value.owner.operation) if made_by(value) and depth < _DEEPEST else None
    if parts is not None:
        found = [box for operand, at in parts for box in _placed(operand, at, shape, depth)]
        found = [box for at, box in enumerate(found) if not any(later.covers(box) for later in found[at + 1 :])]
        if len(found) <= _MOST_BOXES:
            return found
    if made_by(value) == "stablehlo.broadcast_in_dim" and value.owner.operands[0].type.rank == 0:
        return [Box(zeros, tuple(shape), value.owner.operands[0], zeros, is_fill=True)]
    return [Box(zeros, tuple(shape), value, zeros, is_fill=is_splat(value))]


def _placed(operand: Any, at: tuple[int, ...] | None, shape: list[int], depth: int) -> list[Box]:
    if at is None:
        return [Box((0,) * len(shape), tuple(shape), operand, (0,) * len(shape), is_fill=True)]
    return list(filter(None, (box.moved(at).within(shape) for box in of(operand, depth + 1))))


def is_splat(value: Any) -> bool:
    if made_by(value) not in CONSTANTS:
        return False
    held = value.owner.attributes["value"]
    return isinstance(held, ir.DenseElementsAttr) and held.is_splat


def _parts(op: Any) -> list[_Part] | None:
    if op.name not in (*_JOINS, "stablehlo.slice") or len(op.results) != 1 or not _is_plain_array(op.result.type):
        return None
    rank = op.result.type.rank
    if op.name == "stablehlo.slice":
        starts = tuple(-start for start in op.attributes["start_indices"])
        return [(op.operands[0], starts)] if set(op.attributes["strides"]) == {1} else None
    if op.name == "stablehlo.pad":
        low = tuple(op.attributes["edge_padding_low"])
        return None if any(op.attributes["interior_padding"]) else [(op.operands[1], None), (op.operands[0], low)]
    if op.name == "stablehlo.concatenate":
        along, corner = op.attributes["dimension"].value, [0] * rank
        parts: list[_Part] = []
        for operand in op.operands:
            parts.append((operand, tuple(corner)))
            corner[along] += operand.type.shape[along]
        return parts
    if op.name == "stablehlo.scatter":
        update, start = op.operands[2], scatter_start(op) if _overwrites(op) else None
    else:
        update, start = op.operands[1], _update_start(op)
    return None if start is None else [(op.operands[0], (0,) * rank), (update, start)]


def _is_plain_array(type_: Any) -> bool:
    is_numbers = isinstance(type_.element_type, ir.IntegerType | ir.FloatType | ir.ComplexType)
    return is_numbers and type_.has_static_shape and type_.rank > 0 and 0 not in type_.shape


def _update_start(op: Any) -> tuple[int, ...] | None:
    """Where a dynamic_update_slice writes, if that is constant. The op clamps its start."""
    whole, update, *starts = op.operands
    known = [at for at in map(constant_integer, starts) if at is not None]
    room = [a - b for a, b in zip(whole.type.shape, update.type.shape)]
    return tuple(min(max(at, 0), most) for at, most in zip(known, room)) if len(known) == len(starts) else None


def _overwrites(scatter: Any) -> bool:
    whole, _, update = scatter.operands
    block = scatter.regions[0].blocks[0]
    returns_the_update = len(block.operations) == 1 and list(block.operations[0].operands) == [block.arguments[1]]
    return returns_the_update and update.type.element_type == whole.type.element_type
