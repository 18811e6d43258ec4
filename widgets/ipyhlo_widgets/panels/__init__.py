"""The panels whose content the kernel works out. Each is a file that defines a Panel, named in PANELS."""

from __future__ import annotations

from ipyhlo.compilation import Compilation
from ipyhlo.errors import OptionError
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo_widgets.panels import blame, collectives, cost, findings, memory, nan, reduce, shardings, time
from ipyhlo_widgets.panels.panel import Panel
from ipyhlo_widgets.protocol import Content, GetPanel
from ipyhlo_widgets.session import Session

PANELS = (
    findings.PANEL,
    memory.PANEL,
    time.PANEL,
    collectives.PANEL,
    shardings.PANEL,
    cost.PANEL,
    nan.PANEL,
    blame.PANEL,
    reduce.PANEL,
)


def offered(compilation: Compilation) -> list[Panel]:
    """Once a compile is known to give no final HLO, there is only its failure to reduce."""

    def can_answer(panel: Panel) -> bool:
        try:
            return not panel.obstacle(compilation)
        except Exception:  # it does not lower, which the stablehlo stage reports
            return False

    has_failed = any(done.failure and not done.final for done in map(compilation.computed, (STABLEHLO, HLO)) if done)
    return list(filter(can_answer, [reduce.PANEL] if has_failed else PANELS))


def content(session: Session, question: GetPanel) -> Content:
    for panel in PANELS:
        if panel.name == question.name:
            return panel.content(session.compilation(question.options), question)
    raise OptionError(f"This kernel's ipyhlo has no panel {question.name!r}. Run the cell again.")
