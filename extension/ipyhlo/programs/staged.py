"""Programs from JAX's ahead-of-time stages, Traced and Lowered, and from Flax's and Equinox's wrappers of them."""

from __future__ import annotations

import copy
import types
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ipyhlo.errors import OptionError
from ipyhlo.frameworks import table as frameworks
from ipyhlo.jax_private import staging
from ipyhlo.options.table import Options
from ipyhlo.programs import limits
from ipyhlo.programs.program import Lowering, Program, Runner, lowering_of, outputs_of, undonated, unflattened
from ipyhlo.programs.state.guard import State
from ipyhlo.programs.tracing.signature import Argument, Signature
from ipyhlo.programs.tracing.traced import TracedProgram
from ipyhlo.programs.values import Value, is_array


def load(source: Any, options: Options) -> Program | None:
    """None if `source` is none of these."""
    if isinstance(source, jax.stages.Traced):
        return Traced(source)
    if isinstance(source, jax.stages.Lowered):
        return _Lowered(source)
    if isinstance(getattr(source, "traced", None), jax.stages.Traced):
        return _WrappedLowered(source.lower())
    if isinstance(getattr(source, "lowered", None), jax.stages.Lowered):
        return _WrappedLowered(source)
    return None


def bound(program: Program, tree: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Value, Any]:
    """`tree` is the structure of the staged call's arguments and keywords."""
    positional, keywords = tree.unflatten(program.parameters)
    named = [*((f"args[{at}]", info) for at, info in enumerate(positional)), *sorted(keywords.items())]
    signature = Signature([Argument(name, info) for name, info in named], lambda _: True)
    return {program.parameters[at]: array for at, array in signature.bind(args, kwargs, program.check).items()}


class Traced(TracedProgram):
    def __init__(self, traced: Any) -> None:
        super().__init__(traced.fun_name, traced)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Value, Any]:
        return bound(self, self._traced.in_tree, args, kwargs)


class _Lowered(Program):
    def __init__(self, lowered: Any) -> None:
        self._lowered = lowered
        names = staging.lowered_argument_names(lowered)
        parameters = tuple(
            Value(names.get(at, f"arg{at}"), info.shape, info.dtype, donated=info.donated)
            for at, info in enumerate(jax.tree.leaves(lowered.args_info))
        )
        super().__init__("lowered", parameters, outputs_of(lowered))
        self._lowering = lowering_of(staging.lowered_parts(lowered), parameters)  # before its constants can change

    @property
    def constants(self) -> tuple[Value, ...]:
        return tuple(value for value in self._lowering.inputs if value.array is not None)

    def _lower(self, platform: str | None, donate: bool, options: Options) -> Lowering:
        lowering = self._lowering
        if platform not in (None, lowering.platform):
            raise OptionError(
                f"This program was lowered for {lowering.platform}. For target={options.target}, pass the result of "
                "jax.jit(f).trace(...) instead."
            )
        return lowering if donate else undonated(lowering, options)

    def ops(self, options: Options, unrolled_trips: float) -> int:
        return limits.ops_of_module(self._lowering.module, options, unrolled_trips)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Value, Any]:
        return bound(self, self._lowered.in_tree, args, kwargs)

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        return unflattened(self._lowered, outputs)


class _WrappedLowered(_Lowered):
    """The wrapper's compiled form does the call, with the worker in place of its executable."""

    def __init__(self, wrapper: Any) -> None:
        super().__init__(wrapper.lowered)
        self._wrapper = wrapper

    def call(self, run: Runner, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        def executable(*inner_args: Any, **inner_kwargs: Any) -> Any:
            return Program.call(self, run, inner_args, inner_kwargs)

        used = [value for value in self._lowering.inputs if value.array is None]
        if all(map(is_array, args)) and not kwargs and len(args) in (0, len(used)) and self._takes_containers:
            for parameter, array in zip(used, args):
                parameter.check(array)
            return Program.result(self, run(self, dict(zip(used, args))))
        wrapper = copy.copy(self._wrapper)
        object.__setattr__(wrapper, "lowered", types.SimpleNamespace(compile=lambda *_, **__: executable))
        args, kwargs = frameworks.cloned((args, dict(kwargs)))
        with State({"": self._wrapper}).guarded(always=True):
            return wrapper.compile()(*args, **kwargs)

    @property
    def _takes_containers(self) -> bool:
        """Then bare arrays are not the call's arguments, but those of the module."""
        positional, _ = self._lowered.args_info
        return any(len(jax.tree.leaves(argument)) > 1 for argument in positional)
