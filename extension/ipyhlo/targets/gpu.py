"""What XLA's GPU backend has in common, whether the card is there or only described."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from ipyhlo.ir import flat
from ipyhlo.targets.target import Flags

_FAST_MATH = {"xla_gpu_ftz": True, "xla_gpu_enable_fast_min_max": True}
_PTX_ENTRY = re.compile(r"^(?:\.visible )?\.entry (\w+)\(.*?^\}\n?", re.MULTILINE | re.DOTALL)


class Gpu:
    absent_stages = frozenset[str]()
    quick_flags: ClassVar[Flags] = {}
    fewer_copies: ClassVar[Flags] = {"xla_gpu_copy_insertion_use_region_analysis": True}
    fewer_libraries: ClassVar[Flags] = {}

    def flags(self, fastmath: bool) -> Flags:
        return _FAST_MATH if fastmath else {}

    def machine_code(self, files: Sequence[Path]) -> dict[str, str]:
        modules = (file.read_text(errors="replace") for file in files if file.suffix == ".ptx")
        return flat.by_function(modules, _PTX_ENTRY)
