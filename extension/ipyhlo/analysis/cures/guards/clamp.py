"""Keep an operand away from the point at which its function, or that function's slope, is infinite."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from ipyhlo.analysis.cures.code import Code, argument, called
from ipyhlo.analysis.cures.patch import Patch
from ipyhlo.compilation import Compilation
from ipyhlo.ir.model import Source

_AT_ONE = ("arccos", "arcsin", "arctanh", "acos", "asin", "atanh")


def patches(source: Source | None, dtype: Any, _: Compilation) -> Iterator[Patch]:
    tiny, eps = f"jnp.finfo(jnp.{dtype}).tiny", f"jnp.finfo(jnp.{dtype}).eps"
    for code, node in Code.at(source):
        first = argument(node, "x", 0) if isinstance(node, ast.Call) else None
        operand = node.left if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) else first
        if operand and called(node) in _AT_ONE:
            for ends in ("-1, 1", f"-1 + {eps}, 1 - {eps}"):
                yield Patch(
                    "Clipping the operand", code.revised(code.wrapped(operand, "jnp.clip(", f", {ends})")), "finite"
                )
        elif operand and called(node) in ("", "sqrt", "rsqrt", "log"):
            edits = code.wrapped(operand, "jnp.maximum(", f", {tiny})")
            yield Patch(
                "Keeping the operand above zero",
                code.revised(edits),
                "finite",
                "This also hides an operand that is negative.",
            )
        elif operand and isinstance(node, ast.Call) and called(node) == "norm" and not argument(node, "ord", 1):
            rest = "".join(f", {code[word]}" for word in node.keywords)
            text = f"jnp.sqrt(jnp.maximum(jnp.sum({code.atom(operand)} ** 2{rest}), {tiny}))"
            yield Patch(
                "Keeping the norm above zero",
                code.revised([code.replaced(node, text)]),
                "finite",
                "Its gradient at zero is now 0.",
            )
