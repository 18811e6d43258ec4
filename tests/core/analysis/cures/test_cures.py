"""A cure's patch, applied with `patch`, gives its gain under plain JAX."""

import ast
import gc
import linecache
import subprocess
import textwrap
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ipyhlo
from ipyhlo.analysis.cures.cure import has_a_rule, outcome_of
from ipyhlo.analysis.findings import table
from ipyhlo.compilation import Compilation
from ipyhlo.options.entries import ENTRIES
from ipyhlo.programs.tracing import cell
from ipyhlo.run import Run, compilation_of
from programs import CASES, assert_same, flax_nnx, needs_cuda

IMPORTS = "import functools\nimport jax\nimport jax.numpy as jnp\nimport numpy as np\n"


class Script:
    """A file whose last line is the call."""

    def __init__(self, folder, text, **options):
        self.file = folder / "model.py"
        self.file.write_bytes(text if isinstance(text, bytes) else (IMPORTS + textwrap.dedent(text)).encode())
        self.written, self.variables = self.file.read_bytes(), {}
        entry = ENTRIES["code_xla"]
        chosen = entry.defaults.updated(options)
        program = cell.trace(self.file.read_text("utf-8-sig"), str(self.file), self.variables, chosen)
        self.run = Run(Compilation(program, chosen, entry))

    def cure(self, kind):
        """On a busy machine, a measured slow_op with no known cause may come before the one that has a rule."""
        alike = [self.run.first_nan()] if kind == "nan" else [it for it in self.run.findings if it.kind == kind]
        found = max(alike, key=has_a_rule)
        cure, why_none = outcome_of(found)
        assert cure, why_none
        assert self.file.read_bytes() == self.written
        return cure

    def plainly(self):
        """What jax.jit compiles of the file as it is now, and its result."""
        *statements, last = ast.parse(self.file.read_bytes()).body
        variables = {}
        exec(compile(ast.Module(statements, []), "plain", "exec"), variables)
        function, *arguments = (eval(ast.unparse(each), variables) for each in (last.value.func, *last.value.args))
        function = function if hasattr(function, "lower") else jax.jit(function)
        return function.lower(*arguments).compile(), function(*arguments)

    def patched(self, cure):
        subprocess.run(["patch", "--binary", "--fuzz=0", "-s", self.file], input=cure.patch.encode(), check=True)
        return self.plainly()


def peak(compiled):
    sizes = compiled.memory_analysis()
    return (
        sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes - sizes.alias_size_in_bytes
    )


def changed(cure):
    return [line[1:].strip() for line in cure.patch.splitlines()[2:] if line.startswith("+")]


def from_a_case(folder, name):
    return Script(folder, (CASES / f"{name}.py").read_bytes())


def check_the_peak(script, kind, most):
    cure, (before, expected) = script.cure(kind), script.plainly()
    after, result = script.patched(cure)
    assert peak(after) <= most * peak(before)
    assert cure.run.memory().peak_bytes == pytest.approx(peak(after), rel=0.02, abs=1024)
    assert "peak memory" in cure.gain.partition(", but")[0]
    assert_same(result, expected, rtol=1e-3, atol=1e-4)
    return cure


@pytest.mark.parametrize(
    ("name", "kind", "most"),
    [
        ("checkpoint_whole_loss", "saved_activations", 0.2),
        ("update_without_donation", "missing_donation", 0.51),
        ("vmap_cond_copies_weights", "batched_branch", 0.02),
    ],
)
def test_the_cases_of_memory(tmp_path, name, kind, most):
    check_the_peak(from_a_case(tmp_path, name), kind, most)


@pytest.mark.parametrize(
    ("name", "kind", "gone"),
    [("depthwise_conv", "slow_op", "convolution("), ("vmapped_while_allreduce", "batched_loop", "all-reduce(")],
)
def test_the_cases_of_time(tmp_path, name, kind, gone):
    script = from_a_case(tmp_path, name)
    cure, (before, expected) = script.cure(kind), script.plainly()
    after, result = script.patched(cure)
    assert (gone in before.as_text(), gone in after.as_text(), gone in cure.run.text()) == (True, False, False)
    assert cure.gain.startswith("time ")
    assert_same(result, expected, rtol=1e-5)


