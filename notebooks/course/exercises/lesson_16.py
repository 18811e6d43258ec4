from typing import Any

import jax.numpy as jnp
import numpy as np

import ipyhlo
from course.checking import as_number, require
from course.exercises.trying import with_pass


def exercise_1(answer: Any) -> None:
    sizes = np.geomspace(0.1, 1e6, 15, dtype=np.float32)
    x = np.concatenate([sizes, -sizes])
    run = with_pass(answer, jnp.arcsinh, x)
    require("chlo." not in str(run), "A CHLO op is left. A lowering must replace every one.")
    ready_made = ipyhlo.code_hlo(jnp.arcsinh, optimize="inline,func.func(chlo-legalize-to-stablehlo),canonicalize")(x)
    require(
        run.steps()[-1].op_counts != ready_made.steps()[-1].op_counts,
        "That is CHLO's ready-made legalization. Build the ops yourself.",
    )
    got, wanted = np.asarray(run.execute()), np.arcsinh(x)
    is_right = np.isclose(got, wanted, rtol=1e-4)
    require(is_right[x > 0].all(), "It is wrong even for positive inputs, where the first formula was right.")
    require(
        not np.allclose(got, abs(wanted), rtol=1e-4), "The sizes are right, but negative inputs have lost their sign."
    )
    worst = is_right.argmin()
    require(is_right.all(), f"For {x[worst]:g} it gives {got[worst]:g}, not {wanted[worst]:g}. Two terms still cancel.")


def exercise_2(answer: Any) -> None:
    x = jnp.float32(as_number(answer))
    require(jnp.isfinite(x), "As a float32, that is not finite.")
    got, wanted = jnp.sign(x) * jnp.log(jnp.abs(x) + jnp.sqrt(x * x + 1)), np.arcsinh(float(x))
    require(
        not np.isclose(got, wanted, rtol=0.01, atol=0),
        f"There it gives {got:g}, and the truth is {wanted:g}. Where can an op overflow, or lose all its digits?",
    )
