"""Enzyme's patterns that are right on some ops only, each with a test of whether it is right on a given op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ipyhlo.mlir.enzyme import map_loops
from ipyhlo.mlir.pipeline import pattern_name


@dataclass(frozen=True)
class Guard:
    op: str  # what the pattern rewrites
    is_right_on: Callable[[Any], bool]


class Guards:
    """Those of some patterns, which run together."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._tests = {GUARDS[name].op: GUARDS[name].is_right_on for name in patterns}

    def admit(self, op: Any) -> bool:
        return op.name in self._tests and self._tests[op.name](op)

    def refuse(self, op: Any) -> bool:
        return op.name in self._tests and not self._tests[op.name](op)


def groups(patterns: Sequence[str]) -> list[tuple[str, ...]]:
    """Those for loops go first, and alone, since the other guards would hide a loop's own comparison from them."""
    for_loops = tuple(pattern for pattern in patterns if GUARDS[pattern_name(pattern)].op == "stablehlo.while")
    return list(filter(None, (for_loops, tuple(pattern for pattern in patterns if pattern not in for_loops))))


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


def _has_plain_indices(gather: Any) -> bool:
    """Enzyme evaluates any arithmetic in the indices, and can read out of bounds as it does."""
    maker = gather.operands[1].owner
    while getattr(maker, "name", "") in ("stablehlo.reshape", "stablehlo.broadcast_in_dim"):
        maker = maker.operands[0].owner
    return getattr(maker, "name", "") in ("stablehlo.constant", "stablehlo.iota")


def _compares_constants(compare: Any) -> bool:
    """On other operands, the pattern trusts an analysis that takes a complement for positive."""
    return all(getattr(operand.owner, "name", "") == "stablehlo.constant" for operand in compare.operands)


def _adds_edge_pads(add: Any) -> bool:
    """The pattern overlooks interior padding on the axes along which it does not join."""
    pads = [operand.owner for operand in add.operands]
    return all(getattr(pad, "name", "") == "stablehlo.pad" and not any(pad.interior_padding) for pad in pads)


GUARDS = {
    "greedy_while_loop_batch_fission": Guard("stablehlo.while", map_loops.is_plain),
    "add_pad_pad_to_concat": Guard("stablehlo.add", _adds_edge_pads),
    "compare_op_canon": Guard("stablehlo.compare", _compares_constants),
    "scatter_to_dynamic_update_slice": Guard("stablehlo.scatter", _writes_one_window_in_bounds),
    "gather_op_canon": Guard("stablehlo.gather", _has_plain_indices),
}
