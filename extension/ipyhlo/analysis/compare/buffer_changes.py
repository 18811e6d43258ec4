"""The diff of two runs' peak memory: which buffers appeared, and which went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ipyhlo.analysis import units
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.memory.buffers import Buffer, Kind
from ipyhlo.analysis.memory.peak_memory import Memory
from ipyhlo.compilation import Compilation
from ipyhlo.ir.model import Source
from ipyhlo.stages.hlo import HLO

_MOST_TOLD = 3


@dataclass(frozen=True)
class BufferChange:
    """Buffers of one sort, of which two compared runs hold different numbers at their peaks.

    `type`, `kind`, `source`: what they have in common, as in a Buffer.
    `bytes`: the size of one of them.
    `counts`: how many are live at the peak of a, and at that of b.
    """

    type: str
    kind: Kind
    source: Source | None
    bytes: int
    counts: tuple[int, int]

    @property
    def gained_bytes(self) -> int:
        """How many more bytes they take in b than in a. Negative if b has fewer."""
        return self.bytes * (self.counts[1] - self.counts[0])


def are_known(a: Compilation, b: Compilation) -> bool:
    return all(c.stage(HLO).final and c.stage(HLO).buffers for c in (a, b))


def between(a: Memory, b: Memory) -> list[BufferChange]:
    """The largest first. A line is known by its text, since two cells hold one function at different places."""

    def key(buffer: Buffer) -> tuple[object, ...]:
        source = None if buffer.kind == "argument" else buffer.source
        return buffer.type, buffer.kind, buffer.bytes, source and (source.text or source.whole_line)

    examples = {key(buffer): buffer for buffer in (*a.buffers, *b.buffers)}
    old, new = (Counter(map(key, each.buffers)) for each in (a, b))
    net: Counter[tuple[object, ...]] = Counter()
    for each in examples:
        net[each[:3]] += new[each] - old[each]
    changes = [
        BufferChange(buffer.type, buffer.kind, buffer.source, buffer.bytes, (old[each], new[each]))
        for each, buffer in examples.items()
        if old[each] != new[each] and net[each[:3]]  # otherwise they have only moved to another line
    ]
    return sorted(changes, key=lambda change: -abs(change.gained_bytes))


def temporaries(a: Compilation, b: Compilation) -> Iterator[str]:
    first, second = (c.stage(HLO).cost.temporary_bytes for c in (a, b))
    if first is not None and second is not None and first != second:
        yield f"Temporary memory is {units.size(first)} in a and {units.size(second)} in b."


def sentences(first: Compilation, second: Compilation) -> Iterator[str]:
    if not are_known(first, second):
        return
    a, b = peak_memory.memory(first), peak_memory.memory(second)
    changes = [each for each in between(a, b) if abs(each.gained_bytes) >= max(a.peak_bytes, b.peak_bytes) / 100]
    if units.size(a.peak_bytes) == units.size(b.peak_bytes) and not changes:
        return
    yield f"The peak is {units.size(a.peak_bytes)} in a and {units.size(b.peak_bytes)} in b."
    for verb, sign in (("Gone from", -1), ("New in", 1)):
        if told := [_in_words(each) for each in changes if each.gained_bytes * sign > 0]:
            rest = f"; and {len(told) - _MOST_TOLD} more" if len(told) > _MOST_TOLD else ""
            yield f"{verb} b: {'; '.join(told[:_MOST_TOLD])}{rest}."
    old, new = (peak_memory.total(buffer for buffer in each.buffers if buffer.is_donated) for each in (a, b))
    if old != new:
        yield f"Outputs reuse {units.size(old)} of donated arguments in a, and {units.size(new)} in b."


def _in_words(change: BufferChange) -> str:
    number = abs(change.counts[1] - change.counts[0])
    where = f" from {units.line(change.source)}" if change.source and change.kind != "argument" else ""
    what = f"{number} of {change.type}" if number > 1 else change.type
    return f"{what}{where} ({units.size(abs(change.gained_bytes))}, {change.kind})"
