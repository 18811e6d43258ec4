"""Benchmarks that need no browser. Each yields a name, a measurement, its baseline, and the target for their ratio."""

import contextlib
import difflib
import gc
import itertools
import math
import re
import signal
import statistics
import tempfile
import time
import tracemalloc
import unittest.mock
from pathlib import Path

import jax
import jax.numpy as jnp
import psutil
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from jaxlib import _hlo

import gpt2
import ipyhlo
from asking import Reader
from ipyhlo.ir.hlo import metadata
from ipyhlo.mlir import pass_manager, pattern_search
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps import snapshot
from ipyhlo.steps.result import results
from ipyhlo.worker import client
from ipyhlo.xla import kernels, pacer
from ipyhlo_widgets import protocol
from ipyhlo_widgets.answers import views
from programs import python

DIFFLIB_PATIENCE = 10  # times our own time; it can take hours on the larger model


def timed(function):
    forget()
    gc.collect()
    start = time.perf_counter()
    result = function()
    seconds = time.perf_counter() - start
    del result  # freeing an executable is no part of compiling it
    return seconds


def forget():
    results.clear()
    snapshot._listings.clear()
    metadata._frames.cache_clear()


def best(repeats, *functions):
    """Alternate the functions, so that a busy moment costs both alike, and take each one's best time."""
    rounds = [[timed(function) for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds)]


def in_one_go(lowered, passes):
    """The same passes in this process, printing nothing between them except to cross to Enzyme."""
    module = pass_manager.parse(lowered.as_text(debug_info=True))
    with module.context, pass_manager.ir.Location.unknown():
        for step in passes:
            if step.engine == "patterns":
                module, _ = enzyme_opt.Input(step, module).run(step)
                continue
            if step.name == "inline":
                pass_manager.inliner.inline_calls(module)
            pass_manager.PassManager.parse(f"builtin.module({step})").run(module.operation)
    return str(module)


def through_xla(run_of):
    """The seconds until the steps are listed, and until the compile has ended."""
    forget()
    gc.collect()
    start = time.perf_counter()
    run = run_of()
    run.steps("hlo")
    listed = time.perf_counter() - start
    run.text("hlo")
    return listed, time.perf_counter() - start


def compiling(layers):
    """Medians of alternating runs. Each has a function of its own, so that JAX's caches play no part."""

    def of_traces():
        ours, plain = (jax.jit(f).trace(*arguments) for f, arguments in map(gpt2.train_step, [layers] * 2))
        return *through_xla(lambda: ipyhlo.code_ir(ours)), timed(lambda: plain.lower().compile())

    def of_functions():
        (f, arguments), (g, _) = map(gpt2.train_step, [layers] * 2)
        ours = through_xla(lambda: ipyhlo.code_xla(f)(*arguments))[1]
        return ours, timed(lambda: jax.jit(g).lower(*arguments).compile())

    def medians(once, rounds):
        return map(statistics.median, zip(*(once() for _ in range(rounds))))

    listed, ended, plain = medians(of_traces, 41 if layers <= 12 else 5)
    whole, whole_plain = medians(of_functions, 7 if layers <= 12 else 1)
    yield "text() with all XLA steps / lower().compile()", ended, plain, 1.1 if layers <= 12 else 1.25
    yield "...with tracing on both sides", whole, whole_plain, None
    yield "...only until the steps are listed", listed, plain, None
    if layers > 12:
        with unittest.mock.patch.object(pacer, "_LEAST_BYTES", math.inf):
            yield "text() without the second compile", *list(medians(of_traces, 2))[1:], None


def to_the_first_pass(traced):
    """From a trace to the diff of XLA's first pass that changes anything, by the steps that a cell takes."""
    readers = []

    def opened():
        readers.append(reader := Reader(ipyhlo.code_ir(traced)))
        with views.compiling(reader.session, HLO):
            views.for_a_busy_kernel(reader.session, STABLEHLO)
            rows = reader.ask(protocol.GetView("hlo", {}, [], since=0)).rows
        row = next(row for row in rows if row.changed)
        docs = [protocol.GetDoc(name) for name in (row.before, row.after)]
        reader.ask(protocol.GetTexts(docs, [protocol.GetDiff(row.before, row.after)]))

    seconds = timed(opened)
    readers[0].view("hlo")
    return seconds


