"""How a report stores its answers. frontend/kernel/archive.ts reads them.

One step's text is mostly the last one's, so the answers, as JSON, are compressed together with Zstandard. They are cut
into chunks, so that the page unpacks only the steps near the one in view. A diff's line numbers are stored as
differences, which stay the same when a pass shifts the lines.
"""

from __future__ import annotations

import base64
import operator
from collections.abc import Callable
from typing import Any, cast

import msgspec
import zstandard

from ipyhlo_widgets import protocol

_CHUNK_BYTES = 24 << 20
_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(6, window_log=23, enable_ldm=True, threads=1)


class Archive:
    def __init__(self, reworded: Callable[[str], str] | None = None) -> None:
        """`reworded` gets each answer as JSON."""
        self._reworded = reworded
        self.stored: list[protocol.Stored] = []
        self._chunks: list[str] = []
        self._begin()

    def _begin(self) -> None:
        self._compressor = zstandard.ZstdCompressor(compression_params=_PARAMETERS).compressobj()
        self._packed, self._size = bytearray(), 0

    def add(self, question: protocol.Question[Any], answer: Any) -> None:
        if self._size > _CHUNK_BYTES:
            self._end()
        data = msgspec.json.encode(_relative(answer))
        if self._reworded:
            data = self._reworded(data.decode()).encode()
        span = self._size, self._size + len(data)
        self.stored.append(protocol.Stored(cast(protocol.AnyQuestion, question), len(self._chunks), span))
        self._packed += self._compressor.compress(data)
        self._size = span[1]

    def _end(self) -> None:
        self._chunks.append(base64.b64encode(self._packed + self._compressor.flush()).decode())
        self._begin()

    def close(self) -> list[str]:
        """The chunks, in base 64."""
        self._end()
        return self._chunks


def _relative(answer: Any) -> Any:
    if isinstance(answer, protocol.Diff):
        return msgspec.structs.replace(answer, left=_steps(answer.left), right=_steps(answer.right))
    return answer


def _steps(numbers: list[int]) -> list[int]:
    return list(map(operator.sub, numbers, [0, *numbers]))
