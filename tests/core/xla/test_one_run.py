"""Each run of a pass has an identity, by which it can be switched off."""

import jax
import jax.numpy as jnp
import pytest

import ipyhlo
from programs import XLA_SKIPS_ONE_RUN, names, needs_cuda, needs_enzyme, needs_one_run, nodes, python, ramp, sharded


def scaled(a, b):
    return a / jnp.sqrt(b) + jnp.sin(a) / 3 + jnp.sin(a)


def off(run, stage=None):
    return [str(node.id) for node in nodes(run, stage) if node.kind == "off"]


@needs_one_run
@pytest.mark.parametrize("excluded", ["algsimp:0", "algsimp:0,algsimp:1", "algsimp:2", "algsimp"])
def test_the_program_is_the_one_that_jit_compiles_without_those_runs(excluded):
    lowered = jax.jit(scaled).lower(ramp(4), ramp(4))
    expected = lowered.compile({"xla_disable_hlo_passes": excluded}).as_text()
    run = ipyhlo.code_xla(scaled, excluded_passes=excluded)(ramp(4), ramp(4))
    assert ("rsqrt" in run.text()) == ("rsqrt" in expected) == (excluded in ("algsimp:0", "algsimp:2"))
    assert len(run.text().splitlines()) == len(expected.splitlines())
    if ":" in excluded:
        assert off(run) == [f"hlo:{each}" for each in excluded.split(",")]
        assert "algsimp" in names(run.steps()) and not {str(step.id) for step in run.steps()} & set(off(run))


@needs_one_run
@pytest.mark.parametrize("target", ["cpu", pytest.param("h100", marks=needs_cuda)])
def test_we_count_runs_as_xla_does(target):
    """XLA's own log says which run it skipped. Switching off a pass that changes nothing moves no other."""
    run = ipyhlo.code_xla(lambda x: jax.nn.softmax(x @ x.T), target=target)(sharded(ramp(8, 8), "x"))
    passes = [node for node in nodes(run) if node.kind == "pass"]
    assert len({node.id for node in nodes(run)}) == len(nodes(run))
    idle = [node.id for node in passes if node.name in ("dce", "cse", "algsimp", "call-inliner") and not node.changed]
    assert max(id_.occurrence for id_ in idle) > 3
    for chosen in (idle[::2], idle[1::2]):
        without = run.with_options(excluded_passes=chosen)
        assert [(node.id, node.kind == "off") for node in nodes(without)] == [
            (n.id, n.id in chosen) for n in nodes(run)
        ]


@pytest.mark.skipif(XLA_SKIPS_ONE_RUN, reason="this XLA can skip one run of a pass")
def test_an_xla_that_would_ignore_the_number_is_refused_with_the_reason():
    with pytest.raises(ipyhlo.OptionError, match=rf"jax {jax.__version__} cannot skip one run.*write algsimp\."):
        ipyhlo.code_xla(scaled, excluded_passes="algsimp:2")(ramp(4), ramp(4))


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize("name", ["fusion", "tuple-simplifier", "async-collective-replacer", "gather_expander"])
def test_every_run_that_is_off_is_in_its_place(name, isolate):
    run = ipyhlo.code_xla(jnp.tanh, isolate=isolate)(ramp(5))
    without = nodes(run.with_options(excluded_passes=name))
    listed = [(node.id, node.kind == "off") for node in without if node.kind != "between"]
    assert listed == [(node.id, node.name == name) for node in nodes(run) if node.kind != "between"]


@needs_one_run
def test_one_run_is_off_in_the_kernel_too():
    run = ipyhlo.code_xla(scaled, isolate=False, excluded_passes="algsimp:1")(ramp(4), ramp(4))
    runs = [(node.id.occurrence, node.kind) for node in nodes(run) if node.name == "algsimp"]
    assert runs[:3] == [(0, "pass"), (1, "off"), (2, "pass")]


def test_one_run_of_an_mlir_pass():
    run = ipyhlo.code_hlo(scaled, optimize="cse,canonicalize,cse", excluded_passes="StableHLO:CSE:0")(ramp(4), ramp(4))
    assert [(str(step.id), step.changed) for step in run.steps()][1:] == [("stablehlo:cse:1", True)]
    assert off(run) == ["stablehlo:cse:0"] and off(run, "hlo") == []


