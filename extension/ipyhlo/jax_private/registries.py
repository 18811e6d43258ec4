"""The tables in which a process keeps its custom call targets and custom partitioners."""

from __future__ import annotations

import inspect
import types
from typing import Any

from jax._src import custom_partitioning, xla_bridge
from jax._src.lib import xla_client

Device = xla_client.Device


def call_targets(platform: str) -> dict[str, Any]:
    """For each name, a capsule, or for the typed FFI a capsule for each phase of the call."""
    xla_bridge.backends()  # until there is one, registrations only wait in a queue
    return xla_client.custom_call_targets(platform)


def partitioner(key: str) -> Any:
    """What JAX recorded when it lowered a custom_partitioning call, or None. It lives as long as that lowering."""
    return custom_partitioning._sharding_callbacks.get(key.encode())


def register_partitioner(key: str, record: Any) -> None:
    """The caller must keep `record` alive."""
    custom_partitioning._sharding_callbacks[key.encode()] = record


def devices_of(record: Any) -> list[Any]:
    return list(inspect.getclosurevars(record.to_mesh_pspec_sharding).nonlocals["devices"])


def portable(record: Any) -> Any:
    """A record without the lowering's context, of which only the platforms are read again."""
    context = types.SimpleNamespace(platforms=record.module_context.platforms, backend=None)
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), module_context=context)
    return copy