STEP = "def step(x, state, at):\n    return state.at[at].set(x)  # a row\n"
CALL = "(jnp.ones(128), jnp.zeros((4096, 128)), jnp.int32(3))\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"@jax.jit\n{STEP}step", "@jax.jit(donate_argnums=1)"),
        (
            f"@functools.partial(jax.jit, inline=False)\n{STEP}step",
            "@functools.partial(jax.jit, inline=False, donate_argnums=1)",
        ),
        (f"{STEP}fast = jax.jit(step)\nfast", "fast = jax.jit(step, donate_argnums=1)"),
        (f"{STEP}jax.jit(step,\n    keep_unused=True,\n)", "keep_unused=True, donate_argnums=1,"),
        (
            f"def make():\n    @jax.jit\n{textwrap.indent(STEP, '    ')}    return step\nmade = make()\nmade",
            "@jax.jit(donate_argnums=1)",
        ),
        (
            "step = lambda x, state, at: state.at[at].set(x)\nstep",
            "step = jax.jit(lambda x, state, at: state.at[at].set(x), donate_argnums=1)",
        ),
    ],
)
def test_donating_in_each_way_of_writing_a_jit(tmp_path, text, line):
    assert changed(check_the_peak(Script(tmp_path, text + CALL), "missing_donation", 0.51)) == [line]


@pytest.mark.filterwarnings("error:Some donated buffers")
@pytest.mark.parametrize(
    ("names", "how", "deleted"),
    [("state, x", "all", "`state` and `x`."), ("x, state", "all-except-first", "as `state`.")],
)
def test_donating_under_equinoxs_filter_jit(tmp_path, names, how, deleted):
    text = f"""import equinox as eqx
@eqx.filter_jit
def step({names}):
    return state.at[3].set(x)
state, x = jnp.zeros((4096, 128)), jnp.ones(128)
step({names})
"""
    script = Script(tmp_path, text)
    cure = script.cure("missing_donation")
    assert changed(cure) == [f'@eqx.filter_jit(donate="{how}")']
    assert deleted in str(cure)
    assert cure.run.findings == []
    exec(cure.text, variables := {})
    assert variables["state"].is_deleted()


def test_the_note_on_donating_an_nnx_model_says_that_it_stays_in_use(tmp_path):
    flax_nnx()
    text = """from flax import nnx
@nnx.jit
def step(model, x):
    model.kernel[...] = model.kernel[...].at[3].set(x)
step(nnx.Linear(4096, 128, rngs=nnx.Rngs(0)), jnp.ones(128))
"""
    assert "It puts the new ones in their place" in str(Script(tmp_path, text).cure("missing_donation"))


def test_no_cure_comes_with_its_reason(capsys):
    variables = {}
    exec("def step(state): return state.at[3].set(1.0)", variables)
    assert ipyhlo.code_xla(variables["step"])(jnp.zeros((4096, 128))).findings[0].cure() is None
    assert capsys.readouterr().err == "No cure was found. No patch is known that is safe for this code.\n"


@pytest.mark.parametrize("form", [lambda it: it.replace("\n", "\r\n"), lambda it: "\ufeff" + it, str.rstrip])
def test_a_patch_applies_to_a_file_of_any_ordinary_form(tmp_path, form):
    text = form(f"import jax.numpy as jnp\n# naïve ✓\n{STEP}step{CALL}")
    script = Script(tmp_path, text.encode())
    check_the_peak(script, "missing_donation", 0.51)
    assert script.file.read_bytes().count(b"\r\n") in (0, script.file.read_bytes().count(b"\n"))


