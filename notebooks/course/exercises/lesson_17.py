from typing import Any

import jax
import jax.numpy as jnp

from course.checking import agree, as_function, as_name, as_number, require, sample


def exercise_1(answer: Any) -> None:
    milliseconds = as_number(answer)
    require(milliseconds >= 1, "Give it in milliseconds, not in seconds.")
    require(
        milliseconds != 40, "That has the two take turns. Without the print, does the host still wait for the step?"
    )
    require(milliseconds != 10, "That is the step alone. It cannot start before its batch has been loaded.")
    require(milliseconds not in (15, 25), "Only the step became faster. The loading takes as long as before.")
    require(milliseconds == 30, "The host and the device now work at the same time. Which of them is the slower?")


def exercise_2(answer: Any) -> None:
    name = as_name(answer)
    require(name != "predict", 'That is the whole program. Ask its profile for by("module").')
    require(name != "sort", "That is an op. Give the named scope that it is in.")
    require(
        name not in ("expand", "shrink"), "That one has a matrix product, but not the most time. Read the recording."
    )
    require(name != "score", 'That one is quick. The first row of by("module") is the slowest.')
    require(name == "choose", f"The job has no named scope {name!r}. Open the folder with ipyhlo.code_ir.")


def _scopes(jaxpr: Any, around: tuple[str, ...] = ()) -> list[tuple[str, tuple[str, ...]]]:
    """Each product and tanh in order, with the scopes around it, also inside jitted functions."""
    found = []
    for equation in jaxpr.eqns:
        scopes = (*around, *filter(None, str(equation.source_info.name_stack).split("/")))
        if "jaxpr" in equation.params:
            found += _scopes(equation.params["jaxpr"], scopes)
        elif equation.primitive.name in ("dot_general", "tanh"):
            found.append((equation.primitive.name, scopes))
    return found


def exercise_3(answer: Any) -> None:
    two_parts = as_function(answer, "x, a and b")
    x, a, b = jnp.asarray(sample(3, 4)), jnp.asarray(sample(4, 5, seed=1) - 1.25), jnp.asarray(sample(5, 2, seed=2))
    require(agree(two_parts(x, a, b), jnp.tanh(x @ a) @ b), "It no longer computes jnp.tanh(x @ a) @ b.")
    ops = _scopes(jax.make_jaxpr(two_parts)(x, a, b))
    require([name for name, _ in ops] == ["dot_general", "tanh", "dot_general"], "Keep the two products and the tanh.")
    first, tanh, second = (scopes for _, scopes in ops)
    require(first or tanh or second, "No op has a name. The ops must be computed inside `with jax.named_scope(...)`.")
    require("encoder" in first and "decoder" not in first, 'The first product must be in "encoder" alone.')
    require("encoder" in tanh and "decoder" not in tanh, 'The tanh must be in "encoder" alone.')
    require("decoder" in second, 'The second product is not in "decoder".')
    require("encoder" not in second, "The decoder is inside the encoder, so its time would count for both.")
