"""The two searches behind blame, findings and reduction: delta debugging for a small subset, and bisection."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def fewest(items: Sequence[T], suffices: Callable[[list[T]], object]) -> list[T]:
    """A small subset that suffices, by delta debugging. All the items together must suffice.

    It drops blocks, the later ones first, and halves a block that cannot go. Keeping k of n takes at most about
    2k·log2(n/k) tests. The last test that passed was of the result.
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
    """The first item for which it holds, by bisection. It must hold for all later ones. Item 0 is the likeliest."""
    if len(items) == 1 or holds(items[0]):
        return items[0]
    return items[bisect.bisect_left(items, True, 1, len(items) - 1, key=lambda item: bool(holds(item)))]
