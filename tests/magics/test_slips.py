"""Ordinary slips get their cause, and what to type."""

import re

import pytest
from IPython.core.completer import provisionalcompleter

import ipyhlo

SETUP = "def f(v): return jnp.sin(v)\ndef forgetful(v): jnp.sin(v)"


def completions(shell, typed):
    with provisionalcompleter():
        return [typed[: each.start] + each.text for each in shell.ipython.Completer.completions(typed, len(typed))]


@pytest.mark.parametrize(
    ("cell", "said"),
    [
        ("%code_hlo optimize=flase f(x)", "Did you mean 'false'?"),
        ("%code_hlo optimize=ture f(x)", "Did you mean 'true'?"),
        ("%code_hlo fastmth f(x)", "no option 'fastmth'. Did you mean 'fastmath'?"),
        ("%code_hlo f", "f is a function, and tracing needs its arguments. Call it, as in f(x)."),
        ("%code_hlo jax.grad(f)", "as in jax.grad(f)(x)."),
        ("%code_hlo lambda v: v", "as in (lambda v: v)(x)."),
        ("%%code_hlo\ny = x\nfor i in range(3):\n    t = f(y)\n    y = t + i", "Add a last line such as y."),
        ("%%code_hlo\ndef g(a, b): return a @ b", "Add a last line such as g(a, b)."),
        ("%%code_ir\ny = f(x)\ny + 1", "For Python, use %%code_hlo"),
        ("%%code_ir\nf(x)", "For Python, use %%code_hlo"),
        ("%code_hlo\nf(x)", "start the cell with %%code_hlo."),
        ("%code_xla -o run  # the step\nf(x)", "start the cell with %%code_xla."),
        ("%code_capture\nf(x)", "start the cell with %%code_capture."),
        ("# A title\n%%code_xla -o run\nf(x)", "%%code_xla must be the cell's first line."),
        ("import math\n%%code_capture\nf(x)", "%%code_capture must be the cell's first line."),
        ("%code_hlo f(x) optimize=false", "before the code: %code_hlo optimize=false f(x)"),
        ("%code_hlo f(x), optimize=false", "before the code: %code_hlo optimize=false f(x)"),
        ("%code_hlo -q f(v = x) -o run", "before the code: %code_hlo -q -o run f(v = x)"),
        ("%code_hlo f(x) -q", "before the code: %code_hlo -q f(x)"),
        ("%code_hlo f(x) --no-inline", "before the code: %code_hlo --no-inline f(x)"),
        ("%code_hlo f(x) fastmath", "before the code: %code_hlo fastmath f(x)"),
        ("%code_xla f(x) --at hlo:algsimp", "before the code: %code_xla --at hlo:algsimp f(x)"),
        ("%code_capture f(x) -o compiles", "before the code: %code_capture -o compiles f(x)"),
        ("%%code_hlo -q\ny = x\nf(y) no_nan=true", "on the magic's own line: %%code_hlo -q no_nan=true"),
        ("%%code_hlo -O run\nf(x)", "write -o NAME, in lower case."),
        ("%code_hlo -O run f(x)", "write -o NAME, in lower case."),
        ("%code_hlo -O2 f(x)", "write optimize=true"),
        ("%%code_hlo at=llvm\nf(x)", "Write --at llvm."),
        ("%code_hlo at=hlo:cse f(x)", "Write --at hlo:cse."),
        ("%code_hlo output=r f(x)", "Write -o r."),
        ("%%code_hlo quiet\nf(x)", "Write -q."),
        ("%%code_hlo --profile\nf(x)", "--profile belongs to %%code_capture."),
        ("%code_hlo -v f(x)", "There is no option '-v'. The options are optimize, "),
    ],
)
def test_a_slip_is_refused_without_a_traceback(shell, cell, said):
    shell.run(SETUP)
    error = shell.error(cell)
    assert said in error
    assert "Traceback" not in error


@pytest.mark.parametrize("typed", ["-O", "at=hlo", "-v", "verbose=true", "--dump", "backend=cpu", "--at python"])
def test_a_word_like_no_other_gets_no_guess(shell, typed):
    assert "Did you mean" not in shell.error(f"%%code_hlo {typed}\nx")


