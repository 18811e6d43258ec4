"""A fault comes down to a few ops, and to a report that stands on its own."""

import os
import random
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir import ir

import ipyhlo
from ipyhlo import activity
from ipyhlo.analysis.reducing.faults import gist
from ipyhlo.delta_debugging import fewest
from ipyhlo.programs.reproducer import without_paths
from programs import ROOT, needs_enzyme, ramp, sharded


def ops_in(module):
    found = []
    module.operation.walk(lambda op: (found.append(op), ir.WalkResult.ADVANCE)[1])
    return found


def refuse_pairs(module):
    """It fails in one way on a sine of a tanh, and in another on what a careless reducer leaves."""
    ops = ops_in(module)
    sines = [op for op in ops if op.name == "stablehlo.sine"]
    if any(op.name == "stablehlo.tanh" and op.result == sine.operands[0] for op in ops for sine in sines):
        raise ValueError(f"cannot fold this sine of a tanh into {sines[0].result.type}")
    if sines:
        raise KeyError("a sine without its partner")


def drop_negations(module):
    for op in ops_in(module):
        if op.name == "stablehlo.negate":
            op.result.replace_all_uses_with(op.operands[0])


@pytest.fixture(autouse=True, scope="module")
def passes():
    ipyhlo.register_pass("refuse-pairs")(refuse_pairs)
    ipyhlo.register_pass("drop-negations")(drop_negations)


def long_chain(x, w):
    outputs = []
    for layer in range(100):
        x = jnp.cos(x @ w) * 0.5 + x
        if layer == 61:
            x = jnp.sin(jnp.tanh(x))
        outputs += [x] * (layer % 10 == 9)
    return outputs


def failing():
    return ipyhlo.code_hlo(long_chain, optimize="cse,refuse-pairs,canonicalize")(ramp(8, 16), ramp(16, 16))


def script_of(report):
    return re.search(r"```python\n(.*?)\n```", report, re.DOTALL)[1]


def test_five_hundred_ops_come_down_to_the_two_at_fault():
    run = failing()
    assert run.steps()[0].before.count("= stablehlo.") > 500
    small = run.reduce()
    assert (small.ops, small.is_finished) == (2, True) and small.trials <= 300
    assert re.findall(r"stablehlo\.(\w+)", small.ir) == ["tanh", "sine"] and "tensor<1x1xf32>" in small.ir
    assert [source.text for source in small.sources] == ["x = jnp.sin(jnp.tanh(x))"] and small.steps() == []
    for again in (small, ipyhlo.code_ir(small.reproducer)):
        assert again.failure.pass_name == "refuse-pairs" and "cannot fold" in again.failure.message
    assert "needs the pass that is written in Python" in small.bug_report()

    for text in (small.reproducer.read_text(), small.bug_report()):
        assert not re.search(r"test_reduce|long_chain|jnp\.sin|raise ValueError", text) and str(ROOT) not in text
    assert "test_reduce.py" in run.reduce(locations=True).reproducer.read_text()


def test_when_it_is_stopped_it_returns_the_best_so_far():
    watcher = activity.Watcher(lambda text: "trial 10" in text and watcher.stop.set())
    with activity.watching(watcher):
        partly = failing().reduce()
    assert not partly.is_finished and 2 < partly.ops < 500 and "stopped early" in repr(partly)
    assert "cannot fold" in partly.failure.message and partly.reduce().ops == 2


def test_when_it_is_out_of_time_it_returns_the_best_so_far():
    small = failing().reduce(timeout=1e-9)
    assert not small.is_finished and small.failure.pass_name == "refuse-pairs"


def test_a_fault_is_taken_out_of_loops_branches_and_calls():
    inner = jax.jit(lambda v: jnp.sin(jnp.tanh(v)))

    def f(x):
        def step(carry, row):
            return lax.cond(row[0] > 0, lambda: inner(carry * row), lambda: carry[::-1]), carry.sum()

        return lax.scan(step, x[0], jnp.sort(x))

    small = ipyhlo.code_hlo(f, optimize="refuse-pairs")(ramp(5, 6)).reduce()
    assert small.ops == 2 and small.ir.count("func.func") == 1


