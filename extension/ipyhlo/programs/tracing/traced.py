"""A program that JAX has traced."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ipyhlo import targets
from ipyhlo.errors import CompileError
from ipyhlo.frameworks import module_paths
from ipyhlo.ir.model import Source, innermost_user_frame
from ipyhlo.jax_private import absent, config, inlining, jaxprs, staging
from ipyhlo.options.table import Options
from ipyhlo.programs import limits
from ipyhlo.programs.capabilities import NOTHING
from ipyhlo.programs.program import Lowering, Program, Runner, default_platform, lowering_of, outputs_of, unflattened
from ipyhlo.programs.state.guard import State
from ipyhlo.programs.tracing import printing
from ipyhlo.programs.tracing.retracer import Retracer
from ipyhlo.programs.tracing.signature import Signature
from ipyhlo.programs.values import Value, dtype_of, have_same_bytes, is_key, is_weak, kept, numbers_of
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.targets.described import Described

_MOST_SAVED_BYTES = 256 << 20  # of donated arguments, which the user's next real call will delete
_ONLY_ON_NVIDIA = (
    'cuDNN attention is only for NVIDIA\'s GPUs. Compile it with target=h100, or use implementation="xla".'
)


class Outcome(NamedTuple):
    """What a call returned, and what it wrote to a model's variables. XLA would drop all work for the latter."""

    returned: Any
    written: dict[str, Any]


