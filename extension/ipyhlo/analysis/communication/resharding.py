"""An op needs a collective when the shardings of its operands and result disagree. This says why, for one op."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ipyhlo.analysis import units
from ipyhlo.analysis.communication.partitioning import Constraint, Partitioning, argument_behind
from ipyhlo.ir.hlo import attributes, hlo_types
from ipyhlo.ir.hlo.cost_analysis import ELEMENTWISE
from ipyhlo.ir.hlo.dataflow import Flow, Held, Path
from ipyhlo.ir.hlo.sharding import Axis, Split
from ipyhlo.ir.model import Op, Source
from ipyhlo.ir.scopes import Phase, Scope
from ipyhlo.ir.traversal import breadth_first

_CONTRACTED, _MIXED = -1, -2  # what becomes of a dimension that the result lacks: summed over, or worked along
_ALIGNED = ("concatenate", "dynamic-slice", "dynamic-update-slice", "pad", "reduce-window", "reverse", "slice", "sort")
_RESHAPING = ("convert", "copy", "reshape", "transpose", "dynamic-slice", "slice", "broadcast")
_SUMMED = {"reduce": "an axis that this line reduces", "scatter": "an axis that this scatter adds up"}
_USERS_OF_WEIGHTS = ("broadcast", "convolution", "dot", "gather")


@dataclass(frozen=True)
class Need:
    source: Source | None
    reason: str
    elements: int = 0  # of the whole array that is sent or summed
    arguments: frozenset[int] = frozenset()  # the parameters that the op works on
    shard_elements: int = 0  # of the op's result, on one device
    phase: Phase = "other"
    scope: Scope = ()
    is_by_design: bool = False  # as when FSDP gathers a weight for one use


def need_at(flow: Flow, at: int, reason: str, is_by_design: bool = False) -> Need:
    source, scope, phase = flow.site(at)
    return Need(source, reason, phase=phase, scope=scope, is_by_design=is_by_design)


class Needs:
    """Explains why an op needs a collective over certain mesh axes. With no mesh, any axis may be meant."""

    def __init__(self, partitioning: Partitioning, axes: tuple[str, ...]) -> None:
        self._partitioning, self._flow, self._axes = partitioning, partitioning.before, axes

    def _crossed(self, axes: Sequence[Axis]) -> list[Axis]:
        return [axis for axis in axes if axis.name in self._axes or not axis.name]

    def _split_over(self, at: int, path: Path = ()) -> list[Axis]:
        """Those of our axes over which a value is sharded."""
        return self._crossed(_flattened(self._partitioning.split(at, path)))

    def _others(self, at: int, position: int) -> list[Held]:
        return [held for number, held in enumerate(self._flow.inputs(at)) if number != position]

    def _lost(self, at: int, position: int) -> list[tuple[int, list[Axis]]]:
        """An operand's sharded dimensions that the result does not keep so, each with its fate and its mesh axes."""
        flow, held = self._flow, self._flow.inputs(at)[position]
        theirs, ours = self._partitioning.split(*held), self._partitioning.split(at)
        if flow.ops[at].name == "reshape" and _flattened(theirs) == _flattened(ours)[: len(_flattened(theirs))]:
            return []
        shapes = [hlo_types.array(flow.type_of(*each))[1] for each in flow.inputs(at)]
        return [
            (fate, crossed)
            for dim, fate in enumerate(_fates(flow.ops[at], position, shapes))
            if (crossed := self._crossed(axes := theirs.along(dim)))
            and (fate < 0 or ours.along(fate)[: len(axes)] != axes)
        ]

    def summing(self, at: int) -> Need | None:
        """The need for an all-reduce or a reduce-scatter, if the op sums along a sharded axis."""
        inputs = self._flow.inputs(at)
        summed = {
            self._partitioning.called(*held): axes
            for position, held in enumerate(inputs)
            for fate, axes in self._lost(at, position)
            if fate == _CONTRACTED or (self._flow.ops[at].name == "scatter" and position == len(inputs) - 1)
        }
        if not summed:
            return None
        name = self._flow.ops[at].name
        does = _SUMMED.get(name, f"the axis that this {name} contracts")
        verb, over = "is" if len(summed) == 1 else "are", _over(next(iter(summed.values())))
        partial = f"so each device has only a partial {'result' if name == 'reduce' else 'sum'}"
        return self._need(at, f"{units.listed(summed)} {verb} sharded {over} along {does}, {partial}.")

    def moving(self, at: int) -> list[Need]:
        """The needs for any collective: one for each operand that cannot stay where it is."""
        found = []
        for position, held in enumerate(self._flow.inputs(at)):
            lost = [each for each in self._lost(at, position) if not self._is_matched(at, position, *each)]
            if lost and not is_filler(self._flow, *held):
                fate, axes = lost[0]
                asker = self._asker(at, position) if fate >= 0 else at
                reason = f"{self._partitioning.called(*held)} is sharded {_over(axes)}{self._why(asker, fate, axes)}."
                source = asker.source if isinstance(asker, Constraint) else self._flow.source(asker)
                need = self._need(at, reason, held)
                found.append(dataclasses.replace(need, source=source, is_by_design=self._is_by_design(at, position)))
        return found

    def dividing(self, at: int) -> Need | None:
        """The need for a sum over axes that no operand is sharded over."""
        if (name := self._flow.ops[at].name) not in ("dot", "convolution", "reduce", "scatter", "gather"):
            return None
        return self._need(at, f"XLA divides the work of this {name} among devices, and sums their parts.")

    def _asker(self, at: int, position: int) -> int | Constraint:
        """Shardings propagate backwards too. So an elementwise op may move data only for a later line's sake."""
        flow, wanted, waiting = self._flow, self._partitioning.split(at), [(at, position)]
        for op, place in waiting:
            if constraint := self._partitioning.constraint_at(op):
                return constraint
            if flow.ops[op].name in ELEMENTWISE and self._partitioning.split(op).axes == wanted.axes:
                if any(self._split_over(*held) and not is_filler(flow, *held) for held in self._others(op, place)):
                    return op
                waiting += [each for each in flow.readers(op) if each not in waiting]
        return at

    def leaving(self, at: int) -> Need | None:
        """The need of a value that is returned with another sharding than it was computed with."""
        if not (axes := self._split_over(at)):
            return None
        reason = f"This value is computed sharded {_over(axes)}, and the program returns it with another sharding."
        return self._need(at, reason)

    def _need(self, at: int, reason: str, operand: Held | None = None) -> Need:
        """A need to send one operand of the op, or else its result."""
        flow, site = self._flow, self._flow.site(at)
        elements = hlo_types.elements(flow.type_of(*operand) if operand else flow.ops[at].type)
        read = [operand] if operand else flow.inputs(at)
        numbers = frozenset(number for held in read if (number := argument_behind(flow, *held)) is not None)
        shard = hlo_types.elements(flow.ops[at].type) // math.prod(self._partitioning.split(at).ways)
        if flow.is_backward(at):
            reason = "In the backward pass, " + re.sub("^This", "this", reason)
        elif re.match("(the|a) (?!is |and )", reason):  # a variable may be called a
            reason = reason[0].upper() + reason[1:]
        return Need(flow.source(at), reason, elements, numbers, shard, site.phase, site.scope)

    def _is_matched(self, at: int, position: int, fate: int, axes: list[Axis]) -> bool:
        """Two operands that are contracted along the same shards stay put, and the result is summed."""
        op = self._flow.ops[at]
        if fate != _CONTRACTED or op.name == "reduce":
            return fate == _CONTRACTED
        others = self._lost(at, 1 - position)
        is_summed = any(theirs == axes for their_fate, theirs in others if their_fate == _CONTRACTED)
        return is_summed and not self._split_over(at)

    def _why(self, at: int | Constraint, fate: int, axes: list[Axis]) -> str:
        if isinstance(at, Constraint):
            return f", but this {at.primitive} asks for {at.split}"
        op, split = self._flow.ops[at], self._partitioning.split(at)
        name = self._flow.op_name(at).rpartition("/")[2] if op.name in ("copy", "custom-call") else op.name
        if fate == _CONTRACTED:
            return f" along the axis that this {name} contracts"
        if fate == _MIXED:
            return f", and XLA cannot do this {name} one shard at a time"
        if op.name == "copy":
            return f", but this {name or 'line'} asks for {split}"
        wanted = f"sharded {_over(axes)} along another axis" if self._split_over(at) else str(split)
        return f", but the result of this {name} is {wanted}"

    def _is_by_design(self, at: int, position: int) -> bool:
        """A weight is gathered for an op whose work stays divided over the same axis. Or a few indices are."""
        flow = self._flow
        held = flow.inputs(at)[position]
        if flow.ops[at].name in ("gather", "scatter") and position == 1:
            return True
        if flow.ops[at].name == "scatter" and flow.is_backward(at):
            return bool(self._split_over(at))  # the gradient of a sharded table
        weight = argument_behind(flow, *held)
        if flow.ops[at].name == "dot":  # XLA moves the batch instead, if that is smaller than the weight
            other = flow.inputs(at)[1 - position]
            if argument_behind(flow, *other) not in (None, weight) and self._split_over(*other):
                return True
        if weight is None:
            return False

        def onward(use: tuple[int, int]) -> Iterable[tuple[int, int]]:
            return flow.readers(use[0]) if flow.ops[use[0]].name in _RESHAPING else ()

        for user, place in breadth_first([(at, position)], onward):
            if flow.ops[user].name in _USERS_OF_WEIGHTS:
                others = self._others(user, place)
                is_divided = any(self._split_over(*each) for each in ((user, ()), *others))
                if is_divided and all(argument_behind(flow, *each) != weight for each in others):
                    return True
        return False