def test_keep_takes_any_test_and_a_loop_keeps_only_the_values_that_it_needs():
    def f(a, b, c):
        return lax.fori_loop(0, 5, lambda _, s: (jnp.exp(s[0]), jnp.tanh(s[1]) + s[0], s[2] * 2), (a, b, c))

    small = ipyhlo.code_xla(f)(ramp(8), ramp(8), ramp(3)).reduce(
        lambda r: re.search(r"(?s)while.*tanh", r.text("stablehlo"))
    )
    assert "exponential" not in small.ir and "multiply" not in small.ir and small.ir.count("iterArg_") <= 6
    assert np.isfinite(small.execute()).all()


def test_a_sharded_program_stays_sharded_only_if_it_must():
    run = ipyhlo.code_xla(lambda x, w: jnp.tanh(jnp.exp(x) @ w))(sharded(ramp(16, 32), None, "y"), ramp(32, 16))
    small = run.reduce(keep=lambda run: "all-reduce" in run.text("hlo"))
    assert small.ops == 1 and [each.kind for each in small.collectives] == ["all-reduce"] and "<8x8xf32>" in small.ir
    assert "sdy." not in run.reduce(keep=lambda run: "tanh" in run.text("hlo")).ir


def test_a_wrong_result_keeps_its_arguments():
    def f(x):
        hidden = jnp.exp(x) + 1
        return jnp.log(jnp.cos(-hidden) + 2 - jnp.maximum(-hidden, -3))

    small = ipyhlo.code_hlo(f, optimize="cse,drop-negations,canonicalize")(ramp(4, 8)).reduce()
    assert re.findall(r"stablehlo\.(\w+)", small.ir) == ["negate"]
    again = ipyhlo.code_ir(small.reproducer)
    assert small.check_result().verdict == again.check_result().verdict == "differs"
    assert again.execute().item() == small.execute().item() == pytest.approx(np.exp(-1) + 1)


def test_a_reproducer_with_inputs_opens_whole():
    text = (ROOT / "tests/data/reproducer_v1_inputs.mlir").read_text()
    assert ipyhlo.code_ir(text).execute().tolist() == [0]
    assert np.isnan(ipyhlo.code_ir(text, excluded_passes="algsimp").execute())
    with pytest.raises(ipyhlo.CompileError, match="inputs do not fit"):
        ipyhlo.code_ir(text.replace('// inputs: ["', '// inputs: ["AAAA'))


def test_a_result_that_xla_changes_gets_a_script_that_needs_only_jax():
    def f(x, keep):
        return jnp.cumsum(jnp.tanh(x) * (keep > 0).astype(x.dtype))

    small = ipyhlo.code_xla(f)(jnp.array([jnp.nan, 1.0, 2.0]), jnp.array([0, 1, 1])).reduce()
    report = small.bug_report()
    assert small.ops <= 3 and "because of algsimp" in report and "needs only jax:" in report
    assert "It shows the fault" in report and jax.__version__ in report and "ipyhlo" not in script_of(report)


def test_an_error_in_xla_is_reduced_and_its_script_fails_too():
    module = """
    func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %e = stablehlo.exponential %x : tensor<8xf32>
      %short = stablehlo.slice %e [0:3] : (tensor<8xf32>) -> tensor<3xf32>
      %long = stablehlo.custom_call @Sharding(%short) {mhlo.sharding = "{replicated}"}
        : (tensor<3xf32>) -> tensor<8xf32>
      %sum = stablehlo.add %long, %x : tensor<8xf32>
      return %sum : tensor<8xf32>
    }"""
    small = ipyhlo.code_ir(module).reduce()
    assert small.ops <= 2 and small.failure.pass_name == "sharding-remover"
    assert "It shows the fault" in small.bug_report()


