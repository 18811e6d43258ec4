"""Each checker accepts several right answers, and gives each wrong one the hint that fits it."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec as P
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from course import ops_named, verdict
from lessons import LESSONS, read, tagged

RIGHT = "Correct."


def mlir(*ops):
    body = "\n".join(f"{op} : tensor<4xf32>" for op in (*ops, "return %y"))
    return f"func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{\n{body}\n}}"


def sines(times, loop=lax.fori_loop):
    return lambda x: loop(0, times, lambda _, v: jnp.sin(v), x)


def in_python(first, last, body, x):
    for at in range(first, last):
        x = body(at, x)
    return x


def interior_by(combine, before=5):
    rows = np.arange(1024)[:, None]
    inside = (rows >= 5) & (rows < 1009)
    return lambda grid, interior: combine(inside, jnp.pad(interior, ((before, 20 - before), (0, 0))), grid)


def at_each_abs(edit, of="stablehlo.negate"):
    def run(module):
        for op in ops_named(module, "stablehlo.abs"):
            made = op.operands[0]
            if isinstance(made, ir.OpResult) and of in (None, made.owner.name):
                with ir.InsertionPoint(op), op.location:
                    edit(op, made.owner.operands[0])

    return run


def rewire(op, inner):
    op.operands[0] = inner


def asinh_as(formula):
    def run(module):
        for op in ops_named(module, "chlo.asinh"):
            x = op.operands[0]
            with ir.InsertionPoint(op), op.location:
                one = stablehlo.constant(ir.DenseElementsAttr.get_splat(x.type, ir.FloatAttr.get(ir.F32Type.get(), 1)))
                root = stablehlo.sqrt(stablehlo.add(stablehlo.multiply(x, x), one))
                op.result.replace_all_uses_with(formula(x, lambda v, root=root: stablehlo.log(stablehlo.add(v, root))))

    return run


def with_its_sign(x, log):
    return stablehlo.multiply(log(stablehlo.abs(x)), stablehlo.sign(x))


def with_a_quotient(x, log):
    return stablehlo.multiply(log(stablehlo.abs(x)), stablehlo.divide(x, stablehlo.abs(x)))


def legalized_by_mlir(module):
    passmanager.PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))").run(module.operation)


def exp_of_product(a, b):
    return jnp.exp(a * b)


def each_weight(update):
    return lambda params, grads: jax.tree.map(update, params, grads)


def ramp(dtype=jnp.bfloat16):
    return jnp.linspace(0, 1, 1024, dtype=dtype)


def entropy_with(log):
    return lambda p: -log(p).sum()


_times = jax.jit(lambda x, factor: x * factor)

ANSWERS = {
    "1.1": [
        *((name, RIGHT) for name in ("cse", " CSE ", "hlo:cse:0", "Common subexpression elimination")),
        ("algsimp", "leaves the number of sines"),
        ("merge", "no pass named"),
        (3, "in quotes"),
    ],
    "1.2": [
        *((right, RIGHT) for right in (lambda x: x / 1, lambda x: x * 1.0 + 0.0, lambda x: -(-x), lambda x: x - 0)),  # noqa: B002
        (lambda x: x, "no arithmetic"),
        (lambda x: (x + 1, x)[1], "no arithmetic"),
        (lambda x: x / 2, "still computes: multiply"),
        (lambda x: x - x, "still computes: subtract"),
        (2, "the function itself"),
    ],
    "2.1": [
        *((right, RIGHT) for right in (jnp.float32(1), np.float32(1), np.ones(()), jnp.ones(()))),
        (1.0, "still weak"),
        (jnp.array(1.0), "still weak"),
        (jnp.int32(1), "int32"),
        (jnp.float32(2), "equal to 1"),
    ],
    "2.2": [
        (sines(100), RIGHT),
        (lambda x: lax.while_loop(lambda s: s[0] < 100, lambda s: (s[0] + 1, jnp.sin(s[1])), (0, x))[1], RIGHT),
        (sines(100, in_python), "100 primitives"),
        (jax.jit(sines(100, in_python)), "Tracing unrolls"),
        (sines(99), "99 times"),
        (jnp.cos, "not that of repeated sines"),
    ],
    "3.1": [
        (mlir("%s = stablehlo.multiply %x, %x", "%y = stablehlo.subtract %s, %x"), RIGHT),
        (
            mlir(
                "%c = stablehlo.constant dense<1.0>", "%s = stablehlo.subtract %x, %c", "%y = stablehlo.multiply %s, %x"
            ),
            RIGHT,
        ),
        (mlir("%s = stablehlo.multiply %x, %x", "%y = stablehlo.subtract %x, %s"), "sign is wrong"),
        (mlir("%y = stablehlo.constant dense<[0.0, 0.0, 2.0, 6.0]>"), "It is valid, but"),
        (mlir("%y = stablehlo.mul %x, %x"), "stablehlo.mul"),
        ("x * x - x", "func.func"),
    ],
    "3.2": [
        *((right, RIGHT) for right in (jnp.arcsinh, jax.scipy.special.erf, jnp.nextafter)),
        (jnp.tanh, "own ops are enough"),
        (lambda x: jnp.sinh(x), "Find another"),
        ("arcsinh", "the function itself"),
    ],
    "4.1": [
        *((right, RIGHT) for right in ("inline,cse", "cse, inline, cse", ["inline", "cse"])),
        ("cse,inline", "3 cosines"),
        ("cse", "calls are still there"),
        ("basic", "ready-made"),
        ("enzyme", "uses Enzyme"),
        ("inlined,cse", "'inline'"),
    ],
    "4.2": [
        *((right, RIGHT) for right in (lambda x: (x + x, x * 2), lambda x: [-x, 0 - x], lambda x: (x / 2, x * 0.5))),
        (lambda x: (x + x, x + x), "merged them"),
        (lambda x: (x + x, jax.jit(lambda v: v + v)(x)), "merged them"),
        (lambda x: (x + 1, x + 2), "not equal"),
        (lambda x: (x, x * 1), "no arithmetic"),
        (lambda x: x + x, "a pair"),
    ],
    "5.1": [
        (3, RIGHT),
        (3.0, RIGHT),
        (2, "output too"),
        (4, "read again"),
        (8, "never reach"),
        (3 << 20, "not in bytes"),
    ],
    "5.2": [
        *((right, RIGHT) for right in (lambda x: x.T @ x, lambda x: jnp.sin(x.T).T, lambda x: x @ x.T)),
        (lambda x: x @ x, "no transpose"),
        (lambda x: x.T + x, "is left"),
    ],
    "6.1": [
        (lambda loss, lengths: jnp.where(lengths == 0, 0, loss), RIGHT),
        (lambda loss, lengths: lax.select(lengths > 0, loss, jnp.zeros_like(loss)), RIGHT),
        (lambda loss, lengths: loss * (lengths > 0).astype(jnp.float32), "Without jit, a masked NaN"),
        (lambda loss, lengths: jnp.nan_to_num(loss) * (lengths > 0), "not masked has gone"),
        (lambda loss, lengths: jnp.where(jnp.isfinite(loss), loss, 0), "a masked 7"),
        (lambda loss, lengths: jnp.array([0.5, 0, 0]), "has changed"),
    ],
    "6.2": [
        (2, RIGHT),
        (1024.0, RIGHT),
        (jnp.float32(4), RIGHT),
        (10, "1 / 10"),
        (0.5, "above 1"),
        ("8", "one number"),
    ],
    "7.1": [
        *((right, RIGHT) for right in (P(("x", "y"), None), P(("y", "x")), (("x", "y"), None))),
        (P("x", "y"), "Keep the rows whole"),
        (("x", "y"), "Keep the rows whole"),
        (P("y", None), "16 of the 64 rows"),
        ("x", "Give a P"),
    ],
    "7.2": [
        (interior_by(jnp.where), RIGHT),
        (interior_by(lambda inside, padded, grid: padded + grid * ~inside), RIGHT),
        (interior_by(jnp.where, before=15), "not the interior"),
        (interior_by(lambda inside, padded, grid: padded), "rows around it"),
        (lambda grid, interior: grid.at[5:1009].set(interior), "still an all-gather"),
    ],
    "8.1": [("vsqrtps", RIGHT), ("VSQRTPS ymm0, ymm1", RIGHT), ("sqrt", "no instruction"), ("ret", "no square root")],
    "8.2": [("fusion", RIGHT), ("hlo:Fusion", RIGHT), ("cse", "still there"), ("fusoin", "'fusion'")],
    "9.1": [
        (at_each_abs(rewire), RIGHT),
        (at_each_abs(lambda op, inner: op.result.replace_all_uses_with(stablehlo.abs(inner))), RIGHT),
        (lambda module: None, "still has its negation"),
        (at_each_abs(lambda op, inner: op.result.replace_all_uses_with(inner)), "abs must stay"),
        (at_each_abs(rewire, of=None), "no negation"),
        (at_each_abs(lambda op, inner: op.operands[0].replace_all_uses_with(inner)), "another user"),
        (lambda module: module.nothing, "Your pass failed"),
    ],
    "9.2": [(89, RIGHT), (-200.0, RIGHT), (1e-10, RIGHT), (50, "would keep"), (0, "would keep"), (1e39, "not finite")],
    "10.1": [(219, RIGHT), (219.0, RIGHT), (73, "alone"), (146, "two operands"), (216, "one more"), (234, "only once")],
    "10.2": [
        (lambda x, w: (x * ramp()) @ w, RIGHT),
        (lambda x, w: x @ (ramp()[:, None] * w), RIGHT),
        (lambda x, w: (x * ramp(jnp.float32)) @ w, "is a float32"),
        (lambda x, w: ((x * ramp(jnp.float32)) @ w).astype(x.dtype), "still computed in float32"),
        (lambda x, w: jnp.einsum("ij,j,jk", x, ramp(jnp.float32), w).astype(x.dtype), "still computed in float32"),
        (lambda x, w: x @ w, "no longer computes"),
    ],
    "11.1": [
        (each_weight(lambda p, g: (p - 0.1 * g).astype(p.dtype)), RIGHT),
        (each_weight(lambda p, g: p - 0.1 * g.astype(p.dtype)), RIGHT),
        (each_weight(lambda p, g: p * 0), "less 0.1 times"),
        (each_weight(lambda p, g: (p - 0.01 * g).astype(p.dtype)), "less 0.1 times"),
        (each_weight(lambda p, g: p - 0.1 * g), "matrix is a float32"),
        (lambda params, grads: params["bias"], "a dict"),
    ],
    "11.2": [(64, RIGHT), (64.0, RIGHT), (32, "Both"), (576, "too much"), (64 << 20, "not in bytes"), (2, "its input")],
    "12.1": [
        (15, RIGHT),
        (15.005, RIGHT),
        (0.005, "arithmetic"),
        (0.015, "seconds"),
        (10, "written too"),
        (3.75, "4 bytes"),
    ],
    "12.2": [
        (lambda q, k, v: q @ (k.T @ v), RIGHT),
        (lambda q, k, v: jnp.einsum("id,jd,je->ie", q, k, v), RIGHT),
        (lambda q, k, v: (q @ k.T) @ v, "100% of the FLOPs"),
        (lambda q, k, v: q @ (v.T @ k), "not that of"),
    ],
    "13.1": [
        (lambda a, b, g: (g * jnp.exp(a * b) * b, g * jnp.exp(a * b) * a), RIGHT),
        (lambda a, b, g: [other * g * np.e ** (a * b) for other in (b, a)], RIGHT),
        (lambda a, b, g: (g * jnp.exp(a * b) * a, g * jnp.exp(a * b) * b), "swapped"),
        (lambda a, b, g: (jnp.exp(a * b) * b, jnp.exp(a * b) * a), "multiplied by g"),
        (lambda a, b, g: (g * b, g * a), "not through the exponential"),
        (lambda a, b, g: g, "a pair"),
        (lambda a, b, g: (g * np.exp(a * b) * b, g * math.exp(a * b) * a), RIGHT),
        (lambda a, b, g: jax.vjp(exp_of_product, a, b)[1](g), "lets JAX"),
        (lambda a, b, g: [g * each for each in jax.grad(exp_of_product, (0, 1))(a, b)], "lets JAX"),
        (lambda a, b, g: [g * each for each in jax.jit(jax.jacfwd(exp_of_product, (0, 1)))(a, b)], "lets JAX"),
    ],
    "13.2": [
        (entropy_with(lambda p: p * jnp.log(jnp.where(p > 0, p, 1))), RIGHT),
        (entropy_with(lambda p: p * jnp.log(p + 1e-12)), RIGHT),
        (entropy_with(lambda p: p * jnp.log(p)), "value is not finite"),
        (entropy_with(lambda p: jnp.where(p > 0, p * jnp.log(p), 0)), "gradient is not finite"),
        (entropy_with(lambda p: p * jnp.log(p + 0.1)), "not the entropy"),
        (entropy_with(lambda p: lax.stop_gradient(jnp.where(p > 0, p * jnp.log(p), 0))), "finite, but wrong"),
        (entropy_with(lambda p: p[p > 0] * jnp.log(p[p > 0])), "Under jit"),
        (lambda p: jax.scipy.special.entr(p).sum(), "gradient is not finite"),
    ],
    "14.1": [
        (lambda length: 2 ** np.ceil(np.log2(length)), RIGHT),
        (lambda length: 1 << length.bit_length(), RIGHT),
        (lambda length: 512, "more than double"),
        (lambda length: length, "512 shapes"),
        (lambda length: 1 << (length.bit_length() - 1), "3 does not fit into 2"),
    ],
    "14.2": [
        (jax.jit(jnp.multiply), RIGHT),
        (lambda x, factor: _times(x, factor), RIGHT),
        (lambda x, factor: jax.jit(lambda v: v * factor)(x), "made anew"),
        (jax.jit(lambda x, factor: x * factor, static_argnums=1), "a new factor"),
        (lambda x, factor: x * factor, "no longer uses"),
        (lambda x, factor: _times(x, 1.0) * factor, "outside jax.jit"),
        (jax.jit(lambda x, factor: x * 2), "factor of 3.5"),
    ],
    "15.1": [
        (159_744, RIGHT),
        (120_000, "leaves out"),
        (39_936, "elements"),
        (153_600, "only one"),
        (155_648, "fastest"),
    ],
    "15.2": [
        *((right, RIGHT) for right in ((128, 1024), [1024, 128], (256, 512))),
        ((8, 128), "uses only 8 KiB"),
        ((2048, 64), "whole tiles"),
        ((512, 512), "2,048 KiB"),
        ((120, 1024), "cover"),
    ],
    "16.1": [
        (asinh_as(with_its_sign), RIGHT),
        (asinh_as(with_a_quotient), RIGHT),
        (asinh_as(lambda x, log: log(x)), "still cancel"),
        (asinh_as(lambda x, log: log(stablehlo.abs(x))), "lost their sign"),
        (asinh_as(lambda x, log: x), "even for positive"),
        (lambda module: None, "CHLO op is left"),
        (legalized_by_mlir, "ready-made"),
    ],
    "16.2": [
        (1e20, RIGHT),
        (-1e30, RIGHT),
        (1e-10, RIGHT),
        (-1e6, "the truth is"),
        (0, "the truth is"),
        (np.nan, "finite"),
    ],
}


@pytest.mark.parametrize("exercise", ANSWERS)
def test_a_checker_accepts_the_right_answers_and_its_hints_fit_the_wrong(exercise):
    said = [(at, wanted, verdict(exercise, answer)) for at, (answer, wanted) in enumerate(ANSWERS[exercise])]
    assert [each for each in said if each[1] not in each[2] or "raised" in each[2]] == []


def test_every_exercise_has_its_answers_here():
    """Those of the later lessons are in test_exercises_of_real_jobs.py."""
    cells = [cell for path in LESSONS[:16] for cell in tagged(read(path), "exercise")]
    assert [re.search(r'grade\("([\d.]+)"', cell.source)[1] for cell in cells] == list(ANSWERS)


def test_an_answer_that_raises_gets_its_error_and_the_notebook_goes_on():
    assert (
        verdict("14.1", lambda length: 1 / 0)
        == "Not yet. Trying your answer raised ZeroDivisionError: division by zero"
    )
