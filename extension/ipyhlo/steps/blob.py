"""Content-addressed storage of text. Each distinct text is stored once, compressed."""

from __future__ import annotations

import codecs
import hashlib
import io
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import zstandard

_LONG_LITERAL = 4_096
_PIECE = 1 << 20
_SHOWN = 24  # characters of one, in the skeleton


class Blob:
    """A stored text. It lives for as long as a run or the cache refers to it.

    A model's weights can be a thousand times its code, and no pass changes them. So each long literal is a blob of its
    own, which all snapshots share, and the `skeleton` has a short mark in its place.
    """

    def __init__(self, digest: str, packed: bytes, size: int, literals: tuple[tuple[int, int, Blob], ...]) -> None:
        self.digest, self.packed, self.size = digest, packed, size
        self.literals = literals  # each with the span of its mark

    @staticmethod
    def of(text: str | bytes) -> Blob:
        raw = text.encode() if isinstance(text, str) else text
        view = memoryview(raw)
        spans = [(start, end, _whole(view[start:end], end - start, ())) for start, end in _long_literals(raw)]
        return _marked(view, [(start, end, raw[start : start + _SHOWN], literal) for start, end, literal in spans])

    @staticmethod
    def joined(own_bytes: bytes, insertions: Sequence[tuple[int, Blob]] = ()) -> Blob:
        """The blob that has these `own_bytes` and `insertions`. Raises ValueError if there can be none."""
        offsets = [at for at, _ in insertions]
        if offsets != sorted(offsets) or any(at > len(own_bytes) or each.literals for at, each in insertions):
            raise ValueError("a literal is out of place")
        heads = (zstandard.ZstdDecompressor().stream_reader(each.packed).read(_SHOWN) for _, each in insertions)
        return _marked(memoryview(own_bytes), [(at, at, head, each) for (at, each), head in zip(insertions, heads)])

    def rewritten(self, rewrite: Callable[[str], str]) -> Blob:
        """Each stretch between long literals goes through `rewrite`."""
        own, insertions = self.own_bytes, self.insertions
        edges = [0, *(at for at, _ in insertions), len(own)]
        stretches = (own[start:end].decode(errors="surrogateescape") for start, end in itertools.pairwise(edges))
        parts = [rewrite(each).encode(errors="surrogateescape") for each in stretches]
        offsets = itertools.accumulate(map(len, parts))
        return Blob.joined(b"".join(parts), [(at, literal) for at, (_, literal) in zip(offsets, insertions)])

    @property
    def own_bytes(self) -> bytes:
        """The text without its long literals."""
        skeleton = self.skeleton
        edges = [0, *(edge for start, end, _ in self.literals for edge in (start, end)), len(skeleton)]
        return b"".join(skeleton[start:end] for start, end in zip(edges[::2], edges[1::2]))

    @property
    def own_size(self) -> int:
        return self.size - sum(literal.size for _, _, literal in self.literals)

    @property
    def insertions(self) -> list[tuple[int, Blob]]:
        """Each long literal, with its offset in `own_bytes`."""
        marks = itertools.accumulate((end - start for start, end, _ in self.literals), initial=0)
        return [(start - before, literal) for (start, _, literal), before in zip(self.literals, marks)]

    @property
    def weight(self) -> int:
        return len(self.packed) + sum(len(literal.packed) for _, _, literal in self.literals)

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


class LateBlob(Blob):
    """A blob whose text is costly, and is made only if anyone reads it."""

    def __init__(self, make: Callable[[], bytes], weight: int) -> None:
        self._make: Callable[[], bytes] | None = make
        self._weight = weight

    def __getattr__(self, name: str) -> Any:
        if make := self._make:
            vars(self).update(vars(Blob.of(make())), _make=None)
        return object.__getattribute__(self, name)

    @property
    def weight(self) -> int:
        return self._weight


_blobs: weakref.WeakValueDictionary[str, Blob] = weakref.WeakValueDictionary()


def _stored(digest: str, packed: bytes, size: int, literals: tuple[tuple[int, int, Blob], ...]) -> Blob:
    return _blobs.setdefault(digest, Blob(digest, packed, size, literals))


def _marked(view: memoryview, spans: list[tuple[int, int, bytes, Blob]]) -> Blob:
    """In place of each span stands a mark, made of the literal's first bytes and its digest."""
    skeleton, literals, done, size = bytearray(), [], 0, len(view)
    for start, end, head, literal in spans:
        skeleton += view[done:start]
        at = len(skeleton)
        skeleton += head + f" … {literal.size:,} characters, {literal.digest} …".encode()
        literals.append((at, len(skeleton), literal))
        done, size = end, size + literal.size - (end - start)
    return _whole(memoryview(skeleton + view[done:]) if literals else view, size, tuple(literals))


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
