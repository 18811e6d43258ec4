"""What HLO says about devices: meshes, the sharding of a value, and the groups of a collective.

Devices are positions in the program's own list of them, as in XLA, and not their ids.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ipyhlo.ir.hlo import attributes
from ipyhlo.ir.hlo.attributes import integers
from ipyhlo.ir.model import Op

Groups = tuple[tuple[int, ...], ...]
_MESH = r"mesh\[([^\]]*)\](?:, ?device_ids=\(((?:[^()]|\([^()]*\))*)\))?"
_SDY_MESH = r"#sdy\.mesh<\[([^\]]*)\](?:, device_ids=\[([\d, ]*)\])?"
_AXIS = re.compile(r"'([^']*)'(?::\((\d+)\)(\d+))?")
_START = re.compile(r"(?:^\{?|\}, (?:/\*.*?\*/)?)\{(?=mesh\[|maximal|devices=|replicated|manual|unknown|unreduced)")
_IOTA = re.compile(r"\[([\d,]+)\](?:T\(([\d,]+)\))?")


class Axis(NamedTuple):
    """An axis of a mesh, or `size` steps of one, after `before` coarser ones."""

    name: str
    before: int
    size: int
    is_whole: bool = True

    def __str__(self) -> str:
        return self.name if self.is_whole else f"{self.name}:({self.before}){self.size}"


@dataclass(frozen=True)
class Mesh:
    axes: tuple[tuple[str, int], ...]
    devices: tuple[int, ...]  # in row-major order

    @staticmethod
    def of(axes: Iterable[tuple[str, int]], devices: Sequence[int] = ()) -> Mesh:
        axes = tuple(axes)
        return Mesh(axes, tuple(devices or range(math.prod(size for _, size in axes))))

    def axis(self, name: str, before: int = 1, size: int = 0) -> Axis:
        whole = dict(self.axes)[name]
        return Axis(name, before, size or whole, size in (0, whole))

    def stride(self, axis: Axis) -> int:
        """How far apart two neighbours along an axis are in `devices`."""
        names, sizes = zip(*self.axes)
        return int(math.prod(sizes[names.index(axis.name) :])) // (axis.before * axis.size)

    def places(self, axes: Iterable[Axis]) -> np.ndarray:
        """For each device, its index along these axes taken together, the first of them being the coarsest."""
        cells, index = np.argsort(self.devices), np.zeros(len(self.devices), int)
        for axis in axes:
            index = index * axis.size + cells // self.stride(axis) % axis.size
        return index

    def crossed_by(self, groups: Groups) -> tuple[str, ...]:
        """The axes along which the devices of a group differ."""
        along = ((name, self.places([self.axis(name)]).tolist()) for name, _ in self.axes)
        return tuple(name for name, at in along if any(len({at[device] for device in group}) > 1 for group in groups))

    def axes_behind(self, places: np.ndarray) -> tuple[Axis, ...] | None:
        """The inverse of `places`, or None if no axes give these."""
        parts = [
            self.axis(name, before, size)
            for name, whole in self.axes
            for size in range(whole, 1, -1)
            for before in range(1, whole // size + 1)
            if whole % (before * size) == 0
        ]
        found: tuple[Axis, ...] = ()
        while places.any():
            finest = next((part for part in parts if (places % part.size == self.places([part])).all()), None)
            if finest is None:
                return None
            found, places = (finest, *found), places // finest.size
        return found


@dataclass(frozen=True)
class Split:
    """How an array is sharded. Dimensions past the last that is given are not."""

    ways: tuple[int, ...] = ()  # into how many parts each dimension is cut
    axes: tuple[tuple[Axis, ...], ...] | None = ()  # over which; None if no known mesh has such axes
    mesh: Mesh | None = None
    is_manual: bool = False  # it is inside a shard_map, where each device has an array of its own

    @property
    def entries(self) -> list[str | tuple[str, ...] | None]:
        """The entries of its PartitionSpec."""
        names = [tuple(map(str, dim)) for dim in self.axes or ()]
        while names and not names[-1]:
            names.pop()
        return [dim[0] if len(dim) == 1 else dim or None for dim in names]

    def __str__(self) -> str:
        if self.axes is None:
            return f"cut into {' × '.join(map(str, self.ways))} parts"
        return f"P({', '.join(map(repr, self.entries))})"

    def along(self, dim: int) -> tuple[Axis, ...]:
        """Unknown axes are told apart only by how many parts they make."""
        if dim >= len(self.ways) or self.ways[dim] == 1:
            return ()
        return (Axis("", 1, self.ways[dim]),) if self.axes is None else self.axes[dim]


def _devices(text: str | None) -> tuple[int, ...]:
    """A plain list, or all numbers from 0 in the order of a transposed grid, as in [2,4]T(1,0)."""
    if not (iota := _IOTA.match(text or "")):
        return integers(text)
    grid = np.arange(math.prod(integers(iota[1]))).reshape(integers(iota[1]))
    return tuple(grid.transpose(integers(iota[2]) or range(grid.ndim)).ravel().tolist())


def _mesh(axes: str, devices: str | None) -> Mesh:
    named = re.findall(r"""['"]([^'"\\]*)\\?['"]=(\d+)""", axes)
    return Mesh.of(((name, int(size)) for name, size in named), _devices(devices))


def _axes(mesh: Mesh, text: str) -> tuple[Axis, ...]:
    return tuple(mesh.axis(name, int(before or 1), int(size or 0)) for name, before, size in _AXIS.findall(text))


def meshes(text: str) -> list[Mesh]:
    """The meshes that a module names, without the ones that the partitioner made up."""
    written = dict.fromkeys([*re.findall(_SDY_MESH, text.partition("\n")[0]), *re.findall(_MESH, text)])
    found = dict.fromkeys(_mesh(*each) for each in written)
    return [mesh for mesh in found if not all(re.fullmatch(r"_?axis_\d+", name) for name, _ in mesh.axes)]


def splits(op: Op, known: tuple[Mesh, ...]) -> tuple[Split, ...]:
    """The sharding of each array of an op's result, or none if the op has no sharding."""
    text, depth = op.key.partition(", sharding=")[2], 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return _splits(text[: brace.end()], known)
    return ()


