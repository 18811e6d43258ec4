"""A breakdown by line, as a table and as the gutter beside the source and the final HLO."""

from __future__ import annotations

from ipyhlo.analysis import units
from ipyhlo.analysis.attribution.figures import Breakdown, Row
from ipyhlo.compilation import Compilation
from ipyhlo.stages.hlo import HLO
from ipyhlo_widgets import places
from ipyhlo_widgets.panels.panel import line_of, table
from ipyhlo_widgets.protocol import Amount, Block, Gutter, Item, Items, Link, Piece
from ipyhlo_widgets.session import name_of
from ipyhlo_widgets.sources import Sources, key_of

_MOST_ITEMS = 3  # in a row


def _amount(breakdown: Breakdown, amount: float) -> Amount:
    title = f"{breakdown.heading}: {breakdown.spell(amount)}, {units.share(amount, breakdown.total)}"
    return Amount(breakdown.spell(amount), round(amount / breakdown.total, 3) if breakdown.total else 0, title)


def blocks(breakdown: Breakdown) -> list[Block]:
    def cells(row: Row) -> list[Piece]:
        kinds = row.kinds
        items = [
            Item(Link(kind.words, "Show it in the HLO", places.of_instruction(kind.largest.instruction)), kind.example)
            for kind in kinds[:_MOST_ITEMS]
        ]
        rest = f"and {len(kinds) - _MOST_ITEMS:,} more" if len(kinds) > _MOST_ITEMS else ""
        group = [row.group] if breakdown.group_heading else []
        return [_amount(breakdown, row.amount), line_of(row.source), *group, Items(items, rest)]

    headings = [breakdown.heading, "Line", *filter(None, [breakdown.group_heading]), "What"]
    return table(headings, breakdown.rows, cells, lambda row: row.reason) if breakdown.rows else []


def gutter(compilation: Compilation, breakdown: Breakdown, title: str) -> Gutter:
    final, amounts = compilation.final(HLO), breakdown.instructions
    ops = {
        op.line: _amount(breakdown, amounts[op.label]) for op in final.listing.ops if op.name and op.label in amounts
    }
    sources = Sources(compilation.program.calling_lines)
    lines: dict[str, dict[int, Amount]] = {}
    for row in breakdown.lines:
        assert row.source
        sources.numbered([row.source])
        lines.setdefault(key_of(row.source.file), {})[row.source.line] = _amount(breakdown, row.amount)
    return Gutter(title, name_of(final), ops, lines, sources.files())
