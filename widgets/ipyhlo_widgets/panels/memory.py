"""The Memory panel."""

from __future__ import annotations

from ipyhlo.analysis import overview
from ipyhlo.analysis.answer import telling_of
from ipyhlo.analysis.attribution.tree import breakdown_of
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.memory.peak_memory import Memory, Moment
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo.programs.capabilities import Has
from ipyhlo_widgets import places
from ipyhlo_widgets.panels import figures
from ipyhlo_widgets.panels.panel import Panel, source_line, told
from ipyhlo_widgets.protocol import (
    Chart,
    Column,
    Content,
    Figure,
    GetFigure,
    GetPanel,
    Parts,
)


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = peak_memory.memory(compilation)
    breakdown, roles = breakdown_of(found), dict(peak_memory.by_role(found))
    parts = Parts(list(roles), [figures.amount(breakdown, each) for each in roles.values()])
    chart = [_chart(found)] if len(found.timeline) > 1 else []
    blocks = told(telling_of(found), shown=[*figures.flame(found), parts, *chart, *figures.by_line(breakdown)])
    return Content(blocks, figures.gutter(compilation, breakdown, "Memory at the peak"))


def _figure(compilation: Compilation, question: GetFigure) -> Figure:
    peak, limit = overview.PEAK.of(compilation), compilation.target.device.limit_bytes
    return Figure(overview.PEAK.spelt(peak), bool(peak and limit and peak > limit))


def _chart(found: Memory) -> Chart:
    def column(moment: Moment) -> Column:
        title = f"{size(moment.bytes)} in use at {moment.instruction}" + (f", {moment.source}" if moment.source else "")
        place, line = places.of_instruction(moment.instruction), source_line(moment.source) if moment.source else None
        return Column(round(moment.bytes / (found.peak_bytes or 1), 4), title, place, line)

    ceiling = (found.limit_bytes or 0) / found.peak_bytes if found.fits is False else None
    caption = "Memory in use as the program runs. A click goes to the op."
    return Chart(
        caption + (" The dashed line is what JAX may allocate." if ceiling else ""),
        list(map(column, found.timeline)),
        ceiling,
        size(found.peak_bytes),
    )


PANEL = Panel("Memory", _content, is_offered=lambda it: Has.STEPS in it.program.has, figure=("Peak", _figure))
