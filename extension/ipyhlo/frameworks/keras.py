"""Keras on JAX: the jitted step behind a model's batch methods, and variables that are no part of any pytree."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax

from ipyhlo.errors import CompileError
from ipyhlo.frameworks.adapter import Adapter, Inner, StandIn
from ipyhlo.jax_private import staging

_STEPS = {"train_on_batch": "train", "test_on_batch": "test", "predict_on_batch": "predict"}
_LOOPS = {"fit": "train_on_batch(x, y)", "evaluate": "test_on_batch(x, y)", "predict": "predict_on_batch(x)"}


def _keras() -> Any:
    """None under another backend."""
    keras = sys.modules["keras"]
    return keras if hasattr(keras, "StatelessScope") and keras.backend.backend() == "jax" else None


class Keras(Adapter):
    def wraps(self, function: Any) -> bool:
        is_method = inspect.ismethod(function) and function.__name__ in (*_STEPS, *_LOOPS)
        return bool(is_method and _keras() and isinstance(function.__self__, _keras().Model))

    @contextlib.contextmanager
    def intercepting(self, wrapper: Any, stand_in: StandIn) -> Iterator[None]:
        model, method = wrapper.__self__, wrapper.__name__
        if method in _LOOPS:
            raise CompileError(
                f"{method} is a loop over batches, not one program. The model is untouched. To see the step that it "
                f"compiles, call the model's {_LOOPS[method]} with one batch."
            )
        if model.steps_per_execution > 1:
            raise CompileError(f"{method} is one step only if the model is compiled with steps_per_execution=1.")
        attribute = f"{_STEPS[method]}_function"
        make = getattr(model, f"make_{attribute}")

        def make_and_divert(force: bool = False) -> None:
            make(force)
            step = inspect.getclosurevars(getattr(model, attribute)).nonlocals.get("step_function")
            if step is None:
                raise CompileError(f"This model's {attribute} is not Keras's own. Trace the function that it jits.")
            step = step if staging.is_jitted(step) else jax.jit(step)
            vars(model)[attribute] = lambda state, batches: stand_in(self._call(model, step, state, next(batches)))

        vars(model)[f"make_{attribute}"] = make_and_divert
        yield

    def _call(self, model: Any, step: Any, state: Any, batch: Any) -> Inner:
        owned = self.variables([model, getattr(model, "optimizer", None), *model.metrics])
        given = zip(("x", "y", "sample_weight"), batch if isinstance(batch, tuple) else (batch,))
        return Inner(step, (state, batch), bound=1, named=[*((each.path, each.value) for each in owned), *given])

    def disturbed_by(self, wrapper: Any) -> dict[str, Any]:
        """A step builds the optimizer and resets the metrics, and `intercepting` sets attributes."""
        return {"model": wrapper.__self__}

    def notes(self, wrapper: Any) -> list[str]:
        if wrapper.__self__.run_eagerly or not wrapper.__self__.jit_compile:
            return ["Keras runs this model op by op. This is the step that jit_compile=True would compile."]
        return []

    def parts_of(self, outputs: Any, call: Inner) -> list[tuple[str, Any]]:
        """A step returns its result, and new values for the last lists of its state."""
        result, state = outputs
        paths, new = {id(value): path for path, value in call.named}, jax.tree.leaves(state)
        old = jax.tree.leaves(call.args[0])
        return [("result", result), *((f"new {paths.get(id(was))}", now) for was, now in zip(old[::-1], new[::-1]))]

    def with_names(self, function: Any, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Keras passes its variables in bare lists. In a dict, they go by their own paths."""
        model: Any = getattr(function, "__self__", None)
        if not hasattr(model, "_get_jax_state") or len(args) != 2:
            return None
        own = [*model.trainable_variables, *model.non_trainable_variables]
        optimizer = model.optimizer.variables if getattr(model, "optimizer", None) else []
        passed = {
            "train_step": [*own, *optimizer, *model.metrics_variables],
            "test_step": [*own, *model.metrics_variables],
            "predict_step": own,
        }
        paths, arrays = [each.path for each in passed.get(function.__name__, [])], jax.tree.leaves(args[0])
        return (dict(zip(paths, arrays)), args[1]) if len(set(paths)) == len(arrays) else None

    def owners(self, values: Iterable[Any]) -> list[Any]:
        if not (keras := _keras()):
            return []
        kinds = (keras.Variable, keras.Layer, keras.Optimizer, keras.Metric, keras.random.SeedGenerator)
        return [value for value in values if issubclass(type(value), kinds)]

    def variables(self, values: Iterable[Any]) -> list[Any]:
        owned = (getattr(owner, "variables", None) or [getattr(owner, "state", owner)] for owner in self.owners(values))
        found = {id(variable): variable for part in owned for variable in part}
        return [variable for variable in found.values() if isinstance(variable, _keras().Variable)]

    @contextlib.contextmanager
    def scope(
        self, given: Sequence[tuple[Any, Any]], watched: Sequence[Any], written: dict[str, Any]
    ) -> Iterator[None]:
        with _keras().StatelessScope(given, collect_losses=True, initialize_variables=False) as scope:
            before = list(map(scope.get_current_value, watched))
            yield
            for variable, old in zip(watched, before):
                if (new := scope.get_current_value(variable)) is not old and isinstance(new, jax.core.Tracer):
                    written[f"{variable.path}#{len(written)}" if variable.path in written else variable.path] = new

    def after_tracing(self) -> None:
        """Keras initializes new variables whenever an outermost scope ends. In the trace, they would get tracers."""
        with _keras().StatelessScope():
            pass


ADAPTER = Keras()
