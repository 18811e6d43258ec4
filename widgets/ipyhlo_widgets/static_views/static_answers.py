"""The answers that a static view holds. They take no run, and no compile but the one that is shown."""

from __future__ import annotations

from collections.abc import Callable

from ipyhlo.analysis.answer import Answer
from ipyhlo.analysis.communication.collectives import collectives
from ipyhlo.analysis.communication.shardings import shardings
from ipyhlo.analysis.findings import table
from ipyhlo.analysis.memory.peak_memory import memory
from ipyhlo.analysis.time import profile
from ipyhlo.compilation import Compilation
from ipyhlo.errors import Cancelled
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Stage

_MOST_BYTES = 10_000_000  # of final HLO; with more, they would hold the kernel up for seconds
_QUESTIONS: dict[str, Callable[[Compilation], Answer]] = {
    "Findings": table.untried,
    "Memory": memory,
    "Time": profile.without_running,
    "Collectives": collectives,
    "Shardings": shardings,
}


def of(compilation: Compilation, stage: Stage) -> tuple[dict[str, Answer], str]:
    """By their titles, without those that are empty. And a sentence on any that are missing."""
    done = compilation.computed(HLO)  # none yet, if code generation outlasts the cell
    if not stage.needs_xla or (done and not done.final):
        return {}, ""
    if not done or not done.final or len(done.final.blob.skeleton) > _MOST_BYTES:
        return {}, "For a program this large, ask run.findings, run.memory(), run.profile() and run.collectives."
    found, faults = {}, []
    for title, question in _QUESTIONS.items():
        try:
            found[title] = question(compilation)
        except Cancelled:
            raise
        except Exception as error:  # the IR, which is what was asked for, is still shown
            faults.append(f"{title} is left out: {error}")
    return {title: answer for title, answer in found.items() if answer}, " ".join(faults)
