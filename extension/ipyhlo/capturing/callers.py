"""Find the user's function and arguments behind a compile, by reading the stack. A library may give jit others."""

from __future__ import annotations

import functools
import inspect
import itertools
import traceback
from dataclasses import dataclass
from types import FrameType
from typing import Any

import jax

from ipyhlo.frameworks import table as frameworks
from ipyhlo.frameworks.adapter import is_frame_of
from ipyhlo.jax_private import compiles, jaxprs, staging
from ipyhlo.jax_private.compiles import JAX_FOLDER, JitCall, Sighting
from ipyhlo.programs import statics
from ipyhlo.programs.describing import Description
from ipyhlo.programs.tracing import callee
from ipyhlo.programs.tracing.callee import Call
from ipyhlo.programs.values import is_array

_CONTROL = ("scan", "while", "cond")
_WHOLE_PROGRAMS = JAX_FOLDER + "experimental"  # such as odeint
_MOST_LAYERS = 16
_MOST_FRAMES = 40  # between a compile and the library's wrapper


@dataclass(frozen=True)
class Caller:
    name: str
    key: str  # equal for all function objects that are made from the same code
    description: Description
    is_eager: bool = False  # one op of JAX's own, outside any jit
    is_by_line: bool = False  # the function is JAX's, so only the calls on one line belong together


def behind(sighting: Sighting, innermost: FrameType) -> Caller:
    call = sighting.call
    if call is None:
        description = Description((name, array, "all") for name, array, _ in sighting.inputs)
        description.facts.lacks_statics = True
        is_jaxs = bool(sighting.transforms) and sighting.defined_at.startswith(JAX_FOLDER)
        return Caller(sighting.name, sighting.defined_at, description, is_jaxs, is_jaxs)
    if (parameters := compiles.primitive_parameters(call.function)) is not None:
        return _of_a_primitive(sighting, call, dict(parameters))
    return _through_a_library(sighting, innermost) or _of_jit(sighting, call, innermost)


def _of_jit(sighting: Sighting, call: JitCall, innermost: FrameType) -> Caller:
    layers = _layers(call.function)
    named = (each.with_names(call.function, call.args) for each in frameworks.in_use())
    given = Call(call.function, next(filter(None, named), call.args), call.kwargs)
    description = given.described(call.static) if sighting.is_direct else _transformed(sighting, given, call)
    is_jaxs = all(map(_is_jaxs, layers)) and not _is_jitted_by_the_user(layers, innermost)
    description.facts.function = "" if is_jaxs else statics.identity(call.function)
    is_one_op = is_jaxs and not sighting.defined_at.startswith(_WHOLE_PROGRAMS)
    return Caller(sighting.name, _key(layers), description, is_one_op, is_jaxs)


def _is_jitted_by_the_user(layers: list[Any], innermost: FrameType) -> bool:
    """As in jax.jit(jnp.sum). Where JAX decorates a function with jit, its module holds the jit in its place."""
    frame, function = _caller_of_jit(innermost), layers[0]
    if frame is None or frame.f_code.co_filename.startswith(JAX_FOLDER):
        return False
    if any(staging.is_jitted(each) or isinstance(each, jax.numpy.ufunc) for each in layers):
        return True
    if any("<locals>" in code.co_qualname for code in map(_code, layers) if code):
        return True
    return not inspect.isfunction(function) or function.__globals__.get(function.__name__) is function


def _transformed(sighting: Sighting, given: Call, call: JitCall) -> Description:
    """Under grad or vmap, the call's arguments are tracers, which lack the axes and tangents of what is compiled."""
    whole = given.described(call.static)
    paths = [path for path, _ in whole.leaves]
    names = paths if len(paths) == len(sighting.inputs) else [name for name, _, _ in sighting.inputs]
    description = Description((name, array, "all") for name, (_, array, _) in zip(names, sighting.inputs))
    description.facts.statics, description.facts.containers = whole.facts.statics, whole.facts.containers
    return description


