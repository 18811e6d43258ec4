"""With optimize=false, ipyhlo compiles and computes exactly what jax.jit does."""

import functools
import itertools

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.sharding import PartitionSpec as P

import ipyhlo
from programs import assert_same, flax_nnx, names, ramp, sharded

BIG = np.linspace(0, 1, 4096, dtype=np.float32)


def pallas_double(x):
    def kernel(source, target):
        target[...] = source[...] * 2

    return pl.pallas_call(kernel, out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x)


def linen():
    model = nn.Sequential([nn.Dense(8), nn.gelu, nn.Dense(2)])
    return model.apply, (model.init(jax.random.key(0), ramp(3, 4)), ramp(3, 4))


def summed_over_devices():
    x = sharded(ramp(8, 8), "x", "y")
    return jax.shard_map(
        lambda v: jax.lax.psum(v, "y"), mesh=x.sharding.mesh, in_specs=P("x", "y"), out_specs=P("x")
    ), (x,)


PROGRAMS = {
    "matmul": lambda: (lambda x: jnp.sinh(x) @ x.T, (ramp(4, 4),)),
    "pytree": lambda: (lambda p: {"sum": p["a"] + p["b"][0], "none": None}, ({"a": ramp(3), "b": [ramp(3)]},)),
    "grad": lambda: (jax.grad(lambda w, x: jnp.tanh(x @ w).sum()), (ramp(4, 2), ramp(3, 4))),
    "reductions": lambda: (lambda x: (x.var(-1), x.max(0), x.argmin(), x.cumsum(1), jnp.sort(x)), (ramp(3, 4),)),
    "vmap": lambda: (jax.vmap(jnp.dot), (ramp(5, 3), ramp(5, 3))),
    "scan": lambda: (lambda xs: jax.lax.scan(lambda c, x: (c * x + 1, c), 1.0, xs), (ramp(9),)),
    "keys": lambda: (lambda k: (jax.random.split(k), jax.random.normal(k, (3,))), (jax.random.key(1),)),
    "raw key": lambda: (lambda k: jax.random.uniform(k, (3,)), (jax.random.PRNGKey(1),)),
    "unused argument": lambda: (lambda a, b, c: a + c, (ramp(2), ramp(5), ramp(2))),
    "captured constant": lambda: (lambda x: x * BIG, (ramp(4096),)),
    "lapack": lambda: (lambda a: jnp.linalg.cholesky(a @ a.T + jnp.eye(3)), (ramp(3, 3),)),
    "parallel loop": lambda: (lambda x: jnp.exp(x) * x, (ramp(1024, 1024),)),
    "bfloat16": lambda: (lambda x: x * x + 1, (ramp(8, dtype=jnp.bfloat16),)),
    "numpy input": lambda: (lambda x: x + 1, (np.arange(3.0),)),
    "no input": lambda: (lambda: jnp.arange(3), ()),
    "sharded": lambda: (lambda x, w: (x @ w).sum(0), (sharded(ramp(8, 8), "x", "y"), ramp(8, 4))),
    "shard_map": summed_over_devices,
    "pallas": lambda: (pallas_double, (ramp(8),)),
    "linen": linen,
}


def without_frames(text):
    """Where JAX does not reuse a lowering, the stack frames end at the line that asked for each."""
    return [line.partition(", metadata=")[0] for line in text.splitlines() if not line[:1].isdigit()]


@pytest.mark.parametrize("name", PROGRAMS)
def test_hlo_and_result_are_those_of_jit(name):
    function, arguments = PROGRAMS[name]()
    run = ipyhlo.code_xla(function)(*arguments)
    lowered = jax.jit(function).lower(*arguments)
    normal = without_frames if name in ("linen", "pallas") else str
    compiled = lowered.compile()
    assert normal(run.text("hlo")) == normal(compiled.as_text())
    assert run.cost.flops == max(compiled.cost_analysis().get("flops", 0), 0)
    assert run.cost.temporary_bytes == compiled.memory_analysis().temp_size_in_bytes
    assert "(executable)" not in names(run.steps())
    assert run.text("stablehlo") == lowered.as_text()
    assert_same(run.execute(), jax.jit(function)(*arguments))


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_optimized_program_computes_the_same(name):
    function, arguments = PROGRAMS[name]()
    run = ipyhlo.code_hlo(function)(*arguments)
    assert_same(run.execute(), jax.jit(function)(*arguments), rtol=1e-5, atol=1e-5)


