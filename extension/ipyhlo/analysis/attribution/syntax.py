"""Queries on the syntax tree of the user's Python, for what the IR does not record, such as a Python loop."""

from __future__ import annotations

import ast
import linecache

from ipyhlo.analysis import units
from ipyhlo.ir.model import Source
from ipyhlo.ir.source_excerpts import parsed

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def _holds(node: ast.AST, source: Source) -> bool:
    if not isinstance(node, ast.stmt | ast.expr):
        return any(_holds(child, source) for child in ast.iter_child_nodes(node))
    if any(_holds(decorator, source) for decorator in getattr(node, "decorator_list", ())):
        return True  # they come before the line that their function starts at
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    if not source.end_line:
        return start[0] <= source.line <= end[0]
    return start <= (source.line, source.column) and (source.end_line, source.end_column) <= end


def nodes_at(source: Source) -> list[ast.AST]:
    """The nodes that hold the source, from the module down to the smallest. Empty if the file cannot be read."""
    node: ast.AST | None = parsed("".join(linecache.getlines(source.lines_key)))
    found = []
    while node:
        found.append(node)
        node = next((child for child in ast.iter_child_nodes(node) if _holds(child, source)), None)
    return found if len(found) > 1 else []


def loops_around(source: Source) -> list[Source]:
    """The Python loops that it is in, within its own function, the outermost first."""
    loops: list[Source] = []
    for node in nodes_at(source):
        if isinstance(node, _FUNCTIONS):
            loops.clear()
        elif isinstance(node, (ast.For, ast.While, *_COMPREHENSIONS)):
            loops.append(Source(source.file, node.lineno, node.col_offset, edition=source.edition))
    return loops


def name_of(source: Source) -> str:
    """The variable that an expression is assigned to, or else its text, or else its line's place."""
    *around, node = [None, *nodes_at(source)]
    if around and isinstance(around[-1], ast.Assign) and around[-1].value is node:
        node = around[-1].targets[0]
    return units.clipped(ast.unparse(node), 48) if isinstance(node, ast.expr) else f"{source.label}:{source.line}"
