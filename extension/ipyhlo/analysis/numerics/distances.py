"""How far apart two results are, and whether rounding explains it.

Each element is judged alone. Rounding loses at most the last third of its digits, unless it is what is left after
larger terms cancelled. No rule about sizes can tell that from a wrong element, so we measure it: one program runs
again on inputs that are nudged in their last digit, and an element may differ by a few times as much as that moves it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ipyhlo.analysis.floats import Arrays, is_float
from ipyhlo.analysis.units import counted
from ipyhlo.escaping import printable

_NOISE_MARGIN = 16
_MOST_ULPS_TOLD = 999


@dataclass(frozen=True)
class Distance:
    """How far one result is from another, bit for bit and with all NaNs equal.

    `total`, `elements`: how many elements there are, and how many differ.
    `beyond_rounding`: how many differ by more than rounding.
    `gap`, `scale`: the widest gap among finite elements, and the largest value of the output that it is in.
    `ulps`: the widest in units in the last place. Near zero, a tiny gap is very many of those.
    `signed_zeros`: how many differ only as 0.0 does from -0.0.
    `nans_gained`, `nans_lost`: NaNs that only the second result has, and only the first.
    `mismatch`: why the two cannot be compared element by element, if they cannot.
    `unknown`: set if one of them did not end in time, which says nothing about its numbers.
    """

    total: int = 0
    elements: int = 0
    ulps: int = 0
    nans_gained: int = 0
    nans_lost: int = 0
    beyond_rounding: int = 0
    mismatch: str = ""
    unknown: str = ""
    gap: float = 0.0
    scale: float = 0.0
    signed_zeros: int = 0

    @property
    def verdict(self) -> str:
        """One of "identical", "rounding only", "different", and after a timeout, "unknown"."""
        if self.unknown:
            return "unknown"
        if self.mismatch or self.beyond_rounding:
            return "different"
        return "rounding only" if self.elements else "identical"

    @printable
    def __str__(self) -> str:
        return f"{self.verdict}: {extent(self)}"


def extent(found: Distance) -> str:
    """How much differs, in the words that follow the verdict."""
    if found.unknown or found.mismatch or not found.elements:
        return found.unknown or found.mismatch or "all elements agree, bit for bit"
    if found.signed_zeros == found.elements:
        return f"the numbers are equal, but in {found.elements:,} of {found.total:,} elements a zero has the other sign"
    text = f"{found.elements:,} of {counted(found.total, 'element')} {'differs' if found.elements == 1 else 'differ'}"
    if 0 < found.beyond_rounding < found.elements:
        text += f" ({found.beyond_rounding:,} by more than rounding)"
    if found.gap:
        ulps = f" ({found.ulps} ulp)" if 0 < found.ulps <= _MOST_ULPS_TOLD else ""
        text += f", by at most {found.gap:.2g}{ulps} among values of up to {found.scale:.3g}"
    for number, change in ((found.nans_gained, "gained"), (found.nans_lost, "lost")):
        if number:
            text += f", with {counted(number, 'NaN')} {change}"
    return text


@dataclass(frozen=True)
class Rounding:
    """What is known about how one of the two programs rounds."""

    coarsest: Any = np.float64  # the narrowest float that it computes in
    largest_input: float = 0.0
    outputs: Arrays = ()
    nudged: Callable[[], Iterable[Arrays]] = tuple  # its outputs on nudged inputs; taken only while they help


def distance(first: Arrays, second: Arrays, rounding: Rounding | None = None) -> Distance:
    if [(a.shape, a.dtype) for a in first] != [(b.shape, b.dtype) for b in second]:
        return Distance(mismatch="the outputs have other shapes or dtypes")
    rounding = rounding or Rounding()
    with np.errstate(all="ignore"):
        pairs = [_Floats(a, b, rounding.coarsest) if is_float(a.dtype) else _Exact(a, b) for a, b in zip(first, second)]
        if any(pair.is_in_doubt for pair in pairs):
            scale = max(rounding.largest_input, *map(largest_finite, first))
            for outputs in rounding.nudged():
                for pair, usual, output in zip(pairs, rounding.outputs, outputs):
                    pair.observe(usual, output, scale)
                if not any(pair.is_in_doubt for pair in pairs):
                    break
        parts = [pair.distance() for pair in pairs]
    counts = ("total", "elements", "nans_gained", "nans_lost", "beyond_rounding", "signed_zeros")
    totals: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in counts}
    gaps = [(part.gap, max(map(_largest, arrays))) for part, *arrays in zip(parts, first, second) if part.gap]
    gap, scale = max(gaps, key=lambda each: each[0] / each[1], default=(0.0, 0.0))
    return Distance(ulps=max((part.ulps for part in parts), default=0), gap=gap, scale=scale, **totals)


def _largest(array: np.ndarray) -> float:
    return largest_finite(array if is_float(array.dtype) else array.astype(np.float64))


def differs(a: np.ndarray, b: np.ndarray) -> Any:
    """Which elements differ in value, with all NaNs equal."""
    return (a != b) & ((a == a) | (b == b))


def largest_finite(array: np.ndarray) -> float:
    if not is_float(array.dtype):
        return 0.0
    sizes = np.abs(array)
    return float(sizes[np.isfinite(sizes)].max(initial=0))


class _Exact:
    """Integers and booleans. One that hangs on a float, as an argmax does, may be tipped either way by rounding."""

    def __init__(self, a: np.ndarray, b: np.ndarray) -> None:
        self._size, self._at = a.size, np.flatnonzero(a != b)
        self._both = np.ravel(a)[self._at], np.ravel(b)[self._at]
        self._unexplained = np.ones(len(self._at), bool)

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._unexplained.any())

    def observe(self, usual: np.ndarray, nudged: np.ndarray, scale: float) -> None:
        before, after = np.ravel(usual)[self._at], np.ravel(nudged)[self._at]
        self._unexplained &= (after == before) | ((after != self._both[0]) & (after != self._both[1]))

    def distance(self) -> Distance:
        gap = float(np.abs(np.subtract(*(each.astype(np.float64) for each in self._both))).max(initial=0))
        return Distance(self._size, len(self._at), beyond_rounding=int(self._unexplained.sum()), gap=gap)


class _Floats:
    """Only the numbers that differ are kept. A complex element is two numbers."""

    def __init__(self, a: np.ndarray, b: np.ndarray, coarsest: Any) -> None:
        self._size, self._parts = a.size, 2 if np.iscomplexobj(a) else 1
        a, b = _numbers(a), _numbers(b)
        bits_a, bits_b = (v.view(f"u{v.itemsize}") for v in (a, b))
        self._at = np.flatnonzero((bits_a != bits_b) & ~(np.isnan(a) & np.isnan(b)))
        self._x, self._y = x, y = a[self._at].astype(np.float64), b[self._at].astype(np.float64)
        self._finite = np.isfinite(x) & np.isfinite(y)
        self._error = np.abs(x - y)

        own = jnp.finfo(a.dtype)
        unsigned = np.uint64((1 << (own.bits - 1)) - 1)
        magnitudes = [bits[self._at].astype(np.uint64) & unsigned for bits in (bits_a, bits_b)]
        low, high = np.minimum(*magnitudes), np.maximum(*magnitudes)
        self._ulps = np.where(np.signbit(x) == np.signbit(y), high - low, high + low)

        rounded = min(own, jnp.finfo(coarsest), key=lambda info: info.nmant)
        self._eps = float(rounded.eps)
        is_near = self._ulps <= 2.0 ** (rounded.nmant / 3 + own.nmant - rounded.nmant)
        is_flushed = self._error < 2 * float(own.tiny)  # XLA takes a subnormal number for zero
        self._suspect = self._finite & ~is_near & ~is_flushed
        self._noise = np.zeros(len(self._at))
        self._was_nudged = False

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._beyond_noise().any())

    def observe(self, usual: np.ndarray, nudged: np.ndarray, scale: float) -> None:
        moved = np.abs(np.subtract(*(_numbers(v)[self._at].astype(np.float64) for v in (nudged, usual))))
        is_a_step = ~(moved <= max(1e-3, 4 * self._eps) * scale)  # the nudge tipped a comparison or a floor
        self._noise = np.maximum(self._noise, np.where(is_a_step, 0, moved))
        self._was_nudged = True

    def _beyond_noise(self) -> np.ndarray:
        """A few runs can miss one element's noise, so it may also have that of the typical suspect."""
        typical = _lower_median(self._noise[self._suspect])
        return self._suspect & (self._error > _NOISE_MARGIN * np.maximum(self._noise, typical))

    def _is_like_its_neighbours(self, beyond: np.ndarray) -> np.ndarray:
        """No nudge moves what is made from keys and constants. There, the many others that differ give the scale."""
        unmoved = self._finite & (self._noise == 0)
        if np.count_nonzero(beyond & unmoved) * 4 >= np.count_nonzero(unmoved):
            return np.zeros_like(beyond)
        allowed = np.full(len(beyond), _NOISE_MARGIN * self._eps * _lower_median(np.abs(self._x[unmoved])))
        if self._was_nudged:  # so it may just be absorbed in a large term, and must at least keep its first digit
            allowed = np.minimum(allowed, np.abs(self._x) / 10)
        return unmoved & (self._error <= allowed)

    def distance(self) -> Distance:
        x, y = self._x, self._y
        beyond = self._beyond_noise()
        beyond &= ~self._is_like_its_neighbours(beyond)
        return Distance(
            self._size,
            self._elements(np.ones(len(x), bool)),
            int(self._ulps[self._finite].max(initial=0)),
            self._elements(np.isnan(y) & ~np.isnan(x)),
            self._elements(np.isnan(x) & ~np.isnan(y)),
            self._elements(beyond | ~self._finite),
            gap=float(self._error[self._finite].max(initial=0)),
            signed_zeros=self._elements(np.ones(len(x), bool)) - self._elements(x != y),
        )

    def _elements(self, mask: np.ndarray) -> int:
        return int(np.count_nonzero(np.diff(self._at[mask] // self._parts, prepend=-1)))


def _numbers(array: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(flat.real.dtype) if np.iscomplexobj(flat) else flat


def _lower_median(values: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, method="lower")) if len(values) else 0.0
