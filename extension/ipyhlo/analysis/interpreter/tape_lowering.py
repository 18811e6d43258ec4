"""Lowering from a jaxpr to a tape, on which each op is a module of its own.

The kernel lowers, and the worker compiles and runs. So no buffer is donated, and an op that crashes XLA does not take
the kernel with it.
"""

from __future__ import annotations

import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import numpy as np
from more_itertools import map_reduce

from ipyhlo import activity, execution
from ipyhlo.analysis import floats, units
from ipyhlo.analysis.interpreter import tape
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError, TimedOut
from ipyhlo.ir.model import Source, innermost_user_frame
from ipyhlo.jax_private import config, jaxprs
from ipyhlo.options.table import Options
from ipyhlo.programs import statics
from ipyhlo.programs.capabilities import Has
from ipyhlo.programs.tracing.traced import TracedProgram
from ipyhlo.programs.values import Value
from ipyhlo.steps.cache import Cache
from ipyhlo.worker.process import Stopped
from ipyhlo.xla import jobs

T = TypeVar("T")
JITS = ("jit", "pjit")
# Python calls these as it does any function. It compiles a jit, a loop or a branch as a whole.
PLAIN_CALLS = ("closed_call", "eval_jaxpr", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call")
_PLACEMENTS = ("sharding_constraint", "device_put", "reshard", "layout_constraint")
_lowered: Cache[Hashable, tape.Apply] = Cache(limit=2_000)


@dataclass(frozen=True)
class Site:
    equation: Any
    jaxpr: Any  # the one that holds it
    constant: Any = None  # if it stands for a constant that the equation reads


class Tape:
    def __init__(
        self, compilation: Compilation, jaxpr: Any, opens: Callable[[Any], bool], excluded: tuple[str, ...] = ()
    ) -> None:
        """An equation that holds others is taken apart if it `opens`. XLA goes without the `excluded` passes."""
        given = compilation.options
        self._compilation, self._opens = compilation, opens
        self._options = Options(excluded_passes=excluded, target=given.target)
        self._blocks: dict[int, tuple[Any, tape.Block]] = {}
        self._actions: dict[Hashable, tape.Action] = {}
        self.sites: list[Site] = []
        passes = tuple((each.name, statics.identity(each.function)) for each in compilation.program.hlo_passes)
        with config.restored(compilation.program.config):
            self._setting = (
                self._options,
                tuple(config.keyed_by_jit().items()),
                config.for_xla(config.current()),
                passes,
            )
            self._block = self._taped(jaxprs.without_refs(jaxpr))

    def run(self, function: Callable[..., T], *more: Any, seconds: float = float("inf")) -> T:
        """Call a function in the worker with the tape, the arguments and `more`. Raises CompileError."""
        compilation = self._compilation
        # An abstract argument is unused, or it would have been refused.
        arrays = [np.zeros(()) if p.array is None else p.on_host(p.array) for p in compilation.program.parameters]
        try:
            limits = replace(compilation.options.limits, run_seconds=seconds)
            return jobs.lane(compilation.target).call(limits, function, self._block, arrays, *more)
        except Stopped as error:
            kind = TimedOut if error.timed_out else CompileError
            raise kind(f"Evaluating {compilation.program.name} op by op failed: {error}") from None

    def source(self, sites: Sequence[int]) -> Source | None:
        """The source of the last of these sites, each of which is inside the one before."""
        return source_of([self.sites[site].equation for site in sites])

    def _taped(self, closed: Any) -> tape.Block:
        if id(closed) not in self._blocks:
            self._blocks[id(closed)] = closed, self._new_block(closed)
        return self._blocks[id(closed)][1]

    def _new_block(self, closed: Any) -> tape.Block:
        jaxpr, constants = jaxprs.open_jaxpr(closed)
        captured = dict(zip(jaxpr.constvars, constants))
        numbers = {var: at for at, var in enumerate(jaxpr.invars)}
        slots: list[np.ndarray | None] = [None] * len(numbers)
        instructions: list[tape.Instruction] = []

        def new_slot(array: np.ndarray | None = None) -> int:
            slots.append(array)
            return len(slots) - 1

        def slot(atom: Any, reader: Any) -> int:
            if not jaxprs.is_literal(atom) and atom in numbers:
                return numbers[atom]
            constant = atom.val if jaxprs.is_literal(atom) else captured[atom]
            array = Value(Value.UNNAMED, atom.aval.shape, atom.aval.dtype).on_host(constant)
            if floats.is_finite(array):
                return new_slot(array)
            site = self._site(Site(reader, jaxpr, constant))
            instructions.append(tape.Instruction(site, tape.Constant(array), (), (new_slot(),)))
            return len(slots) - 1

        primal = _primal_results(jaxpr)
        for equation in _needed(jaxpr, primal):
            inputs = tuple(slot(atom, equation) for atom in equation.invars)
            outputs = tuple(new_slot() for _ in equation.outvars)
            numbers.update(zip(equation.outvars, outputs))
            ends = tuple(at for var, at in zip(equation.outvars, outputs) if var in primal)
            site = self._site(Site(equation, jaxpr))
            instructions.append(tape.Instruction(site, self._action(equation), inputs, outputs, primal=ends))
        returned = tuple(slot(atom, None) for atom in jaxpr.outvars)
        return tape.Block(slots, _freeing(instructions, returned), returned)

    def _site(self, site: Site) -> int:
        self.sites.append(site)
        return len(self.sites) - 1

    def _action(self, equation: Any) -> tape.Action:
        name, params = equation.primitive.name, equation.params
        if name in _PLACEMENTS:
            return tape.Call(None)
        if name in (*JITS, *PLAIN_CALLS) and self._opens(equation):
            return tape.Call(self._taped(params["jaxpr"] if "jaxpr" in params else params["call_jaxpr"]))
        if name == "cond" and self._opens(equation):
            return tape.Branch(tuple(map(self._taped, params["branches"])))
        if name == "while" and self._opens(equation):
            if params["cond_jaxpr"].out_avals[0].shape:
                return tape.Call(self._taped(jaxprs.unbatched_while(equation)))
            test, body = self._taped(params["cond_jaxpr"]), self._taped(params["body_jaxpr"])
            return tape.While(test, body, params["cond_nconsts"], params["body_nconsts"])
        if name == "scan" and self._opens(equation) and params["length"] and (layout := jaxprs.scan_layout(equation)):
            return tape.Scan(self._taped(params["jaxpr"]), *layout, params["length"], params["reverse"])
        key = (equation.primitive, tuple(params.items()), tuple(atom.aval for atom in equation.invars), self._setting)
        if key not in self._actions:
            self._actions[key] = _lowered.get(key) or self._lowering(equation, key)
        return self._actions[key]

    def _lowering(self, equation: Any, key: Hashable) -> tape.Apply | tape.Refuse:
        """An op that cannot run is refused only when it is reached: it may be in a branch that is never taken."""
        activity.report(f"Lowering op by op: {len(self._actions):,} kinds so far")
        name = equation.primitive.name
        try:
            program = alone(equation)
            program.hlo_passes = self._compilation.program.hlo_passes
            lowering = program.lowering(self._options)
            obstacle = lowering.unrunnable
        except Exception as error:
            obstacle = f"it does not lower on its own. {type(error).__name__}: {error}"
        if obstacle:
            source = source_of([equation])
            return tape.Refuse(f"{name}{f' on {units.line(source)}' if source else ''} cannot be run: {obstacle}")
        positions = {value: at for at, value in enumerate(program.parameters)}
        operands = tuple(positions[v] if v in positions else v.on_host(v.array) for v in lowering.inputs)
        axes = equation.params.get("dimension_numbers" if name == "dot_general" else "axes")
        is_read = name == "dot_general" or name in tape.REDUCTIONS
        op = tape.Apply(name, jobs.make(lowering, self._options), operands, axes if is_read else None)
        return op if program.constants else _lowered.put(key, op)


def traced_program(compilation: Compilation, question: str) -> TracedProgram:
    """Raises CompileError unless it can be evaluated op by op. Host callbacks are no obstacle yet."""
    program = compilation.program
    program.require(question, Has.FUNCTION)
    execution.arrays(compilation, despite_callbacks=True)
    return typing.cast(TracedProgram, program)


def source_of(equations: Sequence[Any]) -> Source | None:
    """The source of the last equation. Each is inside the one before, and its traceback ends where its jaxpr began."""
    tracebacks = [equation.source_info.traceback for equation in reversed(equations) if equation]
    return innermost_user_frame(Source(*frame) for traceback in tracebacks for frame in jaxprs.frames(traceback))


def alone(equation: Any) -> TracedProgram:
    """A program of just one equation."""
    shapes = (jaxprs.abstract(atom.aval) for atom in equation.invars)
    return TracedProgram(equation.primitive.name, jax.jit(jaxprs.equation_function(equation)).trace(*shapes))


def _variables(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not jaxprs.is_literal(atom)]


def _primal_results(jaxpr: Any) -> set[Any]:
    """The floats in which a forward pass ends. jax.grad leaves them in the jaxpr, though it returns none."""
    scoped = [(e, scopes) for e in jaxpr.eqns if jaxprs.JVP in (scopes := jaxprs.transforms(e))]
    read = {var for equation, _ in scoped for var in _variables(equation.invars)}
    forward = (equation for equation, scopes in scoped if jaxprs.TRANSPOSE not in scopes)
    made = (var for equation in forward for var in equation.outvars if var not in read)
    return {var for var in made if floats.is_float(getattr(var.aval, "dtype", np.int8))}


def _needed(jaxpr: Any, also: set[Any]) -> list[Any]:
    """Dead code elimination. It also drops a print, which has no result."""
    live, needed = {*_variables(jaxpr.outvars), *also}, []
    for equation in reversed(jaxpr.eqns):
        if not live.isdisjoint(equation.outvars):
            live.update(_variables(equation.invars))
            needed.append(equation)
    return needed[::-1]


def _freeing(instructions: list[tape.Instruction], returned: tuple[int, ...]) -> list[tape.Instruction]:
    last_use = {slot: at for at, each in enumerate(instructions) for slot in (*each.outputs, *each.inputs)}
    freed = map_reduce(last_use.keys() - set(returned), last_use.get)
    return [replace(each, frees=tuple(freed.get(at, ()))) for at, each in enumerate(instructions)]
