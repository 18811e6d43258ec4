"""An HLO pass that the user writes is a step like any other."""

import os
import re
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import xla
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gpt2
import ipyhlo
from ipyhlo import hlo
from programs import assert_same, names, needs_cuda, nodes, step_named

X = jnp.arange(1.0, 9.0)
needs_hooks_on_a_described_gpu = pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="needs get_pjrt_plugin")


def roots(x):
    lengths = jnp.sqrt(x)
    return jnp.tanh(lengths) + 1


def by_rsqrt(module):
    return hlo.replace(module, hlo.find(module, "sqrt"), "%inverse = $type rsqrt($a)\nmultiply($a, %inverse)")


def no_tanh(module):
    return hlo.replace(module, hlo.find(module, "tanh"), "negate($a)")


def gather_late(module):
    return hlo.move(module, hlo.find(module, "all-gather"), "latest")


@pytest.fixture(autouse=True)
def registered():
    ipyhlo.register_pass("by-rsqrt", stage="hlo")(by_rsqrt)
    ipyhlo.register_pass("no-tanh", stage="hlo")(no_tanh)
    ipyhlo.register_pass("gather-late", stage="hlo", after_scheduling=True)(gather_late)


def run_with(function, after_scheduling=False, also=(), **options):
    ipyhlo.register_pass("mine", stage="hlo", after_scheduling=after_scheduling)(function)
    return ipyhlo.code_xla(roots, hlo_passes=["mine", *also], **options)(X)


def layers(x, weights):
    for w in weights:
        x = jnp.tanh(x @ w)
    return x


def sharded(make=jax.ShapeDtypeStruct):
    rows = NamedSharding(jax.make_mesh((8,), ("d",), (AxisType.Auto,)), P("d"))
    return make((8192, 512), "f", sharding=rows), [make((512, 512), "f", sharding=rows)] * 6


@pytest.mark.parametrize("isolate", [True, False])
def test_each_pass_has_a_step_with_its_own_diff(isolate):
    run = ipyhlo.code_xla(roots, hlo_passes="by-rsqrt,gather-late,No-Tanh", isolate=isolate)(X)
    first, second, late = (step for step in run.steps() if step.name in ("by-rsqrt", "no-tanh", "gather-late"))
    assert re.findall(r"^([+-]).* = \S+ (\w+)\(", str(first.diff()), re.MULTILINE) == [
        ("-", "sqrt"),
        ("+", "rsqrt"),
        ("+", "multiply"),
        ("-", "tanh"),
        ("+", "tanh"),
    ]
    assert (first.after, first.op_counts["tanh"], "tanh" in second.op_counts) == (second.before, 1, False)
    assert first.seconds > 0
    assert not late.changed
    assert "is_scheduled=true" in late.before
    assert not any(step.changed for step in run.steps() if step.name == "apply-xla-transforms")
    assert_same(run.execute(), 1 - np.sqrt(X), atol=1e-6)
    assert_same(jax.jit(lambda x: roots(x))(X), np.tanh(np.sqrt(X)) + 1, rtol=1e-6)


@pytest.mark.parametrize("off", ["no-tanh", "hlo:no-tanh:0"])
def test_a_pass_can_be_switched_off(off):
    run = ipyhlo.code_xla(roots, hlo_passes="no-tanh,by-rsqrt", excluded_passes=off)(X)
    assert [name for name in names(run.steps()) if name in ("no-tanh", "by-rsqrt")] == ["by-rsqrt"]
    assert_same(run.execute(), roots(X), rtol=1e-6)


def test_the_questions_see_its_work():
    plain = ipyhlo.code_xla(roots)(X)
    run = plain.with_options(hlo_passes="no-tanh")
    assert names(run.find("tanh"))[-1] == "no-tanh"
    assert "tanh" not in run.text("llvm").replace("tanh_", "")
    assert run.blame().passes == ["no-tanh"]
    compared = ipyhlo.compare(plain, run)
    assert (compared.stage, compared.results().verdict) == ("hlo", "different")
    assert "no-tanh" in compared.summary


