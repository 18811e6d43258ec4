"""The Cost panel."""

from __future__ import annotations

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Telling
from ipyhlo.analysis.time.cost import cost
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.result import Cost
from ipyhlo_widgets.panels.panel import Panel, told
from ipyhlo_widgets.protocol import (
    Content,
    GetPanel,
    Table,
)


def figures(found: Cost) -> dict[str, str]:
    sizes = {
        "Bytes accessed": found.total_bytes_accessed,
        "Arguments": found.argument_bytes,
        "Outputs": found.output_bytes,
        "Temporaries": found.temporary_bytes,
        "Reused by donation": found.aliased_bytes,
    }
    flops = "unknown" if found.total_flops is None else f"{found.total_flops:,.0f}"
    return {"FLOPs": flops} | {name: "unknown" if number is None else size(number) for name, number in sizes.items()}


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = cost(compilation)
    shown, method = figures(found), ["These are estimates for one device and one call."]
    if found.total_flops is None:
        headline = "Its work is unknown, since a loop runs an unknown number of times."
    else:
        headline = f"One call does {units.rounded(found.total_flops)} FLOPs, and moves {shown['Bytes accessed']}."
    if found.flops is not None and "while" in compilation.final(HLO).op_counts:
        once = f"{found.flops:,.0f} FLOPs and {size(found.bytes_accessed or 0)}"
        method.append(f"XLA counts a loop's body once, and so gives {once}.")
    return Content(told(Telling(headline, method=tuple(method)), shown=[Table(list(shown), [list(shown.values())])]))


PANEL = Panel("Cost", _content)
