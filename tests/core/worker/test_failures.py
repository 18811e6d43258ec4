"""A compiler that fails, aborts or hangs costs nothing but that compile."""

import functools
import os
import shutil
import signal
import subprocess
import time

import jax
import jax.numpy as jnp
import psutil
import pytest

import ipyhlo
from ipyhlo import activity
from ipyhlo.options.limits import Limits
from ipyhlo.worker import client
from programs import ROOT, doubling, names, python, ramp, sharded


def assert_the_next_run_works():
    run = ipyhlo.code_xla(lambda x: x * time.time(), optimize="basic")(ramp(3))
    assert run.failure is None and "multiply" in str(run)


SHARDED = sharded(ramp(64), ("x", "y"))


def test_an_abort_names_the_pass_and_keeps_the_steps(capsys):
    run = ipyhlo.code_xla(doubling(os.abort))(SHARDED)
    failure = run.failure
    assert failure.pass_name == "spmd-partitioning" and "SIGABRT" in failure.message
    assert "shardy-xla" in names(run.steps("hlo"))
    assert str(failure.reproducer) in capsys.readouterr().err
    for stage in ("hlo", "native"):
        with pytest.raises(ipyhlo.CompileError, match="spmd-partitioning"):
            run.text(stage)
    assert_the_next_run_works()


# StableHLO's verifier lets a custom call change its operand's shape, though this one stands for the identity.
MISSHAPEN = """
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %short = stablehlo.slice %x [0:3] : (tensor<8xf32>) -> tensor<3xf32>
  %long = stablehlo.custom_call @Sharding(%short) {mhlo.sharding = "{replicated}"} : (tensor<3xf32>) -> tensor<8xf32>
  %sum = stablehlo.add %long, %x : tensor<8xf32>
  return %sum : tensor<8xf32>
}"""


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize(
    ("devices", "culprit", "said"),
    [(1, "sharding-remover", "wrong replacement"), (2, "sharding-propagation", "hlo verifier")],
    ids=["returned by the pass", "found by the verifier"],
)
def test_an_error_in_xla_is_put_on_its_pass_and_reproduces(devices, culprit, said, isolate):
    run = ipyhlo.code_ir(MISSHAPEN, devices=devices, isolate=isolate)
    completed = names(run.steps("hlo"))
    assert run.failure.pass_name == culprit and said in run.failure.message
    assert (culprit in completed) == (devices == 2)
    assert ipyhlo.code_ir(run.failure.reproducer).failure.pass_name == culprit


@pytest.mark.parametrize("name", ["symbol-privatize", "stablehlo-legalize-to-linalg", "stablehlo-legalize-to-vhlo"])
def test_a_module_that_xla_cannot_take_is_put_on_the_pass_that_made_it_and_reproduces(name):
    run = ipyhlo.code_xla(lambda x: jnp.sin(x) + 1, optimize=f"inline,canonicalize,{name},cse")(ramp(3))
    again = ipyhlo.code_ir(run.failure.reproducer)
    assert run.failure.pass_name == again.failure.pass_name == name
    assert run.failure.message[:100] == again.failure.message[:100]
    assert run.with_options(excluded_passes=name).failure is None


def test_a_module_that_xla_cannot_take_is_put_on_a_named_pipeline_as_a_whole():
    def loop(x):
        return jax.lax.fori_loop(0, 9, lambda _, y: jnp.sin(y), x)

    name = "sdy-import-pipeline"  # it leaves data-flow edges, which only Shardy's export removes
    run = ipyhlo.code_xla(loop, optimize=f"inline,{name},cse")(SHARDED)
    again = ipyhlo.code_ir(run.failure.reproducer)
    assert run.failure.pass_name == again.failure.pass_name == name
    assert "data_flow_edge" in run.failure.message and "data_flow_edge" in again.failure.message
    assert run.with_options(excluded_passes=name).failure is None


def test_a_reproducer_keeps_the_compiler_options_and_the_settings_of_jax():
    def f(x):
        return jax.ffi.ffi_call("absent", x)(x)

    jitted = jax.jit(f, compiler_options={"fdo_profile": b"", "xla_cpu_enable_fast_math": True})
    with jax._src.config.optimization_level("O0"):
        run = ipyhlo.code_xla(jitted)(ramp(3))
    again = ipyhlo.code_ir(run.failure.reproducer)
    assert again.failure.pass_name == run.failure.pass_name
    assert again._compilation.lowering.settings == run._compilation.lowering.settings
    assert dict(again._compilation.lowering.settings.jax_config)["jax_optimization_level"] == "O0"


def test_a_reproducer_of_version_1_opens_whole():
    run = ipyhlo.code_ir(ROOT / "tests/data/reproducer_v1.mlir")
    assert "stablehlo.all_reduce" in run.text("stablehlo") and "bf16_psum_abort.py" in run.with_options(
        debug=True
    ).text("stablehlo")
    assert "spmd-partitioning" in names(run.steps()) and "num_partitions=8" in run.steps()[0].before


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


stalling = doubling(functools.partial(time.sleep, 600))


def test_a_timeout_names_the_running_pass():
    run = ipyhlo.code_xla(stalling, timeout=3)(SHARDED)
    assert run.failure.pass_name == "spmd-partitioning"
    assert "timeout=" in run.failure.message and run.failure.timed_out
    assert "shardy-xla" in names(run.steps())
    assert_the_next_run_works()


