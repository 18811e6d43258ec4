from typing import Any

import jax.numpy as jnp

import ipyhlo
from course.checking import agree, as_function, as_number, require, sample

_FORWARD = 6 * 12 + 1


def exercise_1(answer: Any) -> None:
    count = as_number(answer)
    require(count not in (_FORWARD, _FORWARD - 1), "That is the forward pass alone.")
    require(count != 2 * _FORWARD, "A product has two operands, and each needs a gradient.")
    require(
        count not in (3 * 6 * 12, 3 * 6 * 12 + 1), "There is one more product after the layers, with its gradients."
    )
    require(count != 6 * 39, "The product after the layers is there only once, however many layers there are.")
    require(count == 3 * _FORWARD, "Count the products of the forward pass first: 6 in each layer, and one at the end.")


def exercise_2(answer: Any) -> None:
    mended = as_function(answer, "x and w")
    x, w = (jnp.asarray(sample(1024, 1024, seed=seed), jnp.bfloat16) for seed in (0, 1))
    w = w * jnp.linspace(0, 1, 1024, dtype=jnp.bfloat16)[:, None]  # so that the ramp's direction matters
    got = mended(x, w)
    require(agree(got, (x * jnp.linspace(0, 1, 1024)) @ w, 0.03), "It no longer computes (x * ramp) @ w.")
    require(got.dtype == jnp.bfloat16, f"The result is a {got.dtype}. Which of the arrays is not a bfloat16?")
    lowered = str(ipyhlo.code_hlo(mended, optimize=False)(x, w))
    products = [line for line in lowered.splitlines() if "stablehlo.multiply" in line or "stablehlo.dot" in line]
    require(
        not any("1024x1024xf32" in line.partition("->")[0] for line in products),
        "The result is a bfloat16, but hidden is still computed in float32. Convert the small array instead.",
    )
