"""Donate arguments: in the jit that the function has, or in a new one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ipyhlo.analysis import units
from ipyhlo.analysis.cures import wrappers
from ipyhlo.analysis.cures.code import Code, argument
from ipyhlo.analysis.cures.patch import Patch, traced
from ipyhlo.compilation import Compilation
from ipyhlo.frameworks import table as frameworks
from ipyhlo.programs.program import Program
from ipyhlo.programs.revising.revision import INNER, Edit, Rewrapping
from ipyhlo.programs.tracing import callee
from ipyhlo.programs.tracing.callee import Call


def argument_of(leaf: str) -> str:
    """state for state['mu'] or state.mu."""
    return re.split(r"[.\[]", leaf)[0] if not leaf.startswith("args[") else leaf[: leaf.index("]") + 1]


def is_wholesale(program: Program) -> bool:
    """Equinox's filter_jit donates all its arguments, or all but the first."""
    adapter = getattr(program, "adapter", None)
    return bool(adapter and adapter.donates_wholesale)


def spelling(program: Program) -> str:
    """How its jit is told to donate."""
    return 'filter_jit\'s donate="all"' if is_wholesale(program) else "jit's donate_argnums"


def patches(leaves: Sequence[str], compilation: Compilation) -> Iterator[Patch]:
    program = traced(compilation)
    if not isinstance(program.origin, Call):
        return
    jitted = callee.to_jitted(program.origin)
    call, wanted = jitted or program.origin, list(dict.fromkeys(map(argument_of, leaves)))
    donated = {*wanted, *(argument_of(value.name) for value in program.parameters if value.donated)}
    numbers = tuple(at for at, each in enumerate(call.arguments()[: len(call.args)]) if each.name in donated)
    if len(numbers) != len(donated):  # one is passed by keyword
        return
    maker, keyword, value = "jit", "donate_argnums", str(numbers[0] if len(numbers) == 1 else numbers)
    if is_wholesale(program):
        value, spared = ('"all"', 0) if 0 in numbers else ('"all-except-first"', 1)
        maker, keyword = "filter_jit", "donate"
        with_arrays = {argument_of(each.name) for each in program.parameters}
        wanted = [each.name for each in call.arguments()[spared:] if each.name in with_arrays]
    inner: Any = getattr(call.function, "__wrapped__", None) if jitted else call.function
    if wrapper := inner and wrappers.wrapper_of(program, inner, maker):
        code, node = wrapper.code, wrapper.node
        if isinstance(node, ast.Call) and argument(node, "donate_argnames"):
            return
        edits = [_keyword(code, node, keyword, value)]
        rewrapping = wrapper.rewrapping(call.function, inner, edits)
    elif not jitted and (defined := wrappers.definition(inner)):
        code, edits = defined[0], _new_jit(*defined, value)
        rewrapping = Rewrapping(inner, inner, f"jax.jit({INNER}, donate_argnums={value})", inner.__globals__)
    else:
        return
    revision = code.revised(edits, rewrappings=(rewrapping,))
    yield Patch(f"Donating {_listed(wanted)}", revision, caveat=_caveat(call, wanted))


def _listed(names: Sequence[str], most: int = 4) -> str:
    return units.listed((f"`{name}`" for name in names), most=most)


def _caveat(call: Call, names: Sequence[str]) -> str:
    values = [each.value for each in call.arguments() if each.name in names]
    deletes = f"A call now deletes the arrays that it is given as {_listed(names, most=len(names))}."
    if all(any(adapter.is_stateful(value) for adapter in frameworks.in_use()) for value in values):
        return f"{deletes} It puts the new ones in their place, so only a reference to an old array breaks."
    return f"{deletes} Go on with those that it returns, and copy any other that you need again."


def _keyword(code: Code, jit: ast.expr, keyword: str, value: str) -> Edit:
    if isinstance(jit, ast.Call):
        return code.with_keyword(jit, keyword, value)
    return code.wrapped(jit, "", f"({keyword}={value})")[1]


def _new_jit(code: Code, function: ast.FunctionDef | ast.Lambda, value: str) -> list[Edit]:
    if isinstance(function, ast.Lambda):
        return code.wrapped(function, "jax.jit(", f", donate_argnums={value})")
    start = code.text.rfind("\n", 0, code.span(function)[0]) + 1
    indent = code.text[start : start + function.col_offset]
    return [Edit(start, start, f"{indent}@jax.jit(donate_argnums={value})\n")]
