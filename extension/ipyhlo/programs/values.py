"""The arrays that go into a program and come out of it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from ipyhlo.errors import CompileError

_NUMBERS = bool | int | float | complex


def is_array(value: object) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind not in "OSUMm"
    return isinstance(value, jax.Array | jax.ShapeDtypeStruct)


def is_key(value: object) -> bool:
    return jax.dtypes.issubdtype(getattr(value, "dtype", np.float32), jax.dtypes.prng_key)


def dtype_of(value: Any) -> Any:
    return value.dtype if is_key(value) else jax.dtypes.result_type(value)


def is_weak(value: object) -> bool:
    return type(value) in (int, float, complex) or bool(getattr(value, "weak_type", False))


def type_text(shape: Sequence[Any], dtype: Any) -> str:
    name = str(dtype).replace("float", "f").replace("uint", "u").replace("int", "i").replace("complex", "c")
    return f"{name}[{','.join('?' if size == -1 else str(size) for size in shape)}]"


def kept(array: Any) -> Any:
    """What a run keeps of an array. NumPy's are copied, since a run must never change."""
    if isinstance(array, jax.ShapeDtypeStruct):
        return None
    return array.copy() if isinstance(array, np.ndarray) else array


def numbers_of(array: Any) -> Any:
    """The array itself, or the raw data of PRNG keys."""
    return jax.random.key_data(array) if is_key(array) else array


def _bytes_of(array: Any) -> np.ndarray:
    return np.ascontiguousarray(numbers_of(array)).reshape(-1).view(np.uint8)


def have_same_bytes(a: Any, b: Any) -> bool:
    """Unlike ==, this tells 0.0 from -0.0, and takes a NaN for itself."""
    if a is b:
        return True
    return (a.shape, a.dtype) == (b.shape, b.dtype) and np.array_equal(_bytes_of(a), _bytes_of(b))


def digest_of(array: Any) -> str:
    """A hash of its numbers, or "" if this process cannot read them all."""
    if isinstance(array, jax.core.Tracer) or not getattr(array, "is_fully_addressable", True):
        return ""
    return hashlib.sha256(_bytes_of(array)).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Value:
    """A parameter, captured constant or output."""

    UNNAMED: ClassVar[str] = "a captured constant"

    name: str
    shape: tuple[int, ...]
    dtype: Any
    weak: bool = False
    donated: bool = False
    array: Any = None  # None if abstract
    known_digest: str = ""  # of numbers that it no longer has

    @property
    def type(self) -> str:
        return type_text(self.shape, self.dtype)

    @property
    def bytes(self) -> int:
        return int(np.prod(self.shape, dtype=object)) * self.dtype.itemsize

    @property
    def is_held(self) -> bool:
        """Whether its numbers can still be read."""
        return self.array is not None and not (isinstance(self.array, jax.Array) and self.array.is_deleted())

    @property
    def digest(self) -> str:
        """A hash of its numbers, or "" if they are unknown."""
        return (digest_of(self.array) if self.is_held else "") or self.known_digest

    def __str__(self) -> str:
        return f"{self.name}: {self.type}{' (weak)' if self.weak else ''}"

    def on_host(self, array: Any) -> np.ndarray:
        """`array`, which has this value's type, as the compiled program takes it."""
        if is_key(array) or is_key(self):
            return np.asarray(numbers_of(array))
        return np.asarray(array, dtype=self.dtype)

    def made_up(self, random: np.random.Generator) -> np.ndarray:
        """Floats of both signs, and integers small enough to be indices or counts."""
        if is_key(self):
            data = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(self.shape, self.dtype))
            return np.zeros(data.shape, "u4")
        if jnp.issubdtype(self.dtype, jnp.inexact):
            return np.asarray(random.standard_normal(self.shape)).astype(self.dtype)
        return np.asarray(random.integers(0, 2 if self.dtype == bool else 4, self.shape)).astype(self.dtype)

    def check(self, given: Any) -> None:
        """Refuse another shape, and another dtype unless this one holds the values exactly."""
        if not is_array(given) and not isinstance(given, _NUMBERS):
            raise CompileError(f"{self.name} must be an array, {self.type}, not a {type(given).__name__}.")
        if is_key(given) and not is_key(self) and self.dtype == np.uint32:
            given = jax.random.key_data(given)
        if np.shape(given) != self.shape:
            raise CompileError(f"{self.name} must have shape {self.shape}, not {np.shape(given)}.")
        dtype = dtype_of(given)
        if self.dtype == dtype or self._holds_exactly(given):
            return
        raise CompileError(
            f"{self.name} must have dtype {self.dtype}, not {dtype}, for which jit compiles another program. "
            "Cast it, or trace again with it."
        )

    def _holds_exactly(self, given: Any) -> bool:
        if is_key(given) or is_key(self) or isinstance(given, jax.ShapeDtypeStruct):
            return False
        if isinstance(given, float) and jnp.issubdtype(self.dtype, jnp.inexact):
            return True  # JAX too rounds a Python number to the type that it meets
        array = np.asarray(given)
        if np.iscomplexobj(array) and not jnp.issubdtype(self.dtype, jnp.complexfloating):
            return False
        with np.errstate(all="ignore"):
            cast = array.astype(self.dtype)
            return bool(((cast == array) | ((cast != cast) & (array != array))).all())
