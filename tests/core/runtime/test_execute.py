"""execute() gives what jax.jit gives, or refuses and names the argument."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout

import ipyhlo
from programs import assert_same, ramp, sharded


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: jax.Array
    power: int = dataclasses.field(default=2, metadata={"static": True})


ONE, KEY = np.float32(1), jax.random.key(0)
REFUSED = {
    "float for int": (lambda x: x * 2, [jnp.arange(3)], [ramp(3)], "x must have dtype int32, not float32"),
    "wide for narrow": (lambda x: x + 1, [jnp.ones(2, "int8")], [jnp.array([300, 1])], "x must have dtype int8"),
    "float for bool": (lambda x: x * 2.0, [jnp.ones(2, bool)], [ramp(2)], "x must have dtype bool"),
    "other keys": (lambda p: p["w"], [{"b": ONE, "w": ONE}], [{"w": ONE, "z": ONE}], r"stands where p\['b'\]"),
    "a key more": (lambda p: p["w"] * len(p), [{"w": ONE}], [{"w": ONE, "z": None}], r"What holds p\['w'\]"),
    "static field": (lambda m: m.weight**m.power, [Layer(ONE)], [Layer(ONE, 3)], "What holds m.weight"),
    "regrouped": (lambda a, b: sum(a) - sum(b), [[ONE, ONE], [ONE]], [[ONE], [ONE, ONE]], r"where a\[1\]"),
    "key batch": (jax.random.key_data, [KEY], [jax.random.split(KEY, 3)], r"must have shape \(\)"),
    "other generator": (jax.random.bits, [KEY], [jax.random.key(0, impl="rbg")], "must have dtype key<fry>"),
    "constant": (lambda x, n: x * n, [ramp(2), 3], [ramp(2), 4], "n was traced as the constant 3"),
    "too few": (lambda a, b: a + b, [ONE, ONE], [ONE], "takes 2 arrays, not 1: a, b"),
    "text": (jnp.sin, [ONE], ["one"], "must be an array"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_jit_would_compile_anew_is_refused_by_name(name):
    function, traced, given, said = REFUSED[name]
    with pytest.raises(ipyhlo.CompileError, match=said):
        ipyhlo.code_jaxpr(function)(*traced).execute(*given)


HALVES = ramp(2, dtype="bfloat16")
RETYPED = {
    "wraps in the traced dtype": (lambda x: x + 1, [jnp.ones(1, "int8")], [jnp.array([127])]),
    "floats that bfloat16 holds": (lambda x: x / 3, [HALVES], [jnp.ones(2)]),
    "whole number for a float": (lambda x, s: x * s, [ramp(2), ONE], [ramp(2), 3]),
    "weak for strong": (lambda x, s: x * s, [HALVES, ONE], [HALVES, 0.1]),
    "sharded": (lambda x: (x * x).sum(0), [sharded(ramp(4, 8), "x", "y")], [np.arange(32).reshape(4, 8)]),
}


@pytest.mark.parametrize("name", RETYPED)
@pytest.mark.parametrize("kind", ["plain", "jitted", "with a constant"])
def test_values_that_the_traced_dtype_holds_get_jits_answer_in_their_own(name, kind):
    function, traced, given = RETYPED[name]
    if kind == "with a constant":
        run = ipyhlo.code_hlo(lambda label, *arrays: function(*arrays))("a", *traced)
    else:
        run = ipyhlo.code_hlo(jax.jit(function) if kind == "jitted" else function)(*traced)
    result, expected = run.execute(*given), jax.jit(function)(*given)
    assert result.dtype == expected.dtype and result.tolist() == expected.tolist()
    assert_same(run.execute(), jax.jit(function)(*traced))


def test_another_dtype_is_refused_once_what_the_code_reads_has_changed():
    scale, offsets = [2], np.zeros(2, "float32")
    run = ipyhlo.code_xla(lambda x: x * scale[0] + offsets)(ramp(2))
    assert run.execute(jnp.arange(2)).tolist() == [0, 2]
    for holder, usual in ((scale, 2), (offsets, 0)):
        holder[0] = 5
        with pytest.raises(ipyhlo.CompileError, match=r"x: f32\[2\] has another type here.* has changed"):
            run.execute(jnp.arange(2))
        holder[0] = usual


def test_a_dtype_that_the_code_cannot_take_is_refused_by_name():
    with pytest.raises(ipyhlo.CompileError, match=r"v: f32\[2\] has another type here.* TypeError"):
        ipyhlo.code_xla(lambda v: jax.lax.sin(v))(ramp(2)).execute(jnp.arange(2))


def test_the_arguments_may_come_as_in_the_call_or_as_bare_arrays():
    def f(params, x, n, *, scale):
        return (params["w"] * x + params["b"]) ** n * scale

    params, x = {"w": ramp(3), "b": -ramp(3)}, ramp(3) + 1
    run = ipyhlo.code_xla(f)(params, ramp(3), 2, scale=ONE)
    expected = jax.jit(f, static_argnums=2)(params, x, 2, scale=3.0)
    for result in (
        run.execute(params, x, 2, scale=3.0),
        run.execute(params, x=x, n=2, scale=3.0),
        run.execute(params, np.float64(x), 3.0),
        run.execute(params["b"], params["w"], x, 3.0),
        run.execute(jax.tree.leaves(params), x, 3.0),
    ):
        assert_same(result, expected)


def test_what_a_partial_function_or_a_model_holds_may_be_left_out():
    scaled = functools.partial(jax.jit(lambda w, x: w * x, donate_argnums=1), ramp(3))
    run = ipyhlo.code_xla(scaled)(ramp(3))
    assert run.cost.aliased_bytes == 12
    assert_same(run.execute(-ramp(3)), -ramp(3) * ramp(3))
    assert_same(run.execute(jnp.ones(3), -ramp(3)), -ramp(3))


def test_supplied_ir_takes_a_cast_only_if_it_loses_nothing():
    lowered = jax.jit(lambda p: p["n"] * 2).lower({"n": jnp.arange(2)})
    for run in (ipyhlo.code_ir(lowered), ipyhlo.code_ir(lowered.as_text())):
        assert run.execute(np.array([1.0, 2.0])).tolist() == [2, 4]
        with pytest.raises(ipyhlo.CompileError, match="must have dtype int32"):
            run.execute(np.array([1.5, 2.0]))
    with pytest.raises(ipyhlo.CompileError, match="stands where"):
        ipyhlo.code_ir(lowered).execute({"m": jnp.arange(2)})


@pytest.mark.parametrize("place", [lambda x: x, lambda x: sharded(x, "x", "y")], ids=["one device", "sharded"])
def test_layouts_are_honoured(place):
    x = place(ramp(4, 8))
    by_columns = Format(Layout((1, 0)), x.sharding)
    run = ipyhlo.code_xla(lambda v: v + 1)(jax.device_put(x, by_columns))
    assert_same(run.execute(), x + 1)
    assert_same(ipyhlo.code_xla(jax.jit(lambda v: v + 1, out_shardings=by_columns))(x).execute(), x + 1)


def test_memory_kinds_are_honoured():
    x = ramp(2, 3)
    host = x.sharding.with_memory_kind("pinned_host")
    assert_same(ipyhlo.code_xla(jax.jit(lambda v: v + 1, out_shardings=host))(x).execute(), x + 1)
    fetch = jax.jit(lambda v: jax.device_put(v, x.sharding) + 1)
    assert_same(ipyhlo.code_xla(fetch)(jax.device_put(x, host)).execute(), x + 1)


def test_compiler_options_that_jit_takes_work():
    x = ramp(2)
    only = ",".join({step.name for step in ipyhlo.code_xla(lambda v: v)(x).steps() if step.name[0] != "("})
    for options in ({"fdo_profile": b""}, {"xla_enable_hlo_passes_only": only}, {"optimization_level": 0}):
        jitted = jax.jit(lambda v: v, compiler_options=options)
        run = ipyhlo.code_xla(jitted)(x)
        assert run.text() == jitted.lower(x).compile().as_text()
        assert_same(run.with_options(excluded_passes="algsimp").execute(), x)


def test_an_argument_that_was_deleted_since_the_trace_is_named():
    x = ramp(3)
    run = ipyhlo.code_xla(lambda weights: weights + 1)(x)
    x.delete()
    with pytest.raises(ipyhlo.CompileError, match="weights has been donated or deleted"):
        run.execute()
    assert_same(run.execute(ramp(3)), ramp(3) + 1)
