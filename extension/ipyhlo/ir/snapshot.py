"""The program at one point of the pipeline."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from ipyhlo.cache import Cache
from ipyhlo.ir import flat, hlo, jaxpr, mlir
from ipyhlo.ir.blob import Blob
from ipyhlo.ir.model import Listing

# A parsed listing is about 100 times the size of its blob, so only the few in view are kept. The limit is in lines.
_listings: Cache[Snapshot, Listing] = Cache(limit=150_000, weigh=lambda listing: len(listing.lines) + 2_000, least=3)
_parsing = threading.Lock()  # the explorer asks for a text and for its diff at once, on two threads


@dataclass(frozen=True)
class Snapshot:
    language: str  # jaxpr, mlir, hlo, llvm or asm
    blob: Blob
    located: Blob | None = None  # the same program printed with locations, where `blob` leaves them out

    @staticmethod
    def of(language: str, text: str | bytes, located: str | None = None) -> Snapshot:
        return Snapshot(language, Blob.of(text), None if located is None else Blob.of(located))

    @property
    def text(self) -> str:
        return self.blob.text

    @property
    def abridged(self) -> str:
        """The text, with a mark in place of each long literal."""
        return self.blob.abridged

    @property
    def blobs(self) -> set[Blob]:
        own = {self.blob, self.located or self.blob}
        return own | {literal for blob in own for _, _, literal in blob.literals}

    def with_locations(self) -> Snapshot:
        return Snapshot(self.language, self.located) if self.located else self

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
            return hlo.count_ops(self.blob.skeleton)
        if self.language == "mlir":
            return mlir.count_ops(self.abridged)
        if self.language != "jaxpr":
            return flat.count_ops(self.language, self.text)
        return dict(Counter(op.name for op in self.listing.ops if op.name))

    def _parse(self) -> Listing:
        located = self.located or self.blob
        if self.language == "hlo":
            return hlo.parse(self.abridged, like=_listings.latest())
        if self.language == "mlir":
            return mlir.parse(self.abridged, lambda: located.abridged)
        if self.language == "jaxpr":
            return jaxpr.parse(self.text, lambda: located.text)
        return flat.parse(self.language, self.text)
