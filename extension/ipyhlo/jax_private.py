"""All use of private JAX API, and the differences between the JAX versions that we support."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.util
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.extend
import numpy as np
from jax._src import core, source_info_util
from jax._src.interpreters import pxla
from jax._src.lib import _jax, xla_client
from jax._src.sharding_impls import GSPMDSharding

from ipyhlo.errors import PACKAGES
from ipyhlo.jaxlib_private import located_text

DUMPS_SORT_CONFIGS = jax.__version_info__ >= (0, 12)

# Ops are located at the user's frames, as they would be under plain jax.jit.
for _package in PACKAGES:
    if (_spec := importlib.util.find_spec(_package)) and _spec.origin:
        source_info_util.register_exclusion(os.path.dirname(_spec.origin) + os.sep)


# Tracing and lowering, in the kernel


def is_jitted(function: object) -> bool:
    return isinstance(function, _jax.PjitFunction)


def is_tracer(value: object) -> bool:
    return isinstance(value, core.Tracer)


def without_donations(traced: Any) -> Any:
    plain = copy.copy(traced)
    plain._params = dict(traced._params, donated_invars=(False,) * len(traced._params["donated_invars"]))
    plain._lojax = None
    return plain


def argument_names(traced: Any) -> list[str]:
    jaxpr = open_jaxpr(traced.jaxpr)[0]
    return list(jaxpr.debug_info.safe_arg_names(len(traced.jaxpr.in_avals)))


def dynamic_arguments(jitted: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The leaves of those arguments of a jitted function that are not static."""
    info = jitted._jit_info
    static = {at % len(args) for at in info.static_argnums if -len(args) <= at < len(args)}
    positional = [arg for at, arg in enumerate(args) if at not in static]
    return jax.tree.leaves((positional, {name: v for name, v in kwargs.items() if name not in info.static_argnames}))


@dataclass(frozen=True)
class LoweredParts:
    text: str  # not bytecode, which drops the end of a location that starts at column 0
    platform: str
    devices: int
    tuple_args: bool
    propagate_to_inputs: tuple[bool, ...]
    propagate_to_outputs: tuple[bool, ...]
    compiler_options: tuple[tuple[str, Any], ...]
    constants: tuple[Any, ...]  # captured arrays that jax 0.12 hoists into leading parameters
    kept: tuple[int, ...]  # positions among constants and arguments; unused arguments are dropped
    has_callbacks: bool
    has_refs: bool


def lowered_parts(lowered: Any) -> LoweredParts:
    lowering = lowered._lowering
    args = lowering.compile_args
    effects = len(args["ordered_effects"])
    inputs, outputs = pxla.get_prop_to_input_output(args["in_shardings"], args["out_shardings"], effects)
    return LoweredParts(
        located_text(lowering.stablehlo(), generic=True),
        lowering._platforms[0],
        args["num_devices"],
        args["tuple_args"],
        tuple(inputs),
        tuple(outputs),
        tuple(lowering._compiler_options_kvs),
        tuple(lowering.const_args),
        tuple(sorted(args["kept_var_idx"])),
        bool(args["host_callbacks"] or effects),
        args.get("mut") is not None,
    )


def compile_options(partitions: int, replicas: int, flags: dict[str, Any]) -> Any:
    """The options that jax.jit would use in this process, with its XLA_FLAGS and jax.config."""
    assignment = np.arange(partitions * replicas).reshape(replicas, partitions)
    options = jax.extend.backend.get_compile_options(replicas, partitions, assignment, env_options_overrides=flags)
    options.executable_build_options.use_shardy_partitioner = jax.config.jax_use_shardy_partitioner
    return options


# Jaxprs


def open_jaxpr(jaxpr: Any) -> tuple[Any, list[Any]]:
    """A jaxpr and its constants. Before jax 0.12 these are wrapped in a ClosedJaxpr."""
    return (jaxpr, list(getattr(jaxpr, "consts", ()))) if isinstance(jaxpr, core.Jaxpr) else (jaxpr.jaxpr, jaxpr.consts)


def is_literal(atom: object) -> bool:
    return isinstance(atom, core.Literal)


def _nested(jaxpr: Any) -> list[Any]:
    """A jaxpr and those inside it, each once."""
    found, waiting = {}, [jaxpr]
    while waiting:
        if id(inner := waiting.pop()) not in found:
            found[id(inner)] = inner
            for equation in open_jaxpr(inner)[0].eqns:
                for value in equation.params.values():
                    waiting += [v for v in (value if isinstance(value, tuple) else (value,)) if hasattr(v, "eqns")]
    return list(found.values())


