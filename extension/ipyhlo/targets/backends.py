"""What XLA's GPU backend has in common, whether the card is there or only described."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from ipyhlo.ir import machine_code
from ipyhlo.targets.target import Flags

_USUAL_FRACTION = 0.75
_FAST_MATH = {"xla_gpu_ftz": True, "xla_gpu_enable_fast_min_max": True}
_PTX_ENTRY = re.compile(r"^(?:\.visible )?\.entry (\w+)\(.*?^\}\n?", re.MULTILINE | re.DOTALL)


def allocatable(capacity_bytes: int) -> int:
    """What JAX would take of a GPU, under this process's environment."""
    if os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR", "").lower() == "platform":
        return capacity_bytes
    given = os.environ.get("XLA_CLIENT_MEM_FRACTION") or os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION")
    with contextlib.suppress(ValueError):
        return int(capacity_bytes * min(float(given or _USUAL_FRACTION), 1))
    return int(capacity_bytes * _USUAL_FRACTION)


class Gpu:
    absent_stages = frozenset[str]()
    quick_flags: ClassVar[Flags] = {}
    tracing_flags: ClassVar[Flags] = {"xla_gpu_enable_command_buffer": ""}  # a command buffer is one event
    fewer_copies: ClassVar[Flags] = {"xla_gpu_copy_insertion_use_region_analysis": True}
    fewer_libraries: ClassVar[Flags] = {}

    def flags(self, fastmath: bool) -> Flags:
        return _FAST_MATH if fastmath else {}

    def machine_code(self, files: Sequence[Path]) -> dict[str, str]:
        modules = (file.read_text(errors="replace") for file in files if file.suffix == ".ptx")
        return machine_code.by_function(modules, _PTX_ENTRY)