def test_an_interrupt_stops_the_compile():
    for lane in client.LANES:  # there may be idle workers of earlier tests
        lane.kill()
    assert_the_next_run_works()
    workers = [child for child in psutil.Process().children() if "ipyhlo.runtime.compiler" in child.cmdline()]
    run = ipyhlo.code_xla(stalling)(SHARDED)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    interrupter = activity.Watcher(lambda text: "spmd-partitioning" in text and os.kill(os.getpid(), signal.SIGINT))
    with activity.watching(interrupter), pytest.raises(KeyboardInterrupt):
        run.steps()
    assert workers and not any(worker.is_running() for worker in workers)
    assert_the_next_run_works()


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_nothing_outlives_the_kernel(tmp_path, ending):
    kernel = python(
        f"""
        import ipyhlo, jax.numpy as jnp, time
        @ipyhlo.register_pass("spin")
        def spin(module):
            open({str(tmp_path / "spinning")!r}, "w").close()
            sum(range(10**12))  # holds the interpreter's lock
        ipyhlo.code_xla(jnp.sin, optimize="cse")(jnp.ones(2)).text()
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


def test_nothing_outlives_a_kernel_that_forked_and_the_child_has_workers_of_its_own(tmp_path):
    kernel = python(
        """
        import ipyhlo, numpy as np, os, psutil, time, warnings
        warnings.simplefilter("ignore")
        ipyhlo.code_xla(lambda x: x * 2)(np.ones(2)).text()
        later = ipyhlo.code_hlo(lambda x: x + 3, optimize="basic")(np.ones(2))
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        if not (user := os.fork()):
            print(len(later.steps()), flush=True)
            os._exit(0)
        os.waitpid(user, 0)
        if not (idler := os.fork()):
            time.sleep(600)
        print(later.execute(), idler, flush=True)
        os.kill(os.getpid(), 9)
        """,
        TMPDIR=str(tmp_path),
    )
    children = [psutil.Process(int(pid)) for pid in kernel.stdout.readline().split()]
    steps, (result, idler) = kernel.stdout.readline(), kernel.stdout.readline().rsplit(maxsplit=1)
    try:
        for _ in range(600):
            alive = [child for child in children if child.is_running() and child.status() != "zombie"]
            if not alive and not os.listdir(tmp_path):
                break
            time.sleep(0.05)
        assert (steps, result, len(children), alive, os.listdir(tmp_path)) == ("4\n", "[4. 4.]", 3, [], [])
    finally:
        os.kill(int(idler), signal.SIGKILL)
        kernel.communicate()


def test_a_full_or_read_only_disk_is_named_and_nothing_of_that_compile_is_kept(tmp_path):
    mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o size=1m none {tmp_path} && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("this system does not let us mount a small disk")
    kernel = python(
        """
        import ipyhlo, jax, numpy as np, os, pathlib, subprocess
        disk, f = os.environ["TMPDIR"], lambda x: jax.nn.softmax(jax.nn.softmax(x @ x) @ x)
        def attempt(run):
            try:
                print("fusion" in [step.name for step in run.steps("hlo") if step.changed], run.failure)
            except ipyhlo.CompileError as error:
                print(disk in str(error), "TMPDIR" in str(error))
        for size, free, isolate in ((2, 8192, True), (3, 0, True), (4, 8192, False)):
            run = ipyhlo.code_xla(f, isolate=isolate)(np.ones((size, size)))
            filler = pathlib.Path(disk, "filler")
            filler.write_bytes(bytes(os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize - free))
            attempt(run)
            filler.unlink()
            attempt(run.with_options(isolate=True))
        subprocess.run(["mount", "-o", "remount,ro,bind", disk], check=True)
        attempt(ipyhlo.code_xla(f)(np.ones((5, 5))))
        """,
        before=mounted,
        TMPDIR=str(tmp_path),
    )
    assert kernel.communicate()[0] == "True True\nTrue None\n" * 3 + "True True\n"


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


def test_a_worker_takes_the_users_xla_flags_but_not_their_dumps_and_never_asks_for_tpu_metadata(monkeypatch, tmp_path):
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path} --xla_cpu_enable_fast_math=true --xla_dump_hlo_as_html")
    monkeypatch.delenv("TPU_SKIP_MDS_QUERY", raising=False)
    lane = client.Lane("ipyhlo.mlir.pass_manager", JAX_PLATFORMS="cpu")
    try:
        seen = [lane.call(Limits(True, 60), os.getenv, name) for name in ("XLA_FLAGS", "TPU_SKIP_MDS_QUERY")]
    finally:
        lane.kill()
    assert seen == ["--xla_cpu_enable_fast_math=true", "1"]


def test_loading_the_extension_does_not_import_jax():
    kernel = python(
        """
        import sys, IPython
        IPython.InteractiveShell.instance().run_line_magic("load_ext", "ipyhlo")
        print("jax" in sys.modules)
        """
    )
    assert kernel.communicate()[0] == "False\n"


def test_the_workers_start_without_jax():
    kernel = python(
        "import sys, ipyhlo.ir.graph.layout, ipyhlo.mlir.pattern_search, ipyhlo.mlir.reading.reading\n"
        "import ipyhlo.runtime.compiler; print('jax' in sys.modules)"
    )
    assert kernel.communicate()[0] == "False\n"


def test_a_pass_leaves_no_mlir_context_for_the_garbage_collector():
    kernel = python(
        """
        import gc
        from ipyhlo.steps.blob import Blob
        from ipyhlo.mlir.pipeline import Pass
        from ipyhlo.mlir import pass_manager as mlir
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
