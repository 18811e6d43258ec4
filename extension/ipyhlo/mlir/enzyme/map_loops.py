"""The guard for loops: it admits one that only maps elementwise arithmetic over rows, as lax.map writes it."""

from __future__ import annotations

from typing import Any

from ipyhlo.mlir.queries import constant_integer, made_by
from ipyhlo.mlir.sizes import trips

_NAMES = """
    abs add compare cosine divide exponential log logistic maximum minimum multiply negate reshape rsqrt select sine
    sqrt subtract tanh
"""
_ELEMENTWISE = frozenset(f"stablehlo.{name}" for name in _NAMES.split())


def is_plain(loop: Any) -> bool:
    """Whether each trip reads whole rows, of signed numbers and within bounds, and writes its own of each result."""
    (test, body), count = (region.blocks[0] for region in loop.regions), trips(loop)
    *ops, returning = (view.operation for view in body.operations)
    if count is None or count < 1 or len(test.operations) != 2:
        return False
    at = list(test.arguments).index(test.operations[0].operands[0])
    index, step = body.arguments[at], returning.operands[at].owner
    counts_up = step.operands[0] == index and constant_integer(step.operands[1]) == 1 and _uses(step.result) == 1
    is_below = "LT" in str(test.operations[0].attributes["comparison_direction"])
    if not counts_up or not is_below or constant_integer(loop.operands[at]) != 0:
        return False
    carried = [(old, new) for old, new in zip(body.arguments, returning.operands) if old != index]
    if not carried or not all(_fills(old, new, index, count) for old, new in carried):
        return False
    own = [step.result, *(new for _, new in carried)]
    return all(len(op.results) == 1 and (op.result in own or _is_simple(op, index, count)) for op in ops)


def _uses(value: Any) -> int:
    return len(list(value.uses))


def _fills(old: Any, new: Any, index: Any, count: int) -> bool:
    if made_by(new) != "stablehlo.dynamic_update_slice" or not old.type.rank:
        return False
    whole, row, first, *others = new.owner.operands
    is_a_row = [1, *old.type.shape[1:]] == row.type.shape and old.type.shape[0] == count
    is_unread = whole == old and _uses(old) == _uses(new) == 1
    return is_unread and is_a_row and first == index and all(constant_integer(each) == 0 for each in others)


def _is_simple(op: Any, index: Any, count: int) -> bool:
    if op.name not in (*_ELEMENTWISE, "stablehlo.dynamic_slice"):
        return False
    if any(str(value.type.element_type).startswith("ui") for value in (*op.operands, op.result)):
        return False
    if op.name in _ELEMENTWISE:
        return index not in list(op.operands)
    array, *starts = op.operands
    is_a_row = bool(starts) and [1, *array.type.shape[1:]] == op.result.type.shape
    is_within = is_a_row and (starts[0] != index or count <= array.type.shape[0])
    return is_within and all(constant_integer(each) == 0 for each in starts[1:])