def test_a_measured_profile_has_the_ops_that_it_added():
    @ipyhlo.register_pass("twice", stage="hlo")
    def twice(module):
        return hlo.replace(
            module, hlo.find(module, "sort"), "%once = $type sort($a), $attributes\nsort(%once), $attributes"
        )

    found = ipyhlo.code_xla(jnp.sort, hlo_passes="twice")(jnp.arange(50_000)).profile()
    assert found.is_measured
    assert [op.opcode for op in found.ops].count("sort") == 2


def test_gathering_late_lowers_the_peak_and_keeps_the_result():
    random = np.random.default_rng(0)
    arguments = sharded(lambda shape, _, sharding: jax.device_put(random.normal(0, 0.1, shape).astype("f"), sharding))
    plain = ipyhlo.code_xla(layers)(*arguments)
    run = plain.with_options(hlo_passes="gather-late")
    moved = re.findall(r"^> .* = \S+ ([\w-]+)\(", str(step_named(run, "gather-late").diff()), re.MULTILINE)
    assert moved == ["all-gather"] * 5
    assert "gather-late" in ipyhlo.compare(plain, run).summary
    assert run.memory().peak_bytes <= plain.memory().peak_bytes - 3 * 512 * 512 * 4
    assert_same(run.execute(), jax.jit(layers)(*arguments))


def test_the_result_check_names_the_pass_and_the_line():
    run = ipyhlo.code_xla(roots, hlo_passes="by-rsqrt")(X)
    assert run.check_result().verdict == "same result"
    [finding] = ipyhlo.code_hlo(roots, hlo_passes="by-rsqrt,no-tanh")(X).findings
    assert (finding.kind, finding.step.name) == ("changed_result", "no-tanh")
    assert finding.source.text == "return jnp.tanh(lengths) + 1"
    assert finding.remedy == {"excluded_passes": ["hlo:no-tanh"]}


@pytest.mark.parametrize("isolate", [True, False])
def test_an_error_leads_with_the_users_own_line(isolate):
    def broken(module):
        return hlo.find(module, "tanh")[5]

    run = run_with(broken, also=["by-rsqrt"], isolate=isolate)
    assert run.failure.pass_name == "mine"
    first, _, line = run.failure.message.splitlines()[:3]
    assert (first, line.strip()) == ("IndexError: list index out of range", 'return hlo.find(module, "tanh")[5]')
    with pytest.raises(ipyhlo.CompileError, match="mine failed: IndexError"):
        run.execute()


@pytest.mark.parametrize("after_scheduling", [False, True])
def test_an_invalid_module_is_put_on_the_pass_that_made_it_and_not_on_the_next(after_scheduling):
    def invalid(module):
        return hlo.replace(
            module, hlo.find(module, "tanh"), "%wide = f32[3,8] broadcast($a), dimensions={1}\nabs(%wide)"
        )

    failure = run_with(invalid, after_scheduling, also=["by-rsqrt", "gather-late"]).failure
    assert failure.pass_name == "mine"
    assert re.match(r"XLA cannot take the module that this pass leaves.*f32\[3,8\]", failure.message, re.DOTALL)
    assert "apply-xla-transforms" not in failure.message


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda module: module.to_string(), "returned a str"),
        (lambda module: os.abort(), "SIGABRT"),
        (lambda module: time.sleep(60), "3 s"),
        (lambda module: hlo.replace(module, hlo.find(module, "tanh"), "abs($b)"), "has no $b"),
        (lambda module: hlo.replace(module, hlo.find(module, "tanh"), "asb($a)"), "cannot read the edited module"),
        (lambda module: hlo.replace(module, "tanh", "abs($a)"), "not a name"),
        (lambda module: hlo.move(module, [], "latest"), "after_scheduling=True"),
    ],
)
def test_a_pass_that_goes_wrong_is_named(function, said):
    failure = run_with(function, timeout=3 if said == "3 s" else 60).failure
    assert failure.pass_name == "mine"
    assert said in failure.message


