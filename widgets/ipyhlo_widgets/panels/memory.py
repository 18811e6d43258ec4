"""The Memory panel."""

from __future__ import annotations

from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.memory.peak_memory import Memory, Moment
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo.programs.capabilities import Has
from ipyhlo_widgets import places
from ipyhlo_widgets.panels import figures
from ipyhlo_widgets.panels.panel import Panel, source_line
from ipyhlo_widgets.protocol import Card, Chart, Column, Content, GetPanel


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = peak_memory.memory(compilation)
    breakdown = peak_memory.breakdown(found)
    chart = [_chart(found)] if len(found.timeline) > 1 else []
    blocks = [Card(found.summary, []), *chart, *figures.blocks(breakdown)]
    return Content(blocks, gutter=figures.gutter(compilation, breakdown, "Memory at the peak"))


def _chart(found: Memory) -> Chart:
    def column(moment: Moment) -> Column:
        title = f"{size(moment.bytes)} in use at {moment.instruction}" + (f", {moment.source}" if moment.source else "")
        place, line = places.of_instruction(moment.instruction), source_line(moment.source) if moment.source else None
        return Column(round(moment.bytes / (found.peak_bytes or 1), 4), title, place, line)

    ceiling = (found.limit_bytes or 0) / found.peak_bytes if found.fits is False else None
    caption = f"Memory in use as the program runs, from 0 to {size(found.peak_bytes)}. A click goes to the op."
    return Chart(
        caption + (" The dashed line is what JAX may allocate." if ceiling else ""),
        list(map(column, found.timeline)),
        ceiling,
    )


PANEL = Panel("Memory", _content, obstacle=lambda it: it.program.refusal("memory()", Has.STEPS))
