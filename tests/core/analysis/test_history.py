"""No answer depends on what was asked before."""

import random
import re
import time

import jax
import jax.numpy as jnp
import msgspec
import pytest

import ipyhlo
from asking import Reader
from ipyhlo.analysis import trials
from ipyhlo.steps.result import results
from ipyhlo.worker import client
from ipyhlo_widgets import protocol
from programs import assert_same, doubling, names, ramp, sharded


def masked(x, n):
    return jnp.sinh(x.T.T) * (n > 0).astype(x.dtype) / 3 + jnp.sinh(x)


def steps(run, stage):
    return [(step.id, step.changed, step.after) for step in run.steps(stage)]


def shown(answer):
    """Without what is measured."""
    return re.sub(rb'"seconds":[^,]*', b"", msgspec.json.encode(answer))


STAGES = ("jaxpr", "stablehlo", "hlo", "llvm", "native")
OFF = "fusion,stablehlo:cse"
QUESTIONS = {
    **{f"steps {stage}": lambda run, _, stage=stage: steps(run, stage) for stage in STAGES},
    **{f"view {stage}": lambda _, reader, stage=stage: shown(reader.view(stage)) for stage in STAGES},
    **{
        f"view {stage} with passes off": lambda _, reader, stage=stage: shown(reader.view(stage, excluded_passes=OFF))
        for stage in STAGES[:3]
    },
    "text": lambda run, _: str(run),
    "failure": lambda run, _: run.failure,
    "find": lambda run, _: run.find("divide"),
    "cost": lambda run, _: run.cost,
    "memory": lambda run, _: run.memory(),
    "findings": lambda run, _: [f for f in run.findings if f.kind != "slow_pass"],
    "check": lambda run, _: run.check_result(),
    "execute": lambda run, _: repr(run.execute()),
    "other steps": lambda run, _: steps(run.with_options(excluded_passes="algsimp"), "hlo"),
    "summary": lambda run, _: ipyhlo.compare(run, run.with_options(excluded_passes="algsimp")).summary,
    "results": lambda run, _: ipyhlo.compare(run, run.with_options(excluded_passes="algsimp")).results(),
    "each name is accepted": lambda run, _: repr(run.with_options(excluded_passes=names(run.steps("hlo"))[-6:-4])),
    "the cost panel": lambda _, reader: shown(reader.panel("Cost")),
    "the result line": lambda _, reader: shown(reader.ask(protocol.GetCheck({}, at_any_cost=False))),
}


@pytest.mark.parametrize(
    ("entry", "options"),
    [("code_jaxpr", {"debug": True}), ("code_hlo", {}), ("code_xla", {"excluded_passes": "dce", "fastmath": True})],
)
def test_the_same_questions_in_shuffled_orders_get_the_same_answers(entry, options):
    function, answers = jax.jit(masked), []
    for seed in range(4):
        if seed % 2:  # half of the orders start with nothing remembered
            results.clear()
        run = getattr(ipyhlo, entry)(function, **options)(jnp.array([[1.0, jnp.nan]]), jnp.array([[1, 0]]))
        reader, order = Reader(run), random.Random(seed).sample(list(QUESTIONS), len(QUESTIONS))
        answers.append({name: QUESTIONS[name](run, reader) for name in order})
    assert [name for name in QUESTIONS if any(each[name] != answers[0][name] for each in answers)] == []


def test_a_view_has_only_the_failures_on_its_own_way():
    reader = Reader(ipyhlo.code_xla(lambda x: jax.ffi.ffi_call("absent", x)(x))(ramp(2)))
    assert reader.view("hlo").failure and reader.view("native").failure and not reader.view("stablehlo").failure


def test_run_failure_is_among_the_stages_computed_so_far():
    run = ipyhlo.code_jaxpr(lambda x: jax.ffi.ffi_call("absent", x)(x))(ramp(2))
    assert run.failure is None and run.steps("hlo") and "absent" in run.failure.message


def test_showing_locations_is_no_departure_from_jit():
    view = Reader(ipyhlo.code_jaxpr(jnp.sin, debug=True)(ramp(2))).view("jaxpr")
    assert view.fidelity == "XLA's result is exactly what jax.jit runs."


def test_a_slow_compile_does_not_count_against_the_time_that_a_run_may_take(monkeypatch):
    monkeypatch.setattr(trials, "patience", lambda _: 2.0)
    a = ipyhlo.code_xla(doubling(lambda: time.sleep(2.1)))(sharded(ramp(64), "x"))
    a.execute()
    assert ipyhlo.compare(a, a.with_options(excluded_passes="dce")).results().verdict == "identical"


@pytest.fixture
def impatient(monkeypatch):
    """A pass after which a loop that counts never ends, and no patience for that."""

    @ipyhlo.register_pass("count-down")
    def count_down(module):
        from jaxlib.mlir import ir

        def visit(op):
            if op.name == "stablehlo.add":
                op.result.replace_all_uses_with(op.operands[0])
            return ir.WalkResult.ADVANCE

        module.operation.walk(visit)

    for name in ("trials", "findings.result_check"):
        monkeypatch.setattr(f"ipyhlo.analysis.{name}.patience", lambda _: 0.5)


def test_a_timeout_is_no_verdict_about_numbers(impatient):
    run = ipyhlo.code_xla(lambda x: jax.lax.while_loop(lambda c: c < 9, lambda c: jnp.abs(c + 1), x))(0.0)
    endless = run.with_options(optimize="count-down")
    distance = ipyhlo.compare(run, endless).results()
    assert distance.verdict == "unknown" and str(distance).startswith("unknown: b did not end in time")
    assert ipyhlo.compare(endless.with_options(timeout=2), run).results().verdict == "unknown"
    check = endless.check_result()
    assert check.verdict == "not checked" and "still running" in check.reason


def test_a_remembered_compile_does_not_slip_under_a_shorter_timeout():
    run = ipyhlo.code_xla(doubling(lambda: time.sleep(1)))(sharded(ramp(32), "x"))
    assert run.failure is None and run.with_options(timeout=0.5).failure.timed_out
    calls = client.XLA.calls
    assert run.with_options(timeout=500).failure is None and client.XLA.calls == calls


def scaling_by(factor):
    @ipyhlo.register_pass("rescale")
    def rescale(module):
        from jaxlib.mlir import ir

        for op in module.body.operations[0].body.blocks[0].operations:
            if op.name == "stablehlo.constant":
                value = ir.FloatAttr.get(op.result.type.element_type, factor)
                op.attributes["value"] = ir.DenseElementsAttr.get_splat(op.result.type, value)


def test_a_toggle_keeps_a_users_pass_as_it_was():
    def texts(view):
        return str([doc.lines for doc in view.docs])

    scaling_by(5.0)
    runs = [entry(lambda x: x * 2, optimize="rescale")(ramp(2)) for entry in (ipyhlo.code_hlo, ipyhlo.code_jaxpr)]
    plain = Reader(ipyhlo.code_hlo(lambda x: x * 2, optimize=False)(ramp(2)))
    scaling_by(7.0)
    for run in runs:
        view = Reader(run).view("stablehlo", protocol.SetOption("optimize", "rescale,cse"))
        assert "dense<5.0" in texts(view) and "dense<7.0" not in texts(view)
        assert_same(run.with_options(fastmath=True).execute(), ramp(2) * 5)
        assert_same(run.with_options(optimize="rescale").execute(), ramp(2) * 7)
    assert "dense<5.0" in texts(plain.view("stablehlo", optimize="rescale"))
