"""Trace a call that a framework makes to jax.jit on the user's behalf, as nnx.jit does.

The framework turns its arguments into those of an inner jitted function, and that function's outputs into a result and
updates of the model. We make the real call with a stand-in for the inner function. To trace, it returns no
values. To execute, it has the worker run the program, and the framework finishes the call on a copy of the model.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ipyhlo.errors import CompileError
from ipyhlo.frameworks import table as frameworks
from ipyhlo.frameworks.adapter import Adapter, Inner, StandIn
from ipyhlo.jax_private import config
from ipyhlo.programs.program import Runner
from ipyhlo.programs.state.guard import State
from ipyhlo.programs.tracing import jitted
from ipyhlo.programs.tracing.callee import Call
from ipyhlo.programs.tracing.signature import Argument, Signature, flattened
from ipyhlo.programs.tracing.traced import TracedProgram, with_module_paths
from ipyhlo.programs.values import is_array


class _Reached(BaseException):
    """Not an Exception, so that no library takes it for an error of its own."""


class _Output:
    """It stands for an output, so that we see where the framework puts that."""

    def block_until_ready(self) -> _Output:
        return self


@contextlib.contextmanager
def _intercepted(adapter: Adapter, wrapper: Any, stand_in: StandIn) -> Iterator[None]:
    with State(adapter.disturbed_by(wrapper)).guarded(always=True), adapter.intercepting(wrapper, stand_in):
        yield


def _as_call(inner: Inner) -> Call:
    return Call(inner.function, inner.args, inner.kwargs, inner.bound)


def trace(name: str, call: Call, adapter: Adapter) -> TracedProgram:
    if adapter.disturbed_by(call.function):  # it may put an array on the CPU with no copy, where a write would reach it
        call = _mapped(call, lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf)
    copy, abstract = _with_placeholders(_cloned(call)) if adapter.traces_only_arrays else (_cloned(call), {})
    found: list[Any] = []

    def stand_in(given: Inner) -> Any:
        inner = _mapped(_as_call(given), lambda leaf: abstract.get(id(leaf), leaf)) if abstract else _as_call(given)
        traced = with_module_paths(lambda: inner.function.trace(*inner.args, **inner.kwargs))
        outputs = jax.tree.map(lambda _: _Output(), traced.out_info)
        found.extend((given, *jitted.taken_apart(inner), traced, outputs))
        if (parts := adapter.parts_of(outputs, given)) is not None:
            raise _Reached(parts)
        return outputs

    state = State({name: call.function} | {argument.name: argument.value for argument in copy.arguments()})
    with state.guarded(), _intercepted(adapter, call.function, stand_in):
        parts = _finished(copy, lambda: bool(found))
    if not found:
        raise CompileError(f"{name} returned without calling jax.jit, so it compiles nothing to show.")
    given, signature, retracer, traced, outputs = found
    names = _names(retracer.arrays, signature.names, [*call.arguments(), *itertools.starmap(Argument, given.named)])
    program = _WrappedProgram(name, traced, retracer.arrays, names, state=state, retracer=retracer)
    program.outer, program.inner, program.adapter = _cloned(call), signature, adapter
    program.notes += adapter.notes(call.function)
    theirs = _names(jax.tree.leaves(outputs), ["the framework's own output"] * len(program.outputs), parts)
    program.outputs = tuple(dataclasses.replace(value, name=name) for value, name in zip(program.outputs, theirs))
    return program


def _finished(call: Call, was_traced: Callable[[], bool]) -> list[Argument]:
    """Make the call, and return all that may hold the program's outputs afterwards."""
    try:
        result = call.function(*call.args, **call.kwargs)
    except _Reached as reached:
        return list(itertools.starmap(Argument, reached.args[0]))
    except Exception:
        if not was_traced():
            raise
        result = None  # the framework, or a hook of the user's, wanted to compute with an output
    return [Argument("result", result), *(Argument(f"new {each.name}", each.value) for each in call.arguments())]


