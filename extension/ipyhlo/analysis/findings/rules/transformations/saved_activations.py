"""Values that grad keeps for the backward pass, where they fill the peak."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from ipyhlo.analysis import units
from ipyhlo.analysis.attribution.transformations import why_so_large
from ipyhlo.analysis.cures.rules import checkpoint
from ipyhlo.analysis.findings.finding import MIB, Finding
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.memory.buffers import SAVED, Buffer
from ipyhlo.compilation import Compilation
from ipyhlo.stages.hlo import HLO

LEAST_BYTES = 16 << 20
# Of the peak. Recomputing costs time, so it is offered for a smaller share only if memory is short.
LEAST_SHARE, LEAST_SHARE_IF_SHORT, SHORT = 0.5, 0.1, 0.9


def find(compilation: Compilation) -> Iterator[Finding]:
    if "transpose(" not in compilation.final(HLO).abridged or not (peak := peak_memory.peak_bytes(compilation)):
        return
    limit = compilation.target.device.limit_bytes
    least = max(LEAST_BYTES, peak * (LEAST_SHARE_IF_SHORT if limit and peak > SHORT * limit else LEAST_SHARE))
    if (compilation.stage(HLO).cost.temporary_bytes or 0) < least:
        return
    buffers = peak_memory.memory(compilation).buffers
    saved = [each for each in buffers if each.kind == SAVED]
    if (amount := peak_memory.total(saved)) >= least:
        largest = peak_memory.alike(saved)[0]
        cause, advice = _cause(saved, any(each.phase == "recomputed" for each in buffers))
        message = (
            f"grad keeps {units.size(amount)} for the backward pass, which is {units.share(amount, peak)} of the peak. "
            f"{cause}The largest part is {len(largest)} × {largest[0].type}. {why_so_large(largest[0])}"
        )
        rule = functools.partial(checkpoint.patches, saved)
        yield Finding(
            "saved_activations", message, source=largest[0].source, weight=amount / MIB, advice=advice, _rule=rule
        )


def _cause(saved: list[Buffer], has_a_checkpoint: bool) -> tuple[str, str]:
    name = checkpoint.spelling(saved)
    most = peak_memory.total(saved) / 2
    is_in_a_scan = peak_memory.total(each for each in saved if "scan" in why_so_large(each)) > most
    where = "the body of the scan" if is_in_a_scan else "each layer"
    if peak_memory.total(each for each in saved if each.phase == "recomputed") > most:
        said = "A checkpoint around all the layers only delays the forward pass, which then keeps as much. "
        return said, f"Move the checkpoint to {where}."
    if has_a_checkpoint:
        return "That is what its checkpoints leave. ", "Let each checkpoint cover more, or use a smaller batch."
    return "", f"Put {name} on {where}, which trades time for this memory."
