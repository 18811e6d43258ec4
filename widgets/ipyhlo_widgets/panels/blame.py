"""The Blame panel."""

from __future__ import annotations

from ipyhlo.analysis.blame.blame import Blame, blame, obstacle
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels.panel import Panel, line_of, link_to, remedy
from ipyhlo_widgets.protocol import Block, Card, Content, GetPanel, Piece, Verbatim


def blocks(found: Blame, summary: str) -> list[Block]:
    pieces: list[Piece] = ["Done at:", *map(link_to, found.steps)] if found.steps else []
    card = Card(summary, [*pieces, line_of(found.source), remedy(found.remedy)])
    return [card, *(Verbatim(each.title, "\n".join(each.lines)) for each in found.rewrites)]


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = blame(compilation)
    return Content(blocks(found, found.summary))


PANEL = Panel("Blame", _content, "Why does jit differ from eager?", obstacle=obstacle)
