"""Calls that a library makes to jax.jit on the user's behalf: nnx.jit, eqx.filter_jit and Keras's batch methods.

Each turns its arguments into those of an inner jitted function, and turns that one's outputs into its own result and
into updates of the model. We make the real call with a stand-in for the inner function. To trace, the stand-in stops
the call. To execute, it has the worker run the program, and the library finishes the call on a copy of the model.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ipyhlo.errors import CompileError
from ipyhlo.jax_private import config
from ipyhlo.tracing import callee, jitted, variables
from ipyhlo.tracing.callee import Call
from ipyhlo.tracing.program import Runner
from ipyhlo.tracing.signature import Argument, Signature, flattened
from ipyhlo.tracing.state import State
from ipyhlo.tracing.traced import TracedProgram
from ipyhlo.tracing.values import is_array

StandIn = Callable[[Call], Any]  # gets the call of the inner function
Interception = Callable[[Any, StandIn], contextlib.AbstractContextManager[None]]


class _Reached(BaseException):
    """Not an Exception, so that no library takes it for an error of its own."""


@contextlib.contextmanager
def intercepting_wrapper(wrapper: Any, stand_in: StandIn) -> Iterator[None]:
    attribute = callee.inner_jit_attribute(wrapper)
    assert attribute
    inner = getattr(wrapper, attribute)

    def replacement(*args: Any, **kwargs: Any) -> Any:
        object.__setattr__(wrapper, attribute, inner)  # a recursive call is part of the program
        return stand_in(Call(inner, args, kwargs))

    object.__setattr__(wrapper, attribute, replacement)
    try:
        yield
    finally:
        object.__setattr__(wrapper, attribute, inner)


def trace(name: str, call: Call, intercept: Interception, named: Sequence[Argument] = ()) -> TracedProgram:
    """`named` gives names to arrays that the library passes besides the call's own."""
    frozen = _cloned(call)
    found: list[Any] = []

    def stand_in(inner: Call) -> None:
        found.extend((inner, inner.function.trace(*inner.args, **inner.kwargs)))
        raise _Reached

    with contextlib.suppress(_Reached):
        _make(frozen, intercept, stand_in)
    if not found:
        raise CompileError(f"{name} returned without calling jax.jit, so it compiles nothing to show.")
    inner, traced = found
    arrays = jitted.dynamic_leaves(inner)
    names = _names(arrays, jitted.signature(inner).names, [*call.arguments, *named])
    return _WrappedProgram(name, traced, arrays, names, inner, frozen, intercept)


def _cloned(call: Call) -> Call:
    args, kwargs = variables.cloned((call.args, dict(call.kwargs)))
    return dataclasses.replace(call, args=args, kwargs=kwargs)


def _make(call: Call, intercept: Interception, stand_in: StandIn) -> Any:
    call = _cloned(call)
    state = State({"": call.function, "arguments": (call.args, call.kwargs)})
    with state.guarded(always=True), intercept(call.function, stand_in):
        return call.function(*call.args, **call.kwargs)


def _names(arrays: list[Any], fallbacks: list[str], arguments: list[Argument]) -> list[str]:
    """The inner function's own names are the library's, so we look for each array among the user's arguments."""
    known: dict[int, list[str]] = {}
    for argument in arguments:
        for path, leaf in flattened(argument.value)[0]:
            known.setdefault(id(leaf), []).append(argument.name + jax.tree_util.keystr(path).removesuffix(".value"))
    return [" or ".join(known.get(id(array), [fallback])[:2]) for array, fallback in zip(arrays, fallbacks)]


class _WrappedProgram(TracedProgram):
    def __init__(
        self, name: str, traced: Any, arrays: list[Any], names: list[str], inner: Call, outer: Call, how: Interception
    ) -> None:
        super().__init__(name, traced, arrays, names)
        self._outer, self._intercept = outer, how
        self._inner = jitted.signature(inner)

    def call(self, run: Runner, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        def stand_in(inner: Call) -> Any:
            if not args and not kwargs:
                return self.result(run({}))
            try:
                given = self._inner.bind_exactly([argument.value for argument in inner.arguments], self.check)
            except CompileError:
                self._name_the_difference(args, kwargs)
                raise
            return self.result(run({self.parameters[at]: array for at, array in given.items()}))

        with config.restored(self.config):
            return _make(self._with(args, kwargs) if args or kwargs else self._outer, self._intercept, stand_in)

    def _with(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """The call with other arguments. They may also come as bare arrays, in the order of the traced ones."""
        outer = self._outer
        own = outer.args[outer.bound :]
        is_bare = not kwargs and any(is_array(new) and not _is_value(old) for old, new in zip(own, args))
        if len(args) == len(own) and not is_bare:
            return dataclasses.replace(
                outer, args=(*outer.args[: outer.bound], *args), kwargs={**outer.kwargs, **kwargs}
            )
        if not args or set(kwargs) - set(outer.kwargs):
            return dataclasses.replace(outer, args=(*outer.args[: outer.bound], *args), kwargs=kwargs)
        given = Signature(outer.arguments).bind(args, kwargs, _is_any_array)
        leaves, tree = jax.tree.flatten((outer.args, dict(outer.kwargs)))
        for number, at in enumerate([at for at, leaf in enumerate(leaves) if is_array(leaf)]):
            leaves[at] = given.get(number, leaves[at])
        new_args, new_kwargs = tree.unflatten(leaves)
        return dataclasses.replace(outer, args=new_args, kwargs=new_kwargs)

    def _name_the_difference(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Raises, in the user's own terms, if their arguments have another form than the traced ones."""
        numbers = {id(parameter.array) for parameter in self.parameters if not is_array(parameter.array)}
        arguments = [
            dataclasses.replace(argument, is_parameter=lambda leaf: is_array(leaf) or id(leaf) in numbers)
            for argument in self._outer.arguments
        ]
        Signature(arguments).bind(args, kwargs, lambda *_: None)


def _is_value(value: object) -> bool:
    return is_array(value) or np.isscalar(value)


def _is_any_array(_: int, value: object) -> None:
    if not _is_value(value):
        raise CompileError(f"Expected an array, not a {type(value).__name__}.")
