"""Under the default options, Enzyme's passes leave a program computing what jax.jit computes."""

import jax
import jax.numpy as jnp
import pytest

import ipyhlo
from fuzz import documented, generator, oracle
from ipyhlo.mlir.enzyme.guards import GUARDS
from ipyhlo.passes import safe_patterns
from programs import assert_same, final_counts, needs_enzyme, ramp, sharded

pytestmark = needs_enzyme


def patterns_of(**options):
    [step] = (p for p in ipyhlo.code_hlo(jnp.sin, **options)(1.0)._compilation.plan.listed if p.patterns)
    return {pattern.partition("<")[0].partition("(")[0] for pattern in step.patterns}


def test_the_docs_have_a_program_for_each_pattern_that_is_left_out_or_guarded():
    assert documented.PROGRAMS.keys() == safe_patterns.LEFT_OUT | GUARDS.keys()
    ways = [{"reshape_propagate": way} for way in ("up", "down")]
    left_out = (patterns_of(safe_patterns=False, **way) - patterns_of(**way) for way in ways)
    assert set.union(*left_out) == safe_patterns.LEFT_OUT
    assert patterns_of(all_finite=True) & safe_patterns.LEFT_OUT == documented.STARRED
    assert patterns_of(no_nan=True) > documented.STARRED - {"pow_simplify"} | {"no_nan_self_sub_simplify"}
    assert "pow_simplify" not in patterns_of(no_nan=True)


def test_reactants_set_lacks_what_reactant_drops():
    assert "associative_binary_op_reordering" not in patterns_of(safe_patterns=False)
    x = jnp.float32([1e-30])
    assert_same(ipyhlo.code_hlo(lambda x: 1e30 * (1e30 * x))(x).execute(), jax.jit(lambda x: 1e30 * (1e30 * x))(x))


@pytest.mark.parametrize("name", documented.PROGRAMS)
def test_a_program_that_a_pattern_gets_wrong_is_right(name):
    assert oracle.outcome(documented.PROGRAMS[name], documented.arguments(), **documented.options(name)) == (
        "right",
        "",
    )


@pytest.mark.parametrize("first", range(0, 64, 16))
def test_generated_programs_are_right(first):
    outcomes = (oracle.of_seed(seed, is_sharded=seed % 8 == 0) for seed in range(first, first + 16))
    assert [report for verdict, report in outcomes if verdict != "right"] == []


def test_a_seed_always_gives_the_same_program():
    assert str(generator.program(7)) == str(generator.program(7)) != str(generator.program(8))


def test_a_pipeline_that_names_a_pattern_gets_it():
    def round_trip(x):
        return x.astype(jnp.bfloat16).astype(jnp.float32)

    run = ipyhlo.code_hlo(round_trip, optimize="enzyme-hlo-patterns")(ramp(4))
    assert final_counts(run)["stablehlo.convert"] == 2
    named = run.with_options(optimize="enzyme-hlo-patterns{convert_convert_float}")
    assert "stablehlo.convert" not in final_counts(named)


def test_the_guarded_pattern_still_turns_a_slice_update_into_plain_ops():
    run = ipyhlo.code_hlo(lambda x, y: x.at[1:4].set(y))(ramp(6), -ramp(3))
    assert "stablehlo.scatter" not in final_counts(run)
    assert "scatter_to_dynamic_update_slice" in [r.name for step in run.steps() for r in step.rewrites()]
    assert "stablehlo.scatter" in final_counts(run.with_options(excluded_passes="scatter_to_dynamic_update_slice"))


def test_guarded_patterns_still_turn_a_regular_gather_into_a_slice():
    run = ipyhlo.code_hlo(lambda x: x[jnp.arange(3) * 2 + 1])(ramp(8))
    assert final_counts(run).keys() & {"stablehlo.gather", "stablehlo.slice"} == {"stablehlo.slice"}
    for name in ("compare_op_canon", "gather_op_canon"):
        assert "stablehlo.gather" in final_counts(run.with_options(excluded_passes=name))


def test_the_guarded_pattern_still_merges_two_pads():
    run = ipyhlo.code_hlo(lambda x, y: jnp.pad(x, (0, 3)) + jnp.pad(y, (1, 3)))(ramp(6), -ramp(5))
    assert "stablehlo.add %0, %arg0 : tensor<6xf32>" in run.text()
    assert "tensor<6xf32>\n" not in run.with_options(excluded_passes="add_pad_pad_to_concat").text()


