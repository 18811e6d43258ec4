"""The GPU that a dump folder was compiled for, which may be on another machine."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ipyhlo.targets.attached import Attached
from ipyhlo.targets.cuda import peaks_of
from ipyhlo.targets.peaks import Peaks


@dataclass(frozen=True)
class Dumped(Attached):
    description: str = ""  # XLA's gpu_target_config.pbtxt

    @property
    def capacity_bytes(self) -> int | None:
        found = re.search(r"device_memory_size: (\d+)", self.description)
        return int(found[1]) if found else None

    @property
    def peaks(self) -> Peaks:
        found = re.search(r'device_description_str: "(.*)"', self.description)
        return peaks_of(found[1] if found else "")
