import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gpt2
import ipyhlo
from ipyhlo.mlir import opaque, pass_manager, pattern_search
from ipyhlo.worker import client
from programs import assert_same, final_counts, names, needs_enzyme, ramp, step_named

pytestmark = needs_enzyme
PATTERNS = "enzyme-hlo-patterns"


@pytest.mark.parametrize(
    ("function", "op", "option"),
    [
        (lambda x: x - x, "stablehlo.subtract", "no_nan"),
        (lambda x: x * 0, "stablehlo.multiply", "no_nan"),
        (jnp.isfinite, "stablehlo.is_finite", "all_finite"),
    ],
)
def test_an_unsafe_fold_needs_its_option(function, op, option):
    run = ipyhlo.code_hlo(function)(ramp(4))
    assert op in final_counts(run)
    assert op not in final_counts(run.with_options(**{option: True}))


@pytest.mark.parametrize(("op", "move"), [("transpose", jnp.transpose), ("reshape", jnp.ravel)])
def test_the_direction_decides_the_order(op, move):
    def comes_first(function, direction):
        text = str(ipyhlo.code_hlo(function, **{f"{op}_propagate": direction})(ramp(2, 3)))
        return text.index(f"stablehlo.{op}") < text.index("stablehlo.sine")

    assert comes_first(lambda x: move(jnp.sin(x)), "up")
    assert not comes_first(lambda x: move(jnp.sin(x)), "down")
    assert not comes_first(lambda x: move(jnp.sin(x)), "none")
    assert not comes_first(lambda x: jnp.sin(move(x)), "down")


def test_a_pipeline_may_mix_engines_and_main_survives():
    mixed = f"inline,enzyme-hlo-opt,symbol-dce,{PATTERNS}{{transpose_transpose}},inline,symbol-dce"
    run = ipyhlo.code_hlo(lambda x: jnp.where(x > 0, x.T.T * 1, 0), optimize=mixed)(ramp(2, 3))
    assert "func.func public @main" in str(run) and "enzymexla" not in str(run)
    assert_same(run.execute(), jnp.maximum(ramp(2, 3), 0))


def test_reactants_spelling_of_a_pattern_pass_is_one_step():
    trio = "enzyme-hlo-generate-td{patterns=transpose_transpose<16>},transform-interpreter,enzyme-hlo-remove-transform"
    run = ipyhlo.code_hlo(lambda x: x.T.T, optimize=trio)(ramp(2, 3))
    assert names(run.steps()) == [PATTERNS]
    assert names(run.steps()[0].rewrites()) == ["transpose_transpose"]
    with pytest.raises(ipyhlo.OptionError, match="Did you mean 'transpose_transpose'"):
        run.with_options(optimize=f"{PATTERNS}{{transpose_transpos}}")


@pytest.mark.parametrize(
    "function", [lambda x: jax.nn.gelu(x, approximate=False), lambda x: jnp.exp2(x) + jnp.log2(x + 3)]
)
def test_ops_newer_than_enzyme_pass_through(function):
    run = ipyhlo.code_hlo(function)(ramp(16))
    assert "ipyhlo" not in str(run) and "custom_call" not in str(run)
    assert_same(run.execute(), function(ramp(16)), rtol=1e-5, atol=1e-6)


def test_an_op_of_an_unknown_dialect_passes_through_with_its_region():
    run = ipyhlo.code_ir(
        """
        func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
          %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
          %u = stablehlo.transpose %t, dims = [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
          %r = "future.op"(%u) ({ "future.yield"(%u) : (tensor<2x3xf32>) -> () })
               {k = 7} : (tensor<2x3xf32>) -> tensor<3x2xf32>
          return %r : tensor<3x2xf32>
        }""",
        optimize=PATTERNS,
    )
    assert '"future.op"(%arg0)' in str(run) and '"future.yield"(%arg0)' in str(run) and "k = 7" in str(run)


def test_hiding_and_restoring_any_op_is_lossless():
    def f(x):
        return jax.lax.fori_loop(0, 3, lambda i, c: jnp.sort(c) * x.sum(), x).argmax()

    text = ipyhlo.code_hlo(f, optimize="inline")(ramp(4)).text()
    for name in ("stablehlo.while", "stablehlo.sort", "stablehlo.reduce", "stablehlo.constant"):
        module = pass_manager.parse(text)
        with module.context, pass_manager.ir.Location.unknown():
            hidden = opaque.Hidden(module)
            assert hidden.hide({name}) and name not in str(module)
            hidden.restore(module)
        assert str(module) == text


def test_gpt2_is_optimized_and_cse_shows_only_what_it_removed():
    function, arguments = gpt2.train_step()
    run = ipyhlo.code_hlo(function)(*arguments)
    assert run.failure is None and step_named(run, PATTERNS).diff().removed > 100
    for step in (step_named(run, "cse"), run.with_options(optimize="cse").steps()[0]):
        diff, gone = step.diff(), step.before.count("\n") - step.after.count("\n")
        assert gone > 500 and (diff.added, diff.removed, diff.modified) == (0, gone, 0)


def test_a_small_gpt2_trains_the_same_when_optimized():
    function, shapes = gpt2.train_step(layers=1, width=16, heads=2, length=4, vocab=11)
    rng = np.random.default_rng(0)
    arguments = jax.tree.map(
        lambda s: jnp.asarray(rng.uniform(0, 1 if s.dtype == "float32" else 9, s.shape), s.dtype), shapes
    )
    assert_same(ipyhlo.code_hlo(function)(*arguments).execute(), jax.jit(function)(*arguments), rtol=1e-3, atol=1e-4)


def twenty_ops(x, y):
    a = jnp.sin(x.T.T) * 1.0 + 0.0
    b = -(-y).reshape(12).reshape(3, 4)
    return jnp.concatenate([a[:1], a[1:]]) / 2.0 + jnp.exp(b).T.T


def test_rewrites_form_a_chain_to_the_real_output_within_200_runs():
    run = ipyhlo.code_hlo(twenty_ops)(ramp(3, 4), ramp(3, 4))
    step = step_named(run, PATTERNS)
    found = step.rewrites()
    assert {"transpose_transpose", "mul_simplify"} <= set(names(found))
    assert [step.before, *(r.after for r in found)] == [*(r.before for r in found), step.after]
    assert all(r.changed for r in found)
    [listed] = [p for p in run._compilation.plan.listed if p.name == PATTERNS]
    assert client.MLIR.call(run._compilation.options.limits, pattern_search.find, listed, step._node.before)[1] <= 200
    assert run.steps()[0].rewrites() == []


def test_a_pattern_can_be_switched_off():
    run = ipyhlo.code_hlo(lambda x: x.T.T)(ramp(2, 3))
    assert "stablehlo.transpose" not in final_counts(run)
    assert final_counts(run.with_options(excluded_passes=["transpose_transpose"]))["stablehlo.transpose"] == 2


def test_blame_names_a_pattern():
    blame = ipyhlo.code_hlo(lambda x: x - x, no_nan=True)(jnp.array([1.0, jnp.inf])).blame()
    assert blame.distance.nans_lost == 1
    assert "no_nan_self_sub_simplify" in blame.passes
