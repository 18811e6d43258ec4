"""Enzyme's patterns that are right on some ops only, each with a test of whether it is right on a given op."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo


@dataclass(frozen=True)
class Guard:
    op: str  # what the pattern rewrites
    is_right_on: Callable[[Any], bool]

    def is_admitted(self, op: Any) -> bool:
        return op.name == self.op and self.is_right_on(op)

    def is_refused(self, op: Any) -> bool:
        return op.name == self.op and not self.is_right_on(op)


def _writes_one_window_in_bounds(scatter: Any) -> bool:
    """A scatter drops a window that is out of bounds, where a dynamic_update_slice would move it in."""
    if len(scatter.operands) != 3:
        return False
    target, indices, update = scatter.operands
    dimensions = stablehlo.ScatterDimensionNumbers(scatter.attributes["scatter_dimension_numbers"])
    is_one_window = len(dimensions.update_window_dims) == update.type.rank == target.type.rank
    if not is_one_window or indices.type.rank != 1 or getattr(indices.owner, "name", "") != "stablehlo.constant":
        return False
    starts = ir.DenseIntElementsAttr(indices.owner.attributes["value"])
    if not starts.is_splat:  # the pattern gives up on these half-way, and may then be tried again for ever
        return False
    room = (target.type.shape[axis] - update.type.shape[axis] for axis in dimensions.scattered_dims_to_operand_dims)
    return 0 <= starts[0] <= min(room, default=0)


GUARDS = {"scatter_to_dynamic_update_slice": Guard("stablehlo.scatter", _writes_one_window_in_bounds)}
