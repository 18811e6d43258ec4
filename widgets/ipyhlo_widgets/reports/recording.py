"""A notebook that is run to be published. Each explorer leaves a numbered mark in its cell, and becomes a report."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ipyhlo.stages.stage import Stage
from ipyhlo_widgets.reports import report
from ipyhlo_widgets.session import Session

_MOST_OPS_FOLDED = 60  # beyond this, laying out graphs takes most of the time of a report
_explorers: list[tuple[Session, report.Contents]] = []


def is_on() -> bool:
    """Set from outside, so that nothing imports JAX before the notebook's own first cell."""
    return os.environ.get("IPYHLO_RECORDING") == "1"


def mark(session: Session, stage: Stage, step: str) -> dict[str, Any]:
    """The output that stands for an explorer. It compiles what the explorer would, so that the same cell fails."""
    session.base.open()
    session.base.stage(stage)
    contents = report.Contents(stage, step, with_inner_passes=True, most_ops_folded=_MOST_OPS_FOLDED)
    _explorers.append((session, contents))
    title = session.base.program.title
    return {"application/vnd.ipyhlo.report+json": {"file": _file(len(_explorers)), "title": title}, "text/plain": title}


def write(folder: str, replacements: Mapping[str, str]) -> None:
    """Call this last, so that the reports hold what later cells measured. `replacements` is by regular expression."""

    def reworded(text: str) -> str:
        for pattern, replacement in replacements.items():
            text = re.sub(pattern, replacement, text)
        return text

    for number, (session, contents) in enumerate(_explorers, 1):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, _file(number)).write_text(report.page_at(session, contents, reworded), encoding="utf-8")


def _file(number: int) -> str:
    return f"{number}.html"
