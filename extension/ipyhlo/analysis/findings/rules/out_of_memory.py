"""A peak of memory that is more than JAX may allocate on the device."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ipyhlo.analysis.findings.finding import Finding
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.compilation import Compilation


def find(compilation: Compilation) -> Iterator[Finding]:
    limit = compilation.target.device.limit_bytes
    if limit is None or (peak_memory.peak_bytes(compilation) or 0) <= limit:
        return
    found = peak_memory.memory(compilation)
    largest = peak_memory.alike(found.buffers)[0]
    verdict, setting = peak_memory.verdict(found)
    message, advice = f"{verdict} The largest part is {peak_memory.in_words(largest)}.", peak_memory.advice(found)
    yield Finding("out_of_memory", message, source=largest[0].source, weight=math.inf, advice=f"{advice} {setting}")
