"""The jitted step behind a Keras model's train_on_batch, test_on_batch and predict_on_batch."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from ipyhlo.errors import CompileError
from ipyhlo.jax_private import staging
from ipyhlo.programs.state.guard import State
from ipyhlo.programs.tracing import variables, wrapped
from ipyhlo.programs.tracing.callee import Call
from ipyhlo.programs.tracing.signature import Argument
from ipyhlo.programs.tracing.traced import TracedProgram

_STEPS = {"train_on_batch": "train", "test_on_batch": "test", "predict_on_batch": "predict"}
_LOOPS = {"fit": "train_on_batch(x, y)", "evaluate": "test_on_batch(x, y)", "predict": "predict_on_batch(x)"}


def is_step(function: Any) -> bool:
    keras = variables.keras_on_jax()
    is_method = keras and inspect.ismethod(function) and isinstance(function.__self__, keras.Model)
    return bool(is_method) and function.__name__ in (*_STEPS, *_LOOPS)


def trace(name: str, call: Call) -> TracedProgram:
    model, method = call.function.__self__, call.function.__name__
    if method in _LOOPS:
        raise CompileError(
            f"{method} is a loop over batches, not one program. The model is untouched. To see the step that it "
            f"compiles, call the model's {_LOOPS[method]} with one batch."
        )
    if model.steps_per_execution > 1:
        raise CompileError(f"{method} is one step only if the model is compiled with steps_per_execution=1.")
    named: list[Argument] = []

    @contextlib.contextmanager
    def intercept(function: Any, stand_in: wrapped.StandIn) -> Iterator[None]:
        def naming(inner: Call) -> Any:
            owned = variables.keras_variables([model, getattr(model, "optimizer", None), *model.metrics])
            named[:] = [Argument(variable.path, variable.value) for variable in owned]
            batch = inner.args[1] if isinstance(inner.args[1], tuple) else (inner.args[1],)
            named.extend(map(Argument, ("x", "y", "sample_weight"), batch))
            return stand_in(inner)

        with State({"model": model}).guarded(always=True):  # a step builds the optimizer and resets the metrics
            _divert(model, _STEPS[method], naming)
            yield

    # Keras puts a batch on the CPU device with no copy, where a later write to it would change the run.
    args, kwargs = jax.tree.map(
        lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, (call.args, call.kwargs)
    )
    program = wrapped.trace(name, Call(call.function, args, kwargs), intercept, named)
    named.clear()
    if model.run_eagerly or not model.jit_compile:
        program.notes.append("Keras runs this model op by op. This is the step that jit_compile=True would compile.")
    return program


def _divert(model: Any, kind: str, stand_in: wrapped.StandIn) -> None:
    """The caller puts the model's attributes back."""
    make = getattr(model, f"make_{kind}_function")

    def make_and_divert(force: bool = False) -> None:
        make(force)
        step = inspect.getclosurevars(getattr(model, f"{kind}_function")).nonlocals.get("step_function")
        if step is None:
            raise CompileError(f"This model's {kind}_function is not Keras's own. Trace the function that it jits.")
        step = step if staging.is_jitted(step) else jax.jit(step)
        vars(model)[f"{kind}_function"] = lambda state, batches: stand_in(Call(step, (state, next(batches)), {}, 1))

    vars(model)[f"make_{kind}_function"] = make_and_divert
