"""The program at one point of the pipeline."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from ipyhlo.ir import jaxpr, machine_code, mlir
from ipyhlo.ir.hlo import parser
from ipyhlo.ir.model import Listing, Source
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.cache import Cache

# A parsed listing is about 100 times the size of its blob, so only the few in view are kept. The limit is in lines.
_listings: Cache[Snapshot, Listing] = Cache(limit=150_000, weigh=lambda listing: len(listing.lines) + 2_000, least=3)
_parsing = threading.Lock()  # the explorer asks for a text and for its diff at once, on two threads


@dataclass(frozen=True)
class Snapshot:
    language: str  # jaxpr, mlir, hlo, llvm, mir, asm or sass
    blob: Blob
    located: Blob | None = None  # the same program printed with locations, where `blob` leaves them out
    stacks: Blob | None = None  # each op's source, where the text has none: a jaxpr, or HLO as it was pasted
    edition: str = ""  # of the stored file that has its lines of Python, if one does

    @staticmethod
    def of(language: str, text: str | bytes, located: str | None = None) -> Snapshot:
        return Snapshot(language, Blob.of(text), None if located is None else Blob.of(located))

    @staticmethod
    def of_jaxpr(text: str, located: str, sources: Sequence[Source | None]) -> Snapshot:
        """There is a source for each equation."""
        return Snapshot("jaxpr", Blob.of(text), Blob.of(located), Snapshot.packed(sources))

    @staticmethod
    def packed(sources: Sequence[Source | None]) -> Blob:
        """Sources in the form that `stacks` holds. Each distinct object is stored once."""
        distinct = {id(source): source for source in sources}
        numbers = {key: number for number, key in enumerate(distinct)}
        return Blob.of(msgspec.json.encode((list(distinct.values()), [numbers[id(source)] for source in sources])))

    @property
    def text(self) -> str:
        return self.blob.text

    @property
    def abridged(self) -> str:
        """The text, with a mark in place of each long literal."""
        return self.blob.abridged

    @property
    def blobs(self) -> set[Blob]:
        own = {blob for blob in (self.blob, self.located, self.stacks) if blob}
        return own | {literal for blob in own for _, _, literal in blob.literals}

    def with_locations(self) -> Snapshot:
        return Snapshot(self.language, self.located, None, self.stacks, self.edition) if self.located else self

    def shown(self, debug: bool) -> Snapshot:
        return self.with_locations() if debug else self

    @property
    def listing(self) -> Listing:
        if listing := _listings.get(self):
            return listing
        with _parsing:
            return _listings.fetch(self, self._parse)

    @cached_property
    def op_counts(self) -> dict[str, int]:
        if self.language == "hlo":
            return parser.count_ops(self.blob.skeleton)
        if self.language == "mlir":
            return mlir.count_ops(self.abridged)
        if self.language != "jaxpr":
            return machine_code.count_ops(self.language, self.text)
        return dict(Counter(op.name for op in self.listing.ops if op.name))

    def _parse(self) -> Listing:
        listing = self._parse_text()
        if self.stacks and self.language == "hlo":
            listing.locate = lambda _: self._unpacked_sources()
        if self.edition:
            listing.locate = functools.partial(_in_edition, listing.locate, self.edition)
        return listing

    def _parse_text(self) -> Listing:
        located = self.located or self.blob
        if self.language == "hlo":
            return parser.parse(self.abridged, like=_listings.latest())
        if self.language == "mlir":
            return mlir.parse(self.abridged, lambda: located.abridged)
        if self.language == "jaxpr":
            return jaxpr.parse(self.text, self._unpacked_sources)
        return machine_code.parse(self.language, self.text)

    def _unpacked_sources(self) -> list[Source | None]:
        if not self.stacks:
            return []
        distinct, numbers = msgspec.json.decode(self.stacks.raw, type=tuple[list[Source | None], list[int]])
        return [distinct[number] for number in numbers]


def _in_edition(
    locate: Callable[[Listing], list[Source | None]], edition: str, listing: Listing
) -> list[Source | None]:
    sources = locate(listing)
    distinct = {id(source): source for source in sources if source}
    moved = {key: source.in_edition(edition) for key, source in distinct.items()}
    return [moved.get(id(source)) for source in sources]
