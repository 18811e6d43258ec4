"""Tests on arrays: whether they hold floats, and whether those are finite."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

Arrays = Sequence[np.ndarray]


@functools.cache
def is_float(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def is_finite(array: np.ndarray) -> bool:
    return not is_float(array.dtype) or bool(np.isfinite(array).all())


def has_nan(arrays: Arrays) -> bool:
    return any(is_float(array.dtype) and np.isnan(array).any() for array in arrays)
