"""The Shardings panel, with pictures of the mesh and of each way that arrays are cut."""

from __future__ import annotations

import re

import numpy as np

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import telling_of
from ipyhlo.analysis.communication.shardings import Sharding, Shardings, shardings
from ipyhlo.compilation import Compilation
from ipyhlo_widgets.panels.panel import Panel, has_several_devices, line_of, table, told
from ipyhlo_widgets.protocol import (
    Code,
    Content,
    GetPanel,
    Grid,
    Piece,
    Pieces,
    Tile,
)

_MOST_ACROSS = 8  # tiles, each way
_MOST_PICTURES = 12


def _content(compilation: Compilation, question: GetPanel) -> Content:
    found = shardings(compilation)
    if not found:
        return Content(told(telling_of(found)))
    examples = {str(each): each for each in found if each.shards}
    pictures: list[Piece] = [
        *_mesh(found),
        *(_shards(each, found) for each in list(examples.values())[:_MOST_PICTURES]),
    ]
    distinct: dict[object, list[Sharding]] = {}
    for each in found:  # the layers of a model differ only in a number
        family = re.sub(r"\d+", "", each.name) or (each.source and each.source.whole_line)
        distinct.setdefault((family, each.type, str(each), each.is_given), []).append(each)
    rows = table(["Value", "Whole array", "Sharding", "How", "On one device", "Line"], list(distinct.values()), _row)
    return Content(told(telling_of(found), shown=[Pieces(pictures), *rows]))


def _row(alike: list[Sharding]) -> list[Piece]:
    first = alike[0]
    name = (first.name or first.expression) + (f" and {len(alike) - 1:,} like it" if len(alike) > 1 else "")
    shard = f"[{','.join(map(str, first.shard_shape))}]"
    return [
        name,
        first.type,
        Code(str(first), ""),
        "given" if first.is_given else "propagated",
        shard,
        line_of(first.source),
    ]


def _tile(ids: tuple[int, ...], found: Shardings) -> Tile:
    text = (
        ",".join(map(str, ids))
        if len(ids) <= 4
        else "all"
        if len(ids) == len(found.device_ids)
        else f"{ids[0]},{ids[1]},…"
    )
    position = found.device_ids.index(ids[0]) if ids[0] in found.device_ids else 0
    return Tile(
        text,
        f"On {'device' if len(ids) == 1 else 'devices'} {units.listed(ids, 16)}",
        position / max(len(found.device_ids), 1),
    )


def _grid(caption: str, down: str, across: str, holders: list[list[tuple[int, ...]]], found: Shardings) -> Grid:
    ways = [f"{arrow} {name}" for arrow, name in (("↓", down), ("→", across)) if name]
    is_cut = max(len(holders), len(holders[0])) > _MOST_ACROSS
    tiles = [[_tile(ids, found) for ids in row[:_MOST_ACROSS]] for row in holders[:_MOST_ACROSS]]
    return Grid(caption, ", ".join([*ways, "a corner"] if is_cut else ways), tiles)


def _mesh(found: Shardings) -> list[Grid]:
    if not found.mesh:
        return []
    *down, across = found.mesh
    ids = np.reshape(found.device_ids, (-1, found.mesh[across])).tolist()
    return [_grid("The mesh", " × ".join(down), across, [[(id_,) for id_ in row] for row in ids], found)]


def _shards(sharding: Sharding, found: Shardings) -> Grid:
    """The last dimension that is cut runs across, unless it is the array's first. The others run down."""
    ways = [index + 1 for index in sharding.shards[-1][0]]
    cut = [dim for dim, parts in enumerate(ways) if parts > 1]
    across = [dim for dim in cut[-1:] if dim]
    width = ways[across[0]] if across else 1
    holders = [ids for _, ids in sharding.shards]
    down = [dim for dim in cut if dim not in across]
    names = (" × ".join(f"axis {dim}" for dim in dims) for dims in (down, across))
    return _grid(
        str(sharding),
        next(names),
        next(names),
        [holders[at : at + width] for at in range(0, len(holders), width)],
        found,
    )


PANEL = Panel("Shardings", _content, is_offered=has_several_devices)
