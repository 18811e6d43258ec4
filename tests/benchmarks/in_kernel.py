"""Benchmarks that need no browser. Each yields a name, a measurement, its baseline, and the target for their ratio."""

import difflib
import gc
import re
import time
import tracemalloc

import jax
import jax.numpy as jnp
import psutil
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import gpt2
import ipyhlo
from ipyhlo.ir import snapshot
from ipyhlo.stages.result import results
from ipyhlo.worker import client, enzyme, mlir, rewrites


def timed(function):
    gc.collect()
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def forget():
    results.clear()
    snapshot._listings.clear()


def best(repeats, *functions):
    """Alternate the functions, so that a busy moment costs both alike, and take each one's best time."""
    rounds = [[(forget(), timed(function)[0])[1] for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds)]


def in_one_go(lowered, passes):
    """The same passes in this process, printing nothing between them except to cross to Enzyme."""
    module = mlir.parse(lowered.as_text(debug_info=True))
    with module.context, mlir.ir.Location.unknown():
        for step in passes:
            if step.engine == "patterns":
                module, _ = enzyme.Input(module).run(step)
                continue
            if step.name == "inline":
                mlir.inliner.inline_calls(module)
            mlir.PassManager.parse(f"builtin.module({step})").run(module.operation)
    return str(module)


def masked(text):
    return [re.sub(r"%[\w.#-]+|, metadata=\{.*\}", "%", line) for line in text.splitlines()]


def on_gpt2(layers):
    label, repeats = f"GPT-2, {layers} layers:", 3 if layers <= 12 else 1
    warm = ipyhlo.code_hlo(lambda x: jax.nn.gelu(x, approximate=False))(jnp.ones(3))
    warm.steps("hlo")
    passes = warm._compilation.plan.listed
    in_one_go(jax.jit(jnp.sin).lower(1.0), passes)

    def traced():
        function, arguments = gpt2.train_step(layers)
        return jax.jit(function).trace(*arguments)

    # Both sides start from a fresh trace, and neither is charged for it.
    traces = [traced() for _ in range(4 * repeats + 1)]
    ours, plain = best(
        repeats, lambda: ipyhlo.code_ir(traces.pop()).steps("hlo"), lambda: traces.pop().lower().compile()
    )
    yield f"{label} all XLA steps / lower().compile()", ours, plain, 1.4
    ours, plain = best(
        repeats,
        lambda: ipyhlo.code_ir(traces.pop(), optimize=True).steps(),
        lambda: in_one_go(traces.pop().lower(), passes),
    )
    yield f"{label} all StableHLO steps / lowering + pipeline", ours, plain, 2

    forget()
    run = ipyhlo.code_ir(traces.pop())
    gc.collect()
    tracemalloc.start()
    steps = run.steps("hlo")
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    raw = sum(blob.size for blob in {step._after.blob for step in steps})
    yield f"{label} memory for snapshots / their text (MB)", held / 1e6, raw / 1e6, 0.2

    calls = client.XLA.calls
    run.with_options(debug=True).with_options(debug=False).steps("hlo")
    yield f"{label} compiles on returning to a toggle / one", client.XLA.calls - calls, 1, 0

    diffs = {"cse": run.with_options(optimize="cse").steps()[0]}
    if layers <= 12:  # difflib is quadratic or worse, and too slow for the larger model's HLO
        diffs["algsimp"] = next(step for step in steps if step.name == "algsimp" and step.changed)
    for name, step in diffs.items():
        a, b = masked(step.before), masked(step.after)
        ours, plain = best(
            repeats, step.diff, lambda a=a, b=b: difflib.SequenceMatcher(None, a, b, False).get_opcodes()
        )
        yield f"{label} diff of {name}, with parsing / difflib", ours, plain, 0.25


def on_small_programs():
    def twenty_ops(x, y):
        a = jnp.sin(x.T.T) * 1.0 + 0.0
        return jnp.concatenate([a[:1], a[1:]]) / 2.0 + jnp.exp(-(-y).reshape(12).reshape(3, 4)).T.T

    run = ipyhlo.code_hlo(twenty_ops)(jnp.ones((3, 4)), jnp.ones((3, 4)))
    for listed, step in zip(run._compilation.plan.listed, run.steps()):
        if listed.engine == "patterns":
            _, runs = client.MLIR.call(run._compilation.options, rewrites.find, listed, step._before)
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
