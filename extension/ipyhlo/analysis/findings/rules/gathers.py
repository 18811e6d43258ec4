"""All-gathers that the compiler added, other than those by which FSDP works."""

from __future__ import annotations

from collections.abc import Iterator

from ipyhlo.analysis import units
from ipyhlo.analysis.communication.collectives import Collective, Transfer, collectives
from ipyhlo.analysis.findings.finding import MIB, Finding, Proposal
from ipyhlo.compilation import Compilation
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.stages.stablehlo import STABLEHLO

LEAST_SHARE = 0.01  # of all communication


def find(compilation: Compilation) -> Iterator[Finding | Proposal]:
    alike: dict[object, list[tuple[Collective, Transfer]]] = {}
    for gather in collectives(compilation):
        for transfer in gather.transfers:
            if gather.kind == "all-gather" and gather.is_added and not transfer.is_by_design:
                alike.setdefault((transfer.source, transfer.type, gather.axes), []).append((gather, transfer))
    everything = collectives(compilation).bytes_sent
    can_rewrite = STABLEHLO in compilation.stages and "optimize-communication" not in compilation.plan.names
    for same in alike.values():
        (gather, transfer), runs = same[0], sum(each.count or 1 for each, _ in same)
        if transfer.bytes_sent * runs < LEAST_SHARE * everything:
            continue
        over = f" over {units.listed(gather.axes)}" if gather.axes else ""
        does = "puts a whole sharded array on every device:" if transfer.is_whole else "gives each device"
        often = "" if runs == 1 else f", {units.times(runs)} in a call"
        message = f"An all-gather{over} {does} {transfer.type}, {units.size(transfer.bytes)}{often}. {transfer.reason}"
        finding = Finding("all_gather", message, gather.step, transfer.source, weight=transfer.bytes * runs / MIB)
        if can_rewrite and enzyme_opt.is_installed():
            yield Proposal(finding, {"optimize": "enzyme"})
        else:
            yield finding
