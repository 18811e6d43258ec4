"""The plan of a halo exchange: which halos a value needs, and whether fetching them beats what XLA would do."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from ipyhlo.mlir.halos import boxes
from ipyhlo.mlir.halos.boxes import Axes, Box, Mesh
from ipyhlo.mlir.queries import CONSTANTS, made_by


@dataclass(frozen=True)
class Reach:
    """What the devices read of a source along one dimension, for one box."""

    shard: int  # the length of a device's part of the source
    starts: tuple[int | None, ...]  # of each device's window, from its shard's start; None if it reads nothing
    before: tuple[int, ...]  # for each device, how much it reads before its shard
    after: tuple[int, ...]


@dataclass(frozen=True)
class Read:
    box: Box
    axes: Axes  # of its source
    reaches: tuple[Reach, ...]  # none for a fill


@dataclass(frozen=True)
class Planned:
    op: Any
    mesh: Mesh
    axes: Axes
    reads: tuple[Read, ...]

    @property
    def shard(self) -> list[int]:
        return [shard_of(size, self.mesh.ways(axes)) for size, axes in zip(self.op.result.type.shape, self.axes)]

    @property
    def halos(self) -> set[tuple[Any, int, bool]]:
        """The halos that it needs, each as its source, its dimension, and whether it lies after the shard."""
        return {
            (read.box.source, dim, is_after)
            for read in self.reads
            for dim, reach in enumerate(read.reaches)
            for is_after, widths in ((False, reach.before), (True, reach.after))
            if any(widths)
        }


def shard_of(size: int, ways: int) -> int:
    """The length of one shard. As in XLA, the last shards are padded."""
    return -(-size // ways)


def of(op: Any, meshes: dict[str, Mesh]) -> Planned | None:
    """None if a device would need more than its neighbours have, or if the arrays are sharded in different ways."""
    name, axes = boxes.sharding(op.result) or ("", ())
    if name not in meshes or not any(axes):
        return None
    reads = []
    for box in boxes.of(op.result):
        own = ((),) * len(axes) if box.is_fill else _axes_of(box.source, name, axes)
        if own is None or box.source == op.result:
            return None
        dims = () if box.is_fill else range(len(axes))
        reaches = [
            _reach(box, dim, op.result.type.shape[dim], meshes[name].ways(axes[dim]), bool(own[dim])) for dim in dims
        ]
        if any(max(*reach.before, *reach.after) > reach.shard for reach in reaches):
            return None
        reads.append(Read(box, own, tuple(reaches)))
    return Planned(op, meshes[name], axes, tuple(reads))


def _axes_of(source: Any, mesh: str, wanted: Axes) -> Axes | None:
    """Along each dimension it must be sharded as the result is, or not at all."""
    stated = boxes.sharding(source)
    if stated is None:
        return ((),) * len(wanted) if made_by(source) in CONSTANTS else None
    fits = all(axes in ((), theirs) for axes, theirs in zip(stated[1], wanted))
    return stated[1] if fits and (stated[0] == mesh or not any(stated[1])) else None


def _reach(box: Box, dim: int, size: int, ways: int, is_sharded: bool) -> Reach:
    """The devices form a ring, so the source's far end is the first device's neighbour."""
    tile, length = shard_of(size, ways), box.source.type.shape[dim]
    shard = shard_of(length, ways) if is_sharded else length
    starts, before, after = list[int | None](), [], []
    for device in range(ways):
        first, last = max(box.start[dim] - device * tile, 0), min(box.stop[dim] - device * tile, tile)
        start = device * tile + box.offset[dim] - (device * shard if is_sharded else 0)
        turns = [start + turn * shard * ways for turn in ((0, -1, 1) if is_sharded else (0,))]
        start = min(turns, key=lambda at: max(-at - first, 0) + max(at + last - shard, 0))
        starts.append(start if first < last else None)
        before.append(max(-start - first, 0) if first < last else 0)
        after.append(max(start + last - shard, 0) if first < last else 0)
    return Reach(shard, tuple(starts), tuple(before), tuple(after))


def worthwhile(planned: list[Planned]) -> list[Planned]:
    """XLA does well by one roll, and by one pad. It does each alone, though, and gathers for much else."""
    users = Counter(halo for each in planned for halo in each.halos)
    return [each for each in planned if not _is_simple(each) or any(users[halo] > 1 for halo in each.halos)]


def _is_simple(planned: Planned) -> bool:
    """Whether it is one pad, one roll, or a join that needs no communication."""
    op, arrays = planned.op, [read.box for read in planned.reads if not read.box.is_fill]
    if op.name == "stablehlo.pad":
        return len(arrays) == 1 and arrays[0].source == op.operands[0]
    if op.name != "stablehlo.concatenate":
        return False
    if not planned.halos and not planned.axes[op.attributes["dimension"].value]:
        return True  # each device joins its own shards
    is_two_parts_of_one = len(planned.reads) == len(arrays) == 2 and arrays[0].source == arrays[1].source
    if not is_two_parts_of_one or arrays[0].source.type != op.result.type:
        return False
    gaps = [a - b for a, b in zip(arrays[0].offset, arrays[1].offset)]
    return any(gaps) and all(gap in (0, size) for gap, size in zip(gaps, op.result.type.shape))
