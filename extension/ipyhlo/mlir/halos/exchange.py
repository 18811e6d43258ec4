"""The pass exchange-halos. It writes each exchange, and each value's assembly, as a manual computation of Shardy."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ipyhlo.mlir.halos import boxes, planning
from ipyhlo.mlir.halos.boxes import Axes, Mesh
from ipyhlo.mlir.halos.planning import Planned, Read, shard_of
from ipyhlo.mlir.queries import CONSTANTS, find_ops, made_by

NAME = "exchange-halos"
_Widths = list[tuple[int, int]]  # of the halo before and after the shard, in each dimension; below 0, of a cut
_PURE = ("stablehlo.slice", "stablehlo.concatenate", "stablehlo.pad", *boxes.UPDATES, *CONSTANTS)


def exchange(module: Any) -> None:
    meshes = boxes.meshes(module)
    roots = find_ops(module, lambda op: op.name == "sdy.manual_computation" or boxes.is_root(op), descend=False)
    planned = (planning.of(op, meshes) for op in roots if op.name != "sdy.manual_computation")
    _rewrite(planning.worthwhile([each for each in planned if each]))


def _rewrite(planned: list[Planned]) -> None:
    """All that share a source share its halo, which is fetched as soon as the source is there."""
    readers: dict[tuple[Any, str, Axes], list[tuple[Planned, Read]]] = {}
    for each in planned:
        for read in (read for read in each.reads if not read.box.is_fill):
            readers.setdefault((read.box.source, each.mesh.name, read.axes), []).append((each, read))
    widened = {key: _widened(key[0], pairs) for key, pairs in readers.items()}
    made = [_assembled(each, widened) for each in planned]
    for each, value in zip(planned, made):
        each.op.result.replace_all_uses_with(value)
    _erase_unused([each.op for each in planned])


def _erase_unused(waiting: list[Any]) -> None:
    """Erase these ops, and whatever slices and joins only they used."""
    while waiting:
        op = waiting.pop()
        makers = [value for value in dict.fromkeys(op.operands) if made_by(value) in _PURE]
        op.erase()
        waiting += [value.owner for value in makers if len(value.owner.results) == 1 and not list(value.uses)]


def _after(value: Any) -> Any:
    if isinstance(value.owner, ir.Block):
        return ir.InsertionPoint.at_block_begin(value.owner)
    return ir.InsertionPoint.after(value.owner)


def _widened(source: Any, pairs: list[tuple[Planned, Read]]) -> tuple[Any, _Widths]:
    """The array whose shards are the source's with their halos. Where it can, it first cuts off what is not read."""
    mesh, axes, reads = pairs[0][0].mesh, pairs[0][1].axes, [read for _, read in pairs]
    shard, needs, widths = [reach.shard for reach in reads[0].reaches], {}, []
    for dim, size in enumerate(shard):
        if axes[dim]:
            needs[dim] = list(np.max([(read.reaches[dim].before, read.reaches[dim].after) for read in reads], axis=0))
            widths.append((int(needs[dim][0].max()), int(needs[dim][1].max())))
        else:
            edges = [edge[dim] + read.box.offset[dim] for read in reads for edge in (read.box.start, read.box.stop)]
            widths.append((-min(edges), max(edges) - size))
    needy = next((each for each, _ in pairs if any(halo[0] == source for halo in each.halos)), None)
    with (needy or pairs[0][0]).op.location, _after(source):
        whole = _resized(source, _whole(shard, mesh, axes), mesh, axes)
        if not needy:
            return whole, [(0, 0)] * len(shard)
        wide = [size + sum(width) for size, width in zip(shard, widths)]
        with _manual(mesh, [(whole, axes)], _type(wide, source), axes) as (computation, [local]):
            local = _sliced(local, [max(-before, 0) for before, _ in widths], list(map(min, shard, wide)))
            for dim in (dim for dim in needs if any(widths[dim])):
                local = _with_halo(local, dim, needs[dim], mesh, axes[dim])
            ir.Operation.create("sdy.return", operands=[local])
    return computation.result, widths