def _cloned(call: Call) -> Call:
    args, kwargs = frameworks.cloned((call.args, dict(call.kwargs)))
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def _mapped(call: Call, change: Callable[[Any], Any]) -> Call:
    args, kwargs = jax.tree.map(change, (call.args, dict(call.kwargs)))
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def _with_placeholders(call: Call) -> tuple[Call, dict[int, Any]]:
    """The call with an empty array for each ShapeDtypeStruct, and the structs by the ids of those arrays."""
    abstract: dict[int, Any] = {}

    def placeholder(leaf: Any) -> Any:
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf
        abstract[id(array := np.empty(0))] = leaf
        return array

    return _mapped(call, placeholder), abstract


def _names(arrays: Sequence[Any], fallbacks: list[str], arguments: list[Argument]) -> list[str]:
    """The inner function's own names are the library's, so we look for each array among the user's arguments."""
    known: dict[int, list[str]] = {}
    for argument in arguments:
        for path, leaf in flattened(argument.value)[0]:
            known.setdefault(id(leaf), []).append(argument.name + jax.tree_util.keystr(path).removesuffix(".value"))
    return [" or ".join(known.get(id(array), [fallback])[:2]) for array, fallback in zip(arrays, fallbacks)]


class _WrappedProgram(TracedProgram):
    outer: Call  # a copy of the user's call
    inner: Signature  # of the library's call of jit
    adapter: Adapter

    def call(self, run: Runner, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        def stand_in(inner: Inner) -> Any:
            if not args and not kwargs:
                return self.result_for(run, {})
            try:
                given = self.inner.bind_exactly([each.value for each in _as_call(inner).arguments()], self.check)
            except CompileError:
                self._name_the_difference(args, kwargs)
                raise
            return self.result_for(run, {self.parameters[at]: array for at, array in given.items()})

        with config.restored(self.config):
            call = _cloned(self._with(args, kwargs) if args or kwargs else self.outer)
            with State({"": call.function}).guarded(always=True), _intercepted(self.adapter, call.function, stand_in):
                return call.function(*call.args, **call.kwargs)

    def _with(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The call with other arguments. They may also come as bare arrays, in the order of the traced ones."""
        outer = self.outer
        own = outer.args[outer.bound :]
        is_bare = not kwargs and any(is_array(new) and not _is_value(old) for old, new in zip(own, args))
        implied = {
            name: value
            for name, value in outer.kwargs.items()
            if name in outer.bound_keywords or not any(map(is_array, jax.tree.leaves(value)))
        }
        is_complete = len(args) == len(own) and {*implied, *kwargs} == set(outer.kwargs)
        if (is_complete and not is_bare) or set(kwargs) - set(outer.kwargs):
            bound = outer.args[: outer.bound]
            return dataclasses.replace(outer, args=(*bound, *args), kwargs=implied | dict(kwargs))
        given = Signature(outer.arguments()).bind(args, kwargs, _is_any_array)
        leaves, tree = jax.tree.flatten((outer.args, dict(outer.kwargs)))
        for number, at in enumerate([at for at, leaf in enumerate(leaves) if is_array(leaf)]):
            leaves[at] = given.get(number, leaves[at])
        new_args, new_kwargs = tree.unflatten(leaves)
        return dataclasses.replace(outer, args=new_args, kwargs=new_kwargs)

    def _name_the_difference(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raises, in the user's own terms, if their arguments have another form than the traced ones."""
        numbers = {id(parameter.array) for parameter in self.parameters if not is_array(parameter.array)}
        signature = Signature(self.outer.arguments(), lambda leaf: is_array(leaf) or id(leaf) in numbers)
        signature.bind(args, kwargs, lambda *_: None)


def _is_value(value: object) -> bool:
    return is_array(value) or np.isscalar(value)


def _is_any_array(_: int, value: object) -> None:
    if not _is_value(value):
        raise CompileError(f"Expected an array, not a {type(value).__name__}.")
