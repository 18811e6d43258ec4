"""Taint propagation on a tape: each NaN and infinity carries a label for the op that made it, until it is masked."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ipyhlo.analysis import floats
from ipyhlo.analysis.interpreter.tape import Apply, Block, Held, Machine
from ipyhlo.analysis.nan import taint_rules
from ipyhlo.analysis.nan.taint_rules import CLEAN, EVENT_SHIFT, INFINITE, RANK_SHIFT

_FEW_EVENTS = 4  # so many may be kept without looking whether an element still has them
Kind = Literal["op", "argument", "constant"]
Stack = tuple[tuple[int, int], ...]  # outermost first: each instruction's site, with a loop's iteration or -1


@dataclass(frozen=True)
class Extent:
    """Stands for an operand of which no one element can be named."""

    shape: tuple[int, ...]
    dtype: Any
    least: Any
    most: Any


@dataclass(frozen=True)
class Origin:
    """Where one NaN or infinity was made."""

    kind: Kind
    stack: Stack
    position: int  # of an argument, or among an op's outputs
    shape: tuple[int, ...]
    dtype: Any
    index: tuple[int, ...]
    value: Any
    count: int  # how many were made there at once
    operands: tuple[Any, ...]  # each a number or an Extent
    doubts: int
    cause: Origin | None  # of a NaN that was made from an infinity


@dataclass(frozen=True)
class Found:
    origin: Origin
    output: int
    index: tuple[int, ...]  # in that output
    in_primal: frozenset[Stack]  # without iterations: the origins of what spoils a differentiated function's own result
    has_clean_primal: bool
    of_primal: Origin | None  # the earliest of those


@dataclass(frozen=True)
class _Event:
    """One run of an op that made NaNs, or infinities. Its arrays have an element for each, in order."""

    kind: Kind
    stack: Stack
    position: int
    shape: tuple[int, ...]
    at: np.ndarray
    values: np.ndarray
    operands: list[np.ndarray | Extent]
    causes: _Marks | None


@dataclass(slots=True)
class _Marks:
    """An array's labels, and the events that they name. An event lives only as long as some array's marks do."""

    labels: np.ndarray
    events: dict[int, _Event]

    @staticmethod
    def of(labels: np.ndarray, known: Sequence[dict[int, _Event]]) -> _Marks | None:
        if sum(map(len, known)) <= _FEW_EVENTS:
            return _Marks(labels, {key: event for each in known for key, event in each.items()})
        keys = np.unique(labels >> EVENT_SHIFT).tolist()
        events = {key: each[key] for each in known for key in keys if key in each}
        return _Marks(labels, events) if events else None

    def origin(self, label: int) -> Origin:
        event, rank = self.events[label >> EVENT_SHIFT], label % (1 << EVENT_SHIFT) >> RANK_SHIFT
        cause = int(event.causes.labels[rank]) if event.causes else CLEAN
        return Origin(
            event.kind,
            event.stack,
            event.position,
            event.shape,
            event.values.dtype,
            _index(event.at[rank], event.shape),
            event.values[rank],
            len(event.at),
            tuple(each if isinstance(each, Extent) else each[rank] for each in event.operands),
            label % (1 << RANK_SHIFT),
            event.causes.origin(cause) if event.causes and cause != CLEAN else None,
        )


def _index(flat: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, shape)))


class _Tracker(Machine):
    def __init__(self) -> None:
        super().__init__()
        self._serials = itertools.count()
        self.in_primal: set[Stack] = set()
        self.has_clean_primal = False
        self.of_primal: Origin | None = None

    def apply(self, op: Apply, operands: list[Held]) -> list[Held]:
        execute = super().apply
        outputs = execute(op, operands)
        spoiled = [at for at, output in enumerate(outputs) if not floats.is_finite(output.array)]
        if not spoiled:
            return outputs
        arrays = [each.array for each in operands]
        known = [each.marks.events for each in operands if each.marks]
        behind = [CLEAN] * len(outputs)
        if known:
            behind = taint_rules.behind(
                op.primitive,
                op.axes,
                arrays,
                [each.marks.labels if each.marks else None for each in operands],
                [output.array for output in outputs],
                lambda others: [each.array for each in execute(op, list(map(Held, others)))],
            )
        for at in spoiled:
            self._mark(outputs[at], "op", at, behind[at], known, arrays, op.primitive in taint_rules.ELEMENTWISE)
        return outputs

    def _mark(
        self,
        value: Held,
        kind: Kind,
        position: int = 0,
        behind: Any = CLEAN,
        known: Sequence[dict[int, _Event]] = (),
        operands: Sequence[np.ndarray] = (),
        is_elementwise: bool = False,
    ) -> Held:
        """A NaN is handed on only by a NaN, and an infinity only by an infinity. Any other is new."""
        array = value.array
        is_nan, is_bad = np.isnan(array), ~np.isfinite(array)
        is_handed_on = is_bad & (behind != CLEAN) & (is_nan == (behind < INFINITE))
        labels = np.where(is_handed_on, behind, CLEAN)
        is_new = is_bad ^ is_handed_on
        made: dict[int, _Event] = {}
        for base, mask in ((0, is_new & is_nan), (INFINITE, is_new & ~is_nan)) if is_new.any() else ():
            if not len(at := np.flatnonzero(mask)):
                continue
            label = base | next(self._serials) << EVENT_SHIFT
            labels.flat[at] = label + (np.arange(len(at)) << RANK_SHIFT)
            made[label >> EVENT_SHIFT] = _Event(
                kind,
                tuple((site, iteration) for site, iteration in self.stack),
                position,
                array.shape,
                at,
                array.flat[at],
                [np.broadcast_to(x, array.shape).flat[at] if is_elementwise else _extent(x) for x in operands],
                None if base or not known else _causes(np.broadcast_to(behind, array.shape).flat[at], known),
            )
        value.marks = _Marks.of(labels, [*known, made])
        return value

    def argument(self, position: int, array: np.ndarray) -> Held:
        return Held(array) if floats.is_finite(array) else self._mark(Held(array), "argument", position)

    def constant(self, array: np.ndarray) -> Held:
        return self._mark(Held(array), "constant")

    def row(self, whole: Held, at: int) -> Held:
        row = super().row(whole, at)
        if whole.marks and not floats.is_finite(row.array):
            row.marks = _Marks.of(whole.marks.labels[at, ...], [whole.marks.events])
        return row

    def put_row(self, whole: Held, at: int, row: Held) -> None:
        super().put_row(whole, at, row)
        if row.marks:
            whole.marks = whole.marks or _Marks(np.full(whole.array.shape, CLEAN), {})
            whole.marks.labels[at] = row.marks.labels
            whole.marks.events |= row.marks.events

    def saw_primal(self, value: Held) -> None:
        self.has_clean_primal |= not value.marks
        if value.marks:
            self.of_primal = self.of_primal or value.marks.origin(int(value.marks.labels.min()))
            for key in np.unique(value.marks.labels[value.marks.labels != CLEAN] >> EVENT_SHIFT).tolist():
                self.in_primal.add(tuple((site, -1) for site, _ in value.marks.events[key].stack))


def _causes(labels: np.ndarray, known: Iterable[dict[int, _Event]]) -> _Marks | None:
    """Only infinities are kept. Were NaNs kept too, each iteration's event could hold on to the one before."""
    infinities = [{key: event for key, event in each.items() if key >= INFINITE >> EVENT_SHIFT} for each in known]
    return _Marks.of(labels, infinities)