def test_what_it_prints_comes_once_and_a_change_in_place_counts(capsys):
    def in_place(module):
        print("looked at", module.name)
        [tanh] = hlo.find(module, "tanh")
        [computation] = (each for each in module.computations() if tanh.name in [it.name for it in each.instructions()])
        computation.replace_instruction(tanh, tanh.operands()[0])

    assert "tanh" not in step_named(run_with(in_place), "mine").op_counts
    assert capsys.readouterr().out == "looked at jit_roots\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"hlo_passes": "no-tan"}, "Did you mean 'no-tanh'"),
        ({"hlo_passes": "in-mlir"}, "optimize=in-mlir"),
        ({"optimize": "no-tanh"}, "hlo_passes=no-tanh"),
        ({"hlo_passes": "fusion-wrapper"}, "another name"),
    ],
)
def test_a_wrong_name_is_refused(options, said, monkeypatch):
    monkeypatch.setattr("ipyhlo.passes.registry.REGISTERED", dict(ipyhlo.passes.registry.REGISTERED))
    ipyhlo.register_pass("in-mlir")(print)
    ipyhlo.register_pass("fusion-wrapper", stage="hlo")(print)
    with pytest.raises(ipyhlo.OptionError, match=said):
        ipyhlo.code_xla(roots, **options)(X)


