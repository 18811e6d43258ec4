"""A least-recently-used cache with a limit on the total weight of its values."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    def __init__(self, limit: int, weigh: Callable[[V], int] = lambda _: 1, least: int = 1) -> None:
        """The `least` most recent values stay whatever they weigh."""
        self._limit, self._weigh, self._least = limit, weigh, least
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def latest(self) -> V | None:
        with self._lock:
            return next(reversed(self._entries.values()), (None,))[0]

    def put(self, key: K, value: V) -> V:
        weight = self._weigh(value)
        with self._lock:
            self._weight += weight - self._entries.pop(key, (value, 0))[1]
            self._entries[key] = (value, weight)
            while self._weight > self._limit and len(self._entries) > self._least:
                self._weight -= self._entries.popitem(last=False)[1][1]
        return value

    def fetch(self, key: K, compute: Callable[[], V]) -> V:
        found = self.get(key)
        return self.put(key, compute()) if found is None else found

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._weight = 0
