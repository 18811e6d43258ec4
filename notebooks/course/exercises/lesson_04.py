from typing import Any

import jax
import jax.numpy as jnp

import ipyhlo
from course.checking import Mistake, agree, as_function, as_name, require, sample

_ONLY_MOVE_DATA = ("func.", "builtin.", "stablehlo.constant", "stablehlo.broadcast_in_dim")


def _g(x: Any) -> Any:
    return jax.jit(jnp.cos)(x) * jax.jit(lambda v: jnp.cos(v) + 1)(x) * jnp.cos(x)


def exercise_1(answer: Any) -> None:
    pipeline = as_name(",".join(answer) if isinstance(answer, list | tuple) else answer)
    require(
        "enzyme" not in pipeline and pipeline != "true",
        "That uses Enzyme. This lesson has all the passes that you need.",
    )
    require("basic" not in pipeline, "That is a ready-made pipeline. Name the passes yourself.")
    try:
        run = ipyhlo.code_hlo(_g, optimize=pipeline)(sample(2, 3))
        text = str(run)
    except ipyhlo.OptionError as error:
        raise Mistake(str(error)) from None
    require("call @" not in text, "The calls are still there. Which pass replaces a call by its function's body?")
    cosines = text.count("stablehlo.cosine")
    require(cosines == 1, f"The calls have gone, but {cosines} cosines are left. Nothing merged them after they met.")


def exercise_2(answer: Any) -> None:
    twice, x = as_function(answer, "x"), jnp.asarray(sample(2, 3))
    pair = twice(x)
    require(isinstance(pair, tuple | list) and len(pair) == 2, "It must return a pair of arrays.")
    require(agree(*pair), "The two results are not equal.")
    for side in (0, 1):
        ops = ipyhlo.code_hlo(lambda x, side=side: twice(x)[side], optimize="inline,cse")(x).steps()[-1].op_counts
        require(not all(op.startswith(_ONLY_MOVE_DATA) for op in ops), "One of the two does no arithmetic.")
    merged = str(ipyhlo.code_hlo(twice, optimize="inline,cse")(x))
    first, second = merged.split("return ")[1].split(" :")[0].split(", ")
    require(
        first != second, "cse merged them, because they are the same ops. Find other ops that give the same numbers."
    )
