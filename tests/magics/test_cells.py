import jax
import numpy as np
import pytest
from IPython.core.completer import provisionalcompleter

from ipyhlo.options.entries import ENTRIES
from ipyhlo.options.table import TABLE
from programs import names


def title(run):
    return repr(run).removeprefix("<Run of ").removesuffix(">")


@pytest.mark.parametrize(
    ("magic", "text"),
    [
        ("jaxpr", "= sinh a"),
        ("hlo", "chlo.sinh"),
        ("mhlo", "mhlo."),
        ("xla", "HloModule"),
        ("llvm", "define"),
        ("native", "    mov"),
    ],
)
def test_each_magic_has_three_forms_that_open_at_its_stage(shell, magic, text):
    shell.run("def f(x): return jnp.sinh(x) + x")
    for cell in (f"%%code_{magic} -o run\nf(x)", f"%code_{magic} -o run f(x)", f"run = ipyhlo.code_{magic}(f)(x)\nrun"):
        assert text in str(shell.run(cell))
        [output] = shell.captured.outputs
        assert set(output.data) == {"application/vnd.jupyter.widget-view+json", "text/html", "text/plain"}
        assert text in output.data["text/plain"] and text in output.data["text/html"]


def test_quiet_shows_nothing_and_braces_are_not_interpolated(shell):
    run = shell.run("top_down = 'oops'")
    run = shell.run("%%code_hlo -q -o run optimize=canonicalize{top-down}\njnp.sin(x)")
    assert names(run.steps()) == ["canonicalize"] and not shell.captured.outputs and not shell.captured.stdout


SETUP = """
w = jnp.ones((4, 2))
params = {"w": w, "rate": 0.5}
key = jax.random.key(0)
def f(x, n=1): return x * n
class Plain:
    def mean(self, v): return v.mean()
plain = Plain()
from jax.numpy import tanh
"""


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("f(x)", "f(x: f32[4])"),
        ("y = x + 1\nf(y[:2], n=3);", "f(x: f32[2])"),
        ("f(*[x], **{'n': x})", "f(x: f32[4], n: f32[4])"),
        ("jax.vmap(f)(w)", "jax.vmap(f)(x: f32[4,2])"),
        ("g = jax.grad(lambda v: v.sum())\ng(x)", "g(v: f32[4])"),
        ("plain.mean(x)", "plain.mean(v: f32[4])"),
        ("f(jax.ShapeDtypeStruct((9,), 'int32'))", "f(x: i32[9])"),
        ("h = jnp.tanh(x @ w)\nh.sum()", "cell(x: f32[4], w: f32[4,2])"),
        ("h = x @ w\njnp.sum(h)", "cell(x: f32[4], w: f32[4,2])"),
        ("h = x @ w\ntanh(h)", "cell(x: f32[4], w: f32[4,2])"),
        ("from jax.nn import relu\nh = x * 2\nrelu(h)", "cell(x: f32[4])"),
        ("f(x) + 1", "cell(x: f32[4])"),
        ("x.at[0].set(1.0)", "cell(x: f32[4])"),
        ("x @ params['w'] * params['rate']", "cell(x: f32[4], params['w']: f32[4,2])"),
        ("v = jax.random.normal(key, (4,))\nv + x", "cell(v: f32[4], x: f32[4])"),
        ("v = jnp.ones(x.shape[0] + 1)\nv * 2", "cell(v: f32[5])"),
        ("jax.random.normal(key, (2,))", "cell(key: key<fry>[])"),
        ("h = x\nfor w in (1.0, 2.0):\n    h = h * w\n[w * 2 for w in h]", "cell(x: f32[4])"),
        ("s = jax.ShapeDtypeStruct((3,), 'float32')\nh = s * 2\nh + 1", "cell(s: f32[3])"),
        ("\r\n\r\n  h = x + 1\r\n  h\r\n", "cell(x: f32[4])"),
        ("%precision 3\nx + 1", "cell(x: f32[4])"),
        ("jnp.sinh(jnp.ones(4))", "cell(jnp.ones(4): f32[4])"),
        ("jnp.stack([x, jnp.zeros(len(x))], axis=int(0)).sum()", "cell(x: f32[4], jnp.zeros(len(x)): f32[4])"),
        ("jnp.reshape(x, np.array([2, 2]))", "cell(x: f32[4])"),
        ("jnp.sum(x + jnp.ones(4))", "cell(x: f32[4])"),
    ],
)
def test_what_a_cell_traces(shell, cell, expected):
    shell.run(SETUP)
    assert title(shell.run(f"%%code_jaxpr -q -o run\n{cell}")) == expected


