"""Guards: preconditions for those of Enzyme's patterns that are right on some ops only."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ipyhlo.mlir.enzyme import map_loops
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.mlir.queries import made_by, scatter_start


def groups(step: Pass) -> list[Pass]:
    """A pass's guarded patterns. Those for loops go first, alone: the other guards would hide a loop's comparison."""
    guarded = step.without(set(step.pattern_names) - step.guarded)
    for_loops = {name for name, (op, _) in GUARDS.items() if op == "stablehlo.while"}
    in_order = guarded.without(GUARDS.keys() - for_loops), guarded.without(for_loops)
    return [group for group in in_order if group.patterns]


def _writes_one_window_in_bounds(scatter: Any) -> bool:
    """A scatter drops a window that is out of bounds, where a dynamic_update_slice would move it in."""
    indices = scatter.operands[1]
    if len(scatter.operands) != 3 or made_by(indices) != "stablehlo.constant" or scatter_start(scatter) is None:
        return False
    # The pattern gives up half-way on indices that are not a splat, and may then be tried again for ever.
    return indices.owner.attributes["value"].is_splat


def _has_plain_indices(gather: Any) -> bool:
    """Enzyme evaluates any arithmetic in the indices, and can read out of bounds as it does."""
    indices = gather.operands[1]
    while made_by(indices) in ("stablehlo.reshape", "stablehlo.broadcast_in_dim"):
        indices = indices.owner.operands[0]
    return made_by(indices) in ("stablehlo.constant", "stablehlo.iota")


def _compares_constants(compare: Any) -> bool:
    """On other operands, the pattern trusts an analysis that takes a complement for positive."""
    return all(made_by(operand) == "stablehlo.constant" for operand in compare.operands)


def _adds_edge_pads(add: Any) -> bool:
    """The pattern overlooks interior padding on the axes along which it does not join."""
    return all(made_by(each) == "stablehlo.pad" and not any(each.owner.interior_padding) for each in add.operands)


# For each pattern, the op that it rewrites, and a test of whether it is right on a given one.
GUARDS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "greedy_while_loop_batch_fission": ("stablehlo.while", map_loops.is_plain),
    "add_pad_pad_to_concat": ("stablehlo.add", _adds_edge_pads),
    "compare_op_canon": ("stablehlo.compare", _compares_constants),
    "scatter_to_dynamic_update_slice": ("stablehlo.scatter", _writes_one_window_in_bounds),
    "gather_op_canon": ("stablehlo.gather", _has_plain_indices),
}
