"""IR text, stored once, compressed, and keyed by its content."""

from __future__ import annotations

import hashlib
import threading
import weakref
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import zstandard

from ipyhlo.cache import Cache
from ipyhlo.ir import flat, hlo, mlir
from ipyhlo.ir.model import Listing


class Blob:
    """Compressed text. It lives for as long as a run or the cache refers to it."""

    def __init__(self, digest: str, packed: bytes, size: int) -> None:
        self.digest, self.packed, self.size = digest, packed, size

    @staticmethod
    def of(text: str | bytes) -> Blob:
        raw = text.encode() if isinstance(text, str) else text
        digest = hashlib.sha256(raw).hexdigest()[:32]
        # The copy drops the spare room that zstandard leaves at the end of its result.
        return _blobs.get(digest) or _stored(digest, bytes(memoryview(zstandard.compress(raw, 1))), len(raw))

    @property
    def raw(self) -> bytes:
        return zstandard.decompress(self.packed)

    @property
    def text(self) -> str:
        return self.raw.decode(errors="replace")

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored, (self.digest, self.packed, self.size)


_blobs: weakref.WeakValueDictionary[str, Blob] = weakref.WeakValueDictionary()
# A parsed listing is about 100 times the size of its blob, so only the few in view are kept. The limit is in lines.
_listings: Cache[Snapshot, Listing] = Cache(limit=150_000, weigh=lambda listing: len(listing.lines) + 2_000, least=3)
_parsing = threading.Lock()  # the explorer asks for a text and for its diff at once, on two threads


def _stored(digest: str, packed: bytes, size: int) -> Blob:
    return _blobs.setdefault(digest, Blob(digest, packed, size))


@dataclass(frozen=True)
class Snapshot:
    """The program at one point of the pipeline."""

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
    def weight(self) -> int:
        return len(self.blob.packed) + (len(self.located.packed) if self.located else 0)

    def with_locations(self) -> Snapshot:
        return Snapshot(self.language, self.located) if self.located else self

    @property
    def listing(self) -> Listing:
        if listing := _listings.get(self):
            return listing
        with _parsing:
            return _listings.fetch(self, self._parse)

    @cached_property
    def op_counts(self) -> dict[str, int]:
        if self.language in ("mlir", "hlo"):
            return (mlir if self.language == "mlir" else hlo).count_ops(self.text)
        return dict(Counter(op.name for op in self.listing.ops if op.name))

    def _parse(self) -> Listing:
        located = self.located or self.blob
        if self.language == "hlo":
            return hlo.parse(self.text)
        if self.language == "mlir":
            return mlir.parse(self.text, lambda: located.text)
        return flat.parse(self.language, self.text, lambda: located.text)
