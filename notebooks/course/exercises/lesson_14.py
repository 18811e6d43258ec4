from typing import Any

import jax
import jax.numpy as jnp

import ipyhlo
from course.checking import agree, as_function, require, sample


def exercise_1(answer: Any) -> None:
    bucket = as_function(answer, "a length")
    padded = {length: int(bucket(length)) for length in range(1, 513)}
    for length, size in padded.items():
        require(size >= length, f"A sentence of {length} does not fit into {size}.")
        require(size <= 2 * length, f"A sentence of {length} is padded to {size}, which is more than double.")
    shapes = len(set(padded.values()))
    require(
        shapes <= 10, f"That makes {shapes} shapes, and so {shapes} compiles. Longer sentences can take longer strides."
    )


def exercise_2(answer: Any) -> None:
    scale = as_function(answer, "x and factor")
    x = jnp.asarray(sample(3, 7))
    x * 2.0  # so that an eager product has no compile of its own left to do
    first = scale(x, 2.0)
    compiles = []
    for factor in (2.0, 3.5):
        with ipyhlo.capture() as captured:
            got = scale(x, factor)
        compiles.append(len(captured))
        require(
            agree(first, x * 2) and agree(got, x * factor), f"For a factor of {factor}, the result is not x * factor."
        )
    require(
        not compiles[0], "It compiles again even for the same factor, so a jitted function is made anew in each call."
    )
    require(not compiles[1], "It compiles again for a new factor, so the factor is still part of the program.")
    outermost = {equation.primitive.name for equation in jax.make_jaxpr(lambda x: scale(x, 2.0))(x).eqns}
    require("jit" in outermost, "It no longer uses jax.jit.")
    require("mul" not in outermost, "The multiplication is outside jax.jit. Make the factor an argument instead.")
