"""Use-def analysis of a statement: the variables that it reads from outside itself, and those that it binds."""

from __future__ import annotations

import ast

_METADATA = ("shape", "dtype", "ndim", "size", "sharding")


class Names(ast.NodeVisitor):
    """Visits in order of evaluation. The body of a `def` is not evaluated, so it is passed over."""

    def __init__(self, node: ast.AST) -> None:
        self.read: dict[str, None] = {}  # in order of first use
        self.computed_from: set[str] = set()  # read for more than a shape or a dtype
        self.bound: set[str] = set()
        self._certain: set[str] = set()  # bound on every path so far
        self.visit(node)

    def _visit_all(self, *nodes: ast.AST | None) -> None:
        for node in nodes:
            if node:
                self.visit(node)

    def _read(self, name: str, computes: bool = True) -> None:
        if name not in self._certain:
            self.read[name] = None
            if computes:
                self.computed_from.add(name)

    def _bind(self, name: str) -> None:
        self.bound.add(name)
        self._certain.add(name)

    def _maybe(self, *nodes: ast.AST | None) -> None:
        certain = set(self._certain)
        self._visit_all(*nodes)
        self._certain = certain

    def _scoped(self, *nodes: ast.AST | None) -> None:
        bound = set(self.bound)
        self._maybe(*nodes)
        self.bound = bound

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Store):
            self._read(node.id)
        if not isinstance(node.ctx, ast.Load):
            self._bind(node.id)

    def visit_arg(self, node: ast.arg) -> None:
        self._bind(node.arg)

    def visit_alias(self, node: ast.alias) -> None:
        self._bind(node.asname or node.name.partition(".")[0])

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if node.attr in _METADATA and isinstance(node.value, ast.Name):
            self._read(node.value.id, computes=False)
        else:
            self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(func=ast.Name(id="len"), args=[ast.Name(id=name)]):
                self._read(name, computes=False)
            case _:
                self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> None:
        if isinstance(node.value, ast.Lambda):  # a definition, like a def
            self._visit_all(*node.value.args.defaults, *node.value.args.kw_defaults, *node.targets)
        else:
            self._visit_all(node.value, *node.targets)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> None:
        self._visit_all(node.value, node.target)

    visit_NamedExpr = visit_AnnAssign

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._read(node.target.id)
        self._visit_all(node.value, node.target)

    def visit_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        self._maybe(node.target, *node.body, *node.orelse)

    def visit_If(self, node: ast.If | ast.While) -> None:
        self.visit(node.test)
        self._maybe(*node.body)
        self._maybe(*node.orelse)

    visit_While = visit_If

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._visit_all(*node.decorator_list, *node.args.defaults, *node.args.kw_defaults)
        self._bind(node.name)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._scoped(*node.decorator_list, *node.bases, *node.keywords, *node.body)
        self._bind(node.name)

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self._visit_all(*node.args.defaults, *node.args.kw_defaults)
        self._scoped(node.args, node.body)

    def visit_comprehension(self, node: ast.comprehension) -> None:
        self._visit_all(node.iter, node.target, *node.ifs)

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> None:
        self._scoped(*node.generators, node.elt)

    visit_SetComp = visit_GeneratorExp = visit_ListComp

    def visit_DictComp(self, node: ast.DictComp) -> None:
        self._scoped(*node.generators, node.key, node.value)