def _with_halo(local: Any, dim: int, needs: list[np.ndarray], mesh: Mesh, axes: tuple[str, ...]) -> Any:
    """The shard with its halos along one dimension. Dimensions go one after another, so that corners come along."""
    pieces = [local]
    for step, need in zip((-1, 1), needs):
        if width := int(need.max()):
            start, shape = [0] * local.type.rank, list(local.type.shape)
            start[dim] = shape[dim] - width if step < 0 else 0
            shape[dim] = width
            pairs = ir.DenseIntElementsAttr.get(_pairs(mesh, axes, step, need))
            channel = stablehlo.ChannelHandle.get(1, 1)
            halo = stablehlo.collective_permute(_sliced(local, start, shape), pairs, channel_handle=channel)
            pieces = [halo, *pieces] if step < 0 else [*pieces, halo]
    return stablehlo.concatenate(pieces, dim)


def _pairs(mesh: Mesh, axes: tuple[str, ...], step: int, need: np.ndarray) -> np.ndarray:
    """Each device that needs the halo gets it from its neighbour along these axes."""
    names = list(mesh.sizes)
    grid = np.arange(mesh.ways(tuple(names))).reshape(tuple(mesh.sizes.values()))
    rings = np.moveaxis(grid, [names.index(axis) for axis in axes], range(len(axes))).reshape(len(need), -1)
    return np.stack([np.roll(rings, -step, 0)[need > 0].ravel(), rings[need > 0].ravel()], 1).astype(np.int64)


def _assembled(planned: Planned, widened: dict[tuple[Any, str, Axes], tuple[Any, _Widths]]) -> Any:
    op, mesh, shard = planned.op, planned.mesh, planned.shard
    inputs: dict[Any, Axes] = {}
    for read in planned.reads:
        if not read.box.is_fill:
            inputs[widened[read.box.source, mesh.name, read.axes][0]] = read.axes
        elif not boxes.is_splat(read.box.source):
            inputs[read.box.source] = ()
    with op.location, ir.InsertionPoint(op):
        with _manual(mesh, list(inputs.items()), _type(shard, op.result), planned.axes) as (computation, arguments):
            local, place, result = dict(zip(inputs, arguments)), _Place(planned), None
            for read in planned.reads:
                if read.box.is_fill:
                    part = _filled(read.box.source, local, shard)
                else:
                    wide, widths = widened[read.box.source, mesh.name, read.axes]
                    part = place.window(local[wide], read, widths)
                mask = None if result is None or part == result else place.mask(read.box)
                result = part if mask is None else stablehlo.select(mask, part, result)
            ir.Operation.create("sdy.return", operands=[result])
        return _resized(computation.result, op.result.type.shape, mesh, planned.axes)


class _Place:
    """Where in the result this device's shard lies."""

    def __init__(self, planned: Planned) -> None:
        self._planned, self._shard = planned, planned.shard
        self._id: Any = None
        self._windows: dict[object, Any] = {}

    def _of_this_device(self, dim: int, numbers: Sequence[int]) -> Any:
        """`numbers` has one for each shard along the dimension."""
        mesh, axes = self._planned.mesh, self._planned.axes[dim]
        if len(set(numbers)) == 1:
            return _constant(numbers[0])
        cells = dict(zip(mesh.sizes, np.unravel_index(range(mesh.ways(tuple(mesh.sizes))), tuple(mesh.sizes.values()))))
        shards = np.ravel_multi_index([cells[axis] for axis in axes], [mesh.sizes[axis] for axis in axes])
        self._id = stablehlo.partition_id() if self._id is None else self._id
        picked = stablehlo.dynamic_slice(_constant(np.asarray(numbers)[shards]), [self._id], [1])
        return stablehlo.reshape(_type([], picked), picked)

    def window(self, wide: Any, read: Read, widths: _Widths) -> Any:
        """What this device reads of a source. That may pass the halo outside the box, so the array is padded."""
        starts = []
        for reach, (before, _) in zip(read.reaches, widths):
            some = next(at for at in reach.starts if at is not None)
            starts.append(tuple(before + (some if at is None else at) for at in reach.starts))
        if (key := (wide, tuple(starts))) not in self._windows:
            low = [max(-min(each), 0) for each in starts]
            high = [max(max(each) + size - held, 0) for each, size, held in zip(starts, self._shard, wide.type.shape)]
            padded = stablehlo.pad(wide, _zero(wide), low, high, [0] * len(low)) if any(low + high) else wide
            starts = [tuple(at + by for at in each) for each, by in zip(starts, low)]
            if all(len(set(each)) == 1 for each in starts):
                self._windows[key] = _sliced(padded, [each[0] for each in starts], self._shard)
            else:
                indices = list(itertools.starmap(self._of_this_device, enumerate(starts)))
                self._windows[key] = stablehlo.dynamic_slice(padded, indices, self._shard)
        return self._windows[key]

    def mask(self, box: boxes.Box) -> Any:
        """Which elements of the shard are in the box, or None if the box is the whole result."""
        planned, mask = self._planned, None
        for dim, size in enumerate(planned.op.result.type.shape):
            corners = [at * self._shard[dim] for at in range(planned.mesh.ways(planned.axes[dim]))]
            for edge, direction in ((box.start[dim], "GE"), (box.stop[dim], "LT")):
                if 0 < edge < size:
                    bound = self._of_this_device(dim, [edge - corner for corner in corners])
                    indices = stablehlo.iota(_type(self._shard, bound), dim)
                    bounds = stablehlo.broadcast_in_dim(indices.type, bound, [])
                    test = stablehlo.compare(indices, bounds, stablehlo.ComparisonDirectionAttr.get(direction))
                    mask = test if mask is None else stablehlo.and_(mask, test)
        return mask