@pytest.mark.parametrize("name", ["", "@__f32", '@"é (x)"', "@" + "long" * 30])
def test_a_module_of_any_name_gets_it(name):
    body = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = stablehlo.tanh %x : tensor<f32>
      return %y : tensor<f32>
    }"""
    assert ipyhlo.code_ir(f"module {name} {{ {body} }}", hlo_passes="no-tanh").execute(2.0) == -2


def test_a_run_keeps_its_pass_until_it_is_named_again():
    run = run_with(no_tanh)
    ipyhlo.register_pass("mine", stage="hlo")(by_rsqrt)
    assert "rsqrt(" not in run.with_options(fastmath=False).text()
    assert "rsqrt(" in run.with_options(hlo_passes="mine").text()


def test_a_stored_run_has_the_step_without_the_function(tmp_path, monkeypatch):
    file = ipyhlo.code_xla(roots, hlo_passes="no-tanh")(X).save(tmp_path / "run.ipyhlo")
    monkeypatch.setattr("ipyhlo.passes.registry.REGISTERED", {})
    stored = ipyhlo.code_ir(file)
    assert step_named(stored, "no-tanh").changed
    assert "no-tanh" in stored.summary
    with pytest.raises(ipyhlo.OptionError, match="no pass 'no-tanh'"):
        stored.execute(X)


def instructions(text):
    return re.sub(r" stack_frame_id=\d+| source_\w+=[^ }]+", "", text[text.index("\n%") :])


@pytest.mark.parametrize(("name", "stage"), [("no-tanh", "PRE_SCHEDULER"), ("gather-late", "POST_SCHEDULER")])
def test_jax_makes_the_same_hlo_with_the_same_function(name, stage):
    ours = ipyhlo.code_xla(layers, hlo_passes=name)(*sharded()).text()
    where = {"name": "real", "stage": xla.PipelineStage[stage], "platforms": "cpu"}
    xla.register_hlo_module_transformation(hlo.for_jax(globals()[name.replace("-", "_")]), **where)
    try:
        jax.clear_caches()
        theirs = jax.jit(layers).lower(*sharded()).compile().as_text()
    finally:
        xla.clear_hlo_module_transformation(**where)
        jax.clear_caches()
    assert instructions(ours) == instructions(theirs)
    assert instructions(ours) != instructions(jax.jit(layers).lower(*sharded()).compile().as_text())


@pytest.mark.parametrize("function", [lambda x: x**1.5, lambda x: x ** jnp.log(jnp.exp(1.5 + 0 * x[::-1]))])
def test_a_replacement_may_leave_an_operand_unused_in_a_fusion(function):
    def by_sqrt(module):
        return hlo.replace(module, hlo.find(module, "power"), "%root = $type sqrt($a)\nmultiply($a, %root)")

    ipyhlo.register_pass("by-sqrt", stage="hlo")(by_sqrt)
    run = ipyhlo.code_xla(function, hlo_passes="by-sqrt")(X)
    assert " power(" not in run.text()
    assert_same(run.execute(), X**1.5, rtol=1e-5)


def test_xlas_error_keeps_only_the_users_frames():
    message = run_with(lambda module: hlo.replace(module, hlo.find(module, "tanh"), "and($a, $a)")).failure.message
    assert "test_own_passes.py:" in message or "Python Code Location" not in message
    assert "site-packages" not in message


def test_an_edit_keeps_large_constants_donations_and_lines():
    table = np.random.default_rng(0).uniform(size=(64, 64)).astype("f")

    def step(x):
        return jax.lax.fori_loop(0, 3, lambda _, x: jnp.sqrt(x + np.asarray(table)), x)

    run = ipyhlo.code_xla(jax.jit(step, donate_argnums=0), hlo_passes="by-rsqrt")(jnp.ones((64, 64)))
    assert "rsqrt(" in run.text()
    assert run.cost.aliased_bytes == (table.nbytes if jax.__version_info__ >= (0, 11) else 0)
    assert "fori_loop" in run.estimate().lines[0].source.text
    assert_same(run.execute(), step(jnp.ones((64, 64))), rtol=1e-5)


@needs_cuda
@needs_hooks_on_a_described_gpu
def test_a_described_gpu_takes_them():
    @ipyhlo.register_pass("exact", stage="hlo")
    def exact(module):
        return hlo.set_attributes(module, hlo.find(module, "dot"), operand_precision="{highest,highest}")

    def with_highest(*arguments):
        with jax.default_matmul_precision("highest"):
            return layers(*arguments)

    plain = ipyhlo.code_xla(layers, target="h100")(*sharded())
    run = plain.with_options(hlo_passes="exact")
    assert step_named(run, "exact").diff().modified == 6
    written = ipyhlo.code_xla(with_highest, target="h100")(*sharded())
    assert run.estimate().seconds == pytest.approx(written.estimate().seconds, rel=0.01)
    assert run.estimate().seconds > 1.2 * plain.estimate().seconds


@needs_cuda
@needs_hooks_on_a_described_gpu
def test_an_asynchronous_gather_moves_by_its_start():
    def branches(x, weights):
        return jnp.sort(x), x @ weights[0]

    plain = ipyhlo.code_xla(branches, target="h100")(*sharded())
    ipyhlo.register_pass("gather-early", stage="hlo", after_scheduling=True)(
        lambda module: hlo.move(module, hlo.find(module, "all-gather"), "earliest")
    )
    late = plain.with_options(hlo_passes="gather-early,gather-late")
    step_named(late, "gather-late").filecheck("CHECK: %all-gather-start{{.*}} = \nCHECK-NEXT: %all-gather-done")
    diff = step_named(late, "gather-late").diff()
    assert (diff.added, diff.removed, diff.modified, diff.moved) == (0, 0, 0, 1)
    assert late.estimate().exposed_seconds > plain.with_options(hlo_passes="gather-early").estimate().exposed_seconds


def lines_of(snapshot):
    return {op.label: source and source.stack for op, source in zip(snapshot.listing.ops, snapshot.listing.own_sources)}


def test_every_op_of_a_model_keeps_its_line():
    ipyhlo.register_pass("high", stage="hlo")(
        lambda module: hlo.set_attributes(module, hlo.find(module, "dot"), operand_precision="{high,high}")
    )
    function, arguments = gpt2.train_step(1, 96)
    run = ipyhlo.code_xla(function, hlo_passes="high,no-tanh")(*arguments)
    first, last = (node for node in nodes(run) if node.name in ("high", "no-tanh"))
    before, between, after = map(lines_of, (first.before, first.after, last.after))
    assert len(set(before.values())) > 20
    assert before == between == after


def test_a_pass_that_is_registered_with_jax_runs_first_and_ops_keep_their_lines():
    function, arguments = gpt2.train_step(1, 96)
    xla.register_hlo_module_transformation(lambda data: data, name="same", platforms="cpu")
    try:
        run = ipyhlo.code_xla(function, hlo_passes="by-rsqrt")(*arguments)
    finally:
        xla.clear_hlo_module_transformation("same", platforms="cpu")
    hook = next(node for node in nodes(run) if node.name == "apply-xla-transforms")
    own = next(node for node in nodes(run) if node.name == "by-rsqrt")
    assert own.before == hook.after
    assert lines_of(hook.before).items() <= lines_of(own.after).items()
