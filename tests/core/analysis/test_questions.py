"""Why is it wrong, slow or big? Each file of tests/cases, and other programs of the same kinds."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from ipyhlo.analysis.findings.rules import slow_passes
from ipyhlo.analysis.numerics import distances
from ipyhlo.programs.dumps.step_builder import StepBuilder
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.xla.log import PassLog
from programs import case, names, ramp, sharded


@pytest.mark.parametrize(
    ("a", "b", "verdict", "ulps"),
    [
        ([1.0, np.nan], [1.0, -np.nan], "identical", 0),
        ([1.0], [1.0000002], "rounding only", 2),
        ([0.0], [-0.0], "rounding only", 0),
        ([1e-45, 1.0], [-1e-45, 1.0], "rounding only", 2),
        ([1.0], [1.5], "different", 2**22),
        ([1.0], [np.inf], "different", 0),
    ],
)
def test_verdicts(a, b, verdict, ulps):
    distance = distances.distance([np.float32(a)], [np.float32(b)])
    assert (distance.verdict, distance.ulps) == (verdict, ulps)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, np.float64, np.complex64, np.int8, bool])
def test_every_dtype_is_compared(dtype):
    a, b = np.array([1, 0, 1]).astype(dtype), np.array([1, 1, 1]).astype(dtype)
    assert distances.distance([a], [a.copy()]).verdict == "identical"
    assert (distances.distance([a], [b]).verdict, distances.distance([a], [b]).elements) == ("different", 1)


def test_a_copy_in_a_loop_is_found():
    run = case("loop_copy")
    [finding] = run.findings
    assert (finding.kind, finding.step.name) == ("loop_copy", "copy-insertion")
    assert "f32[100000]" in finding.message and finding.source.file.endswith("loop_copy.py")
    assert "dynamic_update_slice" in finding.source.text and not finding.remedy


def test_switching_off_copy_insertion_is_caught():
    run = case("loop_copy")
    broken = run.with_options(excluded_passes="copy-insertion")
    assert ipyhlo.compare(run, broken).results().verdict == "different"


def test_a_copy_of_a_donated_buffer_is_found():
    reverse = jax.jit(lambda x: x[::-1] + x, donate_argnums=0)
    [finding] = ipyhlo.code_xla(reverse)(ramp(100_000)).findings
    assert (finding.kind, finding.step.name) == ("donated_copy", "copy-insertion")


def test_an_unused_donation_is_named_by_its_path():
    run = case("donation_unusable")
    [finding] = run.findings
    assert finding.kind == "unused_donation" and "params['kernel']" in finding.message
    assert "float32, not bfloat16" in finding.message and "0.1 * g" in finding.source.text
    assert run.cost.aliased_bytes == 256


@pytest.mark.filterwarnings("ignore:Some donated buffers")
@pytest.mark.parametrize(
    ("function", "reason"), [(lambda a, b: a.sum() + b, "has its shape"), (lambda a, b: b, "never reads")]
)
def test_other_reasons_for_an_unused_donation(function, reason):
    [finding] = ipyhlo.code_xla(jax.jit(function, donate_argnums=0))(ramp(8), ramp(3)).findings
    assert reason in finding.message


@pytest.mark.parametrize(("seconds", "rest", "is_slow"), [(3, 2.9, True), (3, 3.1, False), (0.2, 0.01, False)])
def test_a_pass_that_dominates_the_compile_is_found(seconds, rest, is_slow):
    """The compile is real, and its times are written in."""
    compilation = ipyhlo.code_xla(lambda x: jnp.sin(x) / 3)(ramp(64))._compilation
    real = compilation.stage(HLO)
    slow = next(node for node in real.steps if node.name == "algsimp" and node.changed)
    nodes = tuple(dataclasses.replace(node, seconds=seconds if node is slow else 0) for node in real.nodes)
    found = list(slow_passes.among(compilation, [dataclasses.replace(real, nodes=nodes, seconds=seconds + rest)]))
    expected = [("slow_pass", slow.id, True)] if is_slow else []
    assert [(f.kind, f.step.id, "jnp.sin(x) / 3" in f.source.text) for f in found] == expected


def test_a_passs_time_is_read_from_xlas_log():
    steps = StepBuilder()
    log = PassLog(steps, lambda *_: Snapshot.of("hlo", "HloModule m"))
    for clock, message in (
        ("23:59:58.000000", "Dumping module_0001.m.before_optimizations.txt to /somewhere"),
        ("23:59:58.500000", "Running HLO pass pipeline on module m: simplification"),
        ("23:59:59.000000", "HLO pass algsimp"),
        ("00:00:01.500000", "HLO pass: algsimp time: 2.5 s"),
    ):
        log.feed(f"I1226 {clock}    7 file.cc:1] {message}")
    assert [(node.name, node.pipeline, node.seconds) for node in steps.nodes] == [("algsimp", "simplification", 2.5)]


def test_findings_ask_the_rule_about_slow_passes(monkeypatch):
    monkeypatch.setattr(slow_passes, "SLOW_PASS_SECONDS", 0)
    monkeypatch.setattr(slow_passes, "SLOW_PASS_SHARE", 0)
    assert "algsimp" in [f.step.name for f in ipyhlo.code_xla(jnp.sin)(ramp(2)).findings if f.kind == "slow_pass"]


def test_large_folded_and_captured_constants_are_found():
    folded = ipyhlo.code_xla(lambda x: x * jnp.ones((1024, 1024)).at[3, 5].set(0))(ramp(1024))
    [finding] = [finding for finding in folded.findings if finding.kind != "slow_pass"]
    assert (finding.kind, finding.step.name) == ("folded_constant", "constant_folding") and "4 MiB" in finding.message
    table = ramp(512, 512)
    [finding] = ipyhlo.code_xla(lambda x: x @ table)(ramp(512)).findings
    assert finding.kind == "captured_constant" and "x @ table" in finding.source.text


def test_xlas_own_warnings_are_findings():
    x = sharded(ramp(8, 8, 8), "x", "y")
    target = sharded(ramp(8, 8, 8), None, None, ("y", "x")).sharding
    warnings = [
        f for f in ipyhlo.code_xla(jax.jit(jnp.sin, out_shardings=target))(x).findings if f.kind == "xla_warning"
    ]
    assert "Involuntary full rematerialization" in warnings[0].message
    assert warnings[0].step.name == "spmd-partitioning"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.tanh(x @ x).sum(),
        jax.jit(lambda x: x * 2, donate_argnums=0),
        lambda x: jax.lax.fori_loop(0, 9, lambda i, c: c.at[i].add(1.0), x),
        lambda x: jax.lax.scan(lambda c, row: (jnp.tanh(c @ x + row), c), x[0], x),
        lambda x: jax.lax.fori_loop(0, 9, lambda i, c: jnp.tanh(c @ x), x),
    ],
)
def test_a_clean_program_has_no_findings(function):
    assert ipyhlo.code_xla(function)(ramp(256, 256)).findings == []


def test_cost():
    cost = ipyhlo.code_xla(lambda a, b: a * b + a)(ramp(100), ramp(100)).cost
    assert (cost.flops, cost.argument_bytes, cost.output_bytes, cost.temporary_bytes) == (200, 800, 400, 0)
    assert cost.bytes_accessed >= 1200


def test_a_weak_type_explains_a_second_compile():
    second = case("weak_type_recompile")
    first = case("weak_type_recompile", replace=("\ndecay(rate,", "\ndecay(1.0,"))
    comparison = ipyhlo.compare(first, second)
    assert ["weak" in signature for signature in comparison.signatures] == [True, False]
    assert comparison.stage == "jaxpr" and not comparison.diff("hlo")
    assert "rate is a weak f32[] in a only" in comparison.summary and "no pass is at fault" in comparison.summary


def test_cse_undoes_a_checkpoint():
    merged, kept = case("remat_cse"), case("remat_cse", replace=("block, prevent_cse=False", "block, prevent_cse=True"))
    comparison = ipyhlo.compare(merged, kept)
    assert comparison.op_counts()["tanh"] == (8, 16 if jax.__version_info__ >= (0, 12) else 11)
    assert comparison.stage == "jaxpr" and "no pass is at fault" not in comparison.summary
    assert "Temporary memory is" in comparison.summary
    assert "cse removes 8 tanh ops in a" in comparison.summary
    assert names(merged.find("tanh")) == ["cse"]
    assert all(seconds > 0 for seconds in comparison.seconds())


def test_vmap_turns_a_cond_into_a_select_in_the_jaxpr():
    batched = case("vmap_cond_select")
    single = case("vmap_cond_select", replace=("\nbatched(vs, m)", "\nmaybe_project(vs[0], m)"))
    comparison = ipyhlo.compare(single, batched)
    assert comparison.stage == "jaxpr" and "already in the jaxpr" in comparison.summary
    assert comparison.op_counts("jaxpr")["cond"] == (1, 0) and comparison.op_counts()["conditional"] == (1, 0)
    assert batched.find("conditional") == []


def test_erfc_is_expanded_by_the_lowering_or_not_at_all():
    run = case("chlo_erfc", "code_hlo", optimize=False, legalize_chlo_to_stablehlo=True)
    is_kept = "chlo.erfc" in run.steps()[0].before  # as it is before jax 0.12
    assert names(run.find("chlo.erf")) == ["chlo-legalize-to-stablehlo"]
    assert bool(run.find("chlo.erfc")) == is_kept
    comparison = ipyhlo.compare(*(ipyhlo.code_xla(f)(ramp(8)) for f in (jax.lax.erf, jax.lax.erfc)))
    assert ("lowering expands erfc" in comparison.summary) == (not is_kept)


def test_other_options_part_at_the_pass_that_they_switch_off():
    run = ipyhlo.code_xla(lambda x: x / 3)(ramp(64))
    comparison = ipyhlo.compare(run, run.with_options(excluded_passes="algsimp"))
    assert comparison.stage == "hlo" and "at algsimp" in comparison.summary
    assert comparison.results().verdict == "rounding only"
    assert ipyhlo.compare(run, run).stage is None


@pytest.mark.parametrize("size", [4, 64, 5000])
def test_compare_names_a_captured_constant_that_differs(size):
    rising = np.linspace(1, 2, size, dtype="float32")
    falling = rising[::-1].copy()
    a, b, same = (
        ipyhlo.code_xla(f)(ramp(size)) for f in (lambda v: v * rising, lambda v: v * falling, lambda v: v * rising)
    )
    comparison = ipyhlo.compare(a, b)
    assert comparison.stage == "jaxpr" and f"rising in a and falling in b (f32[{size}]" in comparison.summary
    assert "identical" not in comparison.summary and ipyhlo.compare(a, same).stage is None


@pytest.mark.parametrize("size", [64, 5000])
def test_compare_names_a_constant_of_supplied_ir_that_differs_in_one_element(size):
    def exported(table):
        return ipyhlo.code_ir(jax.export.export(jax.jit(lambda v: v * table))(ramp(size)))

    table = np.linspace(1, 2, size, dtype="float32")
    comparison = ipyhlo.compare(exported(table), exported(np.where(np.arange(size) == size // 2, 7, table)))
    assert comparison.stage == "stablehlo" and f"(tensor<{size}xf32>" in comparison.summary
    assert "XLA's constant" in comparison.summary and "identical" not in comparison.summary


def test_compare_does_not_call_two_programs_the_same_when_their_constants_were_left_out():
    text = "HloModule m\nENTRY e {\n ROOT c = f32[32] constant({...})\n}"
    assert "may differ" in ipyhlo.compare(ipyhlo.code_ir(text), ipyhlo.code_ir(text)).summary
