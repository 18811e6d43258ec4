"""The search for the first value in which two compilations of one program part. It takes values out of both.

That can change how they are compiled. So a look counts only if both still give their own results, and where they do
not, fewer values are taken out at a time.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from more_itertools import constrained_batches, first_true, map_reduce

from ipyhlo import activity, delta_debugging
from ipyhlo.analysis import floats
from ipyhlo.analysis.floats import Arrays
from ipyhlo.analysis.numerics import distances, noise
from ipyhlo.analysis.numerics.distances import Distance
from ipyhlo.analysis.numerics.instrumentation import Taken, Tappable, Tapped
from ipyhlo.analysis.numerics.pairing import Lone, Pair, Pairing
from ipyhlo.analysis.numerics.taps import Path, Spot
from ipyhlo.errors import CompileError
from ipyhlo.mlir import surgery

MOST_BYTES = 256 << 20  # taken out of a program at once
MOST_NARROWINGS = 24
_WHOLE_MARGIN = 4
Effect = Literal["none", "rounding", "changed"]  # of taking values out, on the programs' own results


@dataclass(frozen=True)
class Place:
    """One block in each program, during one iteration of each loop around it."""

    paths: tuple[Path, Path] = ((), ())
    loops: tuple[tuple[Spot, int], ...] = ()

    def inside(self, pair: Pair, region: int) -> Place:
        a, b = ((*path, (spot.op, region)) for path, spot in zip(self.paths, pair))
        return Place((a, b), (*self.loops, (pair[0], 0)) if pair[0].name == surgery.WHILE else self.loops)

    def at(self, iteration: int) -> Place:
        return Place(self.paths, (*self.loops[:-1], (self.loops[-1][0], iteration)))


MAIN = Place()


@dataclass(frozen=True)
class Parting:
    spots: Pair
    place: Place
    values: tuple[np.ndarray, np.ndarray]
    distance: Distance
    effect: Effect
    lone: Lone | None = None  # if the two spots are not the same op


@dataclass(frozen=True)
class _Look:
    effect: Effect
    times: tuple[int, int] = (0, 0)
    parting: Parting | None = None


class Search:
    def __init__(
        self, a: Tappable, b: Tappable, bitwise: bool, counts: Callable[[np.ndarray], bool] | None = None
    ) -> None:
        """Unless `bitwise`, values must part by more than rounding.

        With `counts`, only the last value of each expression is looked at, and only if `counts` accepts a's.
        """
        self._sides, self._bitwise, self._counts = (a, b), bitwise, counts
        self._coarsest, self._finer = noise.coarsest_of_two(a.compilation, b.compilation)
        self._looks, self._narrowings = itertools.count(1), MOST_NARROWINGS
        self.unseen: list[Spot] = []  # taking these out changes a result
        self.healed: Parting | None = None  # the first that was passed over, since it does not last
        self._pairings: dict[tuple[Path, Path], Pairing] = {}
        self.forgives_steps = True  # as when rounding tips a comparison

    def first(self, place: Place = MAIN) -> Parting | None:
        for chunk in constrained_batches(self._pairs(place), MOST_BYTES, get_len=_bytes, strict=False):
            if parting := self._first_of(place, chunk):
                return self._inside(parting) or parting
        return None

    def pairing(self, place: Place) -> Pairing:
        if place.paths not in self._pairings:
            self._pairings[place.paths] = Pairing(*(side.spots(path) for side, path in zip(self._sides, place.paths)))
        return self._pairings[place.paths]

    def _pairs(self, place: Place) -> list[Pair]:
        pairing = self.pairing(place)
        if pairing.is_poor and not place.paths[0]:
            raise CompileError(
                "These are two different programs: under half of their ops can be paired. Use results() to compare "
                "what they return, or diff() for how they differ."
            )
        if self._counts:
            return [list(run)[-1] for _, run in itertools.groupby(pairing.alike, lambda pair: pair[0].source)]
        return pairing.with_bridges()

    def _first_of(self, place: Place, pairs: Sequence[Pair]) -> Parting | None:
        look = self._look(place, pairs, self._tapped(place, pairs))
        if look.effect == "none" or (look.effect == "rounding" and not self._bitwise):
            return look.parting
        if len(pairs) == 1 or self._narrowings <= 0:
            self.unseen += [] if look.parting else [spot for spot, _ in pairs]
            return look.parting
        self._narrowings -= 1
        half = len(pairs) // 2
        return self._first_of(place, pairs[:half]) or self._first_of(place, pairs[half:])

    def _inside(self, parting: Parting) -> Parting | None:
        spot = parting.spots[0]
        if parting.lone:
            return None
        if spot.name == surgery.WHILE:
            place = self._first_iteration(parting.place.inside(parting.spots, 1))
            return self.first(place) if place else None
        regions = range(spot.regions if spot.name in surgery.BRANCHING else 0)
        return first_true(self.first(parting.place.inside(parting.spots, at)) for at in regions)

    def _first_iteration(self, place: Place) -> Place | None:
        """The first iteration whose carried values part, by exponential search, since a difference may heal again."""
        pairs = [pair for pair in self._pairs(place) if pair[0].is_returned]
        tapped = self._tapped(place, pairs)

        def parts(iteration: int) -> bool:
            return self._look(place.at(iteration), pairs, tapped).parting is not None

        trips, start = min(self._look(place, pairs, tapped).times), 0
        while start < trips:
            end = min(2 * start, trips - 1)
            if parts(end):
                return place.at(delta_debugging.first(range(start, end + 1), parts))
            start = end + 1
        return None

    def _tapped(self, place: Place, pairs: Sequence[Pair]) -> list[Tapped]:
        return [
            side.tapped(path, [pair[at] for pair in pairs], len(place.loops))
            for at, (side, path) in enumerate(zip(self._sides, place.paths))
        ]

    def _look(self, place: Place, pairs: Sequence[Pair], tapped: list[Tapped]) -> _Look:
        iterations = [iteration for _, iteration in place.loops]
        with activity.prefixed(f"Taking {len(pairs):,} values out of both programs, look {next(self._looks)}"):
            try:
                taken = [run(side.inputs, iterations) for run, side in zip(tapped, self._sides)]
            except CompileError:
                return _Look("changed")
            measure = _Measure(
                self._sides[self._finer].inputs,
                lambda inputs: _row(tapped[self._finer](inputs, iterations)),
                _row(taken[self._finer]),
                self._coarsest,
                self.forgives_steps,
            )
            effect, (a, b) = self._effect(taken, measure), taken

            @functools.cache
            def parting(at: int) -> Parting | None:
                values = a.values[at], b.values[at]
                distance = measure.of(len(taken[self._finer].results) + at, *values, self._bitwise)
                if distance is None:
                    return None
                return Parting(pairs[at], place, values, distance, effect, self.pairing(place).lone(pairs[at]))

            found = self._lasting(place, pairs, parting) if a.times and b.times else None
        return _Look(effect, (a.times, b.times), found)

    def _lasting(self, place: Place, pairs: Sequence[Pair], parting: Callable[[int], Parting | None]) -> Parting | None:
        """The first parting that does not heal: parted values lead from it to a result, or past all those taken out."""
        last = max((spot.op for spot, _ in pairs), default=0)
        observed = map_reduce(range(len(pairs)), lambda at: pairs[at][0])
        of_op = map_reduce(self._sides[0].spots(place.paths[0]), lambda spot: spot.op)
        healing: set[Spot] = set()
        for start in filter(None, map(parting, range(len(pairs)))):
            if self._counts and not self._counts(start.values[0]):
                continue
            waiting = [start.spots[0]]
            while waiting:
                spot = waiting.pop()
                if spot in healing or (spot in observed and not any(map(parting, observed[spot]))):
                    continue
                if spot.is_returned or spot.op > last:
                    return start
                healing.add(spot)
                waiting += (each for user in spot.users for each in of_op.get(user, ()))
            self.healed = self.healed or start
        return None

    def _effect(self, taken: list[Taken], measure: _Measure) -> Effect:
        changed = [
            (at, usual, now)
            for side, each in zip(self._sides, taken)
            for at, (usual, now) in enumerate(zip(side.results, each.results))
            if distances.distance([usual], [now]).elements
        ]
        if not changed:
            return "none"
        return "changed" if self._bitwise or any(measure.of(*each) for each in changed) else "rounding"


@dataclass
class _Measure:
    """Whether two arrays are further apart than rounding explains, by how far nudged inputs move one of a row."""

    inputs: Arrays
    run: Callable[[Arrays], Arrays]
    usual: Arrays  # the row that `run` gives for `inputs`
    coarsest: Any
    forgives_steps: bool

    @functools.cached_property
    def _nudged(self) -> list[Arrays]:
        return list(noise.nudged_outputs(self.inputs, self.run, self.coarsest))

    def of(self, at: int, a: np.ndarray, b: np.ndarray, bitwise: bool = False) -> Distance | None:
        """None if they do not part."""
        if a.dtype != b.dtype:
            narrowest = np.dtype("f" if floats.is_float(a.dtype) else "i")
            wide = max(a.dtype, b.dtype, narrowest, key=lambda each: each.itemsize)
            a, b = a.astype(wide), b.astype(wide)
        distance = distances.distance([a], [b], distances.Rounding(self.coarsest))
        if bitwise or distance.verdict != "different":
            return distance if bitwise and distance.elements else None
        if at >= len(self.usual) or self.usual[at].shape != a.shape:
            return distance
        usual, nudged = self.usual[at].astype(a.dtype), [each[at].astype(a.dtype) for each in self._nudged]
        usual_gap = max((_gap(usual, each) for each in nudged), default=0)
        if self.forgives_steps and _gap(a, b) <= _WHOLE_MARGIN * usual_gap < np.inf:
            return None  # a few comparisons that rounding tips make single elements far apart, but not the whole
        largest = max(map(distances.largest_finite, self.inputs), default=0.0)
        rounding = distances.Rounding(self.coarsest, largest, [usual], lambda: [[each] for each in nudged])
        distance = distances.distance([a], [b], rounding)
        return distance if distance.verdict == "different" else None


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    """The Euclidean distance between two arrays. It is infinite if a NaN or an infinity is in only one."""
    differs = distances.differs(a, b)
    if not floats.is_float(a.dtype):
        return float(np.sqrt(np.count_nonzero(differs)))
    wide = np.complex128 if np.iscomplexobj(a) else np.float64
    with np.errstate(all="ignore"):
        gap = np.linalg.norm(a[differs].astype(wide) - b[differs].astype(wide))
    return float(np.nan_to_num(gap, nan=np.inf, posinf=np.inf))


def _row(taken: Taken) -> Arrays:
    return [*taken.results, *taken.values]


def _bytes(pair: Pair) -> int:
    return max(spot.bytes for spot in pair)