def test_a_pass_that_kills_its_process_is_reduced():
    @ipyhlo.register_pass("abort-on-tanh")
    def abort_on_tanh(module):
        if "tanh" in str(module):
            os.abort()

    small = ipyhlo.code_hlo(lambda x: jnp.exp(jnp.tanh(x)), optimize="abort-on-tanh")(ramp(1)).reduce()
    assert small.ops == 1 and "SIGABRT" in small.failure.message


@needs_enzyme
@pytest.mark.more
def test_a_real_fault_of_enzymes_is_dug_out_of_a_larger_program(tmp_path):
    def f(x, w):
        hidden = jax.nn.softmax(jnp.tanh(x @ w)).sum(0)
        picked = hidden.at[2:5].set(-hidden[:3])[1::3]
        return jax.nn.gelu(jnp.outer(picked, hidden)).mean(1), hidden.var()

    run = ipyhlo.code_hlo(f, safe_patterns=False)(ramp(4, 6), jnp.sin(ramp(6, 8) * 9))
    if run.check_result().verdict != "differs":
        pytest.skip("Enzyme has mended it")
    small = run.reduce()
    assert small.ops <= 6 and small.trials <= 300 and small.check_result().verdict == "differs"
    assert [source.text for source in small.sources] == ["picked = hidden.at[2:5].set(-hidden[:3])[1::3]"]
    script = script_of(small.bug_report())
    ran = subprocess.run([sys.executable, "-"], input=script, text=True, capture_output=True, cwd=tmp_path)
    assert "they differ" in ran.stderr and "ipyhlo" not in script and len(script.splitlines()) < 60


def test_what_cannot_be_reduced_is_refused_with_the_cure():
    run = ipyhlo.code_xla(jnp.sin)(ramp(3))
    with pytest.raises(ipyhlo.CompileError, match=r"nothing to reduce.*keep="):
        run.reduce()
    with pytest.raises(ipyhlo.CompileError, match="passes your test"):
        run.reduce(keep=lambda _: False)
    with pytest.raises(ZeroDivisionError):
        run.reduce(keep=lambda _: 1 / 0)
    with pytest.raises(TypeError, match="function of a run"):
        run.reduce("sine")
    with pytest.raises(ipyhlo.OptionError, match="seconds"):
        run.reduce(timeout=0)


def test_an_output_that_takes_no_donation_is_refused_by_its_name():
    with pytest.raises(ipyhlo.CompileError, match=r"No pass fails.*result"):
        ipyhlo.code_xla(jnp.sin, assert_nonallocating=True)(jnp.ones(4)).reduce()


def test_fewest_finds_just_what_is_needed_in_few_tests():
    for seed in range(200):
        rng = random.Random(seed)
        count = rng.randint(1, 600)
        needed, tests = set(rng.sample(range(count), min(count, rng.randint(0, 4)))), []

        def suffices(kept, needed=needed, tests=tests):
            tests.append(kept)
            return needed <= set(kept)

        assert fewest(range(count), suffices) == sorted(needed)
        assert len(tests) <= 1 + 2 * len(needed) * count.bit_length()


def test_two_failures_are_alike_whatever_their_names_types_and_numbers():
    said = "F1229 10:00:{}.1 77 shape.cc:12] Check failed: rank == {} for {} = {}\nIt died of SIGABRT."
    assert gist(said.format(11, 2, "%add.3", "f32[8,2]")) == gist(said.format(59, 1, "%p", "bf16[]"))
    assert gist(said.format(11, 2, "%p", "f32[]")) != gist(said.replace("rank", "layout").format(11, 2, "%p", "f32[]"))


@pytest.mark.parametrize(
    "path", ["/home/a/model.py", "~/work/model.py", '"/home/a b/my model.py"', "(/a b/model.py, line 3)"]
)
def test_paths_are_taken_out_of_a_message(path):
    said = without_paths(f"error at {path}:3:4 in xla/service/x.cc for a/b, see https://openxla.org/xla/errors")
    assert "model" not in said and "xla/service/x.cc for a/b, see https://openxla.org/xla/errors" in said
