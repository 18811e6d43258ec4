"""Why does jit differ from eager?"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from ipyhlo import activity
from ipyhlo.analysis.blame import after_hlo
from ipyhlo.run import compilation_of
from programs import XLA_SKIPS_ONE_RUN, case, needs_enzyme, needs_one_run, ramp, variables_of

X = jnp.linspace(0.1, 7.3, 64)


def test_a_mask_hides_a_nan_because_of_algsimp():
    run = case("mask_hides_nan")
    blame = run.blame()
    assert (blame.differs, blame.passes) == (True, ["algsimp"])
    assert (blame.distance.elements, blame.distance.nans_lost, blame.distance.nans_gained) == (2, 2, 0)
    assert blame.steps == run.find("select")[:1]


def test_a_chain_of_constants_rounds_differently():
    run = case("const_chain_rounding")
    blame = run.blame()
    assert blame.distance.elements > 50 and 1 <= blame.distance.ulps <= 4
    if jax.__version_info__ < (0, 12):  # there, eager division by a scalar multiplies by its reciprocal too
        assert blame.passes == [] and "No single pass" in blame.summary and "with algsimp off" in blame.summary
        return
    assert blame.passes == ["algsimp"] and blame.steps == run.find("divide")[:1]
    expected = variables_of("const_chain_rounding")
    restored = run.with_options(excluded_passes=blame.passes).execute()
    np.testing.assert_array_equal(restored, expected["there_and_back"](expected["length"]))


def test_fusion_lets_llvm_use_an_fma():
    run = case("fma_determinant", "code_native")
    blame = run.blame()
    assert blame.passes == ["fusion"] and "FMA" in blame.summary and " - " in blame.source.text
    assert blame.instruction in run.steps()[0].op_counts and blame.instruction in blame.summary
    assert any(op.startswith(("vfmsub", "vfnmadd", "fmla", "fmls")) for op in run.steps()[0].op_counts)
    [kernel] = run.steps("llvm")
    assert (kernel.op_counts["fmul"], kernel.op_counts["fsub"]) == (2, 1)


def test_two_independent_causes_need_a_set():
    def both(x, keep, p, q, r, s):
        return x * (keep > 0).astype(x.dtype), p * s - q * r

    blame = ipyhlo.code_xla(both)(
        jnp.array([jnp.nan]), jnp.array([0]), *[jnp.full(4, v) for v in (4097.0, 4097.0, 8193.0, 8193.0)]
    ).blame()
    assert (blame.passes, blame.together) == ([], ["algsimp", "fusion"])
    assert "No single pass" in blame.summary


def test_blame_looks_inside_loops_branches_and_inner_jits():
    masked = jax.jit(lambda x, n: x * (n > 0).astype(x.dtype), donate_argnums=0)

    def f(xs, ns):
        scanned = jax.lax.scan(lambda c, row: (c + 1, masked(*row)), 0, (xs, ns), reverse=True)
        return jax.lax.cond(ns[0] > 0, jnp.cumsum, jax.nn.relu, scanned[1]), jax.lax.while_loop(
            lambda i: i < 3, lambda i: i + 2, scanned[0] - 2
        )

    xs = jnp.array([1.0, jnp.inf])
    assert ipyhlo.code_xla(f)(xs, jnp.array([1, 0])).blame().passes == ["algsimp"]
    assert not xs.is_deleted()


def test_blame_covers_mlir_passes():
    @ipyhlo.register_pass("swap-operands")
    def swap(module):
        for op in module.body.operations[0].regions[0].blocks[0].operations:
            if op.name == "stablehlo.subtract":
                op.operands[0], op.operands[1] = op.operands[1], op.operands[0]

    blame = ipyhlo.code_xla(lambda a, b: a - b, optimize="cse,swap-operands")(ramp(4), -ramp(4)).blame()
    assert blame.passes == ["swap-operands"] and blame.steps[0].stage == "stablehlo"


def test_blame_lists_the_passes_that_it_could_not_do_without():
    run = ipyhlo.code_xla(lambda x, i: (x * (x > 0).astype(x.dtype)).at[i].add(1.0))(
        jnp.full(8, jnp.nan), jnp.array([1, 5])
    )
    blame = run.blame()
    assert "algsimp" in blame.passes and blame.skipped
    assert blame.skipped[0] in blame.summary


def test_nothing_differs():
    blame = ipyhlo.code_xla(lambda k, x: jax.random.bits(k, (3,)) + x)(
        jax.random.key(0), jnp.arange(3, dtype="uint32")
    ).blame()
    assert (blame.differs, blame.passes) == (False, []) and "Nothing differs" in blame.summary


def test_blame_reports_progress_and_can_be_cancelled():
    messages = []
    watcher = activity.Watcher(lambda text: (messages.append(text), "Trying" in text and watcher.stop.set()))
    with activity.watching(watcher), pytest.raises(KeyboardInterrupt) as stopped:
        case("mask_hides_nan").blame()
    assert len(stopped.traceback) == 2 and len(stopped.value._render_traceback_()) == 1
    assert "Trying without algsimp (1 of" in messages[-1]


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.reshape(-1)[:63].reshape(7, 9).mean(0),
        lambda a: ((a - jnp.mean(a[:63])) * 1.1) * 1.3,
        lambda a: jnp.var(a) + jax.nn.softmax(a),
    ],
)
def test_the_difference_is_the_one_that_the_user_sees(function):
    seen = int((jax.jit(function)(X) != function(X)).sum())
    blame = ipyhlo.code_xla(function)(X).blame()
    assert (blame.distance.elements, blame.differs) == (seen, seen > 0)


def test_blame_leaves_jits_caches_as_they_were():
    inner = jax.jit(lambda a: a.mean())
    before = str(jax.make_jaxpr(inner)(X))
    ipyhlo.code_xla(lambda a: inner(a) * 2)(X).blame()
    assert str(jax.make_jaxpr(inner)(X)) == before


def masked(x, keep):
    smooth = jnp.tanh(x)
    kept = smooth * (keep > 0).astype(x.dtype)
    return kept + 1


MASKED = jnp.array([1.0, jnp.nan]), jnp.array([1, 0])


def test_blame_names_the_line_the_run_and_the_rewritten_ops():
    run = ipyhlo.code_xla(masked)(*MASKED)
    blame = run.blame()
    [rewrite] = blame.rewrites
    assert blame.source.text.startswith("kept =") and rewrite.source.line == blame.source.line
    assert any("multiply(" in op for op in rewrite.before) and any("select(" in op for op in rewrite.after)
    assert blame.steps == [rewrite.step] == run.find("select")[:1] and bool(blame.runs) == XLA_SKIPS_ONE_RUN
    for options in (blame.remedy, {"excluded_passes": blame.runs or blame.passes}):
        np.testing.assert_array_equal(run.with_options(**options).execute(), masked(*MASKED))


@needs_one_run
def test_the_runs_that_blame_names_are_all_needed():
    run = ipyhlo.code_xla(masked)(*MASKED)
    runs = run.blame().runs
    for fewer in (runs[1:], runs[:-1]):
        assert np.isfinite(run.with_options(excluded_passes=fewer).execute()).all()


@needs_enzyme
@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="there, eager division multiplies by the reciprocal too")
def test_a_pass_that_takes_over_from_another_is_found():
    def f(a):
        return a / 49.0

    run = ipyhlo.code_hlo(f)(X)
    blame = run.blame()
    assert (blame.passes, blame.together) == ([], ["enzyme-hlo-patterns", "algsimp"])
    assert blame.source.text == "return a / 49.0"
    np.testing.assert_array_equal(run.with_options(**blame.remedy).execute(), f(X))


@needs_enzyme
def test_a_trial_that_fails_is_data():
    run = ipyhlo.code_hlo(lambda x: x.at[2:5].set(-x[:3])[1::3], safe_patterns=False)(jnp.arange(8.0))
    blame = run.blame()
    is_wrong = run.execute().tolist() != [1, -2, 7]  # until Enzyme mends it
    assert (blame.distance.verdict == "different") == ("enzyme-hlo-patterns" in blame.passes) == is_wrong


def test_a_local_ref_is_no_obstacle():
    def f(x):
        ref = jax.new_ref(jnp.zeros(4))
        ref[1:] += x[1:]
        return ref[...]

    assert not ipyhlo.code_xla(f)(jnp.ones(4)).blame().differs


def test_a_setting_of_the_users_is_named():
    def f(x):
        return jnp.where(x != x, 0.0, x)

    run = ipyhlo.code_xla(f, fastmath=True)(jnp.array([jnp.nan, 1.0] * 8))
    blame = run.blame()
    assert blame.setting == {"fastmath": False} and "your fastmath" in blame.summary and "x != x" in blame.source.text


def test_ir_is_compared_with_the_fewest_passes():
    run = ipyhlo.code_ir(jax.jit(masked).lower(*MASKED).as_text(debug_info=True))
    blame = run.blame(*MASKED)
    assert blame.passes == ["algsimp"] and "fewest passes" in blame.summary and blame.source.text.startswith("kept =")
    assert "made up" in run.blame().summary and "made up" not in blame.summary
    with pytest.raises(ipyhlo.CompileError, match="its own arguments"):
        ipyhlo.code_xla(masked)(*MASKED).blame(*MASKED)


def test_a_captured_or_stored_run_is_blamed_as_ir_is(tmp_path):
    with ipyhlo.capture() as compiles:
        jax.jit(lambda *arguments: masked(*arguments))(*MASKED)
    stored = ipyhlo.code_ir(ipyhlo.code_xla(masked)(*MASKED).save(tmp_path / "run.ipyhlo"))
    for run in (compiles[-1].run, stored):
        blame = run.blame(*MASKED)
        assert blame.passes == ["algsimp"] and blame.source.text.startswith("kept =")


def test_in_bfloat16_the_pass_that_widens_floats_is_tried():
    def mixed(x, w):
        h = x @ w
        h = h * h + h
        return h.astype(jnp.float32)

    x, w = (jax.random.normal(jax.random.key(n), shape, jnp.bfloat16) for n, shape in enumerate([(8, 64), (64, 64)]))
    run = ipyhlo.code_xla(mixed)(x, w)
    blame = run.blame()
    if "float-normalization-bf16" in blame.skipped:  # as on jax 0.10, which has no product in bfloat16
        with pytest.raises(ipyhlo.CompileError):
            run.with_options(excluded_passes="float-normalization-bf16").execute()
        return
    assert "float-normalization-bf16" in blame.passes
    np.testing.assert_array_equal(run.with_options(**blame.remedy).execute(), mixed(x, w))


def test_the_fma_that_is_named_has_the_precision_of_the_sum():
    def f(x):
        return jnp.sin(x) * x + x

    run = ipyhlo.code_xla(f)(jnp.linspace(0, 9, 64))
    source = run.profile().lines[0].source
    instruction, _ = after_hlo.fused_multiply_add(compilation_of(run), source)
    assert not instruction.endswith(("pd", "sd"))
