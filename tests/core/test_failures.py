"""A compiler that fails, aborts or hangs costs nothing but that compile."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import jax.numpy as jnp
import psutil
import pytest

import ipyhlo
from ipyhlo import activity
from programs import ROOT, case, names, ramp


def assert_the_next_run_works():
    run = ipyhlo.code_xla(lambda x: x * time.time(), optimize="basic")(ramp(3))
    assert run.failure is None and "multiply" in str(run)


def test_an_abort_names_the_pass_keeps_the_steps_and_reproduces(capsys):
    run = case("bf16_psum_abort")
    failure = run.failure
    assert failure.pass_name == "all-reduce-promotion"
    assert "Invalid binary instruction opcode copy" in failure.message
    assert "spmd-partitioning" in names(run.steps("hlo"))
    assert str(failure.reproducer) in capsys.readouterr().err
    for stage in ("hlo", "native"):
        with pytest.raises(ipyhlo.CompileError, match="all-reduce-promotion"):
            run.text(stage)

    again = ipyhlo.code_ir(failure.reproducer)
    assert again.failure.pass_name == "all-reduce-promotion"
    assert (run.with_options(excluded_passes="all-reduce-promotion").execute() == 4).all()


def test_a_reproducer_of_version_1_fails_again():
    run = ipyhlo.code_ir(ROOT / "tests/data/reproducer_v1.mlir")
    assert run.failure.pass_name == "all-reduce-promotion"


@pytest.mark.parametrize(
    ("old", "new", "said"), [("version 1", "version 9", "Upgrade"), ('"partitions"', "", "damaged")]
)
def test_a_reproducer_that_cannot_be_read_says_why(old, new, said):
    with pytest.raises(ipyhlo.CompileError, match=said):
        ipyhlo.code_ir((ROOT / "tests/data/reproducer_v1.mlir").read_text().replace(old, new))


def test_a_pipeline_that_aborts_mlir_is_a_failure_of_that_pass():
    run = ipyhlo.code_hlo(jnp.sinh, optimize="cse,func.func(sdy-propagation-pipeline),cse")(ramp(3))
    assert names(run.steps()) == ["cse"]
    assert run.failure.pass_name == "sdy-propagation-pipeline"
    assert "func.func" in run.failure.message
    assert run.steps("hlo") == []
    assert ipyhlo.code_ir(run.failure.reproducer).failure.pass_name == "sdy-propagation-pipeline"
    assert_the_next_run_works()


def endless_fold(x):
    return x + jnp.ones((1400, 1400, 20)).at[1, 1, 1].set(0.0).min(axis=2).sum()


def test_a_timeout_names_the_running_pass():
    run = ipyhlo.code_xla(endless_fold, timeout=3)(ramp(3))
    assert run.failure.pass_name == "constant_folding"
    assert "timeout=" in run.failure.message
    assert "algsimp" in names(run.steps())
    assert_the_next_run_works()


def test_an_interrupt_stops_the_compile():
    assert_the_next_run_works()
    workers = [child for child in psutil.Process().children() if "ipyhlo.worker.xla" in child.cmdline()]
    run = ipyhlo.code_xla(endless_fold)(ramp(3))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    interrupter = activity.Watcher(lambda text: "constant_folding" in text and os.kill(os.getpid(), signal.SIGINT))
    with activity.watching(interrupter), pytest.raises(KeyboardInterrupt):
        run.steps()
    assert workers and not any(worker.is_running() for worker in workers)
    assert_the_next_run_works()


def python(script, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_nothing_outlives_the_kernel(tmp_path, ending):
    kernel = python(
        f"""
        import ipyhlo, jax.numpy as jnp, time
        @ipyhlo.register_pass("spin")
        def spin(module):
            open({str(tmp_path / "spinning")!r}, "w").close()
            sum(range(10**12))  # holds the interpreter's lock
        ipyhlo.code_xla(jnp.sin)(jnp.ones(2)).text()
        print(flush=True)
        ipyhlo.code_hlo(jnp.sin, optimize="spin", timeout={1 if ending == "exit" else 600})(jnp.ones(2)).steps()
        """,
        TMPDIR=str(tmp_path),
    )
    with kernel:
        kernel.stdout.readline()
        children = psutil.Process(kernel.pid).children(recursive=True)
        while not (tmp_path / "spinning").exists():
            time.sleep(0.05)
        if ending == "kill":
            kernel.kill()
    for _ in range(600):
        if not (alive := [child for child in children if child.is_running() and child.status() != "zombie"]):
            break
        time.sleep(0.05)
    assert len(children) == 3 and not alive
    assert os.listdir(tmp_path) == ["spinning"]


def test_nothing_outlives_a_kernel_that_exits_during_code_generation(tmp_path):
    kernel = python(
        """
        import gpt2, ipyhlo
        step, arguments = gpt2.train_step(1)
        print(len(ipyhlo.code_xla(step)(*arguments).steps()) > 100)
        """,
        TMPDIR=str(tmp_path),
        PYTHONPATH=str(ROOT / "tests"),
    )
    assert kernel.communicate()[0] == "True\n"
    assert os.listdir(tmp_path) == []


def test_caches_and_xla_flags_do_not_disturb_the_pass_list(tmp_path):
    flags = f"--xla_dump_to={tmp_path}/mine --xla_dump_hlo_module_re=nothing --xla_dump_hlo_as_html"
    kernel = python(
        """
        import ipyhlo, jax, jax.numpy as jnp
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        f, x = lambda x: jnp.sin(x) / 3, jnp.ones(2)
        expected = jax.jit(f).lower(x).compile().as_text()
        for _ in range(2):
            run = ipyhlo.code_xla(f, excluded_passes="dce")(x)
            names = {step.name for step in run.steps()}
            same = len(ipyhlo.code_xla(f)(x).text().splitlines()) == len(expected.splitlines())
            print(same, *(name in names for name in ("fusion", "algsimp", "dce")))
        """,
        XLA_FLAGS=f"{flags} --xla_disable_hlo_passes=algsimp",
        JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"),
    )
    assert kernel.communicate()[0] == "True True False False\n" * 2


def test_loading_the_extension_does_not_import_jax():
    kernel = python(
        """
        import sys, IPython
        IPython.InteractiveShell.instance().run_line_magic("load_ext", "ipyhlo")
        print("jax" in sys.modules)
        """
    )
    assert kernel.communicate()[0] == "False\n"


def test_the_mlir_worker_does_not_import_jax():
    kernel = python(
        "import sys; from ipyhlo.worker import layout, mlir, reading, rewrites; print('jax' in sys.modules)"
    )
    assert kernel.communicate()[0] == "False\n"


def test_a_pass_leaves_no_mlir_context_for_the_garbage_collector():
    kernel = python(
        """
        import gc
        from ipyhlo.ir.snapshot import Blob
        from ipyhlo.passes.pipeline import Pass
        from ipyhlo.worker import mlir
        gc.disable()
        for name in ("inline", "cse", "inline"):
            mlir.run(Pass(name), mlir.load(Blob.of("func.func @main() { return }")))
        print(mlir.ir.Context._get_live_count())
        """
    )
    assert kernel.communicate()[0] == "1\n"


def test_the_core_imports_no_notebook_code():
    kernel = python(
        """
        import sys, ipyhlo, jax.numpy as jnp
        ipyhlo.code_xla(jnp.sin)(jnp.ones(2)).blame()
        print({"IPython", "ipywidgets", "ipyhlo_widgets", "ipyhlo_magics"} & set(sys.modules))
        """
    )
    assert kernel.communicate()[0] == "set()\n"


def test_an_error_in_the_users_function_has_none_of_our_frames():
    with pytest.raises(TypeError) as raised:
        ipyhlo.code_hlo(lambda x: x @ jnp.ones(7))(ramp(3))
    assert not any("extension/ipyhlo" in str(entry.path) for entry in raised.traceback)


@pytest.mark.parametrize(
    ("library", "optimized", "said"),
    [(None, "symbol-dce", "Enzyme is not installed"), ("not a library", "does not load", "does not load")],
    ids=["uninstalled", "damaged"],
)
def test_what_is_left_of_enzyme_is_not_taken_for_enzyme(tmp_path, library, optimized, said):
    (tmp_path / "enzyme_ad/jax").mkdir(parents=True)
    (tmp_path / "enzyme_ad/__init__.py").touch()  # so that it hides a real install
    if library:
        (tmp_path / "enzyme_ad/jax/enzyme_call.so").write_text(library)
    kernel = python(
        """
        import ipyhlo, jax.numpy as jnp
        for optimize in ("basic", True, "enzyme"):
            try:
                print(ipyhlo.code_hlo(jnp.sin, optimize=optimize)(1.0).steps()[-1].name)
            except (ipyhlo.OptionError, ipyhlo.CompileError) as error:
                print(error)
        """,
        PYTHONPATH=str(tmp_path),
    )
    basic, true, enzyme = kernel.communicate()[0].splitlines()
    assert basic == "symbol-dce" and optimized in true and said in enzyme
