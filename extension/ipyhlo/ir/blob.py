"""Text, stored once, compressed, and keyed by its content."""

from __future__ import annotations

import codecs
import hashlib
import io
import weakref
from collections.abc import Iterator
from typing import Any

import zstandard

_LONG_LITERAL = 4_096
_PIECE = 1 << 20
_SHOWN = 24  # characters of one, in the skeleton


class Blob:
    """It lives for as long as a run or the cache refers to it.

    A model's weights can be a thousand times its code, and no pass changes them. So each long literal is a blob of its
    own, which all snapshots share, and the `skeleton` has a short mark in its place.
    """

    def __init__(self, digest: str, packed: bytes, size: int, literals: tuple[tuple[int, int, Blob], ...]) -> None:
        self.digest, self.packed, self.size = digest, packed, size
        self.literals = literals  # each with the span of its mark

    @staticmethod
    def of(text: str | bytes) -> Blob:
        raw = text.encode() if isinstance(text, str) else text
        view, skeleton, literals, done = memoryview(raw), bytearray(), [], 0
        for start, end in _long_literals(raw):
            literal = _whole(view[start:end], end - start, ())
            skeleton += view[done:start]
            at = len(skeleton)
            skeleton += raw[start : start + _SHOWN] + f" … {literal.size:,} characters, {literal.digest} …".encode()
            literals.append((at, len(skeleton), literal))
            done = end
        return _whole(memoryview(skeleton + view[done:]) if literals else view, len(raw), tuple(literals))

    @property
    def skeleton(self) -> bytes:
        return zstandard.decompress(self.packed)

    @property
    def raw(self) -> bytes:
        if not self.literals:
            return self.skeleton
        whole = io.BytesIO()
        whole.writelines(self._pieces())
        return whole.getvalue()

    @property
    def text(self) -> str:
        if not self.literals:
            return self.abridged
        text = ""
        for piece in codecs.iterdecode(self._pieces(), "utf-8", "replace"):
            text += piece  # grows in place, where joining or decoding it all would hold the weights twice
        return text

    def _pieces(self) -> Iterator[bytes]:
        skeleton, done = self.skeleton, 0
        for start, end, literal in self.literals:
            yield skeleton[done:start]
            yield from zstandard.ZstdDecompressor().read_to_iter(literal.packed, write_size=_PIECE)
            done = end
        yield skeleton[done:]

    @property
    def abridged(self) -> str:
        return self.skeleton.decode(errors="replace")

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored, (self.digest, self.packed, self.size, self.literals)


_blobs: weakref.WeakValueDictionary[str, Blob] = weakref.WeakValueDictionary()


def _stored(digest: str, packed: bytes, size: int, literals: tuple[tuple[int, int, Blob], ...]) -> Blob:
    return _blobs.setdefault(digest, Blob(digest, packed, size, literals))


def _whole(data: memoryview, size: int, literals: tuple[tuple[int, int, Blob], ...]) -> Blob:
    # A skeleton that someone pastes back in must not pass for the text that it abridges.
    digest = hashlib.sha256(data).hexdigest()[:32] + ("+" if literals else "")
    # The copy drops the spare room that zstandard leaves at the end of its result.
    return _blobs.get(digest) or _stored(digest, bytes(memoryview(zstandard.compress(data, 1))), size, literals)


def _long_literals(raw: bytes) -> Iterator[tuple[int, int]]:
    """MLIR's are strings of hexadecimal digits, and HLO's are numbers in braces. `find` is far quicker than a regex."""
    is_hlo = raw.startswith(b"HloModule")
    opening = b" constant({" if is_hlo else b'"0x'
    at = 0
    while (at := raw.find(opening, at)) >= 0:
        start = at + len(opening)
        at = raw.find(b"})" if is_hlo else b'"', start)
        if at < 0:
            return
        if at - start >= _LONG_LITERAL:
            yield start, at
