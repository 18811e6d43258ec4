"""Read-only queries about a module's ops and values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

CONSTANTS = ("stablehlo.constant", "sdy.constant")


def find_ops(root: Any, wanted: Callable[[Any], bool] = lambda _: True, descend: bool = True) -> list[Any]:
    """The ops under `root`, outermost first. Without `descend`, not those inside an op that is found."""
    found = []

    def visit(op: Any) -> Any:
        if not wanted(op):
            return ir.WalkResult.ADVANCE
        found.append(op)
        return ir.WalkResult.ADVANCE if descend else ir.WalkResult.SKIP

    root.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def ops_named(root: Any, *names: str) -> list[Any]:
    return find_ops(root, lambda op: op.name in names)


def named_functions(module: Any) -> dict[str, Any]:
    return {op.sym_name.value: op for op in module.body.operations if op.operation.name == "func.func"}


def made_by(value: Any) -> str:
    """The name of the op that defines a value, or "" for a block's argument."""
    return getattr(value.owner, "name", "")


def _constant_integers(value: Any) -> list[int] | None:
    if made_by(value) not in CONSTANTS or not isinstance(value.type.element_type, ir.IntegerType):
        return None
    held = value.owner.attributes["value"]
    return list(held) if isinstance(held, ir.DenseIntElementsAttr) and len(held) <= 64 else None


def constant_integer(value: Any) -> int | None:
    known = _constant_integers(value)
    return known[0] if known and not value.type.rank else None


def scatter_start(scatter: Any) -> tuple[int, ...] | None:
    """Where a scatter writes, if that is one window at a constant place within bounds."""
    whole, indices, update = scatter.operands
    numbers = stablehlo.ScatterDimensionNumbers(scatter.attributes["scatter_dimension_numbers"])
    is_one_window = len(numbers.update_window_dims) == update.type.rank == whole.type.rank and indices.type.rank == 1
    known = _constant_integers(indices)
    if not is_one_window or known is None:
        return None
    given = dict(zip(numbers.scattered_dims_to_operand_dims, known))
    start = tuple(given.get(dim, 0) for dim in range(whole.type.rank))
    fits = all(0 <= at <= a - b for at, a, b in zip(start, whole.type.shape, update.type.shape))
    return start if fits else None
