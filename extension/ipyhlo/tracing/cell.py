"""Trace a cell: either the call on its last line, or all its statements that compute from arrays."""

from __future__ import annotations

import ast
import builtins
import copy
import dis
import inspect
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ipyhlo import jax_private
from ipyhlo.errors import OptionError
from ipyhlo.options.table import Options
from ipyhlo.tracing import call
from ipyhlo.tracing.names import Names
from ipyhlo.tracing.program import refuse_if_large

_LIBRARIES = {"builtins", "einops", "equinox", "flax", "jax", "jaxlib", "math", "numpy", "operator", "optax", "scipy"}
_ARRAY_METHODS = {*dir(np.ndarray), "block_until_ready", "set", "add", "multiply", "divide", "power", "get"}
_MISSING = object()


@dataclass(frozen=True)
class _Cell:
    statements: list[ast.stmt]
    last: ast.expr
    filename: str
    namespace: dict[str, Any]

    def run(self, statement: ast.stmt) -> None:
        exec(compile(ast.Module([statement], []), self.filename, "exec", dont_inherit=True), self.namespace)

    def evaluate(self, expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), self.filename, "eval", dont_inherit=True), self.namespace)


def trace(source: str, filename: str, namespace: dict[str, Any], options: Options) -> call.TracedProgram:
    """`filename` must be known to linecache, for tracebacks and source links."""
    body = ast.parse(source, filename).body
    if not body:
        raise OptionError("There is nothing to trace. Write an expression, such as f(x), on the cell's last line.")
    *statements, last = body
    if not isinstance(last, ast.Expr):
        bound = sorted(Names(last).bound)
        example = f"{bound[0]}(x)" if isinstance(last, ast.FunctionDef) else bound[0] if bound else "f(x)"
        raise OptionError(
            f"Line {last.lineno} ends the cell, but is not an expression, so there is no result to trace. "
            f"Add a last line such as {example}."
        )
    cell = _Cell(statements, last.value, filename, namespace)
    if not isinstance(cell.last, ast.Call):
        if options.trace == "call":
            raise OptionError(f"trace=call needs a call on line {last.lineno}, such as f(x). Or use trace=cell.")
    elif options.trace == "call" or (options.trace == "auto" and _is_users(cell.last.func, cell)):
        return _trace_call(cell, cell.last, options)
    return _trace_statements(cell, options)


def _is_users(callee: ast.expr, cell: _Cell) -> bool:
    """Whether a callee is the user's function or model, or a transformation, rather than an operation on arrays.

    This is decided before anything runs, because it says which statements are to run.
    """
    root = callee
    attributes: list[str] = []
    while isinstance(root, ast.Attribute):
        attributes.insert(0, root.attr)
        root = root.value
    value = _MISSING
    if isinstance(root, ast.Name):
        binding = next((s for s in reversed(cell.statements) if root.id in Names(s).bound), None)
        if isinstance(binding, ast.Import | ast.ImportFrom):
            alias = next(a for a in binding.names if root.id in Names(a).bound)
            return (getattr(binding, "module", None) or alias.name).partition(".")[0] not in _LIBRARIES
        if binding is None:
            value = cell.namespace.get(root.id, getattr(builtins, root.id, _MISSING))
    if value is _MISSING:
        return not attributes or attributes[-1] not in _ARRAY_METHODS
    if isinstance(value, types.ModuleType):
        return value.__name__.partition(".")[0] not in _LIBRARIES
    if attributes:
        for attribute in attributes[:-1]:
            value = getattr(value, attribute, None)
        return not call.is_array(value)
    name, home = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    homes = [jax.numpy, np, sys.modules.get(home) if home.partition(".")[0] in _LIBRARIES else None]
    return not any(getattr(module, name, None) is value for module in homes)


def _trace_call(cell: _Cell, last: ast.Call, options: Options) -> call.TracedProgram:
    for statement in cell.statements:
        cell.run(statement)
    function = cell.evaluate(last.func)
    name = ast.unparse(last.func)
    name = "" if isinstance(last.func, ast.Lambda) or len(name) > 40 else name

    # Tracing takes the callee's place in the user's own line, so that an error in the call points at that line.
    stand_in = ast.copy_location(ast.Name("__ipyhlo_trace__", ast.Load()), last.func)
    cell.namespace[stand_in.id] = lambda *args, **kwargs: call.trace(function, args, kwargs, options, name)
    try:
        return cell.evaluate(ast.copy_location(ast.Call(stand_in, last.args, last.keywords), last))
    finally:
        del cell.namespace[stand_in.id]


