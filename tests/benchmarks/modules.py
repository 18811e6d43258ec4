"""What the paths of modules cost, and what summing by them costs, on GPT-2 written in Flax NNX."""

import gc
import itertools
import statistics
import time

import jax
from in_kernel import timed

import gpt2
import ipyhlo
from ipyhlo.programs.tracing.traced import with_module_paths


def measure(layers):
    name, rounds = f"GPT-2 in NNX, {layers} layers", 14 if layers <= 12 else 4

    def traced_and_compiled(trace):
        step, arguments = gpt2.in_nnx(layers)
        gc.collect()  # or one side would pay for the garbage of the other
        start = time.perf_counter()
        traced = trace(lambda: jax.jit(step).trace(*arguments))
        tracing = time.perf_counter() - start
        lowering = timed(traced.lower)
        return tracing, tracing + lowering + timed(traced.lower().compile)

    if layers <= 12:
        traced_and_compiled(lambda trace: trace())  # which warms JAX's own small jits

    def pair(order):
        """Each side goes first in turn."""
        first, second = map(traced_and_compiled, [with_module_paths, lambda trace: trace()][::order])
        return itertools.chain(*[first, second][::order])

    pairs = [pair(order) for order in (1, -1) * (rounds // 2)]
    tracing, whole, plain_tracing, plain = map(statistics.median, zip(*pairs))
    yield f"{name}: tracing and compiling with paths / without", whole, plain, 1.05
    yield "...what they add to tracing alone / the same baseline", tracing - plain_tracing, plain, 0.05

    step, arguments = gpt2.in_nnx(layers)
    run = ipyhlo.code_xla(jax.jit(step))(*arguments)
    run.text()
    for question in (run.profile, run.memory):
        first = timed(lambda question=question: question().by("module"))
        found = question()
        slowest = max(
            timed(lambda way=way, found=found: found.by(way)) for way in ("module", "function", "phase", "line")
        )
        yield f"...{question.__name__}(): the slowest by() / lower().compile()", slowest, plain - plain_tracing, 0.1
        yield "...by module, with the question itself and nothing parsed", first, plain - plain_tracing, None
