"""The custom call targets, partitioners and HLO passes that a compile needs, serialized for a worker."""

from __future__ import annotations

import collections
import ctypes
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import cloudpickle

from ipyhlo.jax_private import config, registries
from ipyhlo.jaxlib_private import registrations
from ipyhlo.jaxlib_private.registrations import HloPass
from ipyhlo.passes.registry import by_value
from ipyhlo.runtime.plugins import CallTarget, CallType, Plugins, loaded_at, memory_map
from ipyhlo.steps.blob import Blob

_TARGET = re.compile(r'call_target_name = "([^"]+)"|custom_call @"?([^"(\s]+)')
_KEY = re.compile(r'backend_config = "(\d+)"')
_JAXS_OWN = re.compile(r"/(jaxlib|jax_plugins|jax_(cuda|rocm)\w+)/")
_XLA_PLATFORMS = {"cpu": "Host", "cuda": "CUDA", "rocm": "ROCM"}
_OF_JAX = "CustomSPMDPartitioning"


def plugins_for(module: Blob, platform: str, hlo_passes: Sequence[HloPass]) -> Plugins:
    calls: dict[str, str] = collections.defaultdict(str)  # for each target, the lines that call it
    for line in module.abridged.splitlines():
        if "custom_call" in line and (target := _TARGET.search(line)):
            calls[target[1] or target[2]] += line
    xla_platform = _XLA_PLATFORMS.get(platform, platform)
    registered = registries.call_targets(xla_platform) if calls else {}
    found = [
        _target(name, xla_platform, registered[name], "num_batch_dims" in lines)
        for name, lines in sorted(calls.items())
        if name in registered
    ]
    keys = set(_KEY.findall(calls.get(_OF_JAX, "")))
    packed = {key: _partitioner(record) for key in sorted(keys) if (record := registries.partitioner(key))}
    passes = [_pass(each) for each in hlo_passes if each.is_for_cpu == (platform == "cpu")]
    unportable = [problem for problem in (*found, *packed.values(), *passes) if isinstance(problem, str)]
    if "InspectSharding" in calls:
        unportable.append("jax.debug.inspect_array_sharding calls back into the kernel while XLA compiles.")
    for name in sorted(registrations.seen.partitioners & calls.keys() - {_OF_JAX}):
        unportable.append(f"The partitioner of {name!r} was registered with jaxlib itself, and a worker lacks it.")
    return Plugins(
        tuple(target for target in found if isinstance(target, CallTarget)),
        tuple((key, pickled) for key, pickled in packed.items() if isinstance(pickled, bytes)),
        tuple(each for each in passes if isinstance(each, tuple)),
        tuple(dict.fromkeys(unportable)),
        tuple(sys.path) if any(found) or packed or passes else (),
        config.for_a_worker() if packed else None,
    )


def _pass(found: HloPass) -> tuple[str, int, bytes] | str:
    """Pickled, or why it cannot be."""
    if found.function is None:
        return (
            f"The HLO pass {found.name} was registered with JAX before `import ipyhlo`, so it cannot be sent to a "
            "worker. Import ipyhlo first."
        )
    try:
        with by_value(getattr(found.function, "func", found.function)):
            return found.name, found.stage, cloudpickle.dumps(found.function)
    except Exception as error:
        return f"The HLO pass {found.name!r} cannot be sent to a worker: {error}."


def _target(name: str, platform: str, handler: Any, is_batched: bool) -> CallTarget | str | None:
    """Where a worker finds the handler, or why it cannot load it. None if every worker has it already."""
    phases = handler if isinstance(handler, dict) else {"": handler}
    addresses = {phase: _address(capsule) for phase, capsule in phases.items()}
    code = memory_map()
    homes = {phase: next((m for m in code if m.start <= at < m.end), None) for phase, at in addresses.items()}
    files = {home.file if home else "" for home in homes.values()}
    file = files.pop()
    if not code or _JAXS_OWN.search(file):
        return None
    if files or not os.path.isfile(file) or "libffi" in file:
        why = "its library has been deleted or replaced" if file.endswith("(deleted)") else "its code is in no library"
        return f"The custom call {name!r} was registered in the kernel, and a worker cannot load it: {why}."
    offsets = tuple((phase, addresses[phase] - home.start + home.offset) for phase, home in homes.items() if home)
    return CallTarget(name, platform, file, _module_in(file), offsets, is_batched, tuple(_types_in(file, platform)))


def _types_in(library: str, platform: str) -> Iterator[CallType]:
    for (where, name), (given,) in registrations.seen.types.items():
        addresses = {key: _address(part) for key, part in (given if isinstance(given, dict) else {"": given}).items()}
        homes = {loaded_at(address) for address in addresses.values()}
        if where == platform and len(homes) == 1 and (home := homes.pop())[0] == library:
            yield CallType(name, tuple((key, address - home[1]) for key, address in addresses.items()))


def _address(capsule: Any) -> int:
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name(capsule))


def _module_in(file: str) -> str:
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and path.endswith(".so") and os.path.realpath(path) == file:
            return name
    return ""


def _partitioner(record: Any) -> bytes | str:
    """Pickled, or why it cannot be. A device goes as its place in the program, and the worker puts its own there."""
    places = {device: at for at, device in enumerate(registries.devices_of(record))}

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: object) -> int | None:
            return places.get(value, 0) if isinstance(value, registries.Device) else None

    pickled = io.BytesIO()
    try:
        with by_value(record.partition):
            Pickler(pickled).dump(registries.portable(record))
    except Exception as error:
        name = getattr(record.partition, "__qualname__", repr(record.partition))
        return f"The custom partitioner {name} cannot be sent to a worker: {error}."
    return pickled.getvalue()
