from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from course.checking import Mistake, agree, as_function, require


def _differentiates(function: Callable[..., Any], *arguments: Any) -> bool:
    """JAX puts "jvp(" into the location of each op that its own derivatives write."""
    try:
        return "jvp(" in jax.jit(function).lower(*arguments).as_text(debug_info=True)
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        return False  # it computes with NumPy or with math


def exercise_1(answer: Any) -> None:
    a, b, g = jnp.array([0.7, -1.3, 2.1])
    got = as_function(answer, "a, b and g")(a, b, g)
    require(isinstance(got, tuple | list) and len(got) == 2, "It must return a pair: the cotangents of a and of b.")
    require(not _differentiates(answer, a, b, g), "That lets JAX find the derivative. Write the arithmetic yourself.")
    wanted = jnp.array(jax.vjp(lambda a, b: jnp.exp(a * b), a, b)[1](g))
    require(not agree(got, wanted[::-1]), "The two are swapped. The derivative of a * b with respect to a is b.")
    require(not agree(got, wanted / g), "Those are the derivatives. A cotangent is also multiplied by g.")
    require(not agree(got, [g * b, g * a]), "That goes back through the product, but not through the exponential.")
    require(agree(got, wanted), "First find the cotangent of a * b, from g. Then go back through the product.")


def exercise_2(answer: Any) -> None:
    entropy, p = as_function(answer, "p"), jnp.array([0.5, 0.0, 0.3, 0.2])
    positive = p[p > 0]
    try:
        jax.jit(entropy)(p)
    except jax.errors.NonConcreteBooleanIndexError:
        raise Mistake("Under jit, a shape cannot depend on values, as that of p[p > 0] does. Use jnp.where.") from None
    require(jnp.isfinite(entropy(p)).all(), "The value is not finite: 0 times log(0) is NaN.")
    require(agree(entropy(p), -(positive * jnp.log(positive)).sum()), "The value is finite, but is not the entropy.")
    gradient = jax.grad(entropy)(p)
    require(
        jnp.isfinite(gradient).all(),
        "The value is right, but the gradient is not finite. The logarithm still gets a 0.",
    )
    require(agree(gradient[p > 0], -jnp.log(positive) - 1), "The gradient is finite, but wrong where p is not 0.")
