import jax.numpy as jnp
import pytest

import ipyhlo
from ipyhlo.worker import client
from programs import final_counts, names, ramp


def twice(x):
    return jnp.sinh(x) / 3 + jnp.sinh(x) / 3


def test_legalizing_chlo_removes_sinh():
    run = ipyhlo.code_hlo(twice)(ramp(4))
    legal = run.with_options(legalize_chlo_to_stablehlo=True)
    assert "chlo.sinh" in str(run) and "chlo." not in str(legal)
    assert names(legal.find("chlo.sinh"))[-1] == "chlo-legalize-to-stablehlo"
    assert legal.steps()[-1].diff().removed == 1


@pytest.mark.parametrize(
    "pipeline",
    [
        "cse,chlo-legalize-to-stablehlo",
        "builtin.module(cse, func.func(chlo-legalize-to-stablehlo))",
        " CSE ,\n chlo-legalize-to-stablehlo,",
        ["cse", "chlo-legalize-to-stablehlo"],
    ],
)
def test_function_passes_are_nested_for_the_user(pipeline):
    run = ipyhlo.code_hlo(twice, optimize=pipeline)(ramp(4))
    assert names(run.steps()) == ["cse", "chlo-legalize-to-stablehlo"]
    assert "chlo." not in str(run)


def test_inline_false_keeps_calls():
    run = ipyhlo.code_hlo(lambda x: jnp.where(x > 0, x, 0))(ramp(4))
    assert "func.call" not in final_counts(run)
    assert "func.call" in final_counts(run.with_options(inline=False))


@pytest.mark.parametrize(
    ("excluded", "in_mlir", "in_xla"), [("cse", False, False), ("hlo:cse", True, False), ("StableHLO:CSE", False, True)]
)
def test_a_prefix_picks_the_stage_of_an_excluded_pass(excluded, in_mlir, in_xla):
    run = ipyhlo.code_hlo(twice, optimize="basic", excluded_passes=excluded)(ramp(4))
    assert ("cse" in names(run.steps("stablehlo")), "cse" in names(run.steps("hlo"))) == (in_mlir, in_xla)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"no_nans": True}, "Did you mean 'no_nan'"),
        ({"legalize_chlo": True}, "Did you mean 'legalize_chlo_to_stablehlo'"),
        ({"transpose_propagate": "dwon"}, "Did you mean 'down'"),
        ({"inline": "maybe"}, "true or false"),
        ({"timeout": -1}, "above zero"),
        ({"timeout": "nan"}, "above zero"),
        ({"devices": 10**9}, "1 to 1,024"),
        ({"excluded_passes": "constant-folding"}, "Did you mean 'constant_folding'"),
        ({"excluded_passes": "copy_insertion"}, "Did you mean 'copy-insertion'"),
        ({"excluded_passes": "hlo:canonicalize"}, "no XLA pass"),
        ({"excluded_passes": "llvm:cse"}, "names no stage"),
        ({"optimize": "canonicalise"}, "Did you mean 'canonicalize'"),
        ({"optimize": "basci"}, "Did you mean 'basic'"),
        ({"optimize": "cse{nothing=1}"}, "no such option"),
        ({"optimize": "func.func(cse"}, "never closes"),
        ({"optimize": "cse canonicalize"}, "commas"),
        ({"xla_cpu_enable_fastmath": True}, "Did you mean 'xla_cpu_enable_fast_math'"),
        ({"xla_backend_optimization_level": "high"}, "XLA refuses"),
        ({"xla_disable_hlo_passes": "constant-folding"}, "Did you mean 'constant_folding'"),
        ({"xla_dump_to": "/somewhere"}, "set by ipyhlo"),
        ({"raise": True}, "no meaning here"),
        ({"optimize_then_pad": True}, "no meaning here"),
        ({"shardy_passes": ":to_mhlo_shardings"}, "jaxlib does not expose"),
        ({"module": "jit_f"}, "dump folder"),
    ],
)
def test_a_bad_option_names_the_cause_and_the_cure(options, said):
    with pytest.raises(ipyhlo.OptionError, match=said):
        ipyhlo.code_hlo(twice, **options)(ramp(4))


@pytest.mark.parametrize(
    ("value", "is_on"), [*((v, True) for v in (True, "true", "TRUE", 1, "1", "on")), (False, False), ("0", False)]
)
def test_an_xla_flag_reaches_xla_however_it_is_spelt(value, is_on):
    run = ipyhlo.code_llvm(lambda x: x * x, xla_cpu_enable_fast_math=value)(ramp(4))
    assert ("fmul reassoc" in str(run)) == is_on


def test_a_toggle_does_not_trace_again_and_a_known_one_does_not_compile():
    traces = []
    run = ipyhlo.code_hlo(lambda x: traces.append(1) or twice(x))(ramp(5))
    run.text("native")
    run.with_options(excluded_passes="cse").text("hlo")
    calls = client.MLIR.calls + client.XLA.calls
    again = run.with_options(excluded_passes="cse").with_options(excluded_passes=[])
    assert again.text("native") == run.text("native")
    assert (client.MLIR.calls + client.XLA.calls, len(traces)) == (calls, 1)


def test_a_program_past_the_limit_is_refused_with_the_way_to_raise_it():
    with pytest.raises(ipyhlo.CompileError, match=r"limit is 3\. Raise it with max_ops="):
        ipyhlo.code_hlo(twice, max_ops=3)(ramp(4))


def test_mhlo_is_exported_and_still_runs():
    run = ipyhlo.code_mhlo(twice)(ramp(4))
    assert "mhlo.add" in str(run) or "mhlo.multiply" in str(run)
    assert "stablehlo." not in str(run)
    assert jnp.allclose(run.execute(), twice(ramp(4)))
