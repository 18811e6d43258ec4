"""Trace code that jax.jit cannot take as it stands, through a wrapper that takes a flat list of arrays."""

from __future__ import annotations

import contextlib
import inspect
import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from ipyhlo.frameworks import table as frameworks
from ipyhlo.programs.state.guard import State, barred_if_at_risk
from ipyhlo.programs.tracing.retracer import Retracer
from ipyhlo.programs.tracing.signature import Argument, Signature, flattened, leaves_of
from ipyhlo.programs.tracing.traced import Outcome, TracedProgram, with_module_paths
from ipyhlo.programs.values import is_array


@dataclass(frozen=True)
class Body:
    """The code to trace."""

    name: str
    place: tuple[str, int]  # its file and line
    run: Callable[[list[Any]], Any]  # takes the arguments, with tracers for their arrays
    reach: dict[str, Any]  # what else it can get at


def trace(name: str, body: Body, arguments: Sequence[Argument]) -> TracedProgram:
    """Arrays become parameters, as do a framework's variables. What is written to variables becomes outputs."""
    # Two arguments may have one name. The spaces keep their keys apart, and State strips them.
    roots = body.reach | {f"{argument.name}{' ' * at}": argument.value for at, argument in enumerate(arguments)}
    leaves = [leaf for argument in arguments for leaf in leaves_of(argument.value)]
    for _ in range(2):  # a model may make its variables during its first call
        own = frameworks.variables(leaves)
        program = _trace(name, body, arguments, own, roots)
        if len(frameworks.variables(leaves)) == len(own):
            break
    return program


def _trace(
    name: str, body: Body, arguments: Sequence[Argument], own: list[Any], roots: dict[str, Any]
) -> TracedProgram:
    state = State(roots)
    in_reach = [(adapter, adapter.owners(state.objects)) for adapter in frameworks.owning(state.objects)]
    everything = [*arguments, *(Argument(variable.path, variable.value, is_optional=True) for variable in own)]
    signature = Signature(everything)
    arrays = [leaf for argument in everything for leaf in leaves_of(argument.value) if is_array(leaf)]

    def function(*tracers: Any) -> Any:
        copier = _Copier(tracers)
        copies = [copier.copy(argument) for argument in everything]
        given = list(zip(own, copies[len(arguments) :]))
        written: dict[str, Any] = {}
        with contextlib.ExitStack() as scopes:
            for adapter, owners in in_reach:
                scopes.enter_context(adapter.scope(given, adapter.variables(owners), written))
            returned = body.run(copies[: len(arguments)])
        written |= copier.written()
        return Outcome(returned, written) if written else returned

    def trace_with(others: list[Any]) -> Any:
        afresh = _disguised(lambda *tracers: function(*tracers), body, signature.names)  # jit has no trace of it yet
        return jax.jit(afresh).trace(*others)

    with state.guarded():
        traced = with_module_paths(lambda: trace_with(arrays))
    for adapter, _ in in_reach:
        adapter.after_tracing()
    return TracedProgram(name, traced, arrays, signature.names, signature, state, Retracer(arrays, trace_with, roots))


class _Copier:
    """Copies arguments with tracers for their arrays. A variable that stands in two places is still one."""

    def __init__(self, tracers: Sequence[Any]) -> None:
        self._tracers = iter(tracers)
        self._variables: dict[int, tuple[str, Any, list[Any]]] = {}

    def copy(self, argument: Argument) -> Any:
        leaves, tree = flattened(argument.value, frameworks.is_variable)
        copies = [self._leaf(argument.name + jax.tree_util.keystr(path), leaf) for path, leaf in leaves]
        return _ordered_as(argument.value, tree.unflatten(copies))

    def _leaf(self, name: str, leaf: Any) -> Any:
        if not frameworks.is_variable(leaf):
            return next(self._tracers) if is_array(leaf) else barred_if_at_risk(name, leaf)
        copy = jax.tree.map(lambda inner: next(self._tracers) if is_array(inner) else inner, leaf)
        return self._variables.setdefault(id(leaf), (name, copy, jax.tree.leaves(copy)))[1]

    def written(self) -> dict[str, Any]:
        written = {}
        for name, variable, before in self._variables.values():
            fresh = [leaf for leaf in jax.tree.leaves(variable) if not any(leaf is old for old in before)]
            if arrays := list(filter(is_array, fresh)):
                written[name] = arrays[0] if len(arrays) == 1 else arrays
        return written


def _ordered_as(original: Any, copied: Any) -> Any:
    """JAX sorts a dict's keys when it copies it, and the code may well loop over them."""
    if copied is not original and type(original) is dict:
        return {key: _ordered_as(value, copied[key]) for key, value in original.items()}
    if copied is not original and type(original) in (list, tuple):
        return type(original)(map(_ordered_as, original, copied))
    return copied


def _disguised(function: Any, body: Body, labels: list[str]) -> Any:
    """Make JAX's errors and the IR give the user's own names, file and line."""
    names: dict[str, None] = {}
    for label in labels:
        plain = re.sub(r"\W+", "_", label).strip("_")
        is_usable = plain.isidentifier() and not keyword.iskeyword(plain) and plain not in names
        names[plain if is_usable else f"_{len(names)}"] = None
    origin = eval(compile("\n" * (body.place[1] - 1) + "lambda: None", body.place[0], "eval"))
    function.__name__ = origin.__name__ = origin.__qualname__ = re.sub(r"[^\w<>]+", "_", body.name)
    function.__wrapped__ = origin
    function.__signature__ = inspect.Signature([inspect.Parameter(n, inspect.Parameter.POSITIONAL_ONLY) for n in names])
    return function
