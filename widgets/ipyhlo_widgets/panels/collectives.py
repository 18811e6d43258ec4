"""The Collectives panel: by line and mesh axis, and then one by one."""

from __future__ import annotations

import json

from ipyhlo.analysis.communication.collectives import Collective, breakdown, collectives
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo_widgets import places
from ipyhlo_widgets.panels import figures
from ipyhlo_widgets.panels.panel import Panel, line_of, link_to, table
from ipyhlo_widgets.protocol import Card, Code, Content, GetPanel, Link, Note, Piece

_LONGEST_GROUPS = 40


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = collectives(compilation)
    if not found:
        return Content([Note(found.summary)])
    by_line = breakdown(found)
    one_by_one = table(
        ["Op", "Sent", "Result", "Runs", "Device ids", "Made by", "Line"], found, _row, lambda each: each.reason
    )
    blocks = [Card(found.summary, []), *figures.blocks(by_line), *one_by_one]
    return Content(blocks, len(found), figures.gutter(compilation, by_line, "Bytes sent in one call"))


def _row(collective: Collective) -> list[Piece]:
    groups = " ".join(json.dumps(group, separators=(",", ":")) for group in collective.groups)
    return [
        Link(collective.kind, "Show it in the HLO", places.of_instruction(collective.instruction)),
        size(collective.bytes_sent),
        size(collective.bytes),
        "unknown" if collective.count is None else f"{collective.count:,}",
        Code(groups if len(groups) <= _LONGEST_GROUPS else f"{groups[:_LONGEST_GROUPS]}…", groups),
        link_to(collective.step) or "the program",
        line_of(collective.source),
    ]


PANEL = Panel("Collectives", _content, is_counted=True)