@pytest.mark.skipif(
    jax.__version_info__ < (0, 12), reason="this XLA recomputes all layers at once, which gains nothing"
)
def test_a_checkpoint_on_each_layer_of_a_python_loop(tmp_path):
    text = """
        def layer(x, w, how):
            return x + getattr(jax.nn, how)(x @ w) @ w.T
        def loss(weights, x):
            for w in weights:
                x = layer(x, w, "gelu")
            return (x**2).mean()
        jax.grad(loss)([jnp.full((32, 256), 0.01)] * 8, jnp.ones((2048, 32)))
    """
    cure = check_the_peak(Script(tmp_path, text), "saved_activations", 0.8)
    assert changed(cure) == ['x = jax.checkpoint(lambda: layer(x, w, "gelu"))()']


def test_the_advice_for_an_equinox_model_names_the_checkpoint_that_takes_its_layers(tmp_path):
    text = """
        import equinox as eqx
        model = eqx.nn.MLP(32, 32, 256, 8, jax.nn.gelu, key=jax.random.key(0))
        eqx.filter_grad(lambda model, x: jax.vmap(model)(x).var())(model, jnp.ones((4096, 32)))
    """
    [found] = [each for each in Script(tmp_path, text).run.findings if each.kind == "saved_activations"]
    assert found.advice.startswith("Put eqx.filter_checkpoint on each layer")


@needs_cuda
def test_a_cure_for_a_card_that_is_not_here_says_that_nothing_ran(tmp_path):
    text = """
        def layer(x, w):
            return x + jax.nn.gelu(jnp.tanh(x @ w)) @ w.T
        def loss(weights, x):
            for w in weights:
                x = layer(x, w)
            return (x**2).mean()
        jax.grad(loss)([jax.ShapeDtypeStruct((64, 1024), "f")] * 8, jax.ShapeDtypeStruct((65536, 64), "f"))
    """
    cure = Script(tmp_path, text, target="h100").cure("saved_activations")
    assert changed(cure) == ["x = jax.checkpoint(layer)(x, w)"]
    assert "It was not compared" in cure.summary
    assert "but estimated time" in cure.gain


@pytest.mark.parametrize(
    "ending",
    [
        "jax.jacfwd(f)(x, w)",
        "slope = jax.jit(jax.jacfwd(f))\nslope(x, w)",
        "def g(x, w):\n    return 2 * jax.jacfwd(f)(x, w)\ng(x, w)",
    ],
)
def test_the_other_mode_of_a_jacobian(tmp_path, ending):
    text = "def f(x, w):\n    return jnp.tanh(jnp.sin(x) @ w)[:2]\nx, w = jnp.ones(1500), jnp.full((1500, 64), 1e-3)\n"
    assert "jacrev" in changed(check_the_peak(Script(tmp_path, text + ending), "jacobian_mode", 0.2))[0]


def test_a_switch_whose_branches_return_pairs(tmp_path):
    text = """
        def f(w, xs, choices):
            branches = [lambda x: (w @ x, x), lambda x: (w.T @ x, -x), lambda x: (x, x)]
            return jax.vmap(lambda x, at: jax.lax.switch(at, branches, x))(xs, choices)
        f(jnp.arange(65536.0).reshape(256, 256) / 1e5, jnp.ones((128, 256)), jnp.arange(128) % 5 - 1)
    """
    check_the_peak(Script(tmp_path, text), "batched_branch", 0.1)