def _trace_statements(cell: _Cell, options: Options) -> call.TracedProgram:
    namespace = cell.namespace
    deferred: list[
        tuple[ast.stmt | ast.expr, dict[str, Any]]
    ] = []  # each with the outside values that it reads at its turn
    traced_names: set[str] = set()
    nodes: list[ast.stmt | ast.expr] = [*cell.statements, cell.last]
    for node in nodes:
        names = Names(node)
        indirect = list(_globals_behind(list(names.read), namespace))
        read = [*names.read, *indirect]
        computes = any(_holds_data(namespace.get(name)) for name in (*names.computed_from, *indirect))
        if isinstance(node, ast.stmt) and not computes and traced_names.isdisjoint(read):
            cell.run(node)
            traced_names -= names.bound
        else:
            deferred.append((node, {n: namespace[n] for n in read if n in namespace and n not in traced_names}))
            traced_names |= names.bound | _filled_by(node, namespace)

    inputs = {(name, id(value)): value for _, values in deferred for name, value in values.items()}
    flat = {key: _flattened(value) for key, value in inputs.items()}
    slots = [(key, at) for key, (leaves, _) in flat.items() for at, (_, v) in enumerate(leaves) if call.is_array(v)]

    def run_cell(*arrays: Any) -> Any:
        given = dict(zip(slots, arrays))
        copies = {
            key: _ordered_as(inputs[key], tree.unflatten(given.get((key, at), v) for at, (_, v) in enumerate(leaves)))
            for key, (leaves, tree) in flat.items()
        }
        for node, values in deferred:
            namespace.update({name: copies[name, id(value)] for name, value in values.items()})
            if isinstance(node, ast.stmt):
                cell.run(node)
        return cell.evaluate(cell.last)

    arrays = [flat[key][0][at][1] for key, at in slots]
    labels = [key[0] + jax.tree_util.keystr(flat[key][0][at][0]).removesuffix(".value") for key, at in slots]
    saved = dict(namespace)
    objects = [(vars(v), copy.copy(vars(v))) for v in inputs.values() if _is_plain_object(v)]
    try:
        traced = call.trace_flat(run_cell, "cell", (cell.filename, deferred[0][0].lineno), arrays, labels)
    finally:
        for name in namespace.keys() - saved.keys():
            del namespace[name]
        namespace.update(saved)
        for attributes, before in objects:
            if any(map(jax_private.is_tracer, jax.tree.leaves(list(attributes.values())))):
                attributes.clear()
                attributes.update(before)
    refuse_if_large(len(jax_private.equations(traced.jaxpr)), options)
    return call.TracedProgram("cell", traced, arrays, labels)


def _flattened(value: object) -> tuple[list[tuple[Any, Any]], Any]:
    """What JAX cannot flatten, such as a dict whose keys do not sort, is one leaf."""
    try:
        return jax.tree_util.tree_flatten_with_path(value)
    except (TypeError, ValueError, RecursionError):
        return jax.tree_util.tree_flatten_with_path(value, is_leaf=lambda _: True)


def _ordered_as(original: Any, copied: Any) -> Any:
    """JAX sorts a dict's keys when it copies it, and a cell may well loop over them."""
    if copied is not original and type(original) is dict:
        return {key: _ordered_as(value, copied[key]) for key, value in original.items()}
    if copied is not original and type(original) in (list, tuple):
        return type(original)(map(_ordered_as, original, copied))
    return copied


def _is_plain_object(value: object) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, type | types.ModuleType)


def _filled_by(node: ast.AST, namespace: dict[str, Any]) -> set[str]:
    """Empty containers that a traced statement reads, and so may fill: later statements must see the same copy."""
    return {n for n in Names(node).read if isinstance(namespace.get(n), list | dict) and not _holds_data(namespace[n])}


def _holds_data(value: object) -> bool:
    def is_key(array: Any) -> bool:
        is_raw_key = array.dtype == np.uint32 and array.shape[-1:] == (2,)
        return is_raw_key or jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)

    return any(call.is_array(leaf) and not is_key(leaf) for _, leaf in _flattened(value)[0])


def _globals_behind(names: list[str], namespace: dict[str, Any]) -> Iterator[str]:
    """The variables that the notebook's own plain functions, among `names`, read when they are called."""
    seen = set(names)
    waiting = [namespace.get(name) for name in names]
    while waiting:
        function = waiting.pop()
        if inspect.isfunction(function) and function.__globals__ is namespace:
            for name in _loaded_globals(function.__code__):
                if name not in seen:
                    seen.add(name)
                    waiting.append(namespace.get(name))
                    yield name


def _loaded_globals(code: types.CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _loaded_globals(constant)
