"""Diff, the public view of an alignment."""

from __future__ import annotations

from ipyhlo.escaping import printable
from ipyhlo.ir.diff.alignment import Alignment
from ipyhlo.ir.hlo.parser import METADATA
from ipyhlo.ir.model import Listing


class Diff:
    """What `step.diff()` returns. Print it for the changed lines. Renamed values and metadata are no change.

    `added`, `removed`, `modified`: the number of such ops.
    `moved`: the number of ops that went as they were into another fusion, function or loop. Order counts only between
        two schedules of the same ops.
    """

    def __init__(self, before: Listing, after: Listing) -> None:
        self._alignment = Alignment(before, after)
        self.added, self.removed, self.modified, self.moved = self._alignment.counts

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.modified or self.moved)

    def __repr__(self) -> str:
        moved = f", moved={self.moved}" if self.moved else ""
        return f"Diff(added={self.added}, removed={self.removed}, modified={self.modified}{moved})"

    @printable
    def __str__(self) -> str:
        """The changed lines, without metadata, each after `-` or `+`, or if it moved, `<` and `>`."""
        rows, lines = self._alignment.rows, []
        for kind, before, after in zip(rows.kinds, rows.before, rows.after):
            if kind in "-~<":
                lines.append(f"{kind.replace('~', '-')} {self._alignment.before.lines[before]}")
            if kind in "+~>":
                lines.append(f"{kind.replace('~', '+')} {self._alignment.after.lines[after]}")
        return "\n".join(METADATA.sub("", line) for line in lines)
