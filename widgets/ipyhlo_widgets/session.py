"""What one explorer holds: its run, those that toggles have made of it, and the texts that the browser knows of."""

from __future__ import annotations

import hashlib
import threading
import weakref

from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.ir.diff.alignment import Alignment, Counts
from ipyhlo.ir.model import Source
from ipyhlo.options.spelling import spelling
from ipyhlo.options.table import TABLE, Options
from ipyhlo.steps.cache import Cache
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo_widgets.protocol import Overrides

# A step's graph is asked for after its diff and those of the next two. Each holds two listings, so few are kept.
_alignments: Cache[tuple[Snapshot, Snapshot], Alignment] = Cache(
    100_000, weigh=lambda found: len(found.after.lines) + 5_000
)
_aligning = threading.Lock()


def identity(compilation: Compilation) -> str:
    return hashlib.sha256(repr(compilation.options).encode()).hexdigest()[:16]


def name_of(snapshot: Snapshot) -> str:
    sources = "".join(blob.digest[:8] for blob in (snapshot.located, snapshot.stacks) if blob)
    return snapshot.language[0] + snapshot.blob.digest[:12] + sources + snapshot.edition


class Session:
    def __init__(
        self, base: Compilation, compared_with: Compilation | None = None, output: str = "", code: str = ""
    ) -> None:
        self.base, self.compared_with, self.output, self.code = base, compared_with, output, code
        self._touched: Cache[tuple[str, str], list[Source]] = Cache(limit=300)  # by a step's two texts
        self._counts: Cache[tuple[str, str], Counts] = Cache(limit=2_000)
        self._compilations: Cache[str, Compilation] = Cache(limit=12)
        self._snapshots: weakref.WeakValueDictionary[str, Snapshot] = weakref.WeakValueDictionary()
        self._recent: Cache[str, Snapshot] = Cache(limit=600)

    @property
    def calling_lines(self) -> frozenset[tuple[str, int]]:
        return self.base.program.calling_lines | (self.compared_with or self.base).program.calling_lines

    def compilation(self, overrides: Overrides) -> Compilation:
        return self.under(self.base.options.updated(overrides))

    def under(self, options: Options) -> Compilation:
        if any(not TABLE[name].live for name in options.differences(self.base.options) if name in TABLE):
            raise CompileError("That option cannot change in the explorer. Edit the cell and run it again.")
        if options == self.base.options:
            return self.base
        made = self._compilations.fetch(repr(options), lambda: self.base.with_options(options))
        return self._compilations.fetch(repr(made.options), lambda: made)  # later questions have the exact spelling

    def overrides(self, compilation: Compilation) -> Overrides:
        """What gives that compilation again."""
        options, base = compilation.options, self.base.options
        removed: Overrides = {name: None for name, _ in base.xla_flags if name not in dict(options.xla_flags)}
        return removed | {name: spelling(value) for name, value in options.differences(base).items()}

    def name(self, snapshot: Snapshot) -> str:
        name = name_of(snapshot)
        self._snapshots[name] = self._recent.put(name, self._snapshots.get(name, snapshot))
        return name

    def snapshot(self, name: str) -> Snapshot:
        if (found := self._snapshots.get(name)) is None:
            raise CompileError("The kernel no longer holds this IR. Click the stage's tab to load it again.")
        return found

    def alignment(self, before: str, after: str) -> Alignment:
        old, new = self.snapshot(before), self.snapshot(after)
        with _aligning:
            found = _alignments.fetch((old, new), lambda: Alignment(old.listing, new.listing))
        self._counts.put((before, after), found.counts)
        return found

    def has_counted(self, before: str, after: str) -> bool:
        return self._counts.get((before, after)) is not None

    def counts(self, before: str, after: str) -> Counts:
        return self._counts.fetch((before, after), lambda: self.in_passing(before, after).counts)

    def touched(self, before: str, after: str, found: Alignment | None = None) -> list[Source]:
        """`found` is the step's alignment, if that is at hand."""
        return self._touched.fetch((before, after), lambda: (found or self.in_passing(before, after)).sources())

    def in_passing(self, before: str, after: str) -> Alignment:
        """For work that goes through every step, and must not push the one in view out of the cache."""
        old, new = self.snapshot(before), self.snapshot(after)
        found = _alignments.get((old, new)) or Alignment(old.listing, new.listing)
        self._counts.put((before, after), found.counts)
        return found
