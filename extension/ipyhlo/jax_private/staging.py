"""Tracing and lowering, in the kernel."""

from __future__ import annotations

import copy
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax._src import compiler
from jax._src.interpreters import pxla
from jax._src.lax import lax
from jax._src.lib import _jax

from ipyhlo.jax_private.jaxprs import open_jaxpr
from ipyhlo.jaxlib_private.bindings import printed


def is_jitted(function: object) -> bool:
    return isinstance(function, _jax.PjitFunction)


def without_donations(traced: Any) -> Any:
    return with_params(traced, donated_invars=(False,) * len(traced._params["donated_invars"]))


def with_params(traced: Any, **params: Any) -> Any:
    changed = copy.copy(traced)
    changed._params = traced._params | params
    changed._lojax = None
    return changed


def argument_names(traced: Any) -> list[str]:
    jaxpr = open_jaxpr(traced.jaxpr)[0]
    return list(jaxpr.debug_info.safe_arg_names(len(traced.jaxpr.in_avals)))


def static_arguments(jitted: Any, positional: int) -> Collection[int | str]:
    """The positions and keywords that are static, in a call with so many positional arguments."""
    return static_in(jitted._jit_info, positional)


def static_in(info: Any, positional: int) -> Collection[int | str]:
    return {*(at % positional for at in info.static_argnums if -positional <= at < positional), *info.static_argnames}


def lowered_argument_names(lowered: Any) -> dict[int, str]:
    """By position among the arguments. JAX keeps the names only of those that are used."""
    lowering = lowered._lowering
    args, constants = lowering.compile_args, len(lowering.const_args)
    names = args["all_args_info"].debug_info.arg_names if args.get("all_args_info") else None
    return {at - constants: name for at, name in enumerate(names or ()) if name}


@dataclass(frozen=True)
class LoweredParts:
    text: bytes  # not bytecode, which drops the end of a location that starts at column 0
    platform: str
    devices: int
    tuple_args: bool
    propagate_to_inputs: tuple[bool, ...]
    propagate_to_outputs: tuple[bool, ...]
    compiler_options: tuple[tuple[str, Any], ...]
    constants: tuple[Any, ...]  # captured arrays that jax 0.12 hoists into leading parameters
    kept: tuple[int, ...]  # positions among constants and arguments; unused arguments are dropped
    has_callbacks: bool
    has_tokens: bool  # which order its effects
    has_refs: bool
    device_ids: tuple[int, ...]  # none for an abstract mesh
    meshes: tuple[tuple[tuple[str, int], ...], ...]  # the axes of those of its arguments and results


def lowered_parts(lowered: Any) -> LoweredParts:
    lowering = lowered._lowering
    text = printed(lowering.stablehlo(), generic=True)
    return parts_of(lowering, text, lowering._compiler_options_kvs, lowering._device_list)


def parts_of(lowering: Any, text: bytes, compiler_options: Any, devices: Any) -> LoweredParts:
    """Of a MeshComputation. What is given to its `compile` may replace its own module, options and devices."""
    args = lowering.compile_args
    effects = len(args["ordered_effects"])
    inputs, outputs = pxla.get_prop_to_input_output(args["in_shardings"], args["out_shardings"], effects)
    given = (*args["in_shardings"], *args["out_shardings"])
    return LoweredParts(
        text,
        lowering._platforms[0],
        args["num_devices"],
        args["tuple_args"],
        tuple(inputs),
        tuple(outputs),
        tuple(compiler_options),
        tuple(lowering.const_args),
        tuple(sorted(args["kept_var_idx"])),
        bool(args["host_callbacks"] or effects),
        bool(effects),
        args.get("mut") is not None,
        tuple(device.id for device in devices or ()),
        tuple(dict.fromkeys(each.mesh.shape_tuple for each in given if isinstance(each, jax.sharding.NamedSharding))),
    )


def compile_options(partitions: int, replicas: int, flags: dict[str, Any]) -> Any:
    """The options that jax.jit would use in this process, with its XLA_FLAGS and jax.config."""
    assignment = np.arange(partitions * replicas).reshape(replicas, partitions)
    overrides = {name: value for name, value in flags.items() if name != "fdo_profile"}
    return compiler.get_compile_options(
        replicas, partitions, assignment, env_options_overrides=overrides, fdo_profile=flags.get("fdo_profile")
    )


def as_array(data: np.ndarray, info: Any) -> Any:
    """An output of the compiled program as the function would return it. A PRNG key arrives as its raw data."""
    if jax.dtypes.issubdtype(info.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(data, impl=info.dtype._impl)
    if info.dtype == jax.dtypes.float0:
        return np.zeros(data.shape, info.dtype)
    array = jax.device_put(data)
    return lax._convert_element_type(array, weak_type=True) if getattr(info, "weak_type", False) else array
