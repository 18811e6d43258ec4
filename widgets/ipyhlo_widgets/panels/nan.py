"""The NaN panel."""

from __future__ import annotations

from ipyhlo.analysis.nan.first_nan import first_nan, obstacle
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels import blame
from ipyhlo_widgets.panels.panel import Panel, line_of
from ipyhlo_widgets.protocol import Card, Content, GetPanel, Note, Piece


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = first_nan(compilation)
    if not found:
        return Content([Note("The result has no NaN and no infinity.")])
    if found.blame:
        return Content(blame.blocks(found.blame, found.summary))
    pieces: list[Piece] = ["Made at:", line_of(found.source)] if found.source else []
    if found.cause and (not found.source or found.cause.whole_line != found.source.whole_line):
        pieces += ["From the infinity at:", line_of(found.cause)]
    return Content([Card(found.summary, pieces)])


PANEL = Panel("NaN", _content, "Where does the NaN come from?", obstacle=obstacle)