def _of_a_primitive(sighting: Sighting, call: JitCall, parameters: dict[str, Any]) -> Caller:
    bodies = {name: found for name, value in parameters.items() if (found := list(jaxprs.among(value)))}
    description = Description(
        [
            *((f"args[{at}]", array, "all") for at, array in enumerate(call.args)),
            *((name, value, "none") for name, value in parameters.items() if name not in bodies),
        ]
    )
    traced = [body for found in bodies.values() for body in found]
    description.facts.bodies = ",".join(map(statics.identity, traced))
    is_one_op = sighting.name not in _CONTROL and all(compiles.defined_at(b).startswith(JAX_FOLDER) for b in traced)
    return Caller(sighting.name, "primitive", description, is_one_op, is_by_line=True)


def _of_pmap(given: dict[str, Any]) -> tuple[Any, Description]:
    closure = inspect.getclosurevars(given["infer_params"]).nonlocals
    function = next(each for each in closure.values() if hasattr(each, "call_wrapped")).f
    return function, Call(function, given["args"], given["kwargs"]).described(closure["static_broadcasted_tuple"])


def _of_a_framework(frame: FrameType) -> tuple[Any, Description]:
    """Raises StopIteration if the frame belongs to no framework."""
    found = next(filter(None, (each.called_in(frame) for each in frameworks.in_use())))
    call = Call(found.function, found.args, found.kwargs)
    if inspect.isfunction(call.function) or frameworks.wrapping(call.function):
        return call.function, callee.described(call)
    # A model, or one of its methods, is taken apart like any argument.
    named = [("self", call.function), *((each.name, each.value) for each in call.arguments())]
    return type(call.function), Description(((name, value, "arrays") for name, value in named), call.kwargs)


def _through_a_library(sighting: Sighting, innermost: FrameType) -> Caller | None:
    """None also if the library's call does not account for every array, since its ways have then changed."""
    frame = _caller_of_jit(innermost)
    if not frame or not sighting.is_direct:
        return None
    is_pmap = is_frame_of(frame, "jax", "pmap.<locals>.wrapped")
    try:
        function, description = _of_pmap(frame.f_locals) if is_pmap else _of_a_framework(frame)
    except (AttributeError, KeyError, StopIteration):
        return None
    found = {id(leaf) for _, leaf in description.leaves}
    if not all(id(array) in found for _, array, _ in sighting.inputs if is_array(array)):
        return None
    description.facts.function = statics.identity(function)
    layers = _layers(function.__wrapped__ if frameworks.wrapping(function) else function)
    name = getattr(function, "__name__", sighting.name) if is_pmap else sighting.name
    return Caller(name, _key(layers), description)


def _caller_of_jit(innermost: FrameType) -> FrameType | None:
    frames = (frame for frame, _ in itertools.islice(traceback.walk_stack(innermost), _MOST_FRAMES))
    outside = itertools.dropwhile(lambda frame: frame.f_code.co_name != "cache_miss", frames)
    return next((frame for frame in outside if frame.f_code.co_name not in compiles.OF_JITS_CALL), None)


def _layers(function: Any) -> list[Any]:
    """From what jit was given, down to the code that it runs."""
    layers: list[Any] = []
    layer = function
    while layer is not None and len(layers) < _MOST_LAYERS:
        layers.append(layer)
        layer = layer.func if isinstance(layer, functools.partial) else getattr(layer, "__wrapped__", None)
    return layers


def _code(layer: Any) -> Any:
    called = layer if inspect.isroutine(layer) else (layer if isinstance(layer, type) else type(layer)).__call__
    return getattr(called, "__code__", None)


def _is_jaxs(layer: Any) -> bool:
    code = _code(layer)
    return code is None or code.co_filename.startswith(JAX_FOLDER)


def _key(layers: list[Any]) -> str:
    """Identify a function by its code. A plain function's key is its file and line, all that a Lowered has of it."""

    def of(layer: Any) -> str:
        code, owner = _code(layer), getattr(layer, "__self__", layer)
        place = f"{code.co_filename}:{code.co_firstlineno}" if code else ""
        if code and code.co_name == "<lambda>":  # a line may have several
            place += f":{max(column or 0 for _, _, column, _ in code.co_positions())}"
        return place if inspect.isfunction(owner) else f"{place} of {getattr(owner, '__name__', type(owner).__name__)}"

    return " around ".join(of(layer) for layer in layers if not isinstance(layer, functools.partial))