def test_steps_form_a_chain_that_ends_at_the_final_text():
    run = ipyhlo.code_xla(lambda x: jnp.roll(x, 1) / 3, optimize="basic")(sharded(ramp(64), ("x", "y")))
    for stage in ("stablehlo", "hlo"):
        steps = run.steps(stage)
        assert all(a.after == b.before for a, b in itertools.pairwise(steps))
        assert steps[-1].after == run.text(stage)
        assert all(step.changed == (step.before != step.after) and step.seconds >= 0 for step in steps)
    assert names(run.steps("stablehlo")) == ["inline", "canonicalize", "cse", "symbol-dce"]
    assert {"algsimp", "constant_folding", "copy-insertion", "spmd-partitioning"} <= set(names(run.steps("hlo")))
    assert not any("pipeline" in name or " " in name.replace("(between passes)", "") for name in names(run.steps()))


def test_a_jitted_function_keeps_its_static_donation_and_compiler_settings():
    @functools.partial(
        jax.jit, static_argnames="n", donate_argnums=0, compiler_options={"xla_cpu_enable_fast_math": True}
    )
    def power(x, scale, *, n):
        return x**n / scale

    x = ramp(4)
    run = ipyhlo.code_xla(power)(x, 2.0, n=3)
    assert repr(run) == "<Run of power(x: f32[4], scale: f32[])>"
    assert run.text("hlo") == power.lower(x, 2.0, n=3).compile().as_text()
    assert "input_output_alias" in run.text("hlo")
    np.testing.assert_allclose(run.execute(), x**3 / 2, rtol=1e-6)
    assert not x.is_deleted()
    assert "input_output_alias" not in run.with_options(donated_args="none").text("hlo")


def test_values_that_are_not_arrays_are_constants():
    def f(x, n, mode, *, scale):
        return jnp.tile(x, n) * scale if mode == "tile" else x

    run = ipyhlo.code_hlo(f)(ramp(2), 3, "tile", scale=ramp(6))
    assert repr(run) == "<Run of f(x: f32[2], scale: f32[6])>"
    assert_same(run.execute(), f(ramp(2), 3, "tile", scale=ramp(6)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: eqx.nn.MLP(4, 2, 8, 1, key=jax.random.key(0)),
        lambda: (nnx := flax_nnx()).Sequential(nnx.Linear(4, 2, rngs=nnx.Rngs(0)), nnx.Dropout(0.5, rngs=nnx.Rngs(1))),
    ],
    ids=["equinox", "nnx"],
)
def test_a_models_weights_become_parameters(make):
    model = make()
    run = ipyhlo.code_xla(model)(ramp(4))
    assert "model.layers[0]" in repr(run)
    assert_same(run.execute(), model(ramp(4)), rtol=1e-5)


def test_x64_outlasts_its_context():
    with jax.enable_x64(True):
        run = ipyhlo.code_jaxpr(lambda x: x / 3)(jnp.arange(3.0))
    assert "f64[3]" in run.text("hlo")
    assert run.execute().dtype == np.float64
    assert not run.with_options(excluded_passes="algsimp").blame().differs


def test_a_changed_global_is_seen_although_jit_has_a_trace():
    scale = [2.0]

    def f(x):
        return x * scale[0]

    jax.jit(f)(ramp(2))
    scale[0] = 5.0
    assert_same(ipyhlo.code_xla(f)(ramp(2)).execute(), ramp(2) * 5)


