from typing import Any

import jax.numpy as jnp

import ipyhlo
from course.checking import as_function, as_name, require, sample

_ARITHMETIC = {f"stablehlo.{op}" for op in ("add", "subtract", "multiply", "divide", "negate", "power", "remainder")}
_ONLY_MOVE_DATA = {"parameter", "constant", "copy", "broadcast", "bitcast", "tuple", "fusion", "iota"}


def exercise_1(answer: Any) -> None:
    name = as_name(answer).replace("common subexpression elimination", "cse").removeprefix("hlo:").split(":")[0]
    run = ipyhlo.code_xla(lambda x: jnp.sin(x) * jnp.sin(x))(sample(8))
    require(
        name in {step.name.lower() for step in run.steps()},
        f"XLA runs no pass named {name!r}. Copy a name from the list.",
    )
    removing = {step.name for step in run.find("sine")}
    require(name in removing, f"{name} leaves the number of sines as it is. Type sine into Find a pass or op.")


def exercise_2(answer: Any) -> None:
    run = ipyhlo.code_xla(as_function(answer, "x"))(sample(8))
    # JAX drops unused arithmetic while it lowers, so the jaxpr may have some that XLA never sees.
    lowered = str(ipyhlo.code_hlo(answer, optimize=False)(sample(8)))
    require(any(op in lowered for op in _ARITHMETIC), "Its result comes from no arithmetic, so XLA has none to remove.")
    left = sorted(set(run.steps()[-1].op_counts) - _ONLY_MOVE_DATA)
    require(not left, f"XLA still computes: {', '.join(left)}. Which operations leave every number as it was?")
