"""Trace a call of a function that jax.jit made."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax

from ipyhlo.jax_private import staging
from ipyhlo.programs.state.guard import State
from ipyhlo.programs.tracing.callee import Call
from ipyhlo.programs.tracing.retracer import Retracer
from ipyhlo.programs.tracing.signature import Argument, Signature
from ipyhlo.programs.tracing.traced import TracedProgram


def trace(name: str, call: Call) -> TracedProgram:
    state = State({name: call.function} | {argument.name: argument.value for argument in call.arguments})
    with state.guarded():
        traced = call.function.trace(*call.args, **call.kwargs)
    again = retracer(call)
    return TracedProgram(name, traced, again.arrays, signature=signature(call), state=state, retracer=again)


def retracer(call: Call) -> Retracer:
    marked = _marked(call)
    arrays, tree = jax.tree.flatten([None if is_static else argument.value for argument, is_static in marked])

    def trace_with(others: list[Any]) -> Any:
        values = [old.value if is_static else new for (old, is_static), new in zip(marked, tree.unflatten(others))]
        count = len(call.args)
        return call.function.trace(*values[:count], **dict(zip(sorted(call.kwargs), values[count:])))

    return Retracer(arrays, trace_with, {"": call.function})


def signature(call: Call) -> Signature:
    return Signature(
        [dataclasses.replace(a, is_parameter=_never if static else _always) for a, static in _marked(call)]
    )


def _marked(call: Call) -> list[tuple[Argument, bool]]:
    static = staging.static_arguments(call.function, len(call.args))
    keys: list[int | str] = [*range(len(call.args)), *sorted(call.kwargs)]
    return [(argument, key in static) for argument, key in zip(call.arguments, keys)]


def _always(_: object) -> bool:
    return True


def _never(_: object) -> bool:
    return False