@pytest.mark.parametrize(
    ("cell", "kind"),
    [("%code_hlo f(x -q", "SyntaxError"), ("%code_hlo f(x) -y", "NameError"), ("%code_hlo g(x, debug=1)", "NameError")],
)
def test_a_fault_in_the_code_is_not_taken_for_an_option(shell, cell, kind):
    shell.run(SETUP)
    assert kind in shell.error(cell)


@pytest.mark.parametrize("cell", ["%{} --help", "%{} -h", "%{} -q -h f(x)", "%%{} --HELP\nundefined"])
@pytest.mark.parametrize("magic", ["code_xla", "code_ir", "code_capture"])
def test_help_is_printed_and_nothing_is_run(shell, cell, magic):
    shell.run(cell.format(magic))
    assert shell.captured.stdout.strip() == shell.ipython.find_cell_magic(magic).__doc__


@pytest.mark.parametrize("code", ["-h + x", "-h if True else x", "-h - x", "x -q"])
def test_a_variable_may_have_the_name_of_a_flag(shell, code):
    assert re.search(r"= (neg|sub) ", str(shell.run(f"h = q = x\nrun = %code_jaxpr -q {code}")))


@pytest.mark.parametrize(
    ("last", "said"),
    [("print(f(x))", "End the cell with f(x) alone."), ("forgetful(x)", "forgetful returns no array")],
)
def test_a_program_with_no_result_is_shown_with_the_cure(shell, last, said):
    shell.run(SETUP)
    assert "sin" in str(shell.run(f"%%code_jaxpr -o run\n{last}"))
    assert said in shell.captured.outputs[0].data["text/plain"]
    shell.run(f"%%code_jaxpr -q\n{last}")
    assert said in shell.captured.stderr


@pytest.mark.parametrize("last", ["f(x)", "jax.debug.print('{}', x)", "debugs if True else x", "debugs, x"])
def test_what_only_looks_like_a_slip_is_left_alone(shell, last):
    shell.run(f"{SETUP}\ndebugs = x")
    shell.run(f"%code_jaxpr -q {last}")
    assert not shell.captured.stderr


@pytest.mark.parametrize("cell", ["run = %code_hlo f(x)", "def g():\n    r = %code_hlo f(x)\n    return r\nrun = g()"])
def test_a_line_magic_gives_its_run_to_an_assignment_only(shell, cell):
    shell.run(SETUP)
    run = shell.run(cell)
    assert isinstance(run, ipyhlo.Run) and "stablehlo.sine" in str(run) and len(shell.captured.outputs) == 1
    assert shell.attempt("%code_hlo f(x)").result is None and len(shell.captured.outputs) == 1


@pytest.mark.parametrize(
    ("typed", "completed", "absent"),
    [
        ("--no", "--no-nan", "--no-fastmath"),
        ("--a", "--at", "--at="),
        ("--at ", "--at llvm", "--at optimize="),
        ("--at=st", "--at=stablehlo", "--at=str"),
        ("--at xla:alg", "--at xla:algsimp", "--at xla:input"),
        ("--at stablehlo:c", "--at stablehlo:cse", "--at stablehlo:copy-insertion"),
        ("--no-i", "--no-inline", "--no-nan"),
        ("optimize=inl", "optimize=inline", "optimize=true"),
        ('optimize="cse,symbol-d', 'optimize="cse,symbol-dce', 'optimize="cse,symbol-privatize'),
        ("excluded_passes=alg", "excluded_passes=algsimp", "excluded_passes=cse"),
        ("excluded_passes=cse, hlo:c", "excluded_passes=cse, hlo:cse", "excluded_passes=cse, hlo:canonicalize"),
    ],
)
@pytest.mark.parametrize("magic", ["%%code_hlo ", "%code_xla ", "r = %code_hlo "])
def test_tab_completes_switches_and_passes(shell, magic, typed, completed, absent):
    found = completions(shell, magic + typed)
    assert magic + completed in found
    assert magic + absent not in found


def test_tab_knows_a_captures_flags(shell):
    assert completions(shell, "%%code_capture --p") == ["%%code_capture --profile"]


def test_the_help_opens_with_an_example_that_runs(shell):
    example = shell.ipython.find_cell_magic("code_xla").__doc__.split("\n\n")[1]
    shell.run("\n".join(line[4:] for line in example.splitlines()))
    assert "HloModule" in shell.captured.outputs[0].data["text/plain"]
