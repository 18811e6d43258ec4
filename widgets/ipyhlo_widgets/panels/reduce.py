"""The Reduce panel."""

from __future__ import annotations

from ipyhlo import activity
from ipyhlo.analysis.answer import Telling
from ipyhlo.analysis.reducing.bug_report import bug_report
from ipyhlo.analysis.reducing.reduction import obstacle, reduce
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels.panel import NUMBERS, Panel, line_of, told
from ipyhlo_widgets.protocol import Content, GetPanel, Pieces, Verbatim

_MOST_LINES = 6


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = reduce(compilation)
    with activity.unstoppable():  # after Stop, the reader still gets the best so far
        headline, _, going_on = found.sentences
        words = Telling(headline, advice=going_on or "Send the bug report to the makers of the pass at fault.")
        return Content(
            told(
                words,
                shown=[
                    Pieces(list(map(line_of, found.sources[:_MOST_LINES]))),
                    Verbatim("The smaller program", found.ir),
                    Verbatim("For a bug report, with no path or line of yours", bug_report(found)),
                    Verbatim("To open it in a cell", f"%code_ir {found.reproducer()}"),
                ],
            )
        )


PANEL = Panel("Reduce", _content, NUMBERS, "Cut it down to its failure or wrong result", lambda it: not obstacle(it))
