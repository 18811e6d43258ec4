"""Why one op, given the shardings of its operands and its result, needs devices to talk."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from ipyhlo.analysis import units
from ipyhlo.analysis.communication.partitioning import Constraint, Partitioning, argument_behind
from ipyhlo.ir.hlo import attributes, hlo_types
from ipyhlo.ir.hlo.cost_analysis import ELEMENTWISE
from ipyhlo.ir.hlo.dataflow import Flow, Held, Path
from ipyhlo.ir.hlo.sharding import Axis, Split
from ipyhlo.ir.model import Op, Source
from ipyhlo.ir.scopes import Scope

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
    is_by_design: bool = False  # as when FSDP gathers a weight for one use
    shard_elements: int = 0  # of the op's result, on one device
    is_backward: bool = False
    scope: Scope = ()


class Needs:
    """For collectives over certain mesh axes. With no mesh, any axis may be meant."""

    def __init__(self, partitioning: Partitioning, axes: tuple[str, ...]) -> None:
        self._partitioning, self._flow, self._axes = partitioning, partitioning.before, axes

    def _crossed(self, axes: Sequence[Axis]) -> list[Axis]:
        return [axis for axis in axes if axis.name in self._axes or not axis.name]

    def _is_split(self, split: Split) -> bool:
        return any(self._crossed(split.along(dim)) for dim in range(len(split.ways)))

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
        """For an all-reduce or a reduce-scatter."""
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
        sharded = (
            f"{units.listed(summed)} {'is' if len(summed) == 1 else 'are'} sharded {_over(*list(summed.values())[:1])}"
        )
        reason = f"{sharded} along {does}, so each device has only a partial {'result' if name == 'reduce' else 'sum'}."
        return self._need(at, reason, hlo_types.elements(self._flow.ops[at].type), inputs)

    def moving(self, at: int) -> list[Need]:
        """For any collective: one for each operand that cannot stay where it is."""
        found = []
        for position, held in enumerate(self._flow.inputs(at)):
            lost = [each for each in self._lost(at, position) if not self._is_matched(at, position, *each)]
            if lost and not is_filler(self._flow, *held):
                fate, axes = lost[0]
                asker = self._asker(at, position) if fate >= 0 else at
                reason = f"{self._partitioning.called(*held)} is sharded {_over(axes)}{self._why(asker, fate, axes)}."
                elements = hlo_types.elements(self._flow.type_of(*held))
                need = self._need(at, reason, elements, [held], self._is_by_design(at, position))
                source = asker.source if isinstance(asker, Constraint) else self._flow.source(asker)
                found.append(dataclasses.replace(need, source=source))
        return found

    def dividing(self, at: int) -> Need | None:
        """For a sum over axes that no operand is sharded over."""
        if (name := self._flow.ops[at].name) not in ("dot", "convolution", "reduce", "scatter", "gather"):
            return None
        reason = f"XLA divides the work of this {name} among devices, and sums their parts."
        return self._need(at, reason, hlo_types.elements(self._flow.ops[at].type), self._flow.inputs(at))

    def _asker(self, at: int, position: int) -> int | Constraint:
        """Shardings propagate backwards too. So an elementwise op may move data only for a later line's sake."""
        flow, wanted, waiting = self._flow, self._partitioning.split(at), [(at, position)]
        for op, place in waiting:
            if constraint := self._partitioning.constraint_at(op):
                return constraint
            if flow.ops[op].name in ELEMENTWISE and self._partitioning.split(op).axes == wanted.axes:
                others = [held for number, held in enumerate(flow.inputs(op)) if number != place]
                if any(
                    self._is_split(self._partitioning.split(*held)) and not is_filler(flow, *held) for held in others
                ):
                    return op
                waiting += [each for each in flow.readers(op) if each not in waiting]
        return at

    def leaving(self, at: int) -> Need | None:
        """For a value that is returned with another sharding than it was computed with."""
        if not self._is_split(split := self._partitioning.split(at)):
            return None
        axes = [axis for dim in range(len(split.ways)) for axis in self._crossed(split.along(dim))]
        reason = f"This value is computed sharded {_over(axes)}, and the program returns it with another sharding."
        return self._need(at, reason, hlo_types.elements(self._flow.ops[at].type), self._flow.inputs(at))

    def _need(self, at: int, reason: str, elements: int, of: Sequence[Held], is_by_design: bool = False) -> Need:
        flow = self._flow
        numbers = frozenset(number for held in of if (number := argument_behind(flow, *held)) is not None)
        shard = hlo_types.elements(flow.ops[at].type)
        for ways in self._partitioning.split(at).ways:
            shard //= ways
        if flow.is_backward(at):
            reason = (
                f"In the backward pass, {reason[0].lower() if reason.startswith('This') else reason[0]}{reason[1:]}"
            )
        elif reason.startswith(("the ", "a ")):
            reason = reason[0].upper() + reason[1:]
        return Need(
            flow.source(at), reason, elements, numbers, is_by_design, shard, flow.is_backward(at), flow.scope(at)
        )

    def _is_matched(self, at: int, position: int, fate: int, axes: list[Axis]) -> bool:
        """Two operands that are contracted along the same shards stay put, and the result is summed."""
        op = self._flow.ops[at]
        if fate != _CONTRACTED or op.name == "reduce":
            return fate == _CONTRACTED
        others = self._lost(at, 1 - position)
        is_summed = any(theirs == axes for their_fate, theirs in others if their_fate == _CONTRACTED)
        return is_summed and not self._is_split(self._partitioning.split(at))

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
        wanted = f"sharded {_over(axes)} along another axis" if self._is_split(split) else str(split)
        return f", but the result of this {name} is {wanted}"

    def _is_by_design(self, at: int, position: int) -> bool:
        """A weight is gathered for an op whose work stays divided over the same axis. Or a few indices are."""
        flow = self._flow
        held = flow.inputs(at)[position]
        if flow.ops[at].name in ("gather", "scatter") and position == 1:
            return True
        if flow.ops[at].name == "scatter" and flow.is_backward(at):
            return self._is_split(self._partitioning.split(at))  # the gradient of a sharded table
        weight = argument_behind(flow, *held)
        if flow.ops[at].name == "dot":  # XLA moves the batch instead, if that is smaller than the weight
            other = flow.inputs(at)[1 - position]
            if argument_behind(flow, *other) not in (None, weight) and self._is_split(self._partitioning.split(*other)):
                return True
        if weight is None:
            return False
        waiting = [(at, position)]
        for user, place in waiting:
            name = flow.ops[user].name
            others = [each for number, each in enumerate(flow.inputs(user)) if number != place] if name else []
            is_divided = name and any(self._is_split(self._partitioning.split(*each)) for each in ((user, ()), *others))
            is_alone = all(argument_behind(flow, *each) != weight for each in others)
            if name in _USERS_OF_WEIGHTS and is_divided and is_alone:
                return True
            if name in _RESHAPING:
                waiting += flow.readers(user)
        return False


def is_filler(flow: Flow, at: int, path: Path = ()) -> bool:
    """One number, repeated. Each device makes its own."""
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
    sides = [
        [attributes.numbers(op, f"{side}_{kind}_dims") for kind in ("batch", "contracting")] for side in ("lhs", "rhs")
    ]
    free = [(side, dim) for side in (0, 1) for dim in range(len(shapes[side])) if dim not in sum(sides[side], ())]
    result = [*((position, dim) for dim in sides[position][0]), *free]
    return [
        result.index((position, dim)) if (position, dim) in result else _CONTRACTED
        for dim in range(len(shapes[position]))
    ]
