"""The warnings in XLA's own log."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ipyhlo.analysis.attribution import origins
from ipyhlo.analysis.findings.finding import Finding
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Source
from ipyhlo.ir.source_files import ShortPaths
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.node import Node


def find(compilation: Compilation) -> Iterator[Finding]:
    result = compilation.stage(HLO)
    seen = set()
    for message, running in result.warnings:
        if re.search(r"is taking > |The operation took|Very slow compile|^\*+$", message):
            continue  # XLA's alarm clock, which slow_pass puts better
        if "input/output arguments" in message and "exceeds the base limit" in message:
            continue  # out_of_memory says it, and XLA's words for it, "an error in the calculation", mislead
        if message.strip() and (gist := re.sub(r"[\d.]+", "", message)[:80]) not in seen:
            seen.add(gist)
            step = next((step for step in result.steps if step.id == running), None)
            yield Finding(
                "xla_warning",
                f"XLA warns: {ShortPaths().in_prose(message)[:600]}",
                compilation.step(step) if step else None,
                _source_named_in(message, step) if step else None,
            )


def _source_named_in(message: str, step: Node) -> Source | None:
    flow, named = Flow(step.before.listing), set(re.findall(r"%[\w.-]+", message))
    ops = (at for at, op in enumerate(flow.ops) if op.name and op.label in named)
    sources = (flow.source(at) or origins.made_at(flow, at) for at in ops)
    return next(filter(None, sources), None)
