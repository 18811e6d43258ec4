"""The tables in which a process keeps its custom call targets, custom partitioners and HLO passes."""

from __future__ import annotations

import contextlib
import inspect
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
from jax._src import custom_partitioning, xla_bridge
from jax._src.lib import xla_client

from ipyhlo.jaxlib_private import bindings, registrations
from ipyhlo.jaxlib_private.registrations import HloPass

Device = xla_client.Device
_TINY = b"module @ipyhlo_looks_for_passes { func.func @main() { return } }"


def call_targets(platform: str) -> dict[str, Any]:
    """For each name, a capsule, or for the typed FFI a capsule for each phase. `platform` is spelt as XLA does."""
    xla_bridge.backends()  # until there is one, registrations only wait in a queue
    waiting = {name: rest for name, *rest in xla_client._custom_callback.get(platform, ())}
    noted = {name: given for (where, name), given in registrations.seen.targets.items() if where == platform}
    return xla_client.custom_call_targets(platform) | {
        name: {"execute": code} if api_version and not isinstance(code, dict) else code
        for name, (code, api_version, *_) in (waiting | noted).items()
    }


def hlo_passes() -> tuple[HloPass, ...]:
    """Those that jax.jit would run now, on any platform."""
    seen = registrations.seen
    unseen = _unseen_passes() if seen.may_lack_passes else []
    seen.may_lack_passes = bool(unseen)
    return (*unseen, *seen.hlo_passes)


def _unseen_passes() -> list[HloPass]:
    """Those from before ipyhlo was imported show only by being called. They go by the names of their functions.

    jax 0.10 calls them on a thread of its own, where they cannot be seen.
    """
    found = []
    for client in xla_bridge.backends().values():
        is_cpu = client.platform == "cpu"
        known = sum(each.is_for_cpu == is_cpu for each in registrations.seen.hlo_passes)
        with ThreadPoolExecutor(1) as fresh:  # whose profile function is not the user's
            called = fresh.submit(_called_by_a_compile, client.local_devices()[0]).result()
        codes = {getattr(each.function, "__code__", None) for each in registrations.seen.hlo_passes}
        strangers = [code for code in called if code not in codes][: max(len(called) - known, 0)]
        found += [HloPass(code.co_qualname, 0, is_cpu, None) for code in strangers]
    return found


def _called_by_a_compile(device: Any) -> list[types.CodeType]:
    called = []

    def note(frame: types.FrameType, event: str, _: object) -> None:
        if event == "call" and frame.f_back and frame.f_back.f_code is bindings.compile_module.__code__:
            given = inspect.getargvalues(frame)
            values = (*map(given.locals.get, given.args), *given.locals.get(given.varargs or "", ()))
            if any(type(value) is bytes for value in values):
                called.append(frame.f_code)

    module, options = bindings.parsed(_TINY), xla_client.CompileOptions()
    options.env_option_overrides = [("xla_dump_hlo_module_re", "^$")]
    sys.setprofile(note)
    with contextlib.suppress(jax.errors.JaxRuntimeError):  # a pass may refuse a module that it does not expect
        bindings.compile_module(module, [device], options)
    sys.setprofile(None)
    return called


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
