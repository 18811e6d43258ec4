"""The Findings panel, and the line that says whether the MLIR passes changed the result."""

from __future__ import annotations

from ipyhlo import activity
from ipyhlo.analysis.findings import result_check
from ipyhlo.analysis.findings.table import findings
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels.panel import Panel, line_of, link_to, remedy
from ipyhlo_widgets.protocol import Block, Card, Check, Content, GetCheck, GetPanel, Note
from ipyhlo_widgets.session import Session


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = findings(compilation, question.check_at_any_cost)
    blocks: list[Block] = [Card(f.message, [link_to(f.step), line_of(f.source), remedy(f.remedy)]) for f in found]
    blocks = blocks or [Note("Nothing stands out.")]
    return Content([*blocks, Note(found.unchecked)] if found.unchecked else blocks, len(found))


PANEL = Panel("Findings", _content, is_counted=True, is_notable=True)


def check(session: Session, question: GetCheck) -> Check:
    try:
        found = result_check.check(session.compilation(question.options), question.at_any_cost)
    except activity.NotAsked as reason:
        return Check("not checked", str(reason), True, PANEL.name)
    return Check(found.verdict, found.reason, found.waits, PANEL.name)