def test_a_very_long_function_name_keeps_its_passes():
    def f(x):
        return x / 3

    f.__name__ = "long" * 70
    run = ipyhlo.code_xla(f)(ramp(2))
    assert "algsimp" in names(step for step in run.steps() if step.changed)
    assert run.text() == jax.jit(f).lower(ramp(2)).compile().as_text()


def test_compiling_in_the_kernel_gives_the_same_passes():
    run = ipyhlo.code_xla(lambda x: jnp.roll(x, 1) / 7, optimize=True)(sharded(ramp(64), ("x", "y")))
    local = run.with_options(isolate=False)
    assert local.text() == run.text()
    assert names(s for s in local.steps() if s.changed) == names(s for s in run.steps() if s.changed)
    assert_same(local.execute(), run.execute())


def test_before_xla_optimizations_is_what_xla_received():
    run = ipyhlo.code_xla(lambda x: x / 3, before_xla_optimizations=True)(ramp(2))
    assert str(run) == run.steps()[0].before
    assert "divide(" in str(run) and "divide(" not in run.text("hlo")


def test_debug_prints_locations_and_changes_nothing_else():
    run = ipyhlo.code_hlo(lambda x: jnp.sin(x) + jnp.sin(x), optimize="cse")(ramp(2))
    located = run.with_options(debug=True)
    assert "test_fidelity.py" in str(located) and "loc(" not in str(run)
    assert "test_fidelity.py" in located.steps()[0].after
    assert located.steps()[0].diff().removed == 1
    assert located.text("hlo") == run.text("hlo")


@pytest.mark.parametrize(
    ("function", "argument", "reason"),
    [
        (jnp.sin, jax.ShapeDtypeStruct((2,), jnp.float32), "abstract"),
        (lambda x: (jax.debug.print("{}", x), x)[1], ramp(2), "host callbacks"),
        (lambda x: (jax.debug.print("{}", x, ordered=True), x)[1], ramp(2), "host callbacks"),
        (lambda x: jax.pure_callback(np.sin, x, x), ramp(2), "host callbacks"),
    ],
)
def test_what_cannot_be_executed_says_why_and_still_compiles(function, argument, reason):
    run = ipyhlo.code_xla(function)(argument)
    assert run.failure is None
    for attempt in (run.execute, run.blame):
        with pytest.raises(ipyhlo.CompileError, match=reason):
            attempt()


def test_execute_takes_other_arrays():
    run = ipyhlo.code_xla(lambda x: x + 1)(jax.ShapeDtypeStruct((2,), jnp.float32))
    assert run.execute(np.zeros(2)).tolist() == [1, 1]
    with pytest.raises(ipyhlo.CompileError, match=r"must have shape \(2,\)"):
        run.execute(np.zeros(3))


def test_assert_nonallocating_names_the_output():
    step = jax.jit(lambda w, g: {"w": w - g, "norm": g.sum()}, donate_argnums=0)
    run = ipyhlo.code_hlo(step, assert_nonallocating=True)(ramp(4), ramp(4))
    assert "result['norm']" in run.failure.message and "result['w']" not in run.failure.message
    with pytest.raises(ipyhlo.CompileError, match="norm"):
        str(run)
    in_place = jax.jit(lambda w, g: w - g, donate_argnums=0)
    assert ipyhlo.code_hlo(in_place, assert_nonallocating=True)(ramp(4), ramp(4)).failure is None


def test_with_shardy_switched_off_the_partitioner_is_still_that_of_jit():
    """jax 0.12 has the setting, and pays it no heed."""

    def centred(x):
        return x - x.mean(0)

    x = sharded(ramp(8, 8), "x", "y")
    jax.config.update("jax_use_shardy_partitioner", False)
    try:
        run, plain = ipyhlo.code_xla(centred)(x), jax.jit(centred).lower(x).compile()
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    assert run.text() == plain.as_text() and [each.axes for each in run.collectives] == [("x",)]
