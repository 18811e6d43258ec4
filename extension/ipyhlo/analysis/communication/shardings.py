"""The sharding of each value, after XLA's sharding propagation has spread those that the user gave."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from jax.sharding import PartitionSpec
from more_itertools import map_reduce

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Answer, Fact, Table, Telling
from ipyhlo.analysis.attribution import origins, syntax
from ipyhlo.analysis.communication import resharding
from ipyhlo.analysis.communication.partitioning import Partitioning
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import attributes, forms, hlo_types
from ipyhlo.ir.hlo.cost_analysis import IDLE
from ipyhlo.ir.hlo.dataflow import Flow, Path
from ipyhlo.ir.hlo.sharding import Mesh, Split
from ipyhlo.ir.model import Source
from ipyhlo.stages.hlo import HLO


@dataclass(frozen=True)
class Sharding:
    """How one value is divided among the devices.

    `source`: its line; for an argument, the first line that reads it.
    `name`: the name of an argument or an output.
    `type`, `shard_shape`: the type of the whole array, and the shape of one device's part.
    `spec`: its PartitionSpec, or None if the IR names no mesh. Part of a mesh axis is written as XLA does: "x:(1)2".
    `is_given`: whether you gave it. If not, the compiler propagated it.
    `shards`: for each shard, its index along each dimension, and the ids of the devices that hold it.
    """

    source: Source | None
    type: str
    spec: PartitionSpec | None
    is_given: bool
    name: str = ""
    shard_shape: tuple[int, ...] = ()
    shards: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...] = field(default=(), repr=False)

    @property
    def expression(self) -> str:
        """For a value with no name, the Python that makes it: its variable, or else its expression or its line."""
        return syntax.name_of(self.source) if self.source else ""

    def __str__(self) -> str:
        if self.spec is None:
            return f"in shards of [{','.join(map(str, self.shard_shape))}]"
        return f"P({', '.join(map(repr, self.spec))})"


class Shardings(Answer, list[Sharding]):
    """What `run.shardings` gives: arguments first, then by line. Like values of one line are listed once.

    `mesh`, `device_ids`: the size of each mesh axis, by its name, and the mesh's devices.
    `caveat`: what is missing from the list, and why.
    """

    def __init__(
        self,
        found: Iterable[Sharding] = (),
        mesh: Iterable[tuple[str, int]] = (),
        device_ids: Iterable[int] = (),
        caveat: str = "",
    ) -> None:
        super().__init__(found)
        self.mesh, self.device_ids, self.caveat = dict(mesh), tuple(device_ids), caveat

    @property
    def _told(self) -> Telling:
        if not self:
            return Telling(self.caveat or "The program runs on one device, so nothing is sharded.")
        axes = " × ".join(f"{name}={size}" for name, size in self.mesh.items())
        given = sum(each.is_given for each in self)
        counts = f"{units.counted(len(self), 'sharding')}, {given:,} given and {len(self) - given:,} propagated."
        advice = "To change a propagated one, use jax.lax.with_sharding_constraint." if given < len(self) else ""
        facts = (Fact("Missing", self.caveat),) if self.caveat else ()
        return Telling(f"The mesh is {axes}, with {counts}" if axes else f"It has {counts}", facts, advice)

    def _tables(self) -> list[Table]:
        rows = [
            [each.name or each.expression, each.type, str(each), "given" if each.is_given else "propagated"]
            for each in self
        ]
        return [Table(["Value", "Whole array", "Sharding", "How"], rows)]


def shardings(compilation: Compilation) -> Shardings:
    text = compilation.final(HLO).abridged
    if forms.count(text, "num_partitions") is None:
        return Shardings()
    if compilation.stage(HLO).initial is None and forms.why_finished(text):
        caveat = "This HLO is one device's share. How the whole arrays are sharded is not known from it."
        return Shardings(caveat=caveat)
    found = compilation.once(shardings, lambda: _Reader(Partitioning(compilation)).read())
    return Shardings(found, found.mesh.items(), found.device_ids, found.caveat)


class _Reader:
    def __init__(self, partitioning: Partitioning) -> None:
        self._partitioning, self._flow = partitioning, partitioning.before
        self._shards = functools.cache(self._held_by)

    def read(self) -> Shardings:
        partitioning = self._partitioning
        distinct: dict[object, Sharding] = {}
        for each in self._inner():
            line = each.source and each.source.whole_line
            distinct.setdefault((line, each.type, each.spec, each.shard_shape, each.is_given), each)
        inner = sorted(distinct.values(), key=lambda each: each.source or Source("", 0))
        found = [*self._arguments(), *inner, *self._outputs()]
        caveats = []
        if not partitioning.step:
            found = [each for each in found if each.is_given]
            caveats.append("There is no dump from before the partitioner, so only the given ones are known.")
        called = (attributes.call_target(op) for op in self._flow.ops if op.name == "custom-call")
        if "SPMDFullToShardShape" in called:
            caveats.append("Inside a shard_map each device has arrays of its own, which are not listed.")
        mesh = next(iter(partitioning.meshes), Mesh((), ()))
        return Shardings(found, mesh.axes, map(partitioning.device_id, mesh.devices), " ".join(caveats))

    def _arguments(self) -> Iterator[Sharding]:
        flow, initial = self._flow, Flow(self._partitioning.initial.listing)
        given = initial.parameters(initial.listing.entry)
        for number, at in sorted(flow.parameters(flow.listing.entry).items()):
            is_given = number in given and attributes.has_sharding(initial.ops[given[number]])
            name = self._partitioning.names.of_parameter(number)
            yield self._of_value(origins.read_at(flow, at), at, (), is_given, name)

    def _outputs(self) -> Iterator[Sharding]:
        flow, partitioning = self._flow, self._partitioning
        root = flow.root(flow.listing.entry)
        is_free = forms.propagates_to(partitioning.header, "output") or (False,)
        is_tuple = flow.ops[root].type.startswith("(")
        paths = [(at,) for at in range(len(hlo_types.arrays(flow.ops[root].type)))] if is_tuple else [()]
        for at, path in enumerate(paths):
            is_given, name = not is_free[min(at, len(is_free) - 1)], partitioning.names.of_output(at, len(paths))
            yield self._of_value(origins.made_at(flow, root, path), root, path, is_given, name)

    def _inner(self) -> Iterator[Sharding]:
        flow = self._flow
        for constraint in self._partitioning.constraints:
            yield self._sharding(constraint.source, constraint.type, constraint.split, True)
        for at in flow.scheduled():
            op = flow.ops[at]
            is_idle = op.name in IDLE and op.name != "get-tuple-element"
            if is_idle or op.type.startswith("(") or not (source := flow.source(at)):
                continue
            dtype, dims = hlo_types.array(op.type)
            is_bookkeeping = not dims and dtype[:1] in ("s", "u", "p", "")
            if is_bookkeeping or resharding.is_filler(flow, at) or self._partitioning.is_constraint(at):
                continue
            if not (split := self._partitioning.split(at)).is_manual:
                yield self._sharding(source, op.type, split, False)

    def _of_value(self, source: Source | None, at: int, path: Path, is_given: bool, name: str) -> Sharding:
        return self._sharding(source, self._flow.type_of(at, path), self._partitioning.split(at, path), is_given, name)

    def _sharding(self, source: Source | None, type_: str, split: Split, is_given: bool, name: str = "") -> Sharding:
        spec = None if split.axes is None else PartitionSpec(*split.entries)
        dims = hlo_types.array(type_)[1]
        ways = (*split.ways, *[1] * len(dims))
        shape = tuple(-(-size // parts) for size, parts in zip(dims, ways))
        return Sharding(source, hlo_types.without_layouts(type_), spec, is_given, name, shape, self._shards(split))

    def _held_by(self, split: Split) -> tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]:
        if split.axes is None:
            return ()
        count = self._partitioning.partitions
        places = np.array([split.mesh.places(axes) for axes in split.axes if split.mesh], int).reshape(-1, count)
        holders = map_reduce(range(count), lambda at: tuple(places[:, at].tolist()), self._partitioning.device_id)
        return tuple((index, tuple(sorted(ids))) for index, ids in sorted(holders.items()))
