"""The base class of results. Each is told in one shape: a short sentence, tables, what to do, and then the method."""

from __future__ import annotations

import dataclasses
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from ipyhlo.analysis import units
from ipyhlo.escaping import printable

_ROWS_IN_TEXT, _ROWS_IN_HTML = 12, 20
_WIDEST_CELL = 64  # but for the last of a row
_METHOD_IN_TEXT = 150
_CELL = 'style="text-align:left;vertical-align:top;padding:.15em .6em;white-space:pre-wrap"'
WHAT_TO_DO, METHOD = "What to do", "Method"


@dataclass(frozen=True)
class Table:
    """With no headings, the first cell of each row is its label."""

    headings: list[str]
    rows: list[list[str]]

    def as_text(self) -> str:
        shown = [*filter(None, [self.headings]), *self.rows[:_ROWS_IN_TEXT]]
        rows = [[*(units.clipped(cell, _WIDEST_CELL) for cell in row[:-1]), row[-1]] for row in shown]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *filter(None, [self._rest(_ROWS_IN_TEXT)])])

    def as_html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag} {_CELL}>{_in_html(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = row("th", self.headings) + "".join(row("td", cells) for cells in self.rows[:_ROWS_IN_HTML])
        return f'<table style="margin:.4em 0;table-layout:auto">{body}</table>{self._rest(_ROWS_IN_HTML)}'

    def _rest(self, shown: int) -> str:
        return f"… and {len(self.rows) - shown:,} more" if len(self.rows) > shown else ""


def _in_html(prose: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", escape(prose))


class Fact(NamedTuple):
    label: str
    sentence: str


@dataclass(frozen=True)
class Telling:
    """The words of an answer."""

    headline: str  # one short sentence
    facts: tuple[Fact, ...] = ()  # shown as a table
    advice: str = ""
    method: tuple[str, ...] = ()  # how it came about and how far it holds, with what matters most first
    details: tuple[str, ...] = ()  # what its tables show, in sentences

    @property
    @printable
    def prose(self) -> str:
        facts = (each.sentence for each in self.facts)
        return _joined([self.headline, *facts, *self.details, *self.method, self.advice])

    @property
    def folded(self) -> str:
        return _joined([*self.method, *self.details])

    def under(self, headline: str) -> Telling:
        """The same, as the reason for another answer."""
        return dataclasses.replace(self, headline=headline, facts=(Fact("Compiled", self.headline), *self.facts))


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


@printable
def as_text(told: Telling, tables: Iterable[Table]) -> str:
    shown = [table.as_text() for table in (*tables, Table([], list(map(list, told.facts)))) if table.rows]
    ending = [f"{WHAT_TO_DO}: {told.advice}"] if told.advice else []
    if method := _joined(told.method):
        ending.append(f"{METHOD}: {textwrap.shorten(method, _METHOD_IN_TEXT, placeholder=' … (its summary has more)')}")
    return "\n\n".join(filter(None, [told.headline, *shown, "\n".join(ending)]))


@printable
def as_html(told: Telling, tables: Iterable[Table]) -> str:
    parts = [f"<div><b>{_in_html(told.headline)}</b></div>"]
    parts += [table.as_html() for table in (*tables, Table([], list(map(list, told.facts)))) if table.rows]
    if told.advice:
        parts.append(f"<div><b>{WHAT_TO_DO}:</b> {_in_html(told.advice)}</div>")
    if told.folded:
        parts.append(f"<details><summary>{METHOD}</summary>{_in_html(told.folded)}</details>")
    # The classes keep MathJax away from dollar signs in users' names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Answer:
    if TYPE_CHECKING:  # a subclass has it as a field or as a property

        @property
        def _told(self) -> Telling: ...

    @property
    def summary(self) -> str:
        """The whole answer in sentences. The first is the answer, and the last says what to do."""
        return self._told.prose

    def _tables(self) -> list[Table]:
        return []

    def __repr__(self) -> str:
        return as_text(self._told, self._tables())

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Without this, IPython prints an answer that is a list as it does any list."""
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The answer and its tables as HTML, which is what a notebook shows."""
        return as_html(self._told, self._tables())


def telling_of(answer: Answer) -> Telling:
    """For the explorer, which draws tables of its own. It is no part of an answer's interface."""
    return answer._told  # noqa: SLF001