class TracedProgram(Program):
    slip = ""  # the note, if any, that says why this is hardly the program that was meant
    origin: Any = None  # the Call that was traced, or a cell's Statements
    revisions: tuple[Any, ...] = ()  # under which it was traced, if it is a cure's

    def __init__(
        self,
        name: str,
        traced: Any,
        arrays: Sequence[Any] = (),
        names: Sequence[str] = (),
        signature: Signature | None = None,
        state: State | None = None,
        retracer: Retracer | None = None,
    ) -> None:
        """`state` is what guarded the trace."""
        self._traced, self._signature, self._retracer = traced, signature, retracer
        self._lowered: list[Any] = []  # while these live, jax.jit reuses them
        captured = jaxprs.captured_arrays(traced.jaxpr)
        self._views = [(array, kept(array)) for array in captured if isinstance(array, np.ndarray)]  # of the user's own
        self._constant_names = state.names_of(captured) if state else [""] * len(captured)
        avals = traced.jaxpr.in_avals
        donated = [info.donated for info in jax.tree.leaves(traced.args_info)]
        parameters = [
            Value(label or f"arg{at}", aval.shape, aval.dtype, getattr(aval, "weak_type", False), gives, kept(array))
            for at, (label, aval, gives, array) in enumerate(
                zip(names or staging.argument_names(traced), avals, donated, arrays or [None] * len(avals))
            )
        ]
        if sum(parameter.bytes for parameter in parameters if parameter.donated) <= _MOST_SAVED_BYTES:
            parameters = list(map(_safe_from_donation, parameters))
        super().__init__(
            name, tuple(parameters), _named(outputs_of(traced), traced.out_info), has=~NOTHING, kind="a traced call"
        )
        self.calling_lines = frozenset(
            (frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(inspect.currentframe())
        )
        self.notes += state.notes if state else []
        if not parameters:
            self.notes.append(
                "The program has no parameters, so the compiler may fold all of it into a constant. "
                "Put an array in a variable, or pass it as an argument."
            )

    @property
    def writes_variables(self) -> bool:
        return isinstance(self._traced.out_info, Outcome)

    def note_inner_donations(self) -> None:
        for equation in self._traced.jaxpr.eqns:
            if any(equation.params.get("donated_invars", ())):
                self.notes.append(
                    f"{equation.params['name']} donates its arguments, but here it is part of a larger program, where "
                    "JAX ignores that. To see what it compiles on its own, make its call the cell's last line."
                )
                return

    @property
    def traced(self) -> Any:
        """The jax.stages.Traced, with its captured arrays as they were. Until one changes, jit shares this object."""
        changed = {id(array): copy for array, copy in self._views if not have_same_bytes(array, copy)}
        if changed:
            self._traced = staging.with_params(self._traced, jaxpr=jaxprs.with_captured(self._traced.jaxpr, changed))
            self._views = [pair for pair in self._views if id(pair[0]) not in changed]
        return self._traced

    @functools.cached_property
    def jaxpr(self) -> Snapshot:
        return printing.snapshot(self._traced.jaxpr)

    @functools.cached_property
    def equations(self) -> list[Any]:
        return jaxprs.equations(self._traced.jaxpr)

    @property
    def constants(self) -> tuple[Value, ...]:
        named = zip(self._constant_names, jaxprs.captured_arrays(self.traced.jaxpr))
        return tuple(Value(name or Value.UNNAMED, array.shape, array.dtype, array=array) for name, array in named)

    def first_use(self, constant: Value) -> Source | None:
        return innermost_user_frame(Source(*frame) for frame in jaxprs.first_use(self._traced.jaxpr, constant.array))

    def _lower(self, platform: str | None, donate: bool, options: Options) -> Lowering:
        traced = self.traced if donate else staging.without_donations(self.traced)
        adapter = getattr(self, "adapter", None)
        if not (adapter and adapter.donates_wholesale):
            return self._lowering_of(traced, platform, options)
        with warnings.catch_warnings():  # as the library's own call does
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            return self._lowering_of(traced, platform, options)

    def _lowering_of(self, traced: Any, platform: str | None, options: Options) -> Lowering:
        try:
            if isinstance(target := targets.TARGETS.get(options.target), Described):
                lowered = absent.lowered(traced, target.platform, target.card.capability)
            else:
                lowered = traced.lower(lowering_platforms=(platform,) if platform else None)
        except (RuntimeError, ValueError) as error:
            if "primitive 'dot_product_attention" in str(error):
                raise CompileError(_ONLY_ON_NVIDIA) from None
            if platform or "AbstractMesh" not in str(error):
                raise
            lowered = traced.lower(lowering_platforms=(default_platform(),))
        self._lowered.append(lowered)
        return lowering_of(staging.lowered_parts(lowered), self.parameters)

    @functools.cached_property
    def _traced_ops(self) -> int:
        return limits.ops_of_jaxpr(self._traced.jaxpr)

    def ops(self, options: Options, unrolled_trips: float) -> int:
        ops = self._traced_ops
        if ops > options.max_ops or not unrolled_trips:
            return ops
        if not any(equation.primitive.name in ("scan", "while") for equation in self.equations):
            return ops
        return limits.ops_of_module(self.lowering(options).module, options, unrolled_trips)

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Value, Any]:
        if self._signature is None:
            return super().bind(args, kwargs)
        return {self.parameters[at]: array for at, array in self._signature.bind(args, kwargs, self.check).items()}

    def result_for(self, run: Runner, given: Mapping[Value, Any]) -> Any:
        """As jit does, trace again for other types. A cast would not do: x + 1 wraps in int8, and not in int32."""
        with config.restored(self.config):
            retyped = {value: array for value, array in given.items() if self._has_other_type(value, array)}
            if not retyped or self._retracer is None:
                return super().result_for(run, given)
            arrays = [given.get(value, value.array) for value in self.parameters]
            names = [value.name for value in self.parameters]
            program = TracedProgram(self.name, self._retraced(self._retracer, retyped), arrays, names)
            program.hlo_passes = self.hlo_passes
        return program.result_for(run, {})

    def _has_other_type(self, parameter: Value, array: Any) -> bool:
        if is_key(parameter) or is_key(array):
            return False
        is_other_weakness = is_weak(array) != parameter.weak
        return dtype_of(array) != parameter.dtype or (is_other_weakness and self._promotes(parameter.dtype))

    def _retraced(self, retracer: Retracer, retyped: Mapping[Value, Any]) -> Any:
        first = next(iter(retyped))
        refusal = f"{first} has another type here, for which the code must be traced again"
        by_position = {at: retyped[value] for at, value in enumerate(self.parameters) if value in retyped}
        try:
            is_unchanged = _is_same(self.traced, retracer.trace({}))
            traced = retracer.trace(by_position)
        except Exception as error:
            raise CompileError(f"{refusal}, and that fails. Cast it. {type(error).__name__}: {error}") from None
        if not is_unchanged:
            raise CompileError(f"{refusal}, but what it reads has changed since this run. Cast it, or make a new run.")
        return traced

    def is_like(self, other: TracedProgram) -> bool:
        """Whether the two compute the same way, and donate the same arguments."""
        donated = [[value.donated for value in each.parameters] for each in (self, other)]
        return donated[0] == donated[1] and _is_same(self.traced, other.traced)

    def with_calls_kept(self) -> Any | None:
        """The jaxpr with an equation for every jit that the code calls. None if the code no longer gives this trace."""
        if not jaxprs.has_inlined_calls(self._traced.jaxpr):
            return self.traced.jaxpr
        with config.restored(self.config), contextlib.suppress(Exception):  # the user's code may raise anything
            if self._retracer and _is_same(self.traced, self._retracer.trace({})):
                with inlining.keeping_calls():
                    return self._retracer.trace({}).jaxpr
        return None

    def _promotes(self, dtype: Any) -> bool:
        """Weakness matters only where a value may meet another type of its own kind."""
        atoms = (atom for equation in self.equations for atom in (*equation.invars, *equation.outvars))
        others = {atom.aval.dtype for atom in atoms if hasattr(atom.aval, "dtype")} - {dtype}
        kinds = [kind for kind in (jnp.inexact, jnp.integer) if jnp.issubdtype(dtype, kind)]
        return any(jnp.issubdtype(other, kind) for other in others for kind in kinds)

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        result = unflattened(self._traced, outputs)
        return result.returned if isinstance(result, Outcome) else result


def _safe_from_donation(parameter: Value) -> Value:
    array = parameter.array
    is_at_risk = parameter.donated and isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
    if not is_at_risk or array.is_deleted() or not array.is_fully_addressable:
        return parameter
    return dataclasses.replace(parameter, array=np.array(numbers_of(array)))


def with_module_paths(trace: Callable[[], Any]) -> Any:
    """The jax.stages.Traced that `trace` gives, with each module's path in the names of its ops."""
    return module_paths.traced(trace, _is_same)


def _is_same(a: Any, b: Any) -> bool:
    ours, theirs = (jaxprs.captured_arrays(each.jaxpr) for each in (a, b))
    return str(a.jaxpr) == str(b.jaxpr) and all(map(have_same_bytes, ours, theirs))


def _named(outputs: tuple[Value, ...], result: Any) -> tuple[Value, ...]:
    """What the call writes to a variable is that variable's new value."""
    if not isinstance(result, Outcome):
        return outputs
    names = [f"result{jax.tree_util.keystr(path)}" for path, _ in jax.tree.leaves_with_path(result.returned)]
    names += [f"new {name}" for name in sorted(result.written) for _ in jax.tree.leaves(result.written[name])]
    return tuple(dataclasses.replace(value, name=name) for value, name in zip(outputs, names))
