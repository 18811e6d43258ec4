"""Large slices that are copied out, because a library does the arithmetic and cannot read them in place."""

from __future__ import annotations

from collections.abc import Iterator

from ipyhlo.analysis import units
from ipyhlo.analysis.findings.finding import MIB, Finding, Proposal
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.ir.hlo import attributes
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.stages.hlo import HLO

LEAST_BYTES = 8 << 20
_LEAST_SHARE = 0.5  # of the temporaries


def _temporaries(compilation: Compilation) -> int:
    return sum(each.bytes for each in peak_memory.allocations(compilation) or () if each.kind == "arena")


def find(compilation: Compilation) -> Iterator[Proposal]:
    final, flags = compilation.final(HLO), compilation.target.backend.fewer_libraries
    if not flags or "slice" not in final.op_counts or (temporaries := _temporaries(compilation)) < LEAST_BYTES:
        return
    flow = Flow(final.listing)

    def is_for_a_library(at: int) -> bool:
        are_calls = (attributes.fusion_kind(flow.ops[user]) == "Custom" for user in flow.listing.users(at))
        return flow.ops[flow.producer(at)[0]].name == "slice" and all(are_calls)

    copied = {flow.ops[at].label for at in flow.scheduled() if flow.ops[at].name == "fusion" and is_for_a_library(at)}
    try:
        buffers = peak_memory.memory(compilation).buffers if copied else ()
    except CompileError:  # a damaged dump folder
        return
    live = [each for each in buffers if each.instruction in copied]
    if (amount := peak_memory.total(live)) >= max(LEAST_BYTES, _LEAST_SHARE * temporaries):
        message = (
            f"XLA copies out {units.counted(len(live), 'slice')} of {units.size(amount)} in all, because it hands the "
            "arithmetic on them to a library that cannot read a slice in place."
        )
        finding = Finding("copied_slices", message, source=peak_memory.alike(live)[0][0].source, weight=amount / MIB)
        yield Proposal(finding, dict(flags))
