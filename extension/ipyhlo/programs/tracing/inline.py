"""Hoist the arrays made in a call's arguments, as in jnp.sinh(jnp.ones(4)), so that they become program inputs."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import Any

_LONGEST_NAME = 30


def hoisted(
    expression: ast.expr, reads_arrays: Callable[[ast.expr], bool], evaluate: Callable[[ast.expr], Any]
) -> tuple[ast.expr, dict[str, tuple[str, Any]]]:
    """The expression with a variable for each such argument, and for each variable a name to show and its value."""
    hoister = _Hoister(reads_arrays, evaluate)
    return hoister.visit(copy.deepcopy(expression)), hoister.values


class _Hoister(ast.NodeTransformer):
    def __init__(self, reads_arrays: Callable[[ast.expr], bool], evaluate: Callable[[ast.expr], Any]) -> None:
        self._reads_arrays, self._evaluate = reads_arrays, evaluate
        self.values: dict[str, tuple[str, Any]] = {}

    def visit(self, node: ast.AST) -> Any:
        """What may be evaluated later, repeatedly or never stays as it is."""
        is_lazy = isinstance(node, ast.Lambda | ast.IfExp | ast.BoolOp) or hasattr(node, "generators")
        return node if is_lazy else super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.Call:
        node.func = self.visit(node.func)
        node.args = list(map(self._argument, node.args))
        for keyword in node.keywords:
            keyword.value = self._argument(keyword.value)
        return node

    def _argument(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Starred):
            node.value = self._argument(node.value)
            return node
        if isinstance(node, ast.List | ast.Tuple):
            node.elts = list(map(self._argument, node.elts))
            return node
        kinds = set(map(type, ast.walk(node)))
        if ast.Call not in kinds or kinds & {ast.NamedExpr, ast.Lambda, ast.GeneratorExp} or self._reads_arrays(node):
            return self.visit(node)
        text, variable = ast.unparse(node), f"__ipyhlo_argument_{len(self.values)}__"
        self.values[variable] = (text if len(text) <= _LONGEST_NAME else f"arg{len(self.values)}", self._evaluate(node))
        return ast.copy_location(ast.Name(variable, ast.Load()), node)