def equations(jaxpr: Any) -> list[Any]:
    """Every equation, including those of nested jaxprs."""
    return [equation for inner in _nested(jaxpr) for equation in inner.eqns]


def captured_arrays(jaxpr: Any) -> list[Any]:
    """Arrays that were closed over. jax 0.12 holds most as literals, and earlier versions as constants."""
    arrays = []
    for inner, constants in map(open_jaxpr, _nested(jaxpr)):
        atoms = (*(atom for equation in inner.eqns for atom in equation.invars), *inner.outvars)
        arrays += [*constants, *(atom.val for atom in atoms if is_literal(atom) and atom.aval.shape)]
    return list({id(array): array for array in arrays}.values())


def as_array(data: np.ndarray, dtype: Any) -> Any:
    """An output of the compiled program as the function would return it. A PRNG key arrives as its raw data."""
    if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(data, impl=dtype._impl)
    return np.zeros(data.shape, dtype) if dtype == jax.dtypes.float0 else jax.device_put(data)


def scan_layout(equation: Any) -> tuple[int, int] | None:
    """How many of a scan's operands are constants, and how many are carried. jax 0.12 does not say."""
    body = equation.params["jaxpr"]
    if (len(body.in_avals), len(body.out_avals)) != (len(equation.invars), len(equation.outvars)):
        return None
    unsliced = sum(atom.aval.shape == aval.shape for atom, aval in zip(equation.invars, body.in_avals))
    carried = sum(var.aval.shape == aval.shape for var, aval in zip(equation.outvars, body.out_avals))
    return unsliced - carried, carried


def equation_function(equation: Any) -> Callable[..., list[Any]]:
    """A function that applies one equation's primitive, as eager JAX does."""

    def primitive(*operands: Any) -> list[Any]:
        with equation.ctx.manager:
            result = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(equation.params))
        return list(result) if equation.primitive.multiple_results else [result]

    return primitive


# Compiling and running, in the worker


@functools.lru_cache(maxsize=4)
def cpu_devices(count: int) -> list[Any]:
    """Devices of a client of their own, so that any number can be had without a restart."""
    from jaxlib.cpu import _lapack

    _lapack.initialize()  # JAX does this while lowering; without it, a LAPACK call segfaults
    return xla_client.make_cpu_client(num_devices=count).local_devices()


def compile_module(module: Any, devices: Sequence[Any], options: Any) -> Any:
    client, device_list = devices[0].client, xla_client.DeviceList(tuple(devices))
    if isinstance(client, _jax.CompileOnlyPyClient):
        return client.compile(module, executable_devices=device_list, compile_options=options)
    return client.compile_and_load(module, executable_devices=device_list, compile_options=options)


def compiled_text(executable: Any) -> str:
    with contextlib.suppress(AttributeError):
        return executable.get_hlo_text()
    return executable.hlo_modules()[0].to_string()


def run_executable(
    executable: Any, arguments: Sequence[np.ndarray], shapes: Sequence[tuple[int, ...]]
) -> tuple[list[Any], float]:
    """Run on host arrays. Return the outputs, whose global `shapes` are given, and the seconds on the device."""
    devices = tuple(executable.local_devices())

    def shardings(of_xla: Sequence[Any] | None, count: int) -> list[Any]:
        if len(devices) == 1:
            return [jax.sharding.SingleDeviceSharding(devices[0])] * count
        return (
            [GSPMDSharding(devices, s) for s in of_xla] if of_xla else [GSPMDSharding.get_replicated(devices)] * count
        )

    placed = [
        jax.make_array_from_callback(value.shape, sharding, lambda index, value=value: np.array(value[index]))
        for value, sharding in zip(arguments, shardings(executable.get_parameter_shardings(), len(arguments)))
    ]
    jax.block_until_ready(placed)
    start = time.perf_counter()
    shards = jax.block_until_ready(executable.execute_sharded(placed).disassemble_into_single_device_arrays())
    seconds = time.perf_counter() - start
    outputs = [
        jax.make_array_from_single_device_arrays(shape, sharding, parts)
        for shape, sharding, parts in zip(shapes, shardings(executable.get_output_shardings(), len(shapes)), shards)
    ]
    return outputs, seconds
