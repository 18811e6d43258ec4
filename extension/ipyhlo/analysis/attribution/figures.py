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
    name: str = ""  # of an argument or an output
    reason: str = ""  # a sentence


@dataclass(frozen=True)
class Kind:
    """The figures of a row that have one `what`."""

    largest: Figure
    count: int

    @property
    def words(self) -> str:
        return f"{self.count} × {self.largest.what}" if self.count > 1 else self.largest.what

    @property
    def example(self) -> str:
        return f"such as {self.largest.name}" if self.count > 1 and self.largest.name else self.largest.name


@dataclass(frozen=True)
class Row:
    source: Source | None
    group: str
    figures: tuple[Figure, ...]  # the largest first

    @cached_property
    def amount(self) -> float:
        return sum(figure.amount for figure in self.figures)

    @property
    def reason(self) -> str:
        return self.figures[0].reason

    @property
    def kinds(self) -> list[Kind]:
        alike: dict[str, list[Figure]] = {}
        for figure in self.figures:
            alike.setdefault(figure.what, []).append(figure)
        ordered = sorted(alike.values(), key=lambda figures: -sum(figure.amount for figure in figures))
        return [Kind(same[0], len(same)) for same in ordered]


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
            told = [f"{kind.words} {kind.example}".rstrip() for kind in row.kinds[:2]]
            what = "; ".join(told + ["…"] * (len(row.kinds) > 2)) + (f". {row.reason}" if row.reason else "")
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
