"""Trace a call of a function or model."""

from __future__ import annotations

import contextlib
import functools
import inspect
import keyword
import re
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import jax
import numpy as np

from ipyhlo import jax_private
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.options.table import STAGES, Options
from ipyhlo.tracing.program import Lowering, Program, Value, default_platform, lowering_of, refuse_if_large


def is_array(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind not in "OSUMm"
    return isinstance(value, jax.Array | jax.ShapeDtypeStruct)


class TracedProgram(Program):
    stages = STAGES

    def __init__(self, name: str, traced: Any, arrays: Sequence[Any] = (), names: Sequence[str] = ()) -> None:
        self.traced = traced
        self._lowered: list[Any] = []  # while these live, jax.jit reuses them
        self.x64 = jax.config.jax_enable_x64
        avals = traced.jaxpr.in_avals
        donated = [info.donated for info in jax.tree.leaves(traced.args_info)]
        parameters = tuple(
            Value(label or f"arg{at}", aval.shape, aval.dtype, getattr(aval, "weak_type", False), gives, _kept(array))
            for at, (label, aval, gives, array) in enumerate(
                zip(names or jax_private.argument_names(traced), avals, donated, arrays or [None] * len(avals))
            )
        )
        super().__init__(name, parameters, outputs_of(traced))

    @functools.cached_property
    def jaxpr(self) -> Snapshot:
        jaxpr = self.traced.jaxpr
        return Snapshot.of("jaxpr", *(jaxpr.pretty_print(source_info=on, use_color=False) for on in (False, True)))

    @property
    def constants(self) -> tuple[Value, ...]:
        arrays = jax_private.captured_arrays(self.traced.jaxpr)
        return tuple(Value("a captured constant", array.shape, array.dtype, array=array) for array in arrays)

    def _lower(self, platform: str | None, donate: bool, options: Options) -> Lowering:
        traced = self.traced if donate else jax_private.without_donations(self.traced)
        # Entering the context needlessly would keep this lowering apart from jit's own.
        with contextlib.nullcontext() if self.x64 == jax.config.jax_enable_x64 else jax.enable_x64(self.x64):
            try:
                lowered = traced.lower(lowering_platforms=(platform,) if platform else None)
            except (RuntimeError, ValueError) as error:
                if platform or "AbstractMesh" not in str(error):
                    raise
                lowered = traced.lower(lowering_platforms=(default_platform(),))
        self._lowered.append(lowered)
        return lowering_of(lowered, self.parameters)

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        return unflattened(self.traced, outputs)


def outputs_of(stage: Any) -> tuple[Value, ...]:
    """The outputs of a jax.stages.Traced or Lowered."""
    leaves = jax.tree_util.tree_leaves_with_path(stage.out_info)
    return tuple(Value(f"result{jax.tree_util.keystr(path)}", out.shape, out.dtype) for path, out in leaves)


def unflattened(stage: Any, outputs: Sequence[np.ndarray]) -> Any:
    infos, tree = jax.tree.flatten(stage.out_info)
    with jax.enable_x64(True):
        return tree.unflatten(jax_private.as_array(output, info.dtype) for output, info in zip(outputs, infos))


def _kept(array: Any) -> Any:
    """A run never changes, so it copies what could."""
    if isinstance(array, jax.ShapeDtypeStruct):
        return None
    return array.copy() if isinstance(array, np.ndarray) else array


def trace(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], options: Options, name: str = ""
) -> TracedProgram:
    """Trace `function(*args, **kwargs)` without running it."""
    if not callable(function):
        raise TypeError(f"Expected a function to trace, as in code_hlo(f)(x), but got a {type(function).__name__}.")
    name = name or getattr(function, "__name__", None) or type(function).__name__
    if jax_private.is_jitted(function):
        traced = function.trace(*args, **kwargs)  # type: ignore[attr-defined]
        program = TracedProgram(name, traced, jax_private.dynamic_arguments(function, args, kwargs))
    elif not _holds_arrays(_owner(function)) and all(map(is_array, arrays := jax.tree.leaves((args, kwargs)))):
        program = TracedProgram(name, _trace_as_jit_would(function, args, kwargs), arrays)
    else:
        program = _trace_with_constants(function, args, kwargs, name)
    refuse_if_large(len(jax_private.equations(program.traced.jaxpr)), options)
    return program