def _extent(array: np.ndarray) -> Extent:
    numbers = array[array == array] if array.dtype.kind != "c" else array[:0]
    ends = (numbers.min(), numbers.max()) if numbers.size else (None, None)
    return Extent(array.shape, array.dtype, *ends)


def first_bad(block: Block, arguments: list[np.ndarray], compiled: list[np.ndarray] | None) -> Found | None:
    """The earliest NaN that reaches the result, or if that has none, the earliest infinity.

    With the `compiled` result, only the elements that are bad there count.
    """
    tracker = _Tracker()
    with np.errstate(all="ignore"):
        outputs = tracker.run(block, [tracker.argument(at, array) for at, array in enumerate(arguments)])
        results = compiled or [output.array for output in outputs]
        is_bad = np.isnan if floats.has_nan(results) else np.isinf
        counting = {
            at: np.where(is_bad(output.array) & is_bad(results[at]), output.marks.labels, CLEAN)
            for at, output in enumerate(outputs)
            if output.marks
        }
    label, at = min(((int(labels.min()), at) for at, labels in counting.items()), default=(CLEAN, 0))
    if label == CLEAN:
        return None
    index = _index(counting[at].argmin(), counting[at].shape)
    primal = frozenset(tracker.in_primal), tracker.has_clean_primal, tracker.of_primal
    return Found(outputs[at].marks.origin(label), at, index, *primal)
