"""The Blame panel."""

from __future__ import annotations

from ipyhlo.analysis.answer import Telling, telling_of
from ipyhlo.analysis.blame.blame import Blame, blame, obstacle
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels.panel import NUMBERS, Panel, line_of, link_to, remedy, told
from ipyhlo_widgets.protocol import (
    Block,
    Content,
    GetPanel,
    Piece,
    Verbatim,
)


def blocks(found: Blame, words: Telling) -> list[Block]:
    steps: list[Piece] = ["Done at:", *map(link_to, found.steps)] if found.steps else []
    rewrites = [Verbatim(each.title, "\n".join(each.lines)) for each in found.rewrites]
    return told(words, [line_of(found.source), *steps], rewrites, [remedy(found.remedy)])


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = blame(compilation)
    return Content(blocks(found, telling_of(found)))


PANEL = Panel("Blame", _content, NUMBERS, "Why does jit differ from eager?", lambda it: not obstacle(it))
