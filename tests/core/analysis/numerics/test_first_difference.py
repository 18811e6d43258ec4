"""Where do two runs of one program part?"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import ipyhlo
from ipyhlo.analysis.numerics import divergence
from programs import ramp, sharded


def between(function, a, b=None, **options):
    runs = ipyhlo.code_xla(function)(*a), ipyhlo.code_xla(function, **options)(*(b or a))
    return ipyhlo.compare(*runs).first_difference()


def cancelling(x, large):
    scaled = jnp.exp(x / 49)
    shifted = (scaled + large) - large
    return jnp.cos(shifted)


@pytest.fixture
def careless():
    """Two runs. In the second, x / 49 is rounded otherwise, and (x + c) - c becomes x."""

    @ipyhlo.register_pass("cancel-shift")
    def cancel(module):
        for op in module.body.operations[0].regions[0].blocks[0].operations:
            if op.name == "stablehlo.subtract":
                op.result.replace_all_uses_with(op.operands[0].owner.operands[0])

    both = ({"excluded_passes": "algsimp"}, {"optimize": "cancel-shift"})
    return ipyhlo.compare(*(ipyhlo.code_xla(cancelling, **options)(ramp(64), 1e8) for options in both))


def test_rounding_is_passed_over_and_the_line_is_named(careless):
    found = careless.first_difference()
    assert (found.source.text, found.op) == ("shifted = (scaled + large) - large", "stablehlo.subtract")
    assert (found.distance.verdict, found.distance.elements, found.index) == ("different", 64, (63,))
    assert found.values == (0, pytest.approx(np.exp(2 / 49))) and found.is_faithful


def test_the_answer_is_the_same_when_few_values_fit_at_once(monkeypatch, careless):
    monkeypatch.setattr(divergence, "MOST_BYTES", 600)
    assert "large" in careless.first_difference().source.text


def test_runs_that_differ_only_by_rounding_have_none():
    assert between(lambda x: jnp.exp(x / 49).sum(), [ramp(64)], excluded_passes="algsimp") is None
    assert between(jnp.sin, [ramp(4)]) is None


def test_another_dtype_parts_where_it_overflows():
    def f(x):
        smooth = jnp.tanh(x) * 300
        squares = smooth * smooth
        return squares.mean()

    found = between(f, [ramp(16)], [ramp(16, dtype=jnp.float16)])
    assert found.source.text == "squares = smooth * smooth" and found.values[1] == np.inf


def test_a_sharded_run_parts_from_an_unsharded_one_only_by_rounding():
    def f(w, x):
        return jax.grad(lambda w: jax.nn.softmax(x @ w).var())(w)

    w, x = jnp.sin(ramp(16, 8) * 9), jnp.cos(ramp(32, 16) * 7)
    assert between(f, [w, x], [sharded(w, "y"), sharded(x, "x", "y")]) is None
    found = between(f, [w, x], [sharded(w, "y"), sharded(x.at[9, 3].add(1), "x", "y")])
    assert (found.op, found.index[0]) == ("stablehlo.dot_general", 9) and "other values for x" in found.summary


def test_it_gives_the_iteration_of_a_loop():
    def step(total, row):
        x, count = row
        masked = x * (count > 0).astype(x.dtype)
        return total + masked, None

    xs, counts = jnp.ones(20).at[13].set(np.nan), jnp.ones(20, int).at[13].set(0)
    found = between(lambda *rows: lax.scan(step, 0.0, rows)[0], [xs, counts], excluded_passes="algsimp")
    assert found.iterations == (13,) and found.source.text.startswith("masked =")


def test_a_value_that_would_change_the_result_is_not_taken_out():
    """The FMA is made only while nothing else reads the product."""
    numbers = [jnp.full(4, each) for each in (4097.0, 4097.0, 8193.0, 8193.0)]

    def f(p, q, r, s):
        difference = p * s - q * r
        return jnp.sign(difference) * 1000

    found = between(f, numbers, excluded_passes="fusion")
    assert "jnp.sign" in found.source.text and found.values == (1000, 0) and "tips it" in found.summary
    assert f"line {found.source.line - 1} of test_first_difference.py could not be taken out" in found.summary
    assert found.is_faithful and "still gave their own results" in found.summary


def test_two_programs_are_refused():
    comparison = ipyhlo.compare(ipyhlo.code_xla(cancelling)(ramp(4), 1.0), ipyhlo.code_xla(lambda x: x**3 * x)(ramp(4)))
    with pytest.raises(ipyhlo.CompileError, match="two different programs"):
        comparison.first_difference()


def summed(x, w):
    h = jnp.tanh(x @ w)
    return (h * h).sum()


def averaged(x, w):
    h = jnp.tanh(x @ w)
    return (h * h).mean()


def rectified(x, w):
    h = jax.nn.relu(x @ w)
    return (h * h).sum()


def recurring(step):
    return lambda x, w: lax.scan(lambda h, _: (step(h @ w) * 2, None), x, length=3)[0]


@pytest.mark.parametrize(
    ("a", "b", "op", "said"),
    [
        (summed, averaged, "divide", "`return (h * h).mean()`), which only b has"),
        (averaged, summed, "divide", "which only a has"),
        (summed, rectified, "tanh", "and b has the maximum on line"),
        (lambda x, w: x @ w + x, lambda x, w: x @ w - x, "add", "and b has the subtract"),
        (lambda x, w: x + x, lambda x, w: x - x, "add", "and b has the subtract"),
        (lambda x, w: jnp.sin(x) @ w, lambda x, w: x @ w, "sine", "which only a has"),
        (lambda x, w: (x @ w).sum(0), lambda x, w: (x @ w).sum(1), "reduce", "not at any two ops that can be paired"),
        (
            lambda x, w: (jnp.sin(x), jnp.cos(x)),
            lambda x, w: (jnp.sin(x), jnp.cos(x))[::-1],
            "sine",
            "takes the cosine",
        ),
        (lambda x, w: (h := x @ w) * h, lambda x, w: (x @ w) * x, "multiply", "on other operands"),
        (recurring(jnp.sin), recurring(jnp.cos), "sine", "in iteration 0"),
    ],
)
def test_where_the_programs_differ_it_names_the_first_op_that_only_one_has(a, b, op, said):
    found = ipyhlo.compare(*(ipyhlo.code_xla(each)(ramp(4, 8), ramp(8, 8) / 4) for each in (a, b))).first_difference()
    assert found.op == f"stablehlo.{op}"
    assert said in found.summary


def test_an_op_of_one_side_that_changes_no_value_is_passed_over():
    def a(x):
        return jnp.exp(x * 2) * 3

    def b(x):
        return jnp.exp(x + x) * 4

    found = ipyhlo.compare(*(ipyhlo.code_xla(each)(ramp(8)) for each in (a, b))).first_difference()
    assert found.values == pytest.approx((3 * np.exp(4), 4 * np.exp(4)))