def test_a_vmap_in_chunks(tmp_path):
    text = """
        def energy(w, x):
            return jnp.linalg.slogdet(jnp.outer(x, x) + w)[1]
        def f(w, xs):
            return jax.vmap(energy, (None, 0))(w, xs)
        f(jnp.eye(64), jnp.ones((10240, 64)))
    """
    cure = check_the_peak(Script(tmp_path, text), "batched_temporaries", 0.2)
    assert changed(cure) == ["return jax.lax.map(lambda each: energy(w, each), xs, batch_size=640)"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (
            "def net(k, x):\n    layer = lambda x, _: (jnp.tanh(jax.lax.conv(x, k, (1, 1), 'SAME')), None)\n"
            "    return jax.lax.scan(layer, x, length=4)[0].sum()\n"
            "jax.grad(net)(jnp.full((16, 16, 3, 3), 0.01), jnp.ones((4, 16, 32, 32)))",
            "return jax.lax.scan(layer, x, length=4, unroll=True)[0].sum()",
        ),
        (
            "def f(x):\n    return jnp.sort(x)[:, -4:]\nf(np.random.default_rng(0).random((8, 50_000), 'f'))",
            "return jax.lax.top_k(x, 4)[0][..., ::-1]",
        ),
        (
            "def f(ids, w):\n    hot = jax.nn.one_hot(ids, 4096)\n    return hot @ w\n"
            "f(jnp.arange(2048), jnp.arange(4096.0 * 64).reshape(4096, 64))",
            "return jnp.take(w, ids, axis=0, fill_value=0)",
        ),
        (
            "def f(x, k):\n    return jax.lax.conv_general_dilated(x, k, (1, 1), 'SAME', feature_group_count=64)\n"
            "f(*(np.random.default_rng(0).random(it, 'f') for it in [(4, 64, 48, 40), (64, 1, 3, 2)]))",
            "return depthwise_conv(x.transpose(0, 2, 3, 1), k.transpose(2, 3, 1, 0)[..., 0, :], 'SAME')"
            ".transpose(0, 3, 1, 2)",
        ),
    ],
    ids=["unroll", "top_k", "lookup", "depthwise"],
)
def test_the_patches_for_slow_ops(tmp_path, text, line):
    assert changed(Script(tmp_path, text).cure("slow_op"))[-1] == line


def test_passing_a_captured_array(tmp_path):
    text = """
        weights = np.ones((512, 512), "f")
        def apply(x):
            return x @ weights
        fast = jax.jit(apply)
        fast(jnp.ones(512))
    """
    script = Script(tmp_path, text)
    cure = script.cure("captured_constant")
    assert changed(cure) == ["def apply(x, weights):", "fast(jnp.ones(512), weights)"]
    assert cure.gain.startswith("captured constants 1 MiB to 0 B")
    assert (cure.run.findings, script.patched(cure)[1][0]) == ([], 512)


def test_a_promotion_is_cast_away(tmp_path):
    text = """
        def f(x):
            return jnp.tanh(x * np.float32(0.3)) + 1
        f(jnp.linspace(0, 1, 1 << 20, dtype="bfloat16"))
    """
    script = Script(tmp_path, text)
    cure = script.cure("dtype_promotion")
    assert script.patched(cure)[1].dtype == jnp.bfloat16
    assert "peak memory 6 MiB to 4 MiB" in cure.gain


@pytest.mark.parametrize(
    ("body", "call", "line"),
    [
        ("x / (jnp.abs(x) + 1e-8)", "f(jnp.array([0, 2], 'float16'))", "x / (jnp.abs(x) + 1e-4)"),
        ("x / x.sum(-1)", "f(jnp.zeros(2))", "x / jnp.where(x.sum(-1) == 0, 1, x.sum(-1))"),
        ("jnp.exp(x) / jnp.exp(x).sum(-1)", "f(jnp.array([100.0, 2]))", "jax.nn.softmax(x, axis=-1)"),
        ("jnp.log(jnp.sum(jnp.exp(x)))", "f(jnp.array([100.0, 2]))", "jax.nn.logsumexp(x, axis=None)"),
        ("jnp.log1p(jnp.exp(x))", "f(jnp.array([100.0, 2]))", "jax.nn.softplus(x)"),
        ("x * jnp.log(x)", "f(jnp.array([0.0, 2]))", "jax.scipy.special.xlogy(x, x)"),
        ("jnp.log(jax.nn.softmax(x))", "f(jnp.array([200.0, 2]))", "jax.nn.log_softmax(x)"),
        ("jax.nn.softmax(jnp.where(x > 0, x, -1e9))", "f(jnp.zeros(2, 'float16'))", "jnp.finfo(jnp.float16).min"),
        ("jax.nn.softmax(jnp.where(x > 0, x, -jnp.inf))", "f(jnp.zeros(2))", "jnp.finfo(jnp.float32).min"),
        (
            "jnp.where(x > 0, jnp.log(x), 0).sum()",
            "jax.grad(f)(jnp.array([0.0, 2]))",
            "jnp.log(jnp.where(x > 0, x, 1.0))",
        ),
        ("jnp.where(x == 0, 0, 1 / x).sum()", "jax.grad(f)(jnp.array([0.0, 2]))", "1 / jnp.where(x == 0, 1.0, x)"),
        ("jnp.linalg.norm(x, axis=1).sum()", "jax.grad(f)(jnp.array([[0.0, 0], [3, 4]]))", "jnp.sum(x ** 2, axis=1)"),
        ("jnp.arccos(x).sum()", "jax.grad(f)(jnp.array([1.0, 0.5]))", "jnp.clip(x, -1 + "),
    ],
)
def test_a_guard_makes_the_result_finite_and_leaves_the_rest(tmp_path, body, call, line):
    script = Script(tmp_path, f"def f(x):\n    return {body}\n{call}\n")
    cure, (_, before) = script.cure("nan"), script.plainly()
    before, after = np.asarray(before), np.asarray(script.patched(cure)[1])
    assert line in changed(cure)[0]
    assert np.isfinite(after).all()
    np.testing.assert_allclose(after[np.isfinite(before)], before[np.isfinite(before)], rtol=2e-3, atol=1e-6)


