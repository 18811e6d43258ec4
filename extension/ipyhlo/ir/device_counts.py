"""The number of devices that a program needs, read from its text."""

from __future__ import annotations

import math
import re

from ipyhlo.ir.hlo.attributes import integers

_TILES = re.compile(r"devices=\[([\d,]+)\]")
_MESH = re.compile(r"""(?:= <|mesh<|mesh)\[((?:(?:\\?["']|\\22)[^=\]\n]*=\d+(?:, ?)?)+)\]""")
_GRID = re.compile(r"<=\[([\d,]+)\]")


def in_hlo(text: str) -> int:
    """The largest count that the header, a sharding or a collective's groups give."""
    header = re.findall(r"(?:num_partitions|replica_count)=(\d+)", text.lstrip().partition("\n")[0])
    grids = map(integers, set(_GRID.findall(text)))
    return max(in_shardings(text) or 1, math.prod(map(int, header)), *map(math.prod, grids))


def in_shardings(text: str) -> int | None:
    """The size of the largest mesh or tiling. `text` is HLO or MLIR, without comments."""
    meshes = (map(int, re.findall(r"=(\d+)", axes)) for axes in set(_MESH.findall(text)))
    tiles = map(integers, set(_TILES.findall(text)))
    return max(map(math.prod, (*meshes, *tiles)), default=None)
