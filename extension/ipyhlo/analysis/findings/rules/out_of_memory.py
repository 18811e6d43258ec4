"""A peak of memory that is more than JAX may allocate on the device."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from ipyhlo.analysis.findings.finding import Finding
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.memory.buffers import SAVED, Buffer
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation


def find(compilation: Compilation) -> Iterator[Finding]:
    limit = compilation.target.device.limit_bytes
    if limit is None or (peak_memory.peak_bytes(compilation) or 0) <= limit:
        return
    found = peak_memory.memory(compilation)
    largest = peak_memory.alike(found.buffers)[0]
    advice = " ".join(_advice(found.buffers, found.peak_bytes))
    message = f"{peak_memory.verdict(found)} The largest part is {peak_memory.in_words(largest)}. {advice}"
    yield Finding("out_of_memory", message, source=largest[0].source, weight=math.inf)


def _advice(buffers: tuple[Buffer, ...], peak: int) -> Iterator[str]:
    arguments, outputs = (
        Counter((each.type, each.bytes) for each in buffers if each.kind == kind and not each.is_donated)
        for kind in ("argument", "output")
    )
    if (reusable := sum(amount for _, amount in (arguments & outputs).elements())) >= peak / 10:
        yield f"Donating the arguments that have an output's type would free up to {size(reusable)}."
    if (saved := peak_memory.by_kind(buffers)[SAVED]) >= peak / 10:
        yield f"{size(saved)} is saved for the backward pass, which jax.checkpoint can compute again instead."
    yield "A smaller batch, or sharding over more devices, makes the arrays smaller."
