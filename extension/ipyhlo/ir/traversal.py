"""Walk a graph that is given by a function from a node to its successors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def breadth_first(starts: Iterable[N], successors: Callable[[N], Iterable[N]]) -> Iterator[N]:
    """Each node that can be reached, once, with the starts first. It looks no further than it is asked to."""
    waiting = list(dict.fromkeys(starts))
    seen = set(waiting)
    for node in waiting:
        yield node
        for successor in successors(node):
            if successor not in seen:
                seen.add(successor)
                waiting.append(successor)
