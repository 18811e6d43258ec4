"""How far apart two results are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class Distance:
    """Bit for bit, with all NaNs equal. NaNs are gained or lost by the second result."""

    total: int = 0
    elements: int = 0  # how many differ
    ulps: int = 0  # the most, among finite elements
    nans_gained: int = 0
    nans_lost: int = 0
    beyond_rounding: int = 0
    mismatch: str = ""  # set if the two cannot be compared element by element

    @property
    def verdict(self) -> str:
        if self.mismatch or self.beyond_rounding:
            return "different"
        return "rounding only" if self.elements else "identical"

    def __str__(self) -> str:
        if self.mismatch or not self.elements:
            return self.mismatch or "all elements agree, bit for bit"
        text = f"{self.elements:,} of {self.total:,} elements differ"
        if self.ulps:
            text += f", by at most {self.ulps:,} ulp"
        for number, change in ((self.nans_gained, "gained"), (self.nans_lost, "lost")):
            if number:
                text += f", with {number:,} NaN{'s' * (number > 1)} {change}"
        return text


def distance(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Distance:
    if [(a.shape, a.dtype) for a in first] != [(b.shape, b.dtype) for b in second]:
        return Distance(mismatch="the outputs have other shapes or dtypes")
    parts = [_between(np.ravel(a), np.ravel(b)) for a, b in zip(first, second)]
    counts = ("total", "elements", "nans_gained", "nans_lost", "beyond_rounding")
    totals = {name: sum(getattr(part, name) for part in parts) for name in counts}
    return Distance(ulps=max((part.ulps for part in parts), default=0), mismatch="", **totals)


def _between(a: np.ndarray, b: np.ndarray) -> Distance:
    if not jnp.issubdtype(a.dtype, jnp.inexact):
        differing = int(np.count_nonzero(a != b))
        return Distance(a.size, differing, beyond_rounding=differing)
    info = jnp.finfo(a.dtype)
    # A complex element is two numbers.
    a, b = (np.stack([v.real, v.imag], 1) if np.iscomplexobj(v) else v[:, None] for v in (a, b))
    with np.errstate(all="ignore"):
        x, y = a.astype(np.float64), b.astype(np.float64)
        bits_a, bits_b = (v.view(f"u{v.itemsize}").astype(np.uint64) for v in (a, b))
        differs = (bits_a != bits_b) & ~(np.isnan(x) & np.isnan(y))
        finite = np.isfinite(x) & np.isfinite(y)
        magnitude = np.uint64((1 << (info.bits - 1)) - 1)
        low, high = (pick(bits_a & magnitude, bits_b & magnitude) for pick in (np.minimum, np.maximum))
        ulps = np.where(np.signbit(x) == np.signbit(y), high - low, high + low)
        # Rounding loses at most the last third of the digits. An element that cancels to near zero keeps the error
        # of the larger terms that made it, so we also allow a few ulps of the output's largest element.
        scale = np.abs(x[finite]).max(initial=0.0)
        is_rounding = finite & ((ulps <= 2 ** (info.nmant / 3)) | (np.abs(x - y) <= 4 * float(info.eps) * scale))

    def elements(mask: np.ndarray) -> int:
        return int(np.count_nonzero(mask.any(axis=1)))

    return Distance(
        len(a),
        elements(differs),
        int(ulps[finite].max(initial=0)),
        elements(np.isnan(y) & ~np.isnan(x)),
        elements(np.isnan(x) & ~np.isnan(y)),
        elements(differs & ~is_rounding),
    )
