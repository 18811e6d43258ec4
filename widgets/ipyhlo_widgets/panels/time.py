"""The Time panel. It opens on an estimate, and runs the program only when the reader asks."""

from __future__ import annotations

from ipyhlo import execution
from ipyhlo.analysis.time import profile
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels import figures
from ipyhlo_widgets.panels.panel import Panel
from ipyhlo_widgets.protocol import Card, Content, Export, GetPanel, GetTrace, Measure, Piece, Trace
from ipyhlo_widgets.session import Session


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = profile.profile(compilation) if question.measures else profile.without_running(compilation)
    offers: list[Piece] = []
    if not found.is_measured and not question.measures and not profile.obstacle(compilation):
        offers.append(Measure("Measure it", PANEL.name))
    offers.append(Export("Save the trace for Perfetto" if found.is_measured else "Save the estimate for Perfetto"))
    breakdown = profile.breakdown(found)
    blocks = [Card(found.summary, offers), *figures.blocks(breakdown)]
    return Content(blocks, gutter=figures.gutter(compilation, breakdown, breakdown.heading))


def trace(session: Session, question: GetTrace) -> Trace:
    return Trace(profile.without_running(session.compilation(question.options)).to_perfetto().decode())


def _obstacle(compilation: Compilation) -> str:
    return "" if compilation.target.device.peaks else execution.obstacle(compilation)


PANEL = Panel("Time", _content, obstacle=_obstacle)