@functools.lru_cache(1_000)
def _splits(text: str, known: tuple[Mesh, ...]) -> tuple[Split, ...]:
    return tuple(_split(part, known) for part in _START.split(text)[1:])


def _split(text: str, known: tuple[Mesh, ...]) -> Split:
    is_manual = bool(re.search(r"(?<!')\bmanual\b(?!')", text))
    if named := re.match(rf"{_MESH}, \[(.*?)\]", text):
        mesh = _mesh(named[1], named[2])
        axes = tuple(_axes(mesh, dim) for dim in re.findall(r"\{(.*?)\}", named[3]))
        return Split(tuple(math.prod(axis.size for axis in dim) for dim in axes), axes, mesh, is_manual)
    tiled = re.match(r"devices=\[([\d,]+)\](?:<=)?([^ }]+)", text)
    if not tiled:
        return Split(is_manual=is_manual)
    tiles, kinds = integers(tiled[1]), re.search(r"last_tile_dims=\{(.*?)\}", text)
    extra = len(kinds[1].split(",")) if kinds else int("last_tile_dim_replicate" in text)
    ways = tiles[: len(tiles) - extra]
    places = np.unravel_index(np.argsort(_devices(tiled[2])), tiles)[: len(ways)]
    for mesh in (mesh for mesh in known if len(mesh.devices) == math.prod(tiles)):
        found = [dim for dim in map(mesh.axes_behind, places) if dim is not None]
        if len(found) == len(ways):
            return Split(ways, tuple(found), mesh, is_manual)
    return Split(ways, None, None, is_manual)


def groups(op: Op, replicas: int = 1, partitions: int = 1) -> Groups:
    """The devices that talk to each other. For a permute, pairs of a source and a target.

    As in XLA's GetCollectiveOpGroupMode, the op's attributes decide whether its numbers are replicas, partitions or
    devices.
    """
    listed = _as_written(op.key)
    is_permute = op.name.startswith(("collective-permute", "send"))

    def or_all(count: int) -> Groups:
        return listed or (() if is_permute else (tuple(range(count)),))

    if "use_global_device_ids=true" in op.key or replicas * partitions == 1:
        return or_all(replicas * partitions)
    if attributes.channel(op) is None:
        return tuple(tuple(r * partitions + p for r in group) for group in or_all(replicas) for p in range(partitions))
    if op.name.removesuffix("-start") in ("all-gather", "all-reduce", "reduce-scatter"):
        return tuple(tuple(r * partitions + p for r in group for p in range(partitions)) for group in or_all(replicas))
    return tuple(tuple(r * partitions + p for p in group) for group in or_all(partitions) for r in range(replicas))


def _as_written(key: str) -> Groups:
    if listed := re.search(r'(?:replica_groups|source_target_pairs)="?\{((?:\{[\d, ]*\},? ?)*)\}', key):
        return tuple(map(integers, re.findall(r"\{([\d, ]+)\}", listed[1])))
    if tiled := re.search(r"replica_groups=\[([\d,]+)\]<=(\S+)", key):
        return tuple(map(tuple, np.reshape(_devices(tiled[2]), integers(tiled[1])).tolist()))
    named = re.search(rf"replica_groups={_MESH} \{{(.*?)\}}", key)
    return _over_axes(*named.groups()) if named else ()


@functools.lru_cache(100)
def _over_axes(axes: str, devices: str | None, chosen: str) -> Groups:
    """Within a group, devices are in the order of the chosen axes, the first being the coarsest."""
    mesh = _mesh(axes, devices)
    over = _axes(mesh, chosen)
    firsts = np.argsort(mesh.devices)  # becomes the cell of the first device in each one's group
    for axis in over:
        firsts -= mesh.places([axis]) * mesh.stride(axis)
    order = np.lexsort((mesh.places(over), firsts))
    return tuple(map(tuple, order.reshape(-1, math.prod(axis.size for axis in over)).tolist()))