@needs_enzyme
def test_one_run_of_a_pattern():
    twice = "enzyme-hlo-patterns,enzyme-hlo-patterns"
    run = ipyhlo.code_hlo(lambda x: x.T.T, optimize=twice, excluded_passes="transpose_transpose:0")(ramp(2, 3))
    [step] = run.find("stablehlo.transpose")
    assert step.id.occurrence == 1 and "stablehlo:transpose_transpose:1" in [str(each.id) for each in step.rewrites()]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"excluded_passes": "algsimp:-1"}, "counts the runs of that pass from 0"),
        ({"excluded_passes": "algsimp:1.5"}, "counts the runs of that pass from 0"),
        ({"excluded_passes": "algsimp:"}, "counts the runs of that pass from 0"),
        ({"excluded_passes": "algsimp:two"}, "NAME:2 for one run"),
        ({"excluded_passes": "algsimpl:2"}, "Did you mean 'algsimp'"),
        ({"excluded_passes": "stablehlo:cse:1", "optimize": "basic"}, "has runs 0 to 0 of cse"),
        ({"excluded_passes": "dce:1", "xla_enable_hlo_passes_only": "dce"}, "xla_enable_hlo_passes_only"),
    ],
)
def test_a_run_that_cannot_be_switched_off_is_refused(options, said):
    with pytest.raises(ipyhlo.OptionError, match=said):
        ipyhlo.code_xla(jnp.sin, **options)(ramp(4))


@needs_one_run
def test_a_run_that_never_comes_is_pointed_out(capsys):
    run = ipyhlo.code_xla(jnp.sin, excluded_passes="algsimp:99")(ramp(4))
    last = names(run.steps()).count("algsimp") - 1
    run.text()
    assert capsys.readouterr().err.splitlines() == [
        f"excluded_passes=algsimp:99 switches nothing off: in this compile, the last run of algsimp is {last}."
    ]


def test_a_pass_that_only_this_program_meets_can_be_named():
    module = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated}"} : (tensor<8xf32>) -> tensor<8xf32>
      return %y : tensor<8xf32> }"""
    run = ipyhlo.code_ir(module, devices=2, excluded_passes="sharding-propagation")
    assert "sharding-propagation" not in names(run.steps("hlo"))
    assert "sharding-propagation" in names(run.with_options(excluded_passes=()).steps("hlo"))


@needs_one_run
@pytest.mark.parametrize("isolate", [True, False])
def test_the_pass_that_xla_renumbers_has_one_name_and_can_be_switched_off(isolate):
    name = "apply-xla-transforms"
    run = ipyhlo.code_xla(jnp.cos, isolate=isolate)(ramp(7))
    assert [str(step.id) for step in run.steps() if name in step.name] == [f"hlo:{name}:0", f"hlo:{name}:1"]
    for excluded, left in ((name, []), (f"{name}-4", []), (f"{name}:1", [0])):
        steps = run.with_options(excluded_passes=excluded).steps()
        assert [step.id.occurrence for step in steps if name in step.name] == left


def test_steps_are_the_same_in_another_process():
    script = """
        import ipyhlo, jax.numpy as jnp
        print(*(step.id for step in ipyhlo.code_xla(lambda x: jnp.sin(x) / 3)(jnp.ones(2)).steps()), sep="\\n")
    """
    ours, again = (ipyhlo.code_xla(lambda x: jnp.sin(x) / 3, timeout=t)(jnp.ones(2)).steps() for t in (99, 100))
    assert python(script).communicate()[0].splitlines() == [str(step.id) for step in ours]
    assert ours == again and len(set(ours + again)) == len(ours)


def test_the_log_and_the_dumps_give_the_same_steps():
    logged, dumped = (ipyhlo.code_xla(scaled, isolate=isolate)(ramp(6), ramp(6)).steps() for isolate in (True, False))
    assert [(step.id, step.changed) for step in logged] == [(step.id, step.changed) for step in dumped]
