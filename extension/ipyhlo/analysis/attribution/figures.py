"""A figure is an amount of bytes or seconds on one op, with its site. A breakdown sums them by line."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from more_itertools import map_reduce

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Table
from ipyhlo.ir.model import Source
from ipyhlo.ir.scopes import OPTIMIZER, Site


@dataclass(frozen=True)
class Figure:
    """An amount of bytes or seconds, on an instruction of the final HLO."""

    amount: float
    instruction: str
    site: Site
    what: str  # the figures of one line that have the same words here are told as one
    group: str = ""  # a line has a row for each
    name: str = ""  # of an argument or an output
    reason: str = ""  # a sentence
    is_part: bool = False  # whether it is one of several shares of one instruction's amount

    @property
    def stack(self) -> tuple[Source, ...]:
        return self.site.source.stack[::-1] if self.site.source else ()


class Placed:
    """An item that has a `source`."""

    source: Source | None

    @property
    def stack(self) -> tuple[Source, ...]:
        """The frames of your code that lead to it, outermost first. The last is its `source`."""
        return self.source.stack[::-1] if self.source else ()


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
        return _amount(self.figures)

    @property
    def reason(self) -> str:
        return self.figures[0].reason

    @property
    def kinds(self) -> list[Kind]:
        alike = sorted(map_reduce(self.figures, lambda figure: figure.what).values(), key=_amount, reverse=True)
        return [Kind(same[0], len({each.instruction if each.is_part else id(each) for each in same})) for same in alike]


@dataclass(frozen=True)
class Breakdown:
    heading: str
    spell: Callable[[float], str]
    total: float
    figures: tuple[Figure, ...]
    group_heading: str = ""
    unclaimed: str = ""  # the name of what the total has beyond the figures
    splits_modules: bool = False  # by their figures' groups

    def of(self, figures: Iterable[Figure]) -> Breakdown:
        return dataclasses.replace(self, figures=tuple(figures))

    @property
    def has_modules(self) -> bool:
        """Whether a fair part of it is in some scope."""
        scoped = (each for each in self.figures if each.site.scope not in ((), (OPTIMIZER,)))
        return _amount(scoped) > self.total / 10

    @cached_property
    def rows(self) -> list[Row]:
        """The sums by line and group, largest first. Figures with no line get rows too, so that the rows add up."""
        return _summed(self.figures, lambda figure: figure.group)

    @cached_property
    def lines(self) -> list[Row]:
        """One row for each line."""
        return _summed((figure for figure in self.figures if figure.site.source), lambda _: "")

    @cached_property
    def instructions(self) -> dict[str, float]:
        return map_reduce(self.figures, lambda figure: figure.instruction, reducefunc=_amount)

    @property
    def table(self) -> Table:
        def cells(row: Row) -> list[str]:
            kinds = row.kinds
            what = "; ".join(f"{kind.words} {kind.example}".rstrip() for kind in kinds[:2])
            if len(kinds) > 2:
                what += "; …"
            if row.reason:
                what += f". {row.reason}"
            share, group = units.share(row.amount, self.total), [row.group] if self.group_heading else []
            return [self.spell(row.amount), share, str(row.source or "no line"), *group, what]

        headings = [self.heading, "Share", "Line", *filter(None, [self.group_heading]), "What"]
        return Table(headings, list(map(cells, self.rows)))


def _amount(figures: Iterable[Figure]) -> float:
    return sum(figure.amount for figure in figures)


def _summed(figures: Iterable[Figure], group: Callable[[Figure], str]) -> list[Row]:
    ordered = sorted(figures, key=lambda figure: -figure.amount)
    together = map_reduce(ordered, lambda figure: (figure.site.source and figure.site.source.whole_line, group(figure)))
    rows = [Row(same[0].site.source, group(same[0]), tuple(same)) for same in together.values()]
    return sorted(rows, key=lambda row: -row.amount)
