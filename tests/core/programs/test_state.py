"""A run never changes, and tracing leaves the user's objects as it found them."""

import collections
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from programs import assert_same, ramp


@pytest.mark.parametrize("size", [3, 1000])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, lambda f: lambda v: jax.lax.map(f, v[None])[0]])
def test_a_write_to_a_captured_array_changes_neither_the_ir_nor_the_result(size, wrap):
    table = np.arange(size, dtype="float32")
    function = wrap(lambda v: v * table)
    early, late = ipyhlo.code_xla(function)(np.ones(1)), ipyhlo.code_jaxpr(function)(np.ones(1))
    early.execute()
    table += 100
    for run in (early, late, early.with_options(donated_args="none")):
        assert run.execute().tolist() == list(range(size))
    assert not late.blame().differs


def test_a_new_run_sees_an_array_that_was_written_to_or_rebound():
    table = np.zeros(2, "float32")

    def f(v):
        return v / table

    first = ipyhlo.code_xla(f)(np.ones(2))
    table += 2
    assert ipyhlo.code_xla(f)(np.ones(2)).execute().tolist() == [0.5, 0.5]
    table = -np.zeros(2, "float32")
    assert ipyhlo.code_xla(f)(np.ones(2)).execute().tolist() == [-np.inf, -np.inf]
    assert first.execute().tolist() == [np.inf, np.inf]


@pytest.mark.parametrize(
    ("setting", "value"),
    [("jax_threefry_partitionable", False), ("jax_enable_x64", True), ("jax_disable_most_optimizations", True)],
)
def test_a_setting_that_changes_after_the_trace_changes_nothing(setting, value):
    def f(key):
        return jax.random.normal(key, (4,))

    early, late = (trace(f)(jax.random.key(0)) for trace in (ipyhlo.code_llvm, ipyhlo.code_jaxpr))
    expected, kernels, usual = early.execute(), early.text(), jax.config.values[setting]
    jax.config.update(setting, value)
    try:
        assert_same(late.execute(), expected)
        assert late.text("llvm") == kernels and jax.config.values[setting] == value
    finally:
        jax.config.update(setting, usual)


def test_a_run_outlasts_the_real_call_that_uses_up_its_donated_argument():
    step, x = jax.jit(lambda v: v + 1, donate_argnums=0), ramp(3)
    run = ipyhlo.code_xla(step)(x)
    expected = step(x)
    assert x.is_deleted()
    assert_same(run.execute(), expected)


class Slotted:
    __slots__ = ("mean", "unset")


class Averager:
    last = None

    def __init__(self):
        self.calls, self.inner, self.history, self.window = 0, Slotted(), [], collections.deque([1.0], 1)
        self.inner.mean = jnp.zeros(3)

    def __call__(self, x):
        global latest
        self.calls += 1
        self.inner.mean = self.inner.unset = latest = Averager.last = 0.9 * self.inner.mean + x
        self.history.append({"mean": (self.inner.mean,)})
        self.window.append(x)
        return self.inner.mean


@pytest.mark.parametrize(
    "call",
    [
        lambda a: ipyhlo.code_jaxpr(a)(ramp(3)),
        lambda a: ipyhlo.code_jaxpr(lambda x: a(x))(ramp(3)),
        lambda a: ipyhlo.code_jaxpr(jax.jit(lambda x: a(x)))(ramp(3)),
        lambda a: ipyhlo.code_jaxpr(lambda x, held: held["a"](x))(ramp(3), {"a": a}),
    ],
    ids=["called", "closed over", "under jit", "an argument"],
)
def test_tracers_that_the_code_stores_are_taken_out_again_and_the_run_says_so(call):
    averager = Averager()
    mean = averager.inner.mean
    run = call(averager)
    assert (averager.calls, averager.history, list(averager.window), Averager.last) == (0, [], [1.0], None)
    assert averager.inner.mean is mean and not hasattr(averager.inner, "unset") and "latest" not in globals()
    assert "stores traced values" in run._compilation.program.notes[0]
    assert_same(run.execute(), ramp(3))


def test_a_trace_that_raises_is_undone_too_but_a_harmless_write_stays():
    averager, calls = Averager(), []
    with pytest.raises(jax.errors.TracerBoolConversionError):
        ipyhlo.code_jaxpr(lambda x: 1 if averager(x)[0] else 0)(ramp(3))
    assert averager.history == []
    ipyhlo.code_jaxpr(lambda x: calls.append(1) or x)(ramp(3))
    assert calls == [1]


def test_a_cache_that_took_a_tracer_is_emptied():
    mask = functools.cache(jnp.tri)
    ipyhlo.code_jaxpr(lambda x: x * mask(3))(ramp(3))
    assert_same(mask(3), jnp.tri(3))


def test_a_generator_of_keys_is_refused_before_it_is_harmed():
    def keys(seed):
        key = jax.random.key(seed)
        while True:
            key, drawn = jax.random.split(key)
            yield drawn

    stream = keys(0)
    with pytest.raises(ipyhlo.CompileError, match="generator stream"):
        ipyhlo.code_jaxpr(lambda x: x + jax.random.normal(next(stream)))(ramp(3))
    with pytest.raises(ipyhlo.CompileError, match="generator given"):
        ipyhlo.code_jaxpr(lambda x, given: x + jax.random.normal(next(given)))(ramp(3), stream)
    assert_same(next(stream), next(keys(0)))


class Box:
    value = 0.5


LARGE = {
    "dict": (lambda: dict.fromkeys(range(20_000), 0.5), lambda held: held),
    "defaultdict": (lambda: collections.defaultdict(float, dict.fromkeys(range(20_000), 0.5)), lambda held: held),
    "list": (lambda: [0.5] * 20_000, lambda held: held),
    "deque": (lambda: collections.deque([0.5] * 20_000), lambda held: held),
    "a dict in a list": (lambda: [{0: 0.5} for _ in range(250_000)], lambda held: held[-1]),
    "a list in a tuple": (lambda: tuple([0.5] for _ in range(20_000)), lambda held: held[-1]),
    "an object in a list": (lambda: [*[None] * 20_000, Box()], lambda held: vars(held[-1])),
    "an array of objects": (lambda: np.full(3, 0.5, object), lambda held: held),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_write_into_a_collection_of_any_size_is_undone(kind):
    make, inner = LARGE[kind]
    held = make()
    before = list(inner(held).values() if isinstance(inner(held), dict) else inner(held))

    def step(v):
        inner(held)[0] = v.sum()
        return v * 2

    run = ipyhlo.code_xla(step)(jnp.ones(4))
    assert list(inner(held).values() if isinstance(inner(held), dict) else inner(held)) == before
    assert "That is undone" in run.notes[0]
