"""When MLIR passes change a program, its result is compared with the plain one. A pass of ours does the harm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import ipyhlo
from ipyhlo.analysis.findings import result_check
from ipyhlo.analysis.numerics import distances
from ipyhlo.run import compilation_of
from ipyhlo.worker import client
from programs import assert_same, needs_enzyme, ramp


@ipyhlo.register_pass("sine-to-cosine")
def sine_to_cosine(module):
    for op in list(ir.SymbolTable(module.operation)["main"].body.blocks[0].operations):
        if op.name == "stablehlo.sine":
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(stablehlo.cosine(op.operands[0]))
            op.erase()


HARMFUL = "inline,canonicalize,sine-to-cosine,cse"


def wave(x):
    y = jnp.where(x > 0, x, 1) + 1
    z = jnp.sin(y)
    return z * 2


def test_a_changed_result_names_the_pass_the_line_and_a_remedy_that_works():
    run = ipyhlo.code_hlo(wave, optimize=HARMFUL)(ramp(8))
    [finding] = run.findings
    assert (finding.kind, finding.step.name) == ("changed_result", "sine-to-cosine")
    assert finding.source.text == "z = jnp.sin(y)" and "8 of 8 elements" in finding.message
    assert run.check_result().verdict == "differs"
    mended = run.with_options(**finding.remedy)
    assert mended.findings == [] and mended.check_result().verdict == "same result"
    assert_same(mended.execute(), jax.jit(wave)(ramp(8)))


@needs_enzyme
def test_it_names_the_pattern_at_fault_and_not_one_that_opens_the_way():
    def cancelled(x):
        y = jnp.exp(x).T.T
        return y - jnp.exp(x)

    run = ipyhlo.code_hlo(cancelled, no_nan=True)(jnp.array([[1.0, jnp.inf], [2.0, 3.0]]))
    [finding] = run.findings
    assert finding.step.name == "no_nan_self_sub_simplify" and finding.step.name in finding.message
    assert finding.source.text == "return y - jnp.exp(x)" and "1 NaN lost" in finding.message
    assert jnp.isnan(run.with_options(**finding.remedy).execute()[0, 1])


def test_showing_the_ir_runs_nothing_and_the_check_leaves_the_arguments_alone():
    x = ramp(8)
    run = ipyhlo.code_hlo(jax.jit(wave, donate_argnums=0), optimize=HARMFUL)(x)
    calls = client.XLA.calls
    str(run)
    assert client.XLA.calls == calls
    assert run.check_result().verdict == "differs"
    assert_same(x, ramp(8))


def test_what_cannot_be_run_is_not_checked_and_says_why():
    called = []
    noisy = ipyhlo.code_hlo(lambda x: wave(jax.pure_callback(called.append, x, x)), optimize=HARMFUL)(ramp(8))
    abstract = ipyhlo.code_hlo(wave, optimize=HARMFUL)(jax.ShapeDtypeStruct((8,), "float32"))
    for run, reason in ((noisy, "host callbacks"), (abstract, "abstract")):
        assert run.findings == [] and reason in run.findings.unchecked and reason in repr(run.findings)
        assert run.check_result().verdict == "not checked"
    assert called == []


def test_a_costly_program_waits_to_be_asked():
    run = ipyhlo.code_hlo(lambda a: wave(a @ a)[0], optimize=HARMFUL)(np.ones((1750, 1750), "float32"))
    assert run.findings == [] and "FLOPs" in run.findings.unchecked and "check_result()" in run.findings.unchecked
    check = run.check_result()
    assert (check.verdict, check.finding.kind, check.finding.step.name) == (
        "differs",
        "changed_result",
        "sine-to-cosine",
    )
    assert run.findings == [] and "FLOPs" in run.findings.unchecked


def test_a_custom_call_with_side_effects_is_not_run_unasked():
    call = jax.ffi.ffi_call("launch", jax.ShapeDtypeStruct((8,), "float32"), has_side_effect=True)
    compilation = compilation_of(ipyhlo.code_hlo(lambda x: wave(call(x)), optimize=HARMFUL)(ramp(8)))
    check = result_check.check(compilation)
    assert (check.verdict, check.waits) == ("not checked", True) and "side effects" in check.reason


def test_a_loop_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(result_check, "MOST_SECONDS", 0.5)
    endless = ipyhlo.code_hlo(lambda x: jax.lax.while_loop(lambda c: c[0] < 9, wave, x), optimize="basic")(ramp(8))
    assert "runs for over 0.5 s" in endless.findings.unchecked


def verdict(f, g, *arguments):
    return (
        ipyhlo.compare(*(ipyhlo.code_xla(h, excluded_passes="algsimp")(*arguments) for h in (f, g))).results().verdict
    )


@pytest.mark.parametrize("large", [1, 20])
def test_small_elements_that_vanish_beside_large_ones_are_no_rounding(large):
    x = jnp.array([*[1e8] * large, 1.0, 2.0, 3.0])
    assert verdict(lambda v: v, lambda v: (v + 1e8) - 1e8, x) == "different"
    assert verdict(lambda v: (v + 1e8) - 1e8, lambda v: v * (1 + 2**-22), x) == "different"
    assert distances.distance([np.float32([1e8, 1, 2, 3])], [np.float32([1e8, 0, 0, 0])]).verdict == "different"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_sums_in_another_order_are_rounding_even_where_they_cancel(dtype):
    x = jax.random.normal(jax.random.key(0), (200, 64))

    def centred_sums(rows, order):
        rows = rows.astype(dtype)
        rows = rows - rows.mean(1, keepdims=True)
        return sum(rows[:, at] for at in order).astype("float32")

    forwards, backwards = (lambda v: centred_sums(v, range(64))), (lambda v: centred_sums(v, range(63, -1, -1)))
    assert verdict(forwards, backwards, x) == "rounding only"
    assert verdict(forwards, lambda v: backwards(v).at[3].add(9.0), x) == "different"


def test_a_step_that_a_nudge_trips_hides_no_difference():
    x = jnp.arange(1.0, 9.0)
    assert verdict(jnp.floor, lambda v: jnp.floor(v) - 0.5, x) == "different"


@needs_enzyme
def test_a_pattern_is_named_among_all_of_reactants():
    run = ipyhlo.code_hlo(lambda x: x.at[1:4].set(0), safe_patterns=False)(jnp.arange(1.0, 7.0))
    is_wrong = run.execute().tolist() != [1, 0, 0, 0, 5, 6]  # until Enzyme mends it
    assert [finding.step.name for finding in run.findings] == ["scatter_op_canon"] * is_wrong


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        ([1, 2], [1, 2], "identical: all elements agree, bit for bit"),
        ([0, 2], [-0.0, 2], "rounding only: the numbers are equal, but in 1 of 2 elements a zero has the other sign"),
        (
            [1, 2],
            [1 + 2**-23, 2],
            "rounding only: 1 of 2 elements differs, by at most 1.2e-07 (1 ulp) among values of up to 2",
        ),
        ([1, 2], [-1, 3], "different: 2 of 2 elements differ, by at most 2 among values of up to 3"),
    ],
)
def test_a_distance_leads_with_its_verdict_and_a_size(a, b, said):
    assert str(distances.distance([np.float32(a)], [np.float32(b)])) == said


@needs_enzyme
@pytest.mark.parametrize("function", [lambda x: (x.T.T * 2).sum(), jax.nn.softmax])
def test_two_runs_do_not_part_at_a_step_that_changed_no_op(function):
    run = ipyhlo.code_hlo(function)(jnp.ones((3, 4)))
    assert "at enzyme-hlo-patterns." in ipyhlo.compare(run.with_options(optimize=False), run).summary
