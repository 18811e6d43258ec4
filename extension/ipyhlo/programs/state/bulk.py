"""A shallow copy of a large collection and of those inside it, made and checked with no Python step for each entry."""

from __future__ import annotations

import collections
import gc
import itertools
import operator
from collections.abc import Container
from typing import Any

import jax
import numpy as np

_BASES = (collections.OrderedDict, dict, list, collections.deque, set, tuple)
_PLAIN = frozenset({dict, list, set, tuple})
_INERT = (type(None), int, float, complex, str, bytes, np.ndarray, np.generic)  # nothing can be written into these


def base_of(kind: type) -> Any:
    """The built-in collection that it is a kind of, or None."""
    return next((base for base in _BASES if issubclass(kind, base)), None)


class Copy:
    def __init__(self, root: Any, known: Container[int]) -> None:
        """`known` has the ids of the objects that are guarded already."""
        self._root, self._held = root, _entries(root)
        self._inner: list[Any] = []
        self.others: list[Any] = []  # the objects in it that are no plain collections
        level, seen = self._held, {id(root)}
        while level:
            kinds = {kind for kind in set(map(type, level)) if not issubclass(kind, _INERT)}
            kinds -= {kind for kind in kinds if issubclass(kind, jax.Array) and not issubclass(kind, jax.core.Tracer)}
            fresh = {id(each): each for each in level if type(each) in kinds} if kinds else {}
            parts = [each for key, each in fresh.items() if key not in seen and key not in known]
            seen.update(fresh)
            self.others += [each for each in parts if type(each) not in _PLAIN]
            self._inner += [each for each in parts if type(each) in _PLAIN and type(each) is not tuple]
            level = gc.get_referents(*(each for each in parts if type(each) in _PLAIN))
        self._copies = [each.copy() for each in self._inner]

    def _changed(self) -> list[tuple[Any, list[Any]]]:
        """Each collection that was written to, with the entries that it had."""
        found = [] if _are_same(_entries(self._root), self._held) else [(self._root, self._held)]
        if _are_same(gc.get_referents(*self._inner), gc.get_referents(*self._copies)):
            return found
        pairs = ((each, _entries(copy)) for each, copy in zip(self._inner, self._copies))
        return found + [(each, held) for each, held in pairs if not _are_same(_entries(each), held)]

    def fresh(self) -> list[Any]:
        """What has been written since."""
        found = []
        for collection, held in self._changed():
            old = set(map(id, held))
            found += [each for each in _entries(collection) if id(each) not in old]
        return found

    def restore(self) -> None:
        for collection, held in self._changed():
            refill(collection, held)


def refill(collection: Any, entries: list[Any]) -> None:
    """Replace all that it holds. A dict's entries are its keys and values in turn."""
    base = base_of(type(collection))
    base.clear(collection)
    if issubclass(base, dict):
        for key, value in zip(entries[::2], entries[1::2]):
            base.__setitem__(collection, key, value)
    else:
        (base.update if base is set else base.extend)(collection, entries)


def _entries(collection: Any) -> list[Any]:
    """Of a dict, keys and values in turn. The base class reads them, since a subclass may be lazy or watchful."""
    base = base_of(type(collection))
    if issubclass(base, dict):
        return list(itertools.chain.from_iterable(base.items(collection)))
    return list(base.__iter__(collection))


def _are_same(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))
