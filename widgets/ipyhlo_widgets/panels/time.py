"""The Time panel. It opens on an estimate, and runs the program only when the reader asks."""

from __future__ import annotations

from ipyhlo import execution
from ipyhlo.analysis.answer import telling_of
from ipyhlo.analysis.attribution.tree import breakdown_of
from ipyhlo.analysis.time import profile
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels import figures
from ipyhlo_widgets.panels.panel import Panel, told
from ipyhlo_widgets.protocol import (
    Content,
    Export,
    Figure,
    GetFigure,
    GetPanel,
    GetTrace,
    Measure,
    Piece,
    Pieces,
    Trace,
)
from ipyhlo_widgets.session import Session


def _profile(compilation: Compilation, question: GetPanel | GetFigure) -> profile.Profile:
    return profile.profile(compilation) if question.measures else profile.without_running(compilation)


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found, offers = _profile(compilation, question), list[Piece]()
    if not found.is_measured and not question.measures and not profile.obstacle(compilation):
        offers.append(Measure("Measure it", PANEL.name))
    breakdown = breakdown_of(found)
    export = Export("Save the trace for Perfetto" if found.is_measured else "Save the estimate for Perfetto")
    blocks = told(telling_of(found), offers, [*figures.flame(found), *figures.by_line(breakdown), Pieces([export])])
    return Content(blocks, figures.gutter(compilation, breakdown, breakdown.heading))


def _figure(compilation: Compilation, question: GetFigure) -> Figure:
    found = _profile(compilation, question)
    return Figure("unknown" if found.seconds is None else breakdown_of(found).spell(found.seconds))


def trace(session: Session, question: GetTrace) -> Trace:
    return Trace(profile.without_running(session.compilation(question.options)).to_perfetto().decode())


def _is_offered(compilation: Compilation) -> bool:
    return bool(compilation.target.device.peaks) or not execution.obstacle(compilation)


PANEL = Panel("Time", _content, is_offered=_is_offered, figure=("Time", _figure))
