"""Snapshots of JAX's settings. Lowering and compiling read the settings too, and may come long after the trace."""

from __future__ import annotations

import contextlib
import operator
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
from jax._src import config, lib

# Those that go into XLA's compile options.
_FOR_XLA = (
    "jax_compiler_enable_remat_pass",
    "jax_disable_most_optimizations",
    "jax_exec_time_optimization_effort",
    "jax_memory_fitting_effort",
    "jax_memory_fitting_level",
    "jax_optimization_level",
    "jax_use_shardy_partitioner",
    "jax_xla_profile_version",
)
# These are about the process, not about a program, and some cannot be set once JAX has started.
_OF_THE_PROCESS = re.compile(r"num_cpu_devices|platforms|cpu_collectives|compilation_cache|persistent_cache")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_flags_lock = threading.RLock()
_last_keyed: tuple[tuple[Any, ...], dict[str, str]] = (), {}


def current() -> dict[str, Any]:
    with _flags_lock:
        return {name: value for name, value in jax.config.values.items() if not _OF_THE_PROCESS.search(name)}


def set_cuda_root(folder: str) -> None:
    """JAX reads CUDA_ROOT only as it is imported."""
    lib.cuda_path = folder


def for_a_worker() -> dict[str, Any]:
    """A device cannot be pickled."""
    return current() | {"jax_default_device": None}


def for_xla(values: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, values[name]) for name in _FOR_XLA if name in values)


@contextlib.contextmanager
def restored(values: Mapping[str, Any]) -> Iterator[None]:
    """Only what differs is set, since a needless context would keep a lowering apart from jit's own."""
    with contextlib.ExitStack() as stack:
        for name, value in values.items():
            holder = jax.config._value_holders.get(name)
            if isinstance(holder, config.State) and holder.value != value:
                stack.enter_context(holder(value))
        yield


@contextlib.contextmanager
def restored_for_xla(values: Mapping[str, Any]) -> Iterator[None]:
    """A flag has one value for all threads, so the block must be brief."""
    with _flags_lock, restored(values), contextlib.ExitStack() as stack:
        for name, value in values.items():
            if isinstance(holder := jax.config._value_holders.get(name), config.Flag):
                stack.callback(holder._set, holder.value)
                holder._set(value)
        yield


def keyed_by_jit() -> dict[str, str]:
    """The settings and contexts under which jit compiles anew, as text. Many calls share the result."""
    global _last_keyed
    values, (known, text) = config.trace_context(), _last_keyed
    if len(values) != len(known) or any(map(operator.is_not, values, known)):
        text = as_text(values)
        _last_keyed = values, text
    return text


def as_text(context: Sequence[Any]) -> dict[str, str]:
    """XLA's metadata prints only its class. An earlier context lacks the settings that were defined since."""
    values = (getattr(value, "val", value) if type(value).__name__ == "XlaMetadata" else value for value in context)
    return {name: _ADDRESS.sub("", str(value)) for name, value in zip(config.trace_context_names(), values)}
