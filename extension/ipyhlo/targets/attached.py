"""A real accelerator: the one that the kernel's own JAX runs on, or the one that a file was compiled on."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ipyhlo.errors import CompileError
from ipyhlo.targets.cards import peaks_of
from ipyhlo.targets.target import Device, Target

AUTO = "auto"


@dataclass(frozen=True)
class Attached(Target):
    needs_hardware = True

    hardware_ids: tuple[int, ...] = ()  # of the program's devices, in its order; a process numbers only those it sees
    visible: str = "all"  # JAX's setting of which devices it may open
    recorded: Device | None = None  # of one that may be on another machine

    @property
    def caveat(self) -> str:
        if not self.backend.autotunes:
            return ""
        return "XLA picks some kernels by timing them, so jax.jit's own compile may pick others, and fuse otherwise."

    @property
    def device(self) -> Device:
        """JAX tells only what it lets itself allocate, which by default is three quarters of the device."""
        if self.recorded:
            return self.recorded
        (first,) = self.devices(1, 1)
        limit = (first.memory_stats() or {}).get("bytes_limit")
        return Device(limit, limit, peaks_of(first.device_kind))

    def devices(self, count: int, in_client: int) -> list[Any]:
        import jax

        if self.visible != _visible(self.platform):  # in a worker, which has yet to open any
            jax.config.update(f"jax_{self.platform}_visible_devices", self.visible)
        try:
            devices = jax.local_devices(backend=self.platform)
        except RuntimeError as error:
            is_described = self.platform == "cuda"
            cure = "target=h100 compiles for a card that is not there" if is_described else "Open it where there is"
            raise CompileError(
                f"The program is for {self.platform}, and no such device opens here. {cure}. JAX says: {error}"
            ) from None
        if len(devices) < count:
            raise CompileError(
                f"The program needs {count} devices, and there are {len(devices)}. With any other target=, such as "
                "cpu, the devices need not exist."
            )
        places = {hardware_id: at for at, hardware_id in enumerate(self.hardware_ids)}
        return sorted(devices, key=lambda device: places.get(device.local_hardware_id, len(places)))[:count]


def attached(platform: str, device_ids: Sequence[int] = ()) -> Attached:
    """The target for these devices. Call it in the kernel, since `device_ids` are the kernel's numbers."""
    import jax

    local = {}
    with contextlib.suppress(RuntimeError):  # the worker will say why
        local = {device.id: device.local_hardware_id for device in jax.local_devices(backend=platform)}
    return Attached(AUTO, platform, tuple(local[each] for each in device_ids if each in local), _visible(platform))


def _visible(platform: str) -> str:
    import jax

    return jax.config.values.get(f"jax_{platform}_visible_devices", "all")
