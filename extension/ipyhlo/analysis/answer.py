"""The base class of results. A result prints as a summary and a table: text in a terminal, HTML in a notebook."""

from __future__ import annotations

import re
from dataclasses import dataclass
from html import escape
from typing import Any

from ipyhlo.escaping import harmless, printable

_ROWS_IN_TEXT, _ROWS_IN_HTML = 8, 20
_WIDEST_CELL = 64  # but for the last of a row
_CELL = 'style="text-align:left;vertical-align:top;padding:.15em .6em"'


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]

    def as_text(self) -> str:
        if not self.rows:
            return ""
        rows = [[*map(_clipped, row[:-1]), row[-1]] for row in (self.headings, *self.rows[:_ROWS_IN_TEXT])]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, *filter(None, [self._rest(_ROWS_IN_TEXT)])])

    def as_html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag} {_CELL}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in self.rows[:_ROWS_IN_HTML])
        table = f'<table style="margin:.4em 0;table-layout:auto">{row("th", self.headings)}{body}</table>'
        return table + self._rest(_ROWS_IN_HTML) if self.rows else ""

    def _rest(self, shown: int) -> str:
        return f"… and {len(self.rows) - shown:,} more" if len(self.rows) > shown else ""


def _clipped(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 1]}…"


class Answer:
    def __post_init__(self) -> None:
        """Escape the summary of a dataclass that has it as a field."""
        if "summary" in vars(self):
            vars(self)["summary"] = harmless(self.summary)

    @property
    def summary(self) -> str:
        """The answer in a few sentences."""
        raise NotImplementedError

    def _table(self) -> Table:
        return Table([], [])

    @printable
    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self._table().as_text()]))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """Without this, IPython prints an answer that is a list as it does any list."""
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The summary and its table as HTML, which is what a notebook shows."""
        # The classes keep MathJax away from dollar signs in users' names.
        summary = re.sub("`([^`]+)`", r"<code>\1</code>", escape(self.summary))
        return f'<div class="tex2jax_ignore mathjax_ignore"><div>{summary}</div>{self._table().as_html()}</div>'
