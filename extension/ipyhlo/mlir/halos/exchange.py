"""The pass exchange-halos: sharded rolls, wraps, pads and slice updates, done on each device's own shard.

Each of those only moves boxes of arrays by constant offsets. So a device needs its shard of each array and a margin of
its neighbours' shards, the halo. One collective-permute for each side fetches the widest halo that any of them needs.
Reactant gets the same from custom calls that only its own XLA partitions.
"""

from __future__ import annotations

from typing import Any

from ipyhlo.mlir import opaque
from ipyhlo.mlir.halos import boxes, planning, writing

NAME = "exchange-halos"


def exchange(module: Any) -> None:
    meshes = boxes.meshes(module)
    roots = opaque.find_ops(module, lambda op: op.name == "sdy.manual_computation" or boxes.is_root(op), descend=False)
    planned = (planning.of(op, meshes) for op in roots if op.name != "sdy.manual_computation")
    writing.rewrite(planning.worthwhile([each for each in planned if each]))