def test_an_array_made_in_the_arguments_is_not_folded_and_a_program_with_no_parameters_says_so(shell):
    run = shell.run("%code_xla -o run jnp.add(x, jnp.sinh(jnp.ones(4)))")
    assert "parameter(1)" in str(run) and "no parameters" not in shell.captured.outputs[0].data["text/plain"]
    np.testing.assert_allclose(run.execute(np.zeros(4)), np.sinh(np.ones(4)), rtol=1e-6)
    assert run.execute(np.zeros(4), np.ones(4)).tolist() == [1] * 4
    shell.run("%code_xla jnp.ones(4) + 1")
    assert "has no parameters" in shell.captured.outputs[0].data["text/plain"]


def test_trace_overrides_the_choice(shell):
    shell.run(SETUP)
    assert title(shell.run("%%code_jaxpr -q -o run trace=cell\nh = x @ w\nf(h)")) == "cell(x: f32[4], w: f32[4,2])"
    assert title(shell.run("%%code_jaxpr -q -o run trace=call\nh = x @ w\njnp.sum(h)")) == "jnp.sum(a: f32[2])"
    assert "needs a call" in shell.error("%code_hlo trace=call x + 1")


def test_a_traced_cell_computes_what_it_would_and_leaves_no_tracer(shell):
    shell.run("h = 'mine'\nclass Box: pass\nbox = Box()")
    run = shell.run(
        "%%code_hlo -q -o run\nn = 2\nparts = []\nh = x * n\nn = 3\ndef shifted(): return h + n\n"
        "parts.append(shifted())\nbox.value = x\nx += 1\ntotal = sum(parts)\ntotal * x"
    )
    x = np.arange(4.0)
    np.testing.assert_array_equal(run.execute(), (x * 2 + 3) * (x + 1))
    variables = shell.variables
    assert (variables["h"], variables["n"], variables["parts"], vars(variables["box"])) == ("mine", 3, [], {})
    assert variables["x"].tolist() == x.tolist() and "total" not in variables
    assert not any(isinstance(value, jax.core.Tracer) for value in variables.values())


def test_a_traced_cell_sees_dicts_in_their_own_order(shell):
    shell.run("layers = {'z': x, 'a': x + 1}\nodd = {1: 2.0, 'b': 3.0}")
    run = shell.run("%code_hlo -q -o run jnp.concatenate(list(layers.values())) * odd[1]")
    assert run.execute().tolist() == [0, 2, 4, 6, 2, 4, 6, 8]


def test_tracing_neither_runs_nor_donates(shell):
    shell.run("calls = []\n@jax.jit\ndef noisy(x):\n    jax.debug.callback(calls.append, x)\n    return x + 1")
    shell.run("%%code_xla -q\njax.jit(noisy, donate_argnums=0)(x)")
    assert shell.variables["calls"] == [] and not shell.variables["x"].is_deleted()


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("%%code_hlo\n\n# nothing", ["nothing to trace"]),
        ("%%code_hlo\n# soon", ["UsageError", "nothing to trace"]),
        ("%%code_hlo\ndef f(x):\n    return x", ["Line 2", "such as f(x)"]),
        ("%%code_hlo\ny = 1\ny +* 2", ["SyntaxError", "line 3", "y +* 2"]),
        (
            "%%code_hlo\n\ndef f(x):\n    return x @ jnp.ones(7)\nf(x)",
            ["TypeError", "--> 4     return x @ jnp.ones(7)"],
        ),
        ("%%code_hlo\nh = x + 1\nif h[0] > 0:\n    h = -h\nh", ["TracerBoolConversionError", "--> 3 if h[0] > 0"]),
        ("%%code_hlo\nmissing(x)", ["NameError", "--> 2 missing(x)"]),
        ("%%code_hlo no_nam=true\nx", ["UsageError", "Did you mean 'no_nan'"]),
        ("%%code_hlo excluded_passes=algsimpl\nx", ["UsageError", "Did you mean 'algsimp'"]),
        ("%code_ir no such.mlir", ["UsageError", "does not exist"]),
        ("%%code_capture\ny = 1\ny +* 2", ["SyntaxError", "y +* 2"]),
        ("%%code_ir\nfunc.func @main() {\n  oops\n}", ["UsageError", "line 3, column 3"]),
    ],
)
def test_an_error_is_shown_at_the_users_line_and_the_next_cell_works(shell, cell, said):
    shown = shell.error(cell)
    assert all(part in shown for part in said), shown
    assert "extension/ipyhlo" not in shown and "ipyhlo_magics" not in shown
    assert shell.run("%code_hlo -q -o run x + 1").execute().tolist() == [1, 2, 3, 4]