def is_filler(flow: Flow, at: int, path: Path = ()) -> bool:
    """Whether a value is a broadcast scalar, which each device makes for itself."""
    at, _ = flow.producer(at, path)
    return flow.ops[at].name == "broadcast" and not hlo_types.array(flow.type_of(*flow.inputs(at)[0]))[1]


def _flattened(split: Split) -> list[Axis]:
    return [axis for dim in range(len(split.ways)) for axis in split.along(dim)]


def _over(axes: Sequence[Axis]) -> str:
    return f"over {units.listed(axes)}" if axes[0].name else f"{axes[0].size} ways"


def _fates(op: Op, position: int, shapes: list[tuple[int, ...]]) -> list[int]:
    """For each dimension of an operand, that of the result which it becomes."""
    shape, result, listed = shapes[position], hlo_types.array(op.type)[1], attributes.numbers(op, "dimensions")
    dims = range(len(shape))
    if op.name in ELEMENTWISE or op.name in ("copy", "map"):
        return list(dims)
    if op.name == "transpose":
        return [listed.index(dim) for dim in dims]
    if op.name == "broadcast":
        return list(listed)
    if op.name == "reduce":
        kept = [dim for dim in dims if dim not in listed]
        return [kept.index(dim) if dim in kept else _CONTRACTED for dim in dims]
    if op.name == "dot":
        return _fates_in_dot(op, position, shapes)
    if op.name == "convolution" and (labels := attributes.dim_labels(op)):
        fates = {"b": labels[2].index("b"), "o": labels[2].index("f"), "f": _CONTRACTED, "i": _CONTRACTED}
        return [fates.get(label, _MIXED) for label in labels[position]]
    if op.name in _ALIGNED and len(shape) == len(result):
        whole = [other for other in (*shapes, result) if len(other) == len(shape)]
        worked = {*listed, *(dim for dim, size in enumerate(attributes.window(op, "size")) if size != 1)}
        return [dim if dim not in worked and len({other[dim] for other in whole}) == 1 else _MIXED for dim in dims]
    is_passive = op.name in ("tuple", "get-tuple-element", "while", "call", "conditional", "opt-barrier")
    return [] if is_passive else [_MIXED] * len(shape)


def _fates_in_dot(op: Op, position: int, shapes: list[tuple[int, ...]]) -> list[int]:
    """The result has the batch dimensions, then the free ones of the left operand, then those of the right."""
    batch = [attributes.numbers(op, f"{side}_batch_dims") for side in ("lhs", "rhs")]
    summed = [attributes.numbers(op, f"{side}_contracting_dims") for side in ("lhs", "rhs")]
    free = [(side, dim) for side in (0, 1) for dim in range(len(shapes[side])) if dim not in batch[side] + summed[side]]
    result = [*((position, dim) for dim in batch[position]), *free]
    fates = {dim: fate for fate, (side, dim) in enumerate(result) if side == position}
    return [fates.get(dim, _CONTRACTED) for dim in range(len(shapes[position]))]
