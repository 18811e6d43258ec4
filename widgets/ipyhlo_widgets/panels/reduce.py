"""The Reduce panel."""

from __future__ import annotations

from ipyhlo import activity
from ipyhlo.analysis.reducing.bug_report import bug_report
from ipyhlo.analysis.reducing.reduction import obstacle, reduce
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels.panel import Panel, line_of
from ipyhlo_widgets.protocol import Card, Content, GetPanel, Verbatim

_MOST_LINES = 6


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = reduce(compilation)
    with activity.unstoppable():  # after Stop, the reader still gets the best so far
        return Content(
            [
                Card(found.summary, list(map(line_of, found.sources[:_MOST_LINES]))),
                Verbatim("The smaller program", found.ir),
                Verbatim("For a bug report, with no path or line of yours", bug_report(found)),
                Verbatim("To open it in a cell", f"%code_ir {found.reproducer()}"),
            ]
        )


PANEL = Panel("Reduce", _content, "Cut it down to its failure or wrong result", obstacle=obstacle)
