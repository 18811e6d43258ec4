"""A capture records what JAX itself says that it compiled, and changes nothing."""

import contextlib
import gc
import re
import runpy
import threading
import traceback
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src import compiler, monitoring

import ipyhlo
from ipyhlo.capturing import callers, ledger
from ipyhlo.worker import client
from programs import CASES, assert_same, needs_cuda, python, ramp, sharded

X = ramp(4)


def jitted(compiles):
    return [each for each in compiles if not each.is_eager]


def instructions(text):
    return re.findall(r"^ +(?:ROOT )?%.*?(?=, metadata=|$)", text, re.MULTILINE)


def unknown_call(x):
    return jax.ffi.ffi_call("nobody_registered_this", jax.typeof(x))(x)


@contextlib.contextmanager
def jaxs_own_count():
    seen = []

    def listen(event, seconds, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            seen.append((fun_name, seconds))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def test_it_has_the_compiles_that_jax_counts_with_their_lines_and_times():
    @jax.jit
    def double(x):
        return 2 * x

    with jaxs_own_count() as seen, ipyhlo.capture() as compiles:
        first = double(X)
        double(X)
        jnp.cumsum(np.ones(37))
    assert_same(first, 2 * X)
    assert [f"jit({each.name})" for each in compiles] == [name for name, _ in seen] and len(compiles) >= 2
    assert all(0 < each.seconds <= seconds for each, (_, seconds) in zip(compiles, seen))
    record = compiles["double"]
    assert (record.source.file, record.source.text, record.reason) == (__file__, "first = double(X)", "")
    assert record is compiles[0] and record.trace_seconds > 0 and not record.is_cache_hit and not record.failure
    assert jitted(compiles) == [record] and re.search(r"eager ops \(\d+ compile", repr(compiles))


def test_only_jaxs_own_single_ops_count_as_eager():
    array = np.ones((3, 19), np.float32)
    exported = jax.export.export(jax.jit(jnp.sin))(array)
    with ipyhlo.capture() as eager:
        jnp.tanh(array)[1:, ::2].sum() + jnp.einsum("ij,kj", array, array) + jax.nn.relu(array).max()
        jnp.add.reduce(array), jax.random.uniform(jax.random.key(0), (19,))
    with ipyhlo.capture() as programs:
        for function in (jnp.tanh, jnp.sum, jax.nn.softmax, jax.vmap(jnp.tanh), exported.call):
            jax.jit(function)(array)
        jax.lax.scan(lambda carry, row: (carry + row, None), array[0], array)
    assert len(eager) > 5 and jitted(eager) == [] and jitted(programs) == list(programs) and len(programs) == 6


def test_the_run_is_the_module_that_ran_with_its_options_and_nothing_compiles_until_it_is_asked(monkeypatch):
    def step(w, batch):
        return w - jnp.tanh(batch["x"] @ w).sum() / 3

    options = {"xla_disable_hlo_passes": "algsimp"}
    function = jax.jit(step, donate_argnums=0, compiler_options=options)
    arguments = sharded(ramp(8, 8), None, "y"), {"x": sharded(ramp(4, 8), "x"), "unused": X}
    lowered = function.lower(*arguments)
    with monkeypatch.context() as patch, ipyhlo.capture() as compiles:
        patch.setattr(client.Lane, "call", None)  # no worker is asked for anything
        function(*arguments)
        assert "step" in repr(compiles)
    run, compiled = compiles["step"].run, lowered.compile()
    assert instructions(run.text()) == instructions(compiled.as_text()) and " divide(" in run.text()
    assert run.cost.temporary_bytes == compiled.memory_analysis().temp_size_in_bytes
    assert "argument batch['x']" in {buffer.role for buffer in run.memory().buffers}
    assert run.collectives[0].source.text.startswith("return w - jnp.tanh")
    assert run.with_options(donated_args="none").cost.aliased_bytes == 0 < run.cost.aliased_bytes


def test_options_given_to_compile_are_kept_and_a_run_takes_arrays_to_execute():
    with ipyhlo.capture() as compiles:
        jax.jit(lambda x: x / 3).lower(X).compile({"xla_disable_hlo_passes": "algsimp"})
    [record] = compiles
    assert " divide(" in record.run.text()
    with pytest.raises(ipyhlo.CompileError, match="max_ops"):
        ipyhlo.code_ir(record, max_ops=1)
    assert_same(record.run.execute(X), np.asarray(X) / np.float32(3))
    with pytest.raises(ipyhlo.CompileError, match="x is abstract"):
        record.run.execute()


@needs_cuda
def test_a_module_that_was_lowered_for_the_cpu_is_not_passed_off_as_a_gpus():
    with ipyhlo.capture() as compiles:
        jax.jit(lambda x: x / 3)(X)
    with pytest.raises(ipyhlo.OptionError, match=r"lowered for cpu.*code_xla"):
        compiles[0].run.with_options(target="h100")


def test_a_captured_run_has_the_findings_of_the_traced_one():
    with ipyhlo.capture() as compiles:
        runpy.run_path(str(CASES / "donation_unusable.py"))
    [finding] = jitted(compiles)[-1].run.findings
    assert finding.kind == "unused_donation" and finding.source.label == "donation_unusable.py"


def test_a_failed_compile_raises_as_usual_and_is_kept():
    def failing():
        with pytest.raises(jax.errors.JaxRuntimeError) as caught:
            jax.jit(unknown_call)(X)
        return str(caught.value), [frame.filename for frame in traceback.extract_tb(caught.tb)]

    usual = failing()
    with ipyhlo.capture() as compiles:
        assert failing() == failing() == usual
    first, second = compiles
    assert "nobody_registered_this" in first.failure.message and "nobody_registered_this" in first.run.failure.message
    assert "earlier compile failed" in second.reason and "2 failed" in repr(compiles)


def test_a_fault_of_ours_does_not_reach_the_users_code(monkeypatch):
    monkeypatch.setattr(callers, "behind", None)
    with ipyhlo.capture() as compiles:
        assert_same(jax.jit(lambda x: -x)(X), -np.asarray(X))
    with pytest.raises(ipyhlo.CompileError, match="could not read this compile"):
        _ = compiles[0].run


def test_it_nests_and_unhooks_on_any_exit_in_any_order():
    def hooks():
        return (
            compiler.compile_or_get_cached,
            monitoring.get_event_listeners(),
            monitoring.get_event_duration_listeners(),
        )

    usual, function = hooks(), jax.jit(lambda x: x + 1)
    with pytest.raises(KeyboardInterrupt), ipyhlo.capture() as outer:
        function(np.ones(1))
        with ipyhlo.capture() as inner:
            function(np.ones(2))
        function(np.ones(3))
        raise KeyboardInterrupt
    function(np.ones(4))
    assert (len(outer), len(inner)) == (3, 1) and "shape" in outer[1].reason
    assert inner[0].reason == f"It was already compiled before this block. {outer[1].reason}"
    assert hooks() == usual
    first, second = ipyhlo.capture().__enter__(), ipyhlo.capture().__enter__()
    first.__exit__()
    function(np.ones(5))
    second.__exit__()
    assert (len(first), len(second)) == (0, 1) and hooks() == usual


def test_every_thread_is_recorded():
    def work(size):
        jax.jit(lambda x: x * size)(np.ones(size))

    with ipyhlo.capture() as compiles:
        threads = [threading.Thread(target=work, args=(size,)) for size in range(1, 7)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(repr(each.run) for each in compiles) == [f"<Run of <lambda>(x: f32[{n}])>" for n in range(1, 7)]
    assert {each.source.text for each in compiles} == {"jax.jit(lambda x: x * size)(np.ones(size))"}


def test_it_keeps_no_array_or_static_value_alive_even_if_the_compile_fails():
    class Holder:
        def __init__(self):
            self.array = jnp.ones(5)

    def work():
        argument, closed_over, static = jnp.ones(400), jnp.sqrt(jnp.arange(200_000.0)), Holder()
        jax.jit(lambda x, holder: x.sum() + closed_over, static_argnums=1)(argument, static)
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.jit(unknown_call)(argument)
        return list(map(weakref.ref, (argument, closed_over, static, static.array)))

    with ipyhlo.capture() as compiles:
        held = work()
        jax.clear_caches()  # which hold static values
        gc.collect()
        assert [each() for each in held] == [None] * 4
    [finding] = jitted(compiles)[0].run.findings
    assert finding.kind == "captured_constant" and "f32[200000]" in finding.message
    assert "x.sum() + closed_over" in finding.source.text


def test_a_constant_that_only_a_library_call_reads_still_has_its_line():
    table = np.random.default_rng(0).random((500, 500), np.float32)
    with ipyhlo.capture() as compiles:
        jax.jit(lambda x: table @ x)(np.ones(500))
    assert ["table @ x" in finding.source.text for finding in compiles[0].run.findings] == [True]


def test_past_its_limits_it_lets_modules_go_and_then_only_counts(monkeypatch):
    monkeypatch.setattr(ledger, "MOST_BYTES", 12_000)
    monkeypatch.setattr(ledger, "MOST_COMPILES", 12)
    growing = jax.jit(lambda x: x + 1)
    with ipyhlo.capture() as compiles:
        jax.jit(lambda x: -x)(X)
        for size in range(1, 14):
            growing(np.ones(size))
    held = [each.number for each in compiles if each.has_run]
    assert len(compiles) == 12 > len(held) and {0, 1, 11} <= set(held) and "2 more took" in compiles.summary
    assert sum(map(ledger._weight, compiles._ledger.capture.compiles)) <= 12_000
    assert all("shape" in each.reason for each in compiles[2:])
    with pytest.raises(ipyhlo.CompileError, match="let go"):
        _ = compiles[2].run


def test_the_function_that_loses_most_time_is_first_and_names_stay_text():
    def once(x):
        return jnp.linalg.inv(jnp.outer(x, x))

    def again(x):
        return x + 1

    again.__name__ = "<b>again"
    with ipyhlo.capture() as compiles:
        jax.jit(once)(X)
        for size in (1, 2, 3):
            jax.jit(again)(np.ones(size))
    assert re.search(r"<b>again \(3 compiles, .* lost to 2 recompiles\)", repr(compiles).splitlines()[1])
    html = compiles._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;again" in html and "<b>again" not in html
    with pytest.raises(KeyError, match="Did you mean 'once'"):
        compiles["onse"]


def test_a_hit_in_the_persistent_cache_is_listed_as_one_and_jax_may_be_imported_late(tmp_path):
    script = f"""
        import os, sys, ipyhlo
        with ipyhlo.capture() as compiles:
            assert "jax" not in sys.modules
            os.environ.update(JAX_COMPILATION_CACHE_DIR={str(tmp_path)!r})
            os.environ.update(JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
            import jax
            for _ in range(2):
                jax.jit(lambda x: x * 2)(1.0)
        print([each.is_cache_hit for each in compiles], "1 from the persistent cache" in repr(compiles))
    """
    assert python(script).communicate()[0] == "[False, True] True\n"