def test_a_failing_pass_is_shown_and_is_no_exception(shell):
    shell.run('%%code_hlo optimize="func.func(sdy-propagation-pipeline)"\nx + 1')
    assert "sdy-propagation-pipeline failed" in shell.captured.outputs[0].data["text/plain"]
    assert "reproducer" in shell.captured.stderr


def test_code_ir_takes_text_a_path_or_a_variable(shell, tmp_path):
    text = shell.run("run = jax.jit(jnp.sinh).lower(x).as_text()\nlowered = jax.jit(jnp.sinh).lower(x)")
    path = tmp_path / "a b=c.mlir"
    path.write_text(text)
    (tmp_path / "plain.mlir").write_text(text)
    cells = [f"%%code_ir -o run\n```mlir\n{text}```", f"%code_ir -o run {path}", f'%code_ir -qo run "{path}"']
    for cell in (*cells, "%code_ir -o run lowered", f"%code_ir {tmp_path}/plain.mlir -o run inline=false"):
        del shell.variables["run"]
        assert str(shell.run(cell)) == text


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%%code_hlo leg", ["legalize_chlo_to_stablehlo="]),
        ("%%code_xla no_nan=true transpose_propagate=d", ["down"]),
        ("%code_hlo --all", ["--all-finite"]),
    ],
)
def test_tab_completion(shell, typed, offered):
    with provisionalcompleter():
        found = list(shell.ipython.Completer.completions(typed, len(typed)))
    assert [c.text for c in found] == offered
    assert (typed[: found[0].start] + found[0].text).endswith((f" {offered[0]}", f"={offered[0]}"))


@pytest.mark.parametrize("magic", ENTRIES)
def test_help_lists_every_option(shell, magic):
    help_ = shell.ipython.object_inspect_text(f"%%{magic}")
    assert all(f"{name}=" in help_ for name in TABLE)


NEGATE = """
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

@ipyhlo.register_pass("swap")
def swap(module):
    for op in list(module.body.operations[0].body.blocks[0].operations):
        if op.name == "stablehlo.sine":
            print("found one")
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(stablehlo.cosine(op.operands[0]))
            op.erase()
"""


def test_a_pass_written_in_a_cell_runs_in_the_worker_and_can_be_redefined(shell):
    shell.run(NEGATE)
    run = shell.run("%code_hlo -q -o run optimize=cse,swap jnp.sin(x)")
    assert shell.captured.stdout == "found one\n"
    step = run.steps()[1]
    assert (step.name, step.diff().added, step.diff().removed) == ("swap", 1, 1)
    np.testing.assert_allclose(run.execute(), np.cos(np.arange(4)), rtol=1e-6)
    assert "stablehlo.sine" in str(run.with_options(excluded_passes="swap"))
    shell.run(NEGATE.replace("cosine", "tanh"))
    assert "stablehlo.tanh" in str(run.with_options()) and "stablehlo.cosine" in str(run)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("1 / 0", ["ZeroDivisionError", "line 3, in bad", "1 / 0"]),
        ("list(module.body.operations[0].body.blocks[0].operations)[-1].erase()", ["invalid IR", "terminator"]),
        ("__import__('os').abort()", ["SIGABRT"]),
        ("raise SystemExit(3)", ["SystemExit"]),
        ("input()", ["EOFError"]),
    ],
)
def test_a_bad_pass_is_blamed(shell, body, said):
    shell.run(f"@ipyhlo.register_pass('bad')\ndef bad(module):\n    {body}")
    run = shell.run("%code_hlo -q -o run optimize=cse,bad,cse jnp.sin(x)")
    assert run.failure.pass_name == "bad" and names(run.steps()) == ["cse"]
    assert all(part in run.failure.message for part in said), run.failure.message
    assert "stablehlo.sine" in str(run.with_options(optimize="cse,canonicalize"))
