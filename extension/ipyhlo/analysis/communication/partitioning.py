"""The module that XLA's SPMD partitioner received, with its meshes, its shardings and the user's constraints."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

from ipyhlo.analysis import units
from ipyhlo.analysis.attribution import origins
from ipyhlo.analysis.attribution.names import Names
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import forms, hlo_types, sharding
from ipyhlo.ir.hlo.dataflow import Flow, Path
from ipyhlo.ir.hlo.sharding import Groups, Mesh, Split
from ipyhlo.ir.model import Source
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages.hlo import HLO

# These give the same numbers in another shape, type or place. The value is that operand's.
_MOVING = ("all-gather", "all-to-all", "collective-permute", "copy")
_SHAPING = ("bitcast", "broadcast", "convert", "dynamic-slice", "reshape", "slice", "transpose")
_SAME_NUMBERS = dict.fromkeys(_MOVING + _SHAPING, 0) | {"dynamic-update-slice": 1}
_GIVING = ("sharding_constraint", "reshard", "shard_map", "device_put")  # the primitives that give a sharding


@dataclass(frozen=True)
class Constraint:
    """A sharding that the user gave to a value inside the program."""

    primitive: str
    source: Source | None
    type: str
    split: Split
    made_at: Source | None  # of the value


class Partitioning:
    def __init__(self, compilation: Compilation) -> None:
        final, result = compilation.final(HLO), compilation.stage(HLO)
        self.initial = result.initial or final
        text = self.initial.abridged
        self.header = forms.header(text)
        self.replicas, self.partitions = forms.devices(text)
        self.step = next((step for step in result.steps if step.name == "spmd-partitioning" and step.changed), None)
        lowering = compilation.lowering if Has.MODULE in compilation.program.has else None
        named = [*sharding.meshes(text), *map(Mesh.of, lowering.meshes if lowering else ())]
        self.meshes = tuple(mesh for mesh in dict.fromkeys(named) if len(mesh.devices) == self.partitions)
        self._ids = lowering.device_ids if lowering else ()
        self.before = Flow((self.step.before if self.step else self.initial).listing)
        self.names = Names(compilation, self.before)
        self.axes = cache(self._axes)

    def device_id(self, position: int) -> int:
        return self._ids[position] if position < len(self._ids) else position

    def groups(self, flow: Flow, at: int) -> Groups:
        return sharding.groups(flow.ops[at], self.replicas, self.partitions)

    def _axes(self, groups: Groups) -> tuple[str, ...]:
        """The mesh axes that the groups cross. Of several meshes, the one that fits them most closely is used."""
        if self.replicas > 1:
            return ()
        crossed = [(mesh, mesh.crossed_by(groups)) for mesh in self.meshes]
        spans = [(mesh.places(map(mesh.axis, names)).max(), names) for mesh, names in crossed]
        return min(spans, key=lambda span: span[0], default=(0, ()))[1]

    def split(self, at: int, path: Path = ()) -> Split:
        """A value that has no sharding is replicated."""
        found = sharding.splits(self.before.ops[at], self.meshes) or (Split(),)
        return found[min(path[0], len(found) - 1) if path else 0]

    @cached_property
    def constraints(self) -> list[Constraint]:
        """A constraint reaches the partitioner as a copy. jax 0.12.2 drops an idle one, so XLA's input is read too."""
        found: dict[object, Constraint] = {}
        for flow in (self.before, Flow(self.initial.listing)):
            for at in range(len(flow.ops)):
                if (each := self._constraint(flow, at)) and each.source:
                    found.setdefault((each.source, each.type, each.made_at), each)
        return list(found.values())

    def _constraint(self, flow: Flow, at: int) -> Constraint | None:
        op = flow.ops[at]
        if op.name not in ("copy", "custom-call") or (primitive := flow.op_name(at).rpartition("/")[2]) not in _GIVING:
            return None
        splits = sharding.splits(op, self.meshes) or ((Split(),) if op.name == "copy" else ())
        if len(splits) != 1 or splits[0].is_manual or not op.operands:
            return None
        made_at = flow.source(op.operands[0][0])
        return Constraint(primitive, flow.source(at), hlo_types.without_layouts(op.type), splits[0], made_at)

    def constraint_at(self, at: int) -> Constraint | None:
        """The constraint that an op is, or that its result has been made to meet."""
        flow = self.before
        sought = flow.source(at), hlo_types.without_layouts(flow.ops[at].type), self.split(at).entries
        alike = (each for each in self.constraints if (each.made_at, each.type, each.split.entries) == sought)
        return self._constraint(flow, at) or next((each for each in alike if each.made_at), None)

    def is_constraint(self, at: int) -> bool:
        return self._constraint(self.before, at) is not None

    def called(self, at: int, path: Path = ()) -> str:
        """A value in the user's terms."""
        flow = self.before
        if (number := argument_behind(flow, at, path)) is not None:
            return self.names.of_parameter(number)
        type_ = hlo_types.without_layouts(flow.type_of(at, path))
        made_by, _ = _behind(flow, at, path)
        if flow.ops[made_by].name == "parameter":
            return f"the loop's {type_}"
        source = origins.made_at(flow, made_by)
        if not source:
            return f"a {type_}"
        return f"the {type_} {'gradient of' if flow.is_backward(made_by) else 'from'} {units.line(source)}"


def argument_behind(flow: Flow, at: int, path: Path = ()) -> int | None:
    """The number of the parameter that a value is, or is a slice or a cast of."""
    at, _ = _behind(flow, at, path)
    return flow.number(at) if flow.ops[at].name == "parameter" and flow.ops[at].parent == flow.listing.entry else None


def _behind(flow: Flow, at: int, path: Path) -> tuple[int, Path]:
    at, path = flow.producer(at, path)
    while flow.ops[at].name in _SAME_NUMBERS and not path:
        if flow.ops[at].name == "dynamic-update-slice" and flow.loop_around(at) is None:
            break  # only a scan's own stacking leaves the numbers as they were
        at, path = flow.producer(*flow.inputs(at)[_SAME_NUMBERS[flow.ops[at].name]])
    return at, path