def test_an_epsilon_that_float16_cannot_hold(tmp_path):
    script = from_a_case(tmp_path, "adam_float16_eps")
    assert "The epsilon `1e-8` is 0 in float16" in script.run.first_nan().summary
    assert np.isfinite(script.patched(script.cure("nan"))[1]).all()


def test_a_guard_that_leaves_a_nan_is_not_offered(tmp_path):
    script = Script(tmp_path, "def f(x):\n    return x / x.sum() + jnp.sqrt(x - 1)\nf(jnp.zeros(2))")
    found = script.run.first_nan()
    assert found.cure() is None
    assert outcome_of(found).why_none == ("Replacing the divisor's zeros leaves 2 elements not finite.",)


def test_a_patch_that_changes_the_result_is_not_offered(tmp_path):
    text = "def f(ids, w):\n    return jax.nn.one_hot(ids, 4096) @ w\nf(jnp.arange(2048) - 5, jnp.ones((4096, 64)))"
    run = Script(tmp_path, text).run
    [known] = table.untried(compilation_of(run))  # a measurement on a busy machine may add another
    [finding] = (each for each in run.findings if each.advice == known.advice)
    assert finding.cure() is None
    assert "changes the result: 320 of" in outcome_of(finding).why_none[0]


def test_the_statements_of_a_cell_are_cured_too(tmp_path):
    script = Script(tmp_path, "x = jnp.array([0.0, 2])\ny = x * jnp.log(x)\ny + 1\n")
    names = set(script.variables)
    assert script.cure("nan").run.execute()[0] == 1
    assert set(script.variables) == names


def test_a_cure_can_be_cured_again(tmp_path):
    text = """
        def step(w, xs, log):
            ys = jax.vmap(lambda x: jax.lax.cond(x[0] > 0, lambda: w @ x, lambda: w.T @ x))(xs)
            return log.at[0].set(ys.sum(0))
        step(jnp.ones((256, 256)), jnp.ones((128, 256)), jnp.zeros((4096, 256)))
    """
    first = Script(tmp_path, text).cure("batched_branch")
    [finding] = first.run.findings
    assert str(finding.source).startswith("model.py (cured):8")
    second = finding.cure()
    assert ("jnp.where" in second.text, "donate_argnums=2" in second.text) == (True, True)
    assert second.run.memory().peak_bytes < 5 << 20


def test_a_jit_of_a_method_that_a_constructor_made():
    class Replay:
        def __init__(self):
            self.add = jax.jit(self._add)

        def _add(self, rows, row):
            return rows.at[3].set(row)

    cure = ipyhlo.code_xla(Replay().add)(jnp.zeros((4096, 128)), jnp.ones(128)).findings[0].cure()
    assert changed(cure) == ["self.add = jax.jit(self._add, donate_argnums=0)"]


