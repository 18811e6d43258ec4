"""This machine's CPU, as any number of virtual devices."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ipyhlo.targets.peaks import Peaks
from ipyhlo.targets.target import Flags

_FAST_MATH = {
    "xla_cpu_enable_fast_math": True,
    "xla_cpu_enable_fast_min_max": True,
    "xla_cpu_fast_math_honor_nans": False,
    "xla_cpu_fast_math_honor_infs": False,
    "xla_cpu_fast_math_honor_division": False,
    "xla_cpu_fast_math_honor_functions": False,
}


@dataclass(frozen=True)
class Cpu:
    name = platform = "cpu"
    can_execute = True
    needs_hardware = False
    capacity_bytes = limit_bytes = None
    absent_stages = frozenset[str]()
    caveat = ""
    quick_flags: ClassVar[Flags] = {"xla_backend_optimization_level": 0}  # LLVM's optimizer is a third of a compile
    tracing_flags: ClassVar[Flags] = {}
    fewer_copies: ClassVar[Flags] = {"xla_cpu_copy_insertion_use_region_analysis": True}
    fewer_libraries: ClassVar[Flags] = {"xla_cpu_experimental_ynn_fusion_type": ""}

    @property
    def peaks(self) -> Peaks:
        """No table has every CPU. These are of a core at 2.5 GHz with two 256-bit FMA units."""
        cores = os.cpu_count() or 1
        return Peaks(f"a typical {cores}-core CPU", min(10e9 * cores, 100e9), 80e9 * cores)

    def missing(self) -> str:
        return ""

    def flags(self, fastmath: bool) -> Flags:
        return _FAST_MATH if fastmath else {}

    def devices(self, count: int, in_client: int) -> list[Any]:
        from ipyhlo.jaxlib_private import bindings

        return bindings.cpu_devices(in_client)[:count]

    def machine_code(self, files: Sequence[Path]) -> dict[str, str]:
        from ipyhlo.targets import assembly  # its libraries are slow to import

        objects = (assembly.disassemble(file.read_bytes()) for file in files if file.suffix == ".o")
        return {name: text for kernels in objects for name, text in kernels.items()}
