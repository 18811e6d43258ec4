"""Find the jitted function behind a partial function, a method or a callable object."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ipyhlo.frameworks import table as frameworks
from ipyhlo.jax_private import staging
from ipyhlo.programs import statics
from ipyhlo.programs.describing import Description, Traced
from ipyhlo.programs.tracing.signature import Argument, arguments_of

_MOST_LAYERS = 16


@dataclass(frozen=True)
class Call:
    function: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    bound: int = 0  # how many of `args` the user did not pass in this call
    bound_keywords: frozenset[str] = frozenset()

    @property
    def arguments(self) -> list[Argument]:
        found = arguments_of(self.function, self.args, self.kwargs)
        return [
            dataclasses.replace(argument, is_optional=at < self.bound or argument.name in self.bound_keywords)
            for at, argument in enumerate(found)
        ]

    def described(self, static: Collection[int | str] = (), traced: Traced = "all") -> Description:
        """`static` has positions and keywords, and `traced` is for the other arguments."""
        keys: list[int | str] = [*range(len(self.args)), *sorted(self.kwargs)]
        pairs = zip(keys, arguments_of(self.function, self.args, self.kwargs))
        found = Description(((a.name, a.value, "none" if key in static else traced) for key, a in pairs), self.kwargs)
        if static or traced == "arrays":
            left_out = (each for each in self._defaults() if each[0] not in found.facts.statics)
            found.facts.defaults = {
                name: statics.described(value) for name, value in left_out if name in static or traced == "arrays"
            }
        return found

    def _defaults(self) -> list[tuple[str, Any]]:
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except (TypeError, ValueError):
            return []
        return [(each.name, each.default) for each in parameters if each.default is not each.empty]

    def through(self, function: Any, *args: Any, **kwargs: Any) -> Call:
        keywords = self.bound_keywords | (kwargs.keys() - self.kwargs.keys())
        return Call(function, (*args, *self.args), kwargs | dict(self.kwargs), self.bound + len(args), keywords)


def described(call: Call) -> Description:
    """As the function's own jit takes the call, or for a plain function, as ours does."""
    adapter = frameworks.wrapping(call.function)
    jitted = getattr(call.function, adapter.jit_attribute, None) if adapter else call.function
    if not staging.is_jitted(jitted) or (adapter and adapter.traces_only_arrays):
        return call.described(traced="arrays")
    return call.described(staging.static_arguments(jitted, len(call.args)))


def to_jitted(call: Call) -> Call | None:
    """The same call, made on a jitted function or on a library's wrapper of one, if it leads straight to one."""
    for _ in range(_MOST_LAYERS):
        if staging.is_jitted(call.function) or frameworks.wrapping(call.function):
            return call
        if (inner := _peeled(call)) is None:
            break
        call = inner
    return None


def _peeled(call: Call) -> Call | None:
    function = call.function
    if held := next(filter(None, (each.peeled(function) for each in frameworks.in_use())), None):
        return call.through(held.function, *held.args, **held.kwargs)
    if issubclass(type(function), functools.partial):
        return call.through(function.func, *function.args, **function.keywords)
    if hasattr(type(function), "__func__"):
        return call.through(function.__func__, function.__self__)
    return None if inspect.isroutine(function) or inspect.isclass(function) else call.through(function.__call__)
