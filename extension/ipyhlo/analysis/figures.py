"""Figures on ops, summed by line. Memory, time and communication are each a Breakdown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Table
from ipyhlo.ir.model import Source


@dataclass(frozen=True)
class Figure:
    """So many bytes or seconds, on an instruction of the final HLO."""

    amount: float
    instruction: str
    source: Source | None
    what: str  # the figures of one line that have the same words here are told as one
    group: str = ""  # a line has a row for each
    remark: str = ""


@dataclass(frozen=True)
class Row:
    source: Source | None
    group: str
    figures: tuple[Figure, ...]  # the largest first

    @cached_property
    def amount(self) -> float:
        return sum(figure.amount for figure in self.figures)

    @property
    def kinds(self) -> list[tuple[str, Figure]]:
        """Each `what`, with how many have it, and the largest of them."""
        alike: dict[str, list[Figure]] = {}
        for figure in self.figures:
            alike.setdefault(figure.what, []).append(figure)
        ordered = sorted(alike.values(), key=lambda figures: -sum(figure.amount for figure in figures))
        return [(f"{len(same)} × {same[0].what}" if len(same) > 1 else same[0].what, same[0]) for same in ordered]


@dataclass(frozen=True)
class Breakdown:
    heading: str
    spell: Callable[[float], str]
    total: float
    figures: tuple[Figure, ...]
    group_heading: str = ""

    @cached_property
    def rows(self) -> list[Row]:
        """The largest first. What has no line has rows too, so that they add up."""
        return _summed(self.figures, lambda figure: figure.group)

    @cached_property
    def lines(self) -> list[Row]:
        """One row for each line."""
        return _summed((figure for figure in self.figures if figure.source), lambda _: "")

    @cached_property
    def instructions(self) -> dict[str, float]:
        amounts: dict[str, float] = {}
        for figure in self.figures:
            amounts[figure.instruction] = amounts.get(figure.instruction, 0) + figure.amount
        return amounts

    @property
    def table(self) -> Table:
        def cells(row: Row) -> list[str]:
            told = [f"{words} ({figure.remark})" if figure.remark else words for words, figure in row.kinds[:2]]
            what = "; ".join(told) + ("; …" if len(row.kinds) > 2 else "")
            group = [row.group] if self.group_heading else []
            return [
                self.spell(row.amount),
                units.share(row.amount, self.total),
                str(row.source or "no line"),
                *group,
                what,
            ]

        headings = [self.heading, "Share", "Line", *filter(None, [self.group_heading]), "What"]
        return Table(headings, list(map(cells, self.rows)))


def _summed(figures: Iterable[Figure], group: Callable[[Figure], str]) -> list[Row]:
    together: dict[object, list[Figure]] = {}
    for figure in sorted(figures, key=lambda figure: -figure.amount):
        together.setdefault((figure.source and figure.source.whole_line, group(figure)), []).append(figure)
    rows = [Row(same[0].source, group(same[0]), tuple(same)) for same in together.values()]
    return sorted(rows, key=lambda row: -row.amount)
