"""The profile of loops that are long, of unknown length, or one kernel. Trips are checked against Python's."""

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import PartitionSpec

import ipyhlo
from ipyhlo.analysis.time import measuring
from programs import ramp, sharded


def sorting(x, count):
    return jax.lax.fori_loop(0, count, lambda _, y: jnp.sort(y) + 1, x)


def sorts(found):
    return sum(op.count for op in found.ops if op.opcode.startswith("sort"))


def add_up(found):
    return sum(op.seconds for op in found.ops) + found.unmatched_seconds


@pytest.mark.parametrize("is_known", [False, True])
def test_a_loop_too_long_for_a_trace_is_timed_counted_and_profiled_in_part(is_known):
    trips = measuring.MOST_EVENTS
    function = (lambda x, _: sorting(x, trips)) if is_known else sorting
    found = ipyhlo.code_xla(function)(ramp(8), jnp.int32(trips)).profile()
    assert found.is_measured
    assert found.seconds == found.call_seconds == pytest.approx(add_up(found))
    assert sorts(found) == trips
    assert "trips of its loops, scaled to fit" in found.method
    assert ("makes 500,000 trips" in found.summary) != is_known


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, n: jax.lax.fori_loop(0, n, lambda i, y: sorting(y, i), x), sum(range(700))),
        (lambda x, n: jax.jit(sorting)(jax.jit(sorting)(x, 300 * n), 2 * n), 302 * 700),
        (lambda x, n: jax.lax.cond(n > 0, sorting, lambda x, n: x, x, 300 * n), 300 * 700),
    ],
    ids=["nested", "called twice", "in a branch"],
)
def test_trips_are_counted_wherever_the_loop_is(function, expected):
    found = ipyhlo.code_xla(function)(ramp(8), jnp.int32(700)).profile()
    assert "scaled to fit" in found.method
    assert sorts(found) == expected


def test_trips_are_counted_inside_shard_map():
    x = sharded(ramp(16), "x")
    specs = {"in_specs": (PartitionSpec("x"), PartitionSpec()), "out_specs": PartitionSpec("x")}
    found = ipyhlo.code_xla(jax.shard_map(sorting, mesh=x.sharding.mesh, **specs))(x, jnp.int32(60_000)).profile()
    assert "makes 60,000 trips" in found.summary


def test_with_no_trip_count_there_is_the_time_of_one_trip_and_no_total():
    found = ipyhlo.code_xla(sorting)(jax.ShapeDtypeStruct((1024,), "float32"), jnp.int32(9)).profile()
    assert found.seconds is None
    assert found.summary.startswith("There is no total")
    assert "An estimate of one trip" in found.summary


def test_a_loop_that_is_one_kernel_is_split_among_its_lines():
    def recur(a, h, inputs):
        def cell(h, u):
            mixed = a @ h + u
            wild = jnp.sin(mixed * 1e4) + jnp.tan(mixed * 1e5)
            return jnp.tanh(mixed) + 1e-3 * jnp.clip(wild, -1, 1), None

        return jax.lax.scan(cell, h, inputs)[0]

    run = ipyhlo.code_xla(recur)(jnp.eye(16), jnp.ones(16), ramp(20_000, 16))
    if "xla_cpu_small_call" not in run.text():
        pytest.skip("this XLA runs the loop op by op")
    found = run.profile()
    assert {"mixed", "wild"} <= {line.source.text.split()[0] for line in found.lines}
    assert "by a second profile" in found.method
    assert sum(line.seconds for line in found.lines) <= found.seconds * 1.0001


def reporting(x, limit):
    jax.lax.cond(x.sum() > limit, lambda: jax.debug.print("too large"), lambda: None)
    return jnp.sort(x)


def test_a_callback_that_the_call_does_not_reach_is_no_obstacle():
    run = ipyhlo.code_xla(reporting)(ramp(8), 100.0)
    assert run.profile().is_measured
    assert run.execute().tolist() == sorted(ramp(8).tolist())


def test_a_callback_that_the_call_reaches_is_named():
    run = ipyhlo.code_xla(reporting)(ramp(8), -100.0)
    assert not run.profile().is_measured
    assert "host callbacks that this call reaches" in run.profile().summary
