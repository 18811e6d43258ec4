"""A module's size: the number of ops that inlining and unrolling would make, counted without making them."""

from __future__ import annotations

import math
import re
from typing import Any

from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir.queries import constant_integer, made_by, named_functions
from ipyhlo.mlir.surgery import terminator
from ipyhlo.steps.blob import Blob

_CALLS = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_MOST_DEPTH = 200


def refusal(ops: int, limit: int) -> str:
    return (
        f"The program has about {ops:,} ops once its calls are inlined and any loops unrolled, and the limit is "
        f"{limit:,}. Raise it with max_ops={2 * ops}, or look at one layer of the model."
    )


def of_text(module: Blob, unrolled_trips: float) -> int:
    return of_module(bindings.parsed(module.raw), unrolled_trips)


def of_module(module: Any, unrolled_trips: float = 0) -> int:
    """A loop of at most `unrolled_trips` trips counts once for each."""
    functions = named_functions(module)
    counter = _Counter(functions, unrolled_trips)
    counts = [counter.function(name) for name in functions]
    return max(sum(counter.own.values()), *counts, 0)


class _Counter:
    def __init__(self, functions: dict[str, Any], unrolled_trips: float) -> None:
        self._functions, self._unrolled_trips = functions, unrolled_trips
        self._inlined: dict[str, int] = {}
        self.own: dict[str, int] = {}

    def function(self, name: str, depth: int = 0) -> int:
        if name not in self._inlined and name in self._functions and depth < _MOST_DEPTH:
            self._inlined[name] = self.own[name] = 0  # a recursive call is not inlined
            self._inlined[name] = self._inside(self._functions[name], name, depth)
        return self._inlined.get(name, 0)

    def _inside(self, op: Any, function: str, depth: int) -> int:
        total = 0
        for region in op.regions:
            for block in region.blocks:
                self.own[function] += len(block.operations)
                for view in block.operations:
                    total += 1 + self._added_by(view.operation, function, depth)
        return total

    def _added_by(self, op: Any, function: str, depth: int) -> int:
        if op.name in _CALLS:
            callee = self.function(op.attributes[_CALLS[op.name]].value, depth + 1)
            return max(callee - 2, 0)  # the call and the callee's return both go
        if not len(op.regions):
            return 0
        count = trips(op) if self._unrolled_trips and op.name == "stablehlo.while" else None
        copies = max(count, 1) if count is not None and count <= self._unrolled_trips else 1
        return copies * self._inside(op, function, depth)


def trips(loop: Any) -> int | None:
    """The trip count of a loop whose counter goes from a constant to a constant by a constant step."""
    test, body = (region.blocks[0] for region in loop.regions)
    carried = list(test.arguments)
    verdict = terminator(test).operands[0]
    comparison = verdict.owner
    if made_by(verdict) != "stablehlo.compare" or comparison.operands[0] not in carried:
        return None
    at, bound = carried.index(comparison.operands[0]), comparison.operands[1]
    advanced = terminator(body).operands[at]
    if made_by(advanced) != "stablehlo.add":
        return None
    start = constant_integer(loop.operands[at])
    stop = constant_integer(loop.operands[carried.index(bound)] if bound in carried else bound)
    step = next((number for number in map(constant_integer, advanced.owner.operands) if number), None)
    if start is None or stop is None or step is None:
        return None
    is_inclusive = re.search(r"\b(LE|GE)\b", str(comparison.attributes["comparison_direction"]))
    return (stop - start) // step + 1 if is_inclusive else math.ceil((stop - start) / step)
