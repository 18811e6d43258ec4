"""Sweeps, against the runs of their points and plain JAX."""

import gc
import itertools
import weakref

import jax
import jax.numpy as jnp
import pytest

import fsdp
import ipyhlo
from programs import needs_cuda

shape = jax.ShapeDtypeStruct


def loss(w, x):
    for _ in range(3):
        x = jnp.tanh(x @ w)
    return x.sum()


def abstract(batch, width=256, **options):
    return ipyhlo.code_xla(jax.grad(loss), **options)(shape((width, width), "f"), shape((batch, width), "f"))


def test_rows_are_in_the_grids_order_with_their_runs_figures():
    table = ipyhlo.sweep(abstract, width=[256, 64], batch=range(512, 2000, 512))
    assert [tuple(row.point.values()) for row in table] == list(itertools.product([256, 64], [512, 1024, 1536]))
    assert table.best is table[3]
    assert table.summary.startswith("The fastest is width=64, batch=512: an estimated")
    for row in table[:2]:
        assert (row.peak_bytes, row.seconds) == (row.run.memory().peak_bytes, row.run.estimate().seconds)


def test_the_peak_is_plain_jaxs():
    plain = jax.jit(jax.grad(loss)).lower(shape((256, 256), "f"), shape((64, 256), "f")).compile().memory_analysis()
    peak = plain.argument_size_in_bytes + plain.output_size_in_bytes + plain.temp_size_in_bytes
    assert ipyhlo.sweep(abstract, batch=[64])[0].peak_bytes == pytest.approx(peak, abs=64)


@needs_cuda
def test_the_best_is_the_fastest_that_fits_its_own_card():
    table = ipyhlo.sweep(
        lambda target, batch: abstract(batch, 4096, target=target), target=["t4", "h100"], batch=[1 << 19]
    )
    assert [row.fits for row in table] == [False, True]
    assert table.best is table[1]
    assert "1 of 2 need more than the 11.1 GiB" in table.summary
    assert ipyhlo.sweep(lambda batch: abstract(batch, 4096, target="t4"), batch=[1 << 19]).best is None


@needs_cuda
def test_a_gpus_row_has_the_figures_of_a_whole_compile():
    [row] = ipyhlo.sweep(lambda batch: abstract(batch, target="h100"), batch=[512])
    assert (row.peak_bytes, row.seconds) == (row.run.memory().peak_bytes, row.run.estimate().seconds)


@needs_cuda
def test_a_gpus_row_overlaps_collectives_as_a_whole_compile_does():
    step, arguments = fsdp.train_step(layers=2)
    [row] = ipyhlo.sweep(lambda target: ipyhlo.code_xla(step, target=target)(*arguments), target=["h100"])
    whole = row.run.estimate()
    assert whole.exposed_seconds < 0.9 * whole.communication_seconds
    assert row.seconds == pytest.approx(whole.seconds, rel=0.005)


@needs_cuda
def test_a_custom_call_that_has_no_code_for_a_gpu_is_a_failure():
    call = jax.ffi.ffi_call("absent", shape((2,), "f"))
    [row] = ipyhlo.sweep(lambda target: ipyhlo.code_xla(call, target=target)(jnp.ones(2)), target=["h100"])
    assert "absent" in row.failure


@needs_cuda
def test_per_ranks_by_throughput():
    table = ipyhlo.sweep(lambda batch: abstract(batch, target="h100"), batch=[8, 8192])
    assert (table.best.point, table.per("batch").best.point) == ({"batch": 8}, {"batch": 8192})
    with pytest.raises(ValueError, match="'size' is none"):
        table.per("size")


def test_what_can_run_is_measured_and_a_mix_is_said():
    def make(array):
        return ipyhlo.code_xla(jnp.sin)(array((256,), "float32"))

    table = ipyhlo.sweep(make, array=[jnp.ones, shape, jnp.zeros])
    assert [row.is_measured for row in table] == [True, False, True]
    assert "2 of the times are measured, and the 1 with ≈ are estimates" in repr(table)
    assert float(table[2].run.execute()[0]) == 0


def test_a_point_that_fails_is_a_row_with_its_reason():
    def make(how):
        if how == "compile":
            return ipyhlo.code_xla(jax.ffi.ffi_call("absent", shape((2,), "f")))(jnp.ones(2))
        return abstract(8 // how)

    raising, failing, fine = ipyhlo.sweep(make, how=[0, "compile", 1])
    assert (raising.failure.partition(":")[0], raising.run, raising.peak_bytes) == ("ZeroDivisionError", None, None)
    assert "absent" in failing.failure
    assert "isolate=false" in failing.failure
    assert fine.failure is None


def test_a_loop_of_unknown_length_has_a_peak_and_no_time():
    def make(size):
        return ipyhlo.code_xla(lambda x: jax.lax.while_loop(lambda x: x.sum() < 9, jnp.exp, x))(shape((size,), "f"))

    table = ipyhlo.sweep(make, size=[4])
    assert (table[0].seconds, table.best, table[0].peak_bytes > 0) == (None, None, True)
    assert "unknown length" in table.summary


def test_an_interrupt_keeps_what_is_done(capsys):
    def make(batch):
        if batch == 5:
            raise KeyboardInterrupt
        return abstract(batch)

    table = ipyhlo.sweep(make, batch=range(1, 9))
    assert 2 <= len(table) <= 4
    assert not table.is_finished
    assert f"has {len(table)} of its 8 points" in capsys.readouterr().err


def test_rows_keep_no_arrays_alive():
    made = []

    def make(size):
        made.append(weakref.ref(array := jnp.ones(size)))
        return ipyhlo.code_xla(lambda x: x + 1)(array)

    table = ipyhlo.sweep(make, size=range(100, 106))
    gc.collect()
    assert len(table) == 6
    assert [each() for each in made] == [None] * 6


def test_a_run_is_refused_once_make_gives_another_program():
    widths = [64]
    table = ipyhlo.sweep(lambda batch: abstract(batch, widths[-1]), batch=[8])
    widths.append(32)
    with pytest.raises(ipyhlo.CompileError, match="For batch=8, make now gives another program"):
        table[0].run  # noqa: B018


def test_rows_make_a_pandas_frame():
    frame = pytest.importorskip("pandas").DataFrame(ipyhlo.sweep(lambda seconds: abstract(seconds), seconds=[8, 16]))
    assert list(frame) == ["point.seconds", "peak_bytes", "fits", "seconds", "is_measured", "failure"]
    assert list(frame["point.seconds"]) == [8, 16]


def test_a_value_stays_text():
    table = ipyhlo.sweep(lambda name: abstract(8), name=["<img src=x>\x1b[2J"])
    assert "<img" not in table.to_html()
    assert "\x1b" not in repr(table) + repr(table[0])


@pytest.mark.parametrize(
    ("make", "axes", "said"),
    [
        (abstract, {}, "as in sweep"),
        (abstract, {"batch": 8}, "single value in brackets"),
        (abstract, {"batch": "8"}, "single value in brackets"),
        (abstract, {"batch": []}, "no values"),
        (abstract, {"batch": itertools.count(1)}, "at most 1,000 points"),
        (lambda batch: jnp.ones(batch), {"batch": [1]}, "make must return a run"),
    ],
)
def test_bad_input_is_refused_with_the_cure(make, axes, said):
    with pytest.raises((TypeError, ValueError), match=said):
        ipyhlo.sweep(make, **axes)
