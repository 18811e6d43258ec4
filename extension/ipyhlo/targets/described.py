"""The accelerator that a dump folder or a stored run was compiled for, which may be on another machine."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ipyhlo.targets.attached import Attached
from ipyhlo.targets.backends import allocatable
from ipyhlo.targets.cards import peaks_described
from ipyhlo.targets.peaks import Peaks


@dataclass(frozen=True)
class Described(Attached):
    """With only a platform, nothing more is known of it."""

    _capacity_bytes: int | None = None
    _limit_bytes: int | None = None
    _peaks: Peaks | None = None

    @property
    def capacity_bytes(self) -> int | None:
        return self._capacity_bytes

    @property
    def limit_bytes(self) -> int | None:
        return self._limit_bytes

    @property
    def peaks(self) -> Peaks | None:
        return self._peaks


def described(
    platform: str, capacity: int | None = None, limit: int | None = None, peaks: Peaks | None = None
) -> Described:
    return Described(platform, _capacity_bytes=capacity, _limit_bytes=limit, _peaks=peaks)


def gpu_of(description: str) -> Described:
    """From XLA's gpu_target_config.pbtxt."""
    capacity = int(size[1]) if (size := re.search(r"device_memory_size: (\d+)", description)) else None
    return described("cuda", capacity, capacity and allocatable(capacity), peaks_described(description))
