"""Taint propagation's rules: which NaN or infinity among an op's operands lies behind each element of its result.

Each such element has an integer label, in which a NaN comes before an infinity, and an earlier one before a later. An
element of the result takes the least label of those that it depends on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ipyhlo.analysis.floats import Arrays, is_float
from ipyhlo.analysis.interpreter.tape import REDUCTIONS

# From the top bit down, a label has: whether it is an infinity, its event, its rank in that event, and two doubts.
INFINITE, CLEAN = 1 << 61, 1 << 62
EVENT_SHIFT, RANK_SHIFT = 34, 2
UNSURE_OF_ELEMENT, UNSURE_OF_EVENT = 1, 2
_MOST_PROBES = 8

Labels = Sequence[np.ndarray | None]  # None for an array that is all finite
Run = Callable[[Arrays], Arrays]  # the op, on other operands

_ELEMENTWISE = """
    abs acos acosh add add_any asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil complex conj
    convert_element_type copy cos cosh digamma div erf erf_inv erfc exp exp2 expm1 floor igamma igamma_grad_a igammac
    imag integer_pow lgamma log log1p log2 logistic mul name neg nextafter one_minus_square polygamma pow
    random_gamma_grad real reduce_precision regularized_incomplete_beta rem round rsqrt sign sin sinh sqrt square
    stop_gradient sub tan tanh zeta
"""
_PICKING = frozenset(["max", "min", "clamp"])
_MOVING = """
    broadcast_in_dim concatenate dynamic_slice dynamic_update_slice gather optimization_barrier pad reshape rev scatter
    slice split squeeze stack tile transpose unstack
"""
_FACTORING = "cholesky eig eigh geqrf geqp3 hessenberg lu qr schur svd tridiagonal"
ELEMENTWISE = frozenset([*_ELEMENTWISE.split(), *_PICKING, "select_n"])
_MOVES, _FACTORS = frozenset(_MOVING.split()), frozenset(_FACTORING.split())


def behind(primitive: str, axes: Any, operands: Arrays, labels: Labels, outputs: Arrays, run: Run) -> list[Any]:
    """For each output, labels that broadcast to it. They mean something only where it is not finite."""
    if primitive == "select_n":
        cases = (CLEAN if each is None else each for each in labels[1:])
        return [np.select([operands[0] == at for at in range(len(labels) - 1)], list(map(np.int64, cases)))]
    if primitive in _PICKING:
        return [_least([_if_picked(x, each, outputs[0]) for x, each in zip(operands, labels) if each is not None])]
    if primitive in ELEMENTWISE:
        return [_least([each for each in labels if each is not None])]
    if primitive in REDUCTIONS and (reduced := labels[0]) is not None:
        if primitive in ("reduce_max", "reduce_min"):
            reduced = _if_picked(operands[0], reduced, np.expand_dims(outputs[0], axes))
        return [reduced.min(axes, initial=CLEAN)]
    if primitive == "dot_general":
        return [_least([_of_factor(side, each, axes, outputs[0].ndim) for side, each in enumerate(labels)])]
    if primitive in _FACTORS and (matrices := labels[0]) is not None:
        least = matrices.min((-2, -1))
        return [np.expand_dims(least, tuple(range(least.ndim, output.ndim))) for output in outputs]
    return (_moved if primitive in _MOVES else _probed)(operands, labels, outputs, run)


def _least(labels: list[Any]) -> Any:
    return functools.reduce(np.minimum, labels)


def _if_picked(operand: np.ndarray, labels: np.ndarray, result: np.ndarray) -> np.ndarray:
    """A maximum of inf owes nothing to a -inf beside it."""
    return np.where((labels < INFINITE) | (operand == result), labels, CLEAN)


def _of_factor(side: int, labels: np.ndarray | None, axes: Any, rank: int) -> Any:
    """A product's axes are the batch, then what is left of the first factor, then what is left of the second."""
    if labels is None:
        return CLEAN
    contracted, batch = tuple(axes[0][side]), tuple(axes[1][side])
    free = [axis for axis in range(labels.ndim) if axis not in (*contracted, *batch)]
    own = labels.transpose(*batch, *free, *contracted).min(tuple(range(-len(contracted), 0)), initial=CLEAN)
    start = len(batch) if side else own.ndim
    return np.expand_dims(own, tuple(range(start, start + rank - own.ndim)))


def _moved(operands: Arrays, labels: Labels, outputs: Arrays, run: Run) -> list[np.ndarray]:
    """The op itself moves the elements' numbers, in as many runs as the floats need to hold all their digits."""
    table, numbers = [np.array([CLEAN])], []
    for operand, each in zip(operands, labels):
        numbered = np.zeros(operand.shape, np.int64)
        if each is not None:
            marked = each != CLEAN
            start = sum(map(len, table))
            table.append(each[marked])
            numbered[marked] = np.arange(start, start + len(table[-1]))
        numbers.append(numbered)
    known = np.concatenate(table)
    bits = min(jnp.finfo(operand.dtype).nmant for operand in operands if is_float(operand.dtype)) + 1
    found = [np.zeros(output.shape, np.int64) for output in outputs]
    for shift in range(0, len(known).bit_length(), bits):
        digits = [
            np.asarray((numbered >> shift) % (1 << bits)).astype(x.dtype) if is_float(x.dtype) else x
            for x, numbered in zip(operands, numbers)
        ]
        for number, moved in zip(found, run(digits)):
            if is_float(moved.dtype):  # a gather's own filling is not finite, and so has no number
                number += np.where(np.isfinite(moved), moved, 0).real.astype(np.int64) << shift
    return [known.take(number, mode="clip") for number in found]


def _probed(operands: Arrays, labels: Labels, outputs: Arrays, run: Run) -> list[np.ndarray]:
    """The rule for any other op: mend all the bad elements, let them back in by order, and see what each spoils."""
    found = [np.full(output.shape, CLEAN) for output in outputs]
    waiting = {at: np.array(~np.isfinite(output)) for at, output in enumerate(outputs) if is_float(output.dtype)}
    batches = _batches(np.unique(np.concatenate([each[each != CLEAN] for each in labels if each is not None])))
    for last, label in [(-1, CLEAN), *batches]:
        mended = [
            x if each is None else _mended(x, (each > last) & (each != CLEAN)) for x, each in zip(operands, labels)
        ]
        tried = outputs if last == batches[-1][0] else run(mended)
        for at, unexplained in waiting.items():
            must_be_nan = np.isnan(outputs[at]) & (last < 0)
            spoiled = unexplained & np.where(must_be_nan, np.isnan(tried[at]), ~np.isfinite(tried[at]))
            found[at][spoiled] = label
            unexplained &= ~spoiled
        if not any(each.any() for each in waiting.values()):
            break
    return found


def _mended(array: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.where(where, np.ones((), array.dtype), array)


def _batches(labels: np.ndarray) -> list[tuple[int, int]]:
    """The last label of each batch, and the label that stands for it: its first, with what is then in doubt."""
    starts = np.arange(len(labels))
    if len(labels) > _MOST_PROBES:
        starts = np.union1d([0, 1], np.flatnonzero(np.diff(labels >> EVENT_SHIFT)) + 1)[:_MOST_PROBES]
    batches = []
    for batch in np.split(labels, starts[1:]):
        first, last = int(batch[0]), int(batch[-1])
        doubt = UNSURE_OF_ELEMENT if first >> EVENT_SHIFT == last >> EVENT_SHIFT else UNSURE_OF_EVENT
        batches.append((last, first if first == last else first | doubt))
    return batches