def streaming(layers):
    def once():
        ours, plain = (jax.jit(f).trace(*arguments) for f, arguments in map(gpt2.train_step, [layers] * 2))
        return to_the_first_pass(ours), timed(lambda: plain.lower().compile())

    ours, plain = map(statistics.median, zip(*(once() for _ in range(9 if layers <= 12 else 5))))
    yield f"GPT-2, {layers} layers: XLA's first pass, opened / lower().compile()", ours, plain, 0.2


def first_diffs(steps):
    """Nothing is parsed yet. The median step, by its ratio, and the worst."""
    parse, pairs = _hlo.hlo_module_from_text, []
    for step in steps:
        texts = step.before, step.after
        pairs.append(best(3, step.diff, lambda texts=texts: [parse(text) for text in texts]))
    pairs.sort(key=lambda pair: pair[0] / pair[1])
    yield "a first diff / XLA's parser on both texts, median step", *pairs[len(pairs) // 2], 1
    yield "...worst step", *pairs[-1], None


def returning_to_toggles(run):
    """In one explorer, and through new runs. Each toggle must compile the first time."""
    reader, toggles = Reader(run), [{"fastmath": "true"}, {"excluded_passes": "hlo:fusion"}, {"optimize": "cse"}]

    def compiles(ask):
        before = client.XLA.calls + client.MLIR.calls
        for toggle in [*toggles, {}]:
            ask(toggle)
        return client.XLA.calls + client.MLIR.calls - before

    first = compiles(lambda toggle: reader.view("hlo", **toggle))
    assert first > len(toggles)
    again = compiles(lambda toggle: reader.view("hlo", **toggle))
    again += compiles(lambda toggle: run.with_options(**toggle).text("hlo"))
    return "compiles on returning to toggles / the first time", again, first, 0


def masked(text):
    return [re.sub(r"%[\w.#-]+|, metadata=\{.*\}", "%", line) for line in text.splitlines()]


def with_difflib(pairs, most_seconds):
    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    with contextlib.suppress(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, most_seconds)
        for before, after in pairs:
            difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        signal.setitimer(signal.ITIMER_REAL, 0)


def diffing(name, steps, repeats):
    """Consecutive steps, from compressed text on our side, and from lines that are already masked on difflib's."""
    pairs = list(itertools.pairwise([masked(steps[0].before), *(masked(step.after) for step in steps)]))
    [ours] = best(repeats, lambda: [bool(step.diff()) for step in steps])
    limit = DIFFLIB_PATIENCE * ours
    [plain] = best(repeats, lambda: with_difflib(pairs, limit))
    return f"{name} / difflib{', cut short' * (plain >= limit)}", ours, plain, 0.25


def on_gpt2(layers):
    return ((f"GPT-2, {layers} layers: {name}", *figures) for name, *figures in measures_of_gpt2(layers))


def measures_of_gpt2(layers):
    repeats = 3 if layers <= 12 else 1
    gelu = jax.jit(lambda x: jax.nn.gelu(x, approximate=False))
    warm = ipyhlo.code_hlo(gelu)(jnp.ones(3))
    warm.steps("hlo")
    passes = warm._compilation.plan.listed
    in_one_go(gelu.lower(jnp.ones(3)), passes)

    def traced():
        function, arguments = gpt2.train_step(layers)
        return jax.jit(function).trace(*arguments)

    yield from compiling(layers)
    traces = [traced() for _ in range(2 * repeats + 1)]
    ours, plain = best(
        repeats,
        lambda: ipyhlo.code_ir(traces.pop(), optimize=True).steps(),
        lambda: in_one_go(traces.pop().lower(), passes),
    )
    yield "all StableHLO steps / lowering + pipeline", ours, plain, 2

    forget()
    run = ipyhlo.code_ir(traces.pop())
    gc.collect()
    tracemalloc.start()
    run.text("hlo")
    steps = run.steps("hlo")
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    raw = sum(blob.size for blob in {step._node.after.blob for step in steps})
    yield "memory for snapshots / their text (MB)", held / 1e6, raw / 1e6, 0.2

    changing = [step for step in steps if step.changed]
    yield diffing("diff of cse", run.with_options(optimize="cse").steps(), repeats)
    yield diffing("diff of algsimp", [next(s for s in changing if s.name == "algsimp")], repeats)
    yield from first_diffs(changing[:: 1 if layers <= 12 else 8])
    if layers <= 12:
        forget()
        yield returning_to_toggles(ipyhlo.code_ir(traced()))
        yield diffing("diffs of all XLA steps", changing, 1)


def reporting():
    """From a run whose XLA stage has been seen. Everything else, with the second compile for LLVM, is charged."""

    def once(folder):
        (f, arguments), (g, _) = gpt2.train_step(12), gpt2.train_step(12)
        run, plain = ipyhlo.code_xla(f)(*arguments), jax.jit(g).trace(*arguments)
        run.text()
        kernels._compiled.clear()
        return timed(lambda: run.save(folder / "report.html")), timed(lambda: plain.lower().compile())

    with tempfile.TemporaryDirectory() as folder:
        rounds = [once(Path(folder)) for _ in range(7)]
        yield "GPT-2, 12 layers: saving the report / lower().compile()", *map(statistics.median, zip(*rounds)), 3
        yield "GPT-2, 12 layers: the report / 5 (MB)", Path(folder, "report.html").stat().st_size / 1e6, 5, 1


def starting():
    """From outside, until the text is printed."""
    head = "import jax, jax.numpy as jnp\nf = lambda x: jnp.sin(x) / 3 + 1\nx = jnp.ones(4)\n"
    scripts = (
        f"import ipyhlo\n{head}print(len(ipyhlo.code_xla(f)(x).text()), flush=True)",
        f"{head}print(len(jax.jit(f).lower(x).compile().as_text()), flush=True)",
    )

    def seconds(script):
        start = time.perf_counter()
        with python(script) as process:
            assert int(process.stdout.readline())
            return time.perf_counter() - start

    rounds = [[seconds(script) for script in scripts] for _ in range(11)]
    yield "a new process to its first code_xla / plain JAX", *map(statistics.median, zip(*rounds)), 1.5


def on_small_programs():
    def twenty_ops(x, y):
        a = jnp.sin(x.T.T) * 1.0 + 0.0
        return jnp.concatenate([a[:1], a[1:]]) / 2.0 + jnp.exp(-(-y).reshape(12).reshape(3, 4)).T.T

    run = ipyhlo.code_hlo(twenty_ops)(jnp.ones((3, 4)), jnp.ones((3, 4)))
    for listed, step in zip(run._compilation.plan.listed, run.steps()):
        if listed.engine == "patterns":
            _, runs = client.MLIR.call(run._compilation.options.limits, pattern_search.find, listed, step._node.before)
            yield "rewrites() on 20 ops: runs of the pass / one", runs, 1, 200

    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext ipyhlo\nimport jax.numpy as jnp")

    def memory_after(cells):
        for at in cells:
            with capture_output():
                shell.run_cell(f"%%code_xla -o run optimize=true\njnp.sinh(jnp.ones(8)) / {at}").raise_error()
            shell.user_ns["run"].with_options(legalize_chlo_to_stablehlo=True).steps()
        gc.collect()
        return sum(p.memory_info().rss for p in (psutil.Process(), *psutil.Process().children())) / 1e6

    forget()
    start = memory_after(range(2, 22))
    yield "kernel + workers after 100 more cells and toggles / before (MB)", memory_after(range(22, 122)), start, 1.1
