"""Trace a call of a function that jax.jit made."""

from __future__ import annotations

from typing import Any

import jax

from ipyhlo.jax_private import staging
from ipyhlo.programs.state.guard import State
from ipyhlo.programs.tracing.callee import Call
from ipyhlo.programs.tracing.retracer import Retracer
from ipyhlo.programs.tracing.signature import Signature
from ipyhlo.programs.tracing.traced import TracedProgram, with_module_paths


def trace(name: str, call: Call) -> TracedProgram:
    state = State({name: call.function} | {argument.name: argument.value for argument in call.arguments()})
    with state.guarded():
        traced = with_module_paths(lambda: call.function.trace(*call.args, **call.kwargs))
    signature, retracer = taken_apart(call)
    return TracedProgram(name, traced, retracer.arrays, signature=signature, state=state, retracer=retracer)


def taken_apart(call: Call) -> tuple[Signature, Retracer]:
    """Every leaf of an argument that is not static is a parameter, even a Python number."""
    count = len(call.args)
    arguments = call.arguments(staging.static_arguments(call.function, count))
    arrays, tree = jax.tree.flatten([None if argument.is_static else argument.value for argument in arguments])

    def trace_with(others: list[Any]) -> Any:
        values = [old.value if old.is_static else new for old, new in zip(arguments, tree.unflatten(others))]
        return call.function.trace(*values[:count], **dict(zip(sorted(call.kwargs), values[count:])))

    return Signature(arguments, lambda _: True), Retracer(arrays, trace_with, {"": call.function})
