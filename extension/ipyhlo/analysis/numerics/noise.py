"""Rounding noise: how far a program's outputs move when its inputs are perturbed in their last digit."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import ml_dtypes
import numpy as np

from ipyhlo import execution
from ipyhlo.analysis import floats, trials
from ipyhlo.analysis.floats import Arrays
from ipyhlo.analysis.numerics.distances import Rounding, largest_finite
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.runtime.running import Executed
from ipyhlo.stages.stablehlo import STABLEHLO

_RUNS = 8
_NARROW = {"bf16": ml_dtypes.bfloat16, "f16": np.float16, "f32": np.float32}  # the coarsest first
_ARITHMETIC = re.compile(
    r"\.(add|subtract|multiply|divide|dot_general|convolution|reduce|exponential|log|tanh|r?sqrt)$"
)


def rounding_of(compilation: Compilation, inputs: Arrays, run: Callable[[Arrays], Arrays], outputs: Arrays) -> Rounding:
    """`outputs` are what `run` gives for `inputs`."""
    coarsest = _coarsest_float(compilation)
    largest = max(map(largest_finite, inputs), default=0.0)
    return Rounding(coarsest, largest, outputs, functools.partial(nudged_outputs, inputs, run, coarsest))


def baseline(compilation: Compilation, inputs: Arrays) -> tuple[Executed, Rounding]:
    """A result to hold others against, and how it rounds. Raises CompileError."""
    ran = execution.execute(compilation, inputs)
    tried, seconds = trials.trial(compilation), trials.patience(ran.seconds)
    return ran, rounding_of(
        compilation, inputs, lambda other: execution.execute(tried, other, seconds).outputs, ran.outputs
    )


def coarsest_of_two(a: Compilation, b: Compilation) -> tuple[Any, int]:
    """The narrowest float that either computes in, or that only one has at all. And which is the finer, 0 or 1."""
    modules = [each.lowering.module.abridged for each in (a, b)]
    narrowest = []
    for compilation, own, other in zip((a, b), modules, reversed(modules)):
        alone = (dtype for name, dtype in _NARROW.items() if _has(own, name) and not _has(other, name))
        narrowest.append(min(_coarsest_float(compilation), next(alone, np.float64), key=_digits))
    return min(narrowest, key=_digits), int(_digits(narrowest[1]) > _digits(narrowest[0]))


def _has(module: str, element: str) -> bool:
    return f"x{element}>" in module or f"<{element}>" in module


def _digits(dtype: Any) -> int:
    return jnp.finfo(dtype).nmant


def _coarsest_float(compilation: Compilation) -> Any:
    """A cast alone does not count: a round trip through a narrow type has one right answer."""
    module = compilation.stage(STABLEHLO).initial
    types = {op.type for op in module.listing.ops if _ARITHMETIC.search(op.name)} if module else set()
    used = {name for type_ in types for name in re.findall(r"[x<](b?f\d+)>", type_)}
    return next((dtype for name, dtype in _NARROW.items() if name in used), np.float64)


def nudged_outputs(inputs: Arrays, run: Callable[[Arrays], Arrays], coarsest: Any) -> Iterator[Arrays]:
    """The outputs of a few runs on nudged inputs. The nudges are seeded, so a verdict is the same each time."""
    random = np.random.default_rng(0)
    if any(floats.is_float(array.dtype) for array in inputs):
        with contextlib.suppress(CompileError):  # on other inputs, a loop may never end
            for _ in range(_RUNS):
                yield run([_nudged(array, coarsest, random) for array in inputs])


def _nudged(array: np.ndarray, coarsest: Any, random: np.random.Generator) -> np.ndarray:
    if not floats.is_float(array.dtype):
        return array
    eps = max(float(jnp.finfo(dtype).eps) for dtype in (array.dtype, coarsest))
    wide = np.promote_types(array.dtype, np.float32) if array.itemsize > 2 else np.float32
    with np.errstate(all="ignore"):
        factors = 1 + np.asarray(eps, wide) * random.integers(-1, 2, array.shape, np.int8)
        nudged = np.asarray(array.astype(wide) * factors).astype(array.dtype)
    return np.where(np.isfinite(nudged), nudged, array)
