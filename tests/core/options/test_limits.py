"""Limits hold on every way in, and large constants cost little."""

import pickle
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from ipyhlo.steps.blob import Blob
from programs import assert_same, final_counts, needs_enzyme, ramp


def chain(x):
    for _ in range(300):
        x = jax.lax.sin(x)
    return x


def nested(depth, twice):
    function = jnp.sin
    for _ in range(depth):
        function = twice(function)
    return function


def jits(inner):
    return jax.jit(lambda x: inner(inner(x)))


def scans(inner, unroll=1):
    return lambda x: jax.lax.scan(lambda c, _: (inner(c), None), x, None, 2, unroll=unroll)[0]


def whiles(inner):
    return lambda x: jax.lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, inner(c[1])), (0, x))[1]


WAYS = {
    "call": lambda f, **options: ipyhlo.code_hlo(f, **options)(ramp(2)),
    "with_options": lambda f, **options: ipyhlo.code_hlo(f)(ramp(2)).with_options(**options),
    "traced": lambda f, **options: ipyhlo.code_ir(jax.jit(f).trace(ramp(2)), **options),
    "lowered": lambda f, **options: ipyhlo.code_ir(jax.jit(f).lower(ramp(2)), **options),
    "exported": lambda f, **options: ipyhlo.code_ir(jax.export.export(jax.jit(f))(ramp(2)), **options),
    "stablehlo": lambda f, **options: ipyhlo.code_ir(jax.jit(f).lower(ramp(2)).as_text(), **options),
    "hlo": lambda f, **options: ipyhlo.code_ir(jax.jit(f).lower(ramp(2)).as_text("hlo"), **options),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("function", [chain, nested(9, jits)], ids=["flat", "inlined"])
def test_max_ops_covers_every_way_in(way, function):
    with pytest.raises(ipyhlo.CompileError, match="max_ops="):
        WAYS[way](function, max_ops=200)
    WAYS[way](function, max_ops=2000)


def test_a_program_that_inlines_to_billions_of_ops_is_refused():
    with pytest.raises(ipyhlo.CompileError, match=r"about \d+(,\d\d\d){3} ops"):
        ipyhlo.code_hlo(nested(30, jits))(ramp(2))


def test_a_scan_counts_as_often_as_it_is_told_to_unroll():
    with pytest.raises(ipyhlo.CompileError, match="max_ops="):
        ipyhlo.code_jaxpr(nested(9, lambda inner: scans(inner, 2)), max_ops=200)(ramp(2))


@needs_enzyme
@pytest.mark.parametrize("way", ["call", "lowered", "stablehlo"])
@pytest.mark.parametrize("loop", [scans, whiles])
def test_short_loops_count_as_enzyme_would_unroll_them(way, loop):
    with pytest.raises(ipyhlo.CompileError, match="max_ops="):
        WAYS[way](nested(10, loop), max_ops=1000, optimize=True)
    rolled = WAYS[way](nested(10, loop), max_ops=1000, optimize=True, excluded_passes="enzyme_hlo_unroll")
    assert final_counts(rolled, "stablehlo")["stablehlo.while"] == 10


@needs_enzyme
def test_a_loop_whose_bound_appears_only_after_inlining_is_refused_before_it_is_unrolled():
    def loop(inner):
        return lambda x: jax.jit(lambda n, v: jax.lax.fori_loop(0, n, lambda _, c: inner(c), v))(3, x)

    failure = ipyhlo.code_hlo(nested(9, loop), max_ops=1000)(ramp(2)).failure
    assert failure.pass_name == "enzyme-hlo-patterns" and "max_ops=" in failure.message


@pytest.mark.parametrize(
    "text",
    [
        "module attributes {mhlo.num_partitions = 10000000 : i32} {\nfunc.func @main() { return }\n}",
        "module attributes {mhlo.num_replicas = 10000000 : i32} {\nfunc.func @main() { return }\n}",
        'sdy.mesh @mesh = <["a"=10000, "b"=1000]>\nfunc.func @main() { return }',
        "HloModule m, num_partitions=10000000\nENTRY e {\n ROOT x = f32[] parameter(0)\n}",
    ],
)
def test_a_module_that_claims_ten_million_devices_is_refused(text):
    with pytest.raises(ipyhlo.CompileError, match="10,000,000 devices"):
        ipyhlo.code_ir(text)


def test_a_million_blank_lines_are_read():
    blank = "\n  \n" * 250_000
    run = ipyhlo.code_ir(
        f"{blank}func.func @main(%x: tensor<f32>) -> tensor<f32> {{ return %x : tensor<f32> }}{blank}//"
    )
    assert run.execute(2.0) == 2


def test_a_models_weights_are_stored_once_and_left_out_of_listings():
    weights = np.random.default_rng(0).random((300, 300), "float32")
    function = jax.jit(lambda x: jnp.tanh(weights @ x) + jnp.tanh(weights @ x))
    run = ipyhlo.code_ir(jax.export.export(function)(ramp(300)), optimize="basic")
    step = next(step for step in run.steps() if step.diff().removed)
    snapshots = [snapshot for step in run.steps() for snapshot in (step._node.before, step._node.after)]
    assert len({blob for snapshot in snapshots for blob in snapshot.blobs if len(blob.packed) > 10_000}) == 1
    assert max(map(len, step._node.after.listing.lines)) < 1000 and weights.tobytes().hex().upper() in step.after
    assert_same(run.execute(ramp(300)), function(ramp(300)))


@pytest.mark.parametrize("seed", range(20))
def test_any_text_comes_back_from_a_blob_as_it_went_in(seed):
    pick = random.Random(seed)
    parts = [b'"0x', b'"', b" constant({", b"})", b"\n", b"\xff", "…".encode(), b"AB" * 3000, b"1, " * 2000, b"7"]
    raw = pick.choice([b"", b"HloModule m\n"]) + b"".join(pick.choices(parts, k=60))
    blob = Blob.of(raw)
    assert pickle.loads(pickle.dumps(blob)).raw == raw and blob.size == len(raw)
    assert Blob.of(blob.skeleton).raw == blob.skeleton
    assert Blob.of(raw.replace(b"ABAB", b"ABAC", 1)) is not blob
