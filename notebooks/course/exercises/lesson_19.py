import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import ipyhlo
from course.checking import Mistake, agree, as_function, require, sample
from ipyhlo import hlo


def _powers(x: Any, y: Any, z: Any, p: Any, whole: Any) -> Any:
    """Two that are safe, and two with a negative base, of which one has an abs for its exponent."""
    return jnp.abs(x) ** p, jnp.abs(y + 3) ** p, (y - 1) ** whole, z ** jnp.abs(whole)


def exercise_1(answer: Any) -> None:
    ipyhlo.register_pass("your-hlo-pass", stage="hlo")(as_function(answer, "a module"))
    arguments = *(-sample(8, seed=seed) for seed in range(3)), sample(8, seed=3), jnp.full(8, 3.0)
    run = ipyhlo.code_xla(_powers, hlo_passes="your-hlo-pass")(*arguments)
    if run.failure:
        raise Mistake(f"Your pass failed: {run.failure.message.splitlines()[0]}")
    left = run.steps()[-1].op_counts.get("power", 0)
    require(left < 4, "No power was replaced. Does your pass return the module that hlo.replace gives it?")
    right = [agree(got, wanted) for got, wanted in zip(run.execute(), _powers(*arguments))]
    require(right[2], "It changed a power whose base is negative. Test what made the base.")
    require(right[3], "It changed a power whose exponent is an abs. The base is the first operand.")
    require(right[0] and right[1], "abs(x) ** b now gives other numbers. It should be exp(b * log(abs(x))).")
    require(left == 2, "The results are right, but a power of an abs is left. Replace all of them.")


def _layers(h: Any, weights: list[Any]) -> Any:
    for w in weights:
        h = jnp.tanh(h @ w)
    return h


def _gather_late(module: Any) -> Any:
    return hlo.move(module, hlo.find(module, "all-gather"), "latest")


@functools.cache
def _early_and_late(count: int, width: int) -> tuple[ipyhlo.Run, ipyhlo.Run]:
    ipyhlo.register_pass("checkers-gather-late", stage="hlo", after_scheduling=True)(_gather_late)
    split = NamedSharding(AbstractMesh((8,), ("devices",), (AxisType.Auto,)), P("devices"))
    h, w = (jax.ShapeDtypeStruct((rows, width), jnp.float32, sharding=split) for rows in (8192, width))
    early = ipyhlo.code_xla(_layers)(h, [w] * count)
    return early, early.with_options(hlo_passes="checkers-gather-late")


def _failure(run: ipyhlo.Run, lines: str) -> str | None:
    try:
        run.filecheck(lines)
    except AssertionError as failure:
        return str(failure).splitlines()[0]
    except ValueError as refusal:
        raise Mistake(f"FileCheck cannot read your lines. {refusal}") from None
    return None


def exercise_2(answer: Any) -> None:
    require(isinstance(answer, str), "Give the lines as one string.")
    early, late = _early_and_late(6, 1024)
    failure = _failure(late, answer)
    require(failure is None, f"Your test fails although the pass has run. {failure}")
    require(
        _failure(early, answer), "Your test also passes without the pass. The ops are the same, so test their order."
    )
    early, late = _early_and_late(3, 512)
    require(
        _failure(late, answer) is None and _failure(early, answer),
        "It works for this model, but not for three layers of another size. Leave out names, shapes and counts.",
    )