def _owner(function: Any) -> Any:
    return function.__self__ if inspect.ismethod(function) else function


def _holds_arrays(value: Any) -> bool:
    return any(map(is_array, jax.tree.leaves(value)))


def _trace_as_jit_would(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Share jit's own trace, so that even the stack frames in the HLO are the same, unless that trace is stale."""

    @functools.wraps(function)
    def afresh(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    if not inspect.isfunction(function) or sys.getprofile():  # jit needs to hash it and to refer to it weakly
        return jax.jit(afresh).trace(*args, **kwargs)

    # JAX does not say whether a trace came from its cache, so we watch for the function to start.
    def notice(frame: FrameType, *_: object) -> None:
        if frame.f_code is function.__code__:
            sys.setprofile(None)

    sys.setprofile(notice)
    try:
        shared = jax.jit(function).trace(*args, **kwargs)
        was_cached = sys.getprofile() is notice
    finally:
        sys.setprofile(None)
    if not was_cached:
        return shared
    fresh = jax.jit(afresh).trace(*args, **kwargs)  # a global that the function reads may have changed
    return shared if _is_same_trace(shared.jaxpr, fresh.jaxpr) else fresh


def _is_same_trace(a: Any, b: Any) -> bool:
    ours, theirs = jax_private.captured_arrays(a), jax_private.captured_arrays(b)
    return (
        str(a) == str(b)
        and len(ours) == len(theirs)
        and all(x is y or (isinstance(x, np.ndarray) and np.array_equal(x, y)) for x, y in zip(ours, theirs))
    )


def _trace_with_constants(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], name: str) -> TracedProgram:
    """Arrays become parameters, including those of a model that is a pytree. Other leaves stay constant."""
    owner = _owner(function)
    model = owner if _holds_arrays(owner) else None
    with_paths, tree = jax.tree_util.tree_flatten_with_path((model, args, kwargs))
    leaves = [leaf for _, leaf in with_paths]
    positions = [at for at, leaf in enumerate(leaves) if is_array(leaf)]

    def call(*arrays: Any) -> Any:
        given = dict(zip(positions, arrays))
        copy, args, kwargs = tree.unflatten(given.get(at, leaf) for at, leaf in enumerate(leaves))
        if model is None:
            return function(*args, **kwargs)
        return function.__func__(copy, *args, **kwargs) if inspect.ismethod(function) else copy(*args, **kwargs)

    positional = _positional_names(function, len(args))

    def label(path: Any) -> str:
        part = path[0].idx
        root = "model" if part == 0 else positional[path[1].idx] if part == 1 else path[1].key
        return root + jax.tree_util.keystr(path[2 if part else 1 :]).removesuffix(".value")

    names = [label(with_paths[at][0]) for at in positions]
    arrays = [leaves[at] for at in positions]
    origin = inspect.unwrap(function)
    code = getattr(origin, "__code__", None) or getattr(type(origin).__call__, "__code__", None)
    place = (code.co_filename, code.co_firstlineno) if code else ("<unknown>", 1)
    traced = trace_flat(call, getattr(function, "__name__", name), place, arrays, names)
    return TracedProgram(name, traced, arrays, names)


def trace_flat(function: Any, name: str, place: tuple[str, int], arrays: list[Any], labels: list[str]) -> Any:
    """Trace a wrapper of ours, so that JAX's errors and the IR give the user's own names, file and line."""
    names: dict[str, None] = {}
    for label in labels:
        plain = re.sub(r"\W+", "_", label).strip("_")
        is_usable = plain.isidentifier() and not keyword.iskeyword(plain) and plain not in names
        names[plain if is_usable else f"_{len(names)}"] = None
    origin = eval(compile("\n" * (place[1] - 1) + "lambda: None", place[0], "eval"))
    function.__name__ = origin.__name__ = origin.__qualname__ = re.sub(r"[^\w<>]+", "_", name)
    function.__wrapped__ = origin
    function.__signature__ = inspect.Signature([inspect.Parameter(n, inspect.Parameter.POSITIONAL_ONLY) for n in names])
    return jax.jit(function).trace(*arrays)


def _positional_names(function: Any, count: int) -> list[str]:
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names + [f"args[{at}]" for at in range(count - len(names))]
