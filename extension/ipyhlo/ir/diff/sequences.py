"""The longest common subsequence of two sequences of any length."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from rapidfuzz.distance import LCSseq

# Aligning takes memory in the product of the two lengths, so longer runs are aligned a window at a time.
_WINDOW = 16_384


def common_subsequence(left: Sequence[Hashable], right: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """Pairs of positions at which the two sequences agree, in order."""
    shared = set(left) & set(right)
    lefts = [i for i, item in enumerate(left) if item in shared]
    rights = [j for j, item in enumerate(right) if item in shared]
    while lefts and rights:
        blocks = LCSseq.opcodes([left[i] for i in lefts[:_WINDOW]], [right[j] for j in rights[:_WINDOW]])
        pairs: list[tuple[int, int]] = []
        for a, b, size in blocks.as_matching_blocks():
            pairs += zip(range(a, a + size), range(b, b + size))
        is_last = max(len(lefts), len(rights)) <= _WINDOW
        if not is_last:  # the end of a window is aligned without knowing what follows, so redo it with the next
            pairs = pairs[: (len(pairs) + 1) // 2]
        yield from ((lefts[i], rights[j]) for i, j in pairs)
        if is_last:
            return
        done_left, done_right = pairs[-1] if pairs else (_WINDOW, _WINDOW)
        lefts, rights = lefts[done_left + 1 :], rights[done_right + 1 :]