def test_a_jacobian_that_is_made_in_the_call_of_code_xla():
    def narrow(x, w):
        return jnp.tanh(jnp.sin(x) @ w)[:2]

    [finding] = ipyhlo.code_xla(jax.jacfwd(narrow))(jnp.ones(1500), jnp.full((1500, 64), 1e-3)).findings
    assert finding.source.file == __file__
    assert "code_xla(jax.jacrev(narrow))" in changed(finding.cure())[0]


def test_a_function_from_another_cell(shell):
    shell.run("def entropy(p):\n    return p * jnp.log(p)")
    shell.run("%%code_xla -q -o run\nentropy(jnp.zeros(2))")
    cure = shell.ipython.user_ns["run"].first_nan().cure()
    assert cure.text == "import jax\ndef entropy(p):\n    return jax.scipy.special.xlogy(p, p)\n"
    assert cure.patch.startswith("--- In[")


def frozen_entropy(p):
    return p * jnp.log(p)


def test_a_function_that_the_collector_no_longer_lists():
    assert not any(each is frozen_entropy for each in gc.get_objects())  # conftest.py freezes what has been imported
    assert ipyhlo.code_xla(lambda p: frozen_entropy(p))(jnp.zeros(2)).first_nan().cure()


def test_an_import_and_a_decorator_at_one_place(tmp_path):
    script = Script(tmp_path, f"import jax.numpy as jnp\n{STEP}step{CALL}".encode())
    assert changed(script.cure("missing_donation")) == ["import jax", "@jax.jit(donate_argnums=1)"]


def test_the_users_functions_and_caches_are_as_they_were():
    calls = []

    @jax.jit
    def entropy(p):
        calls.append(p)
        return p * jnp.log(p)

    p, code = jnp.array([0.0, 1]), entropy.__wrapped__.__code__
    found = ipyhlo.code_xla(entropy)(p).first_nan()
    assert np.isfinite(found.cure().run.execute()).all()
    assert (entropy.__wrapped__.__code__, vars(entropy.__wrapped__), calls) == (code, {}, [])
    assert np.isnan(entropy(p)[0])
    assert np.isnan(entropy(jnp.zeros(3))).all()


def test_another_thread_sees_the_function_as_it_is(capsys):
    def entropy(p):
        if isinstance(p, jax.core.Tracer):
            thread = threading.Thread(target=lambda: print(entropy(np.float32(0))))
            thread.start(), thread.join()
        return p * jnp.log(p)

    found = ipyhlo.code_xla(entropy)(jnp.zeros(2)).first_nan()
    capsys.readouterr()
    assert found.cure()
    assert capsys.readouterr().out.split() == ["nan", "nan"]


def test_code_that_has_changed_since_is_refused(tmp_path):
    script = Script(tmp_path, "scale = 2\ndef f(x):\n    return scale * (x * jnp.log(x))\nf(jnp.zeros(2))")
    found = script.run.first_nan()
    script.variables["scale"] = 3
    with pytest.raises(ipyhlo.CompileError, match="has changed since this run"):
        found.cure()


def test_without_its_source_there_is_no_cure(tmp_path):
    script = Script(tmp_path, STEP + "step" + CALL)
    script.file.unlink(), linecache.clearcache()
    assert script.run.findings[0].cure() is None


def test_a_method_of_a_model(tmp_path):
    flax_nnx()
    text = """
        from flax import nnx
        class Net(nnx.Module):
            def __init__(self):
                super().__init__()
                self.dense = nnx.Linear(3, 3, use_bias=False, rngs=nnx.Rngs(0))
            def __call__(self, x):
                return jnp.linalg.norm(self.dense(x), axis=-1)
        @nnx.jit
        def slope(model, x):
            return nnx.grad(lambda model: model(x).sum())(model)
        slope(Net(), jnp.zeros((2, 3)))
    """
    assert "jnp.maximum" in changed(Script(tmp_path, text).cure("nan"))[0]