@pytest.mark.parametrize(
    "product",
    [
        "x[3] * (jnp.arange(4) == 1)",
        "x[3] * (jax.nn.one_hot(1, 4) != 0)",
        "x * jax.nn.one_hot(jnp.arange(4), 4)",
        "x * ~jnp.eye(4, dtype=bool)",
        "x.ravel() * jnp.tri(4).ravel()",
        "x * (x > 0).astype('float32').T",
        "x * jnp.concatenate([x[:2] > 0, x[2:] > 9])",
        "jnp.einsum('ij,ij->i', x, jnp.eye(4))",
        "jax.grad(lambda y: (jnp.eye(4) * y * x).sum())(x)",
        "lax.fori_loop(0, 2, lambda i, y: y * (jnp.arange(4) == i), x[3])",
    ],
)
def test_a_mask_drops_the_nans_that_it_drops_under_jit(product):
    x = jnp.arange(16.0).reshape(4, 4).at[:, 3].set(jnp.nan).at[3, 0].set(jnp.inf)
    assert oracle.outcome(eval(f"lambda x: {product}", dict(generator.GLOBALS)), [x]) == ("right", "")


def test_only_a_mask_in_a_product_is_spared():
    run = ipyhlo.code_hlo(lambda x: x.T.T * jnp.tri(4) + jnp.arange(4.0))(ramp(4, 4))
    assert final_counts(run)["stablehlo.compare"] == 1
    assert not final_counts(run).keys() & {"stablehlo.transpose", "stablehlo.custom_call"}
    [step] = (step for step in run.steps() if step.name == "enzyme-hlo-patterns")
    assert step.rewrites()[-1].after == step.after
    assert "stablehlo.compare" not in final_counts(run.with_options(safe_patterns=False))
    assert "stablehlo.compare" not in final_counts(ipyhlo.code_hlo(lambda x: x + jnp.tri(4))(ramp(4, 4)))


@pytest.mark.parametrize(
    "function",
    [lambda x: x.at[1:3, 2:4].set(0.0), lambda x: jax.lax.dynamic_slice(x[0, 0], (), ()) + 1],
    ids=["a window with two starts", "a slice of a scalar"],
)
def test_what_trips_up_enzyme_or_the_printer_compiles(function):
    assert oracle.outcome(function, [ramp(4, 6)]) == ("right", "")


@pytest.mark.parametrize(
    "update",
    [
        lambda x, y: x.at[5:53].set(y),
        lambda x, y: x.at[5:53].set(0.0),
        lambda x, y: jax.lax.dynamic_update_slice(x * 2, y, (30, 0)),
    ],
)
def test_a_sharded_slice_update_overwrites_nans_with_no_all_gather(update):
    x, y = sharded(ramp(64, 16).at[20].set(jnp.nan), "x", "y"), sharded(-ramp(48, 16), "x", "y")
    run = ipyhlo.code_hlo(update)(x, y)
    assert "all-gather" not in [collective.kind for collective in run.collectives]
    assert_same(run.execute(), jax.jit(update)(x, y))


def test_a_sharded_update_is_clamped_and_the_programs_own_product_keeps_its_nan():
    def f(x, y):
        return (
            jax.lax.dynamic_update_slice(x, y, (30, 0)),
            x * jnp.pad(y * 0, ((8, 8), (0, 0)), constant_values=1),
            x.prod(1),
        )

    x, y = sharded(ramp(64, 16).at[9].set(jnp.nan), "x", "y"), sharded(-ramp(48, 16), "x", "y")
    run = ipyhlo.code_hlo(f)(x, y)
    assert_same(run.execute(), jax.jit(f)(x, y), rtol=1e-5)
    assert "ipyhlo" not in str(run)


def test_a_sharded_update_past_the_end_is_right():
    def f(x):
        padded = jnp.pad(jax.lax.dynamic_update_slice(x, x * 2, (3, 0)), ((3, 0), (0, 0)))
        return jax.lax.dynamic_update_slice(padded, jax.lax.dynamic_slice(padded, (4, -2), (1, 1)), (7, 0))

    assert oracle.outcome(f, [ramp(4, 1)], oracle.sharded) == ("right", "")