def _type(shape: Sequence[int], like: Any) -> Any:
    return ir.RankedTensorType.get(list(shape), like.type.element_type)


def _constant(numbers: Any) -> Any:
    return stablehlo.constant(ir.DenseElementsAttr.get(np.asarray(numbers, np.int64)))


def _zero(like: Any) -> Any:
    return stablehlo.convert(_type([], like), _constant(0))


def _sliced(array: Any, start: list[int], shape: Sequence[int]) -> Any:
    if list(shape) == array.type.shape:
        return array
    return stablehlo.slice(array, start, [at + size for at, size in zip(start, shape)], [1] * len(start))


def _filled(source: Any, local: dict[Any, Any], shard: list[int]) -> Any:
    if source in local:
        return stablehlo.broadcast_in_dim(_type(shard, source), local[source], [])
    splat = source.owner.attributes["value"].get_splat_value()
    return stablehlo.constant(ir.DenseElementsAttr.get_splat(_type(shard, source), splat))


def _whole(shard: Sequence[int], mesh: Mesh, axes: Axes) -> list[int]:
    return [size * mesh.ways(each) for size, each in zip(shard, axes)]


def _shardings(mesh: Mesh, each: Sequence[Axes]) -> Any:
    def spelt(axes: Axes) -> str:
        dims = (", ".join(f'"{axis}"' for axis in dim) for dim in axes)
        return f"<@{mesh.name}, [{', '.join(f'{{{dim}}}' for dim in dims)}]>"

    return ir.Attribute.parse(f"#sdy.sharding_per_value<[{', '.join(map(spelt, each))}]>")


def _resized(array: Any, shape: Sequence[int], mesh: Mesh, axes: Axes) -> Any:
    """Pad or cut an array by no more than the padding that its shards have anyway, so nothing moves."""
    more = [new - old for new, old in zip(shape, array.type.shape)]
    if not any(more):
        return array
    none = [0] * len(more)
    resized = _sliced(array, none, shape) if min(more) < 0 else stablehlo.pad(array, _zero(array), none, more, none)
    resized.owner.attributes["sdy.sharding"] = _shardings(mesh, [axes])
    return resized


@contextlib.contextmanager
def _manual(mesh: Mesh, inputs: list[tuple[Any, Axes]], shard: Any, axes: Axes) -> Iterator[tuple[Any, list[Any]]]:
    """`shard` is the type that it returns. Gives the op and its inputs' shards, and has ops written into it."""
    named = ", ".join(f'"{axis}"' for axis in mesh.sizes)
    settings = {
        "in_shardings": _shardings(mesh, [each for _, each in inputs]),
        "out_shardings": _shardings(mesh, [axes]),
        "manual_axes": ir.Attribute.parse(f"#sdy<manual_axes{{{named}}}>"),
    }
    values = [value for value, _ in inputs]
    whole = ir.RankedTensorType.get(_whole(shard.shape, mesh, axes), shard.element_type)
    op = ir.Operation.create("sdy.manual_computation", [whole], values, settings, regions=1)
    shards = ([shard_of(size, mesh.ways(dim)) for size, dim in zip(value.type.shape, each)] for value, each in inputs)
    block = op.regions[0].blocks.append(*map(_type, shards, values))
    with ir.InsertionPoint(block):
        yield op, list(block.arguments)
