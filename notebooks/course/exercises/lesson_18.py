from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ipyhlo
from course.checking import as_number, require

_MESH = AbstractMesh((8,), ("gpus",), (AxisType.Auto,))
_SHAPES = {"gate": (128, 512), "up": (128, 512), "down": (512, 128)}


def exercise_1(answer: Any) -> None:
    gpus = as_number(answer)
    require(not 4 <= gpus <= 5, "That holds the weights alone. Each also has a gradient, and two averages.")
    require(not 8 <= gpus <= 10, "That is half of it. Each weight needs four numbers, and a float32 takes 4 bytes.")
    require(not 13 <= gpus <= 15, "Count four float32s for each weight, and 59 GiB for each GPU, not 80.")
    require(not 18.9 < gpus <= 19, "A GiB is 2**30 bytes, which is more than a billion.")
    require(not 17 <= gpus < 18, "Round up: there is no part of a GPU, and what is left over needs room too.")
    require(gpus == 18, "Work out the bytes for all the weights, at four float32s each. FSDP divides them evenly.")


def exercise_2(answer: Any) -> None:
    rows = as_number(answer)
    require(round(rows) != 24_576 // 8, "That is the share of one GPU. Give the rows of the whole batch.")
    require(round(rows) != 2 * 24_576, "Each layer has two all-reduces, and each sends twice 7/8 of its array.")
    require(rows > 24_575.5, "With so few rows, tensor parallelism sends less. Only its bytes depend on the rows.")
    require(rows < 24_576.5, "With so many rows, tensor parallelism sends more. Only its bytes depend on the rows.")


def _gated(h: Any, gate: Any, up: Any, down: Any) -> Any:
    return jax.lax.with_sharding_constraint((jax.nn.silu(h @ gate) * (h @ up)) @ down, NamedSharding(_MESH, P()))


def _array(shape: tuple[int, ...], spec: P) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=NamedSharding(_MESH, spec))


def exercise_3(answer: Any) -> None:
    require(isinstance(answer, dict) and answer.keys() == _SHAPES.keys(), 'Give a dict of "gate", "up" and "down".')
    for name, spec in answer.items():
        require(isinstance(spec, P) and len(spec) <= 2, f"Give a P(...) for {name}, for its rows and its columns.")
    matrices = {name: _array(shape, answer[name]) for name, shape in _SHAPES.items()}
    for name, matrix in matrices.items():
        require(matrix.sharding.shard_shape(matrix.shape) != matrix.shape, f"Every GPU would store all of {name}.")

    collectives = ipyhlo.code_xla(_gated)(_array((64, 128), P()), *matrices.values()).collectives
    kinds = [each.kind for each in collectives for _ in each.transfers]
    if any(answer[name][0] for name in ("gate", "up")):
        advice = "Splitting the rows of gate or up leaves partial sums, which must be added before the next op."
    else:
        advice = "Each GPU has some columns of the value in the middle. Which part of down do those meet?"
    require(kinds == ["all-reduce"], f"The layer then needs: {', '.join(kinds)}. {advice}")
