"""Sequence alignment of two programs' blocks: which values stand for each other, and which ops only one has."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator

from ipyhlo.analysis import floats
from ipyhlo.analysis.numerics.taps import ARGUMENT, Spot
from ipyhlo.ir.traversal import breadth_first

Pair = tuple[Spot, Spot]
Lone = tuple[Spot | None, Spot | None]  # an op that only a has, and one that only b has
_INERT = ("stablehlo.constant", "stablehlo.iota", "stablehlo.broadcast_in_dim", "sdy.sharding_constraint")
_RESHAPING = ("stablehlo.convert", "stablehlo.reshape")


class Pairing:
    """Ops pair by line and kind, and those between such pairs by kind and order."""

    def __init__(self, a: list[Spot], b: list[Spot]) -> None:
        self._places = [{(spot.op, spot.result): spot for spot in side} for side in (a, b)]
        self._returned = [{at: spot for spot in side for at in spot.returned_as} for side in (a, b)]
        ours, theirs = ([spot for spot in side if _computes(spot)] for side in (a, b))
        self.alike: list[Pair] = []
        by_line = 0
        for is_same_line, xs, ys in _stretches(ours, theirs, lambda spot: (spot.source, _kind(spot))):
            if is_same_line:
                by_line += len(xs)
            for is_alike, *parts in _stretches(xs, ys, _kind):
                if is_alike:
                    self.alike += zip(*parts)
        fewer = min(len(ours), len(theirs))
        self.is_by_order = 2 * by_line < fewer
        self.is_poor = 2 * len(self.alike) < fewer - 1
        self._known = set(self.alike)
        self._lone = [set(side) - {pair[at] for pair in self.alike} for at, side in enumerate((ours, theirs))]

    def with_bridges(self) -> list[Pair]:
        """Also the unlike values that two paired ops read, or that the blocks return. There, unpaired ops show."""
        found: list[Pair] = []
        for a, b in self.alike:
            found += [*(pair for pair in self._unlike_operands((a, b)) if any(self._first_lone(pair))), (a, b)]
        ours, theirs = self._returned
        ends = self._bridges((spot, theirs.get(at)) for at, spot in sorted(ours.items()))
        return list(dict.fromkeys([*found, *(pair for pair in ends if not _are_one_argument(*pair))]))

    def _unlike_operands(self, pair: Pair) -> Iterator[Pair]:
        read = ([places.get(at) if at else None for at in spot.operands] for places, spot in zip(self._places, pair))
        return self._bridges(zip(*read))

    def _bridges(self, pairs: Iterable[tuple[Spot | None, ...]]) -> Iterator[Pair]:
        return ((a, b) for a, b in pairs if a and b and a.shape == b.shape and (a, b) not in self._known)

    def reads_others(self, pair: Pair) -> bool:
        """Whether two ops of one kind read different values, though no unpaired op makes those."""
        unlike = (each for each in self._unlike_operands(pair) if not _are_one_argument(*each))
        return any(not any(self._first_lone(each)) and not {each[0].name, each[1].name} <= {*_INERT} for each in unlike)

    def lone(self, pair: Pair) -> Lone | None:
        """The first unpaired ops on the way to a bridge. None for two ops that are alike."""
        return None if pair in self._known else self._first_lone(pair)

    @property
    def first_lone(self) -> Lone:
        a, b = map(_first, self._lone)
        return a, b

    def _first_lone(self, pair: Pair) -> Lone:
        a, b = (_first(self._lone_before(side, spot)) for side, spot in enumerate(pair))
        return a, b

    def _lone_before(self, side: int, end: Spot) -> set[Spot]:
        places, lone = self._places[side], self._lone[side]

        def operands(spot: Spot) -> list[Spot]:
            return [places[at] for at in spot.operands if at in places] if spot in lone or spot.name in _INERT else []

        return lone.intersection(breadth_first([end], operands))


def _computes(spot: Spot) -> bool:
    return spot.op != ARGUMENT and (spot.is_returned or spot.name not in _INERT)


def _are_one_argument(a: Spot, b: Spot) -> bool:
    return a.op == b.op == ARGUMENT and a.result == b.result


def _first(spots: set[Spot]) -> Spot | None:
    """A cast or a reshape is seldom what the user changed."""
    return min(spots, key=lambda spot: (spot.name in _RESHAPING, spot.op), default=None)


def _kind(spot: Spot) -> tuple[object, ...]:
    return spot.name, spot.shape, floats.is_float(spot.dtype), spot.regions


def _stretches(
    a: list[Spot], b: list[Spot], key: Callable[[Spot], object]
) -> list[tuple[bool, list[Spot], list[Spot]]]:
    """Both in order, cut into runs that match and what lies between."""
    ours, theirs = list(map(key, a)), list(map(key, b))
    if ours == theirs:
        return [(True, a, b)]
    edits = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [(tag == "equal", a[start:end], b[first:last]) for tag, start, end, first, last in edits]
