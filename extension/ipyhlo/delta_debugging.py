"""The two searches behind blame, findings and reduction: delta debugging for a small subset, and bisection."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def fewest(items: Sequence[T], suffices: Callable[[list[T]], object]) -> list[T]:
    """Drop blocks, the later ones first, and halve a block that cannot go. All the items together must suffice.

    Keeping k of n takes at most about 2k·log2(n/k) tests. The last one that passed is of the result.
    """
    kept = dict(enumerate(items))

    def drop(block: range, is_known_to_matter: bool = False) -> bool:
        if not is_known_to_matter and suffices([item for at, item in kept.items() if at not in block]):
            for at in block:
                del kept[at]
            return True
        if len(block) > 1:
            half = len(block) // 2
            drop(block[:half], is_known_to_matter=drop(block[half:]))
        return False

    if items:
        drop(range(len(items)))
    return list(kept.values())


def first(items: Sequence[T], holds: Callable[[T], object]) -> T:
    """By bisection, given that it holds from some item on, and for the last. The first is the likeliest."""
    if len(items) == 1 or holds(items[0]):
        return items[0]
    return items[bisect.bisect_left(items, True, 1, len(items) - 1, key=lambda item: bool(holds(item)))]
