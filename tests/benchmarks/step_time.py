"""The model of step time, held against measurements. This prints the table of docs/internals/estimates.md.

    PYTHONPATH=tests python tests/benchmarks/step_time.py FOLDER [part ...]

FOLDER has other projects' measurements, which that page names.
"""

import collections
import csv
import dataclasses
import functools
import lzma
import random
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType
from scipy.optimize import least_squares

import ipyhlo
import llama
import varied
from ipyhlo.analysis.step_time import cpu_rates, gpu
from ipyhlo.ir.hlo import hlo_types
from ipyhlo.ir.hlo.cost_analysis import Work
from ipyhlo.ir.hlo.products import Units
from ipyhlo.targets import TARGETS

LLAMA_7B = llama.Config(32, 4096, 32, 32, 11008, 32_000, 4096, flash=True, remat="dots_with_no_batch_dims_saveable")
# GPT-3's shapes. A gated layer of two thirds the width has the weights and FLOPs of GPT's plain one.
GPT_5B = dataclasses.replace(LLAMA_7B, layers=24, vocab=50_432, length=2048)
GPT_175B = llama.Config(96, 12288, 96, 96, 32768, 50_432, 2048, flash=True, remat="nothing_saveable")
# From the pages on MaxText and Pax in NVIDIA's JAX-Toolbox: the card, their number, sequences on each, and seconds.
PUBLISHED = [
    ("Llama 2 7B, MaxText", LLAMA_7B, "h100", 8, 2, 0.721),
    ("Llama 2 7B, Pax", LLAMA_7B, "h100", 16, 2, 32 / 53.69),
    ("GPT 5B", GPT_5B, "h100", 256, 8, 2048 / 1657.24),
    ("GPT 5B", GPT_5B, "a100", 256, 8, 2048 / 718.19),
    ("GPT 175B", GPT_175B, "h100", 256, 6, 1536 / 51.00),
    ("GPT 175B", GPT_175B, "a100", 256, 6, 1536 / 20.44),
]
AS_PUBLISHED = {"xla_gpu_enable_latency_hiding_scheduler": True, "xla_disable_hlo_passes": "rematerialization"}
DTYPES = {"bf16": "bfloat16", "f32": "float32", "f8e4m3fn": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}


def is_within(ratio, times):
    return 1 / times <= ratio <= times


def a100_step(folder):
    with tempfile.TemporaryDirectory() as copy:
        file = Path(copy, "a100_gpt_step.hlo")
        file.write_bytes(lzma.decompress((folder / "a100_gpt_step.hlo.xz").read_bytes()))
        shutil.copy(folder / "a100_gpt_step.gpu_target_config.pbtxt", copy)
        found = ipyhlo.code_ir(file).estimate()
    ours, measured = {op.name: op.seconds for op in found.ops}, collections.Counter()
    for row in csv.DictReader((folder / "a100_gpt_step.times.csv").read_text().splitlines()):
        measured[row["instruction"]] += int(row["duration_ns"]) / 1e9
    near = sum(seconds for name, seconds in measured.items() if is_within(ours.get(name, 0) / seconds, 1.5))
    print(f"a100_gpt_step: {found.seconds / 0.1275:.2f}; {near / measured.total():.1%} of its time within 1.5 times")


def published(_):
    for name, config, card, count, batch, seconds in PUBLISHED:
        step, arguments = llama.training(config, AbstractMesh((count,), ("fsdp",), (AxisType.Auto,)), batch)
        found = ipyhlo.code_xla(step, target=card, **AS_PUBLISHED)(*arguments).estimate()
        exposed = f"{found.exposed_seconds:.3f} of {found.communication_seconds:.3f} s of collectives exposed"
        print(
            f"{name} on {count} {card}: {found.seconds:.3f} / {seconds:.3f} = {found.seconds / seconds:.2f}; {exposed}"
        )


def _product(row):
    batch, m, n, k = (int(row[name]) for name in ("batch", "m", "n", "k"))
    dtype, result = row["types"].partition("x")[0], row["types"].partition("->")[2]
    flops, written = 2 * batch * m * n * k, batch * m * n * hlo_types.bits(result) / 8
    moved = written + batch * (m + n) * k * hlo_types.bits(dtype) / 8
    work = Work(flops, moved, matrix_flops=flops, written_bytes=written, units=Units("float", hlo_types.bits(dtype)))
    return work, TARGETS[row["card"]].device.peaks, flops / float(row["flops_per_second"])


def products(folder):
    """It fits on half of the shapes, for the most within 1.3 times, and reports on the others."""
    rows = list(csv.DictReader((folder / "matmul_rates.csv").read_text().splitlines()))
    shape = lambda row: tuple(int(row[name]) for name in ("batch", "m", "n", "k"))  # noqa: E731
    shapes = sorted(set(map(shape, rows)))
    chosen = set(random.Random(0).sample(shapes, len(shapes) // 2))
    fitted = [_product(row) for row in rows if shape(row) in chosen]

    def errors(factors):
        fit = gpu.Fit(*factors * gpu.FITTED)
        return [np.log(gpu.seconds(work, peaks, fit) / seconds) ** 2 for work, peaks, seconds in fitted]

    print(
        "The fit:",
        gpu.Fit(*(least_squares(errors, np.ones(4), loss="arctan", f_scale=np.log(1.3) ** 2).x * gpu.FITTED).tolist()),
    )
    groups = collections.defaultdict(list)
    for row in (row for row in rows if shape(row) not in chosen):
        work, peaks, seconds = _product(row)
        for group in ("all", f"{row['card']} at {work.units.bits} bits"):
            groups[group].append(is_within(gpu.seconds(work, peaks) / seconds, 1.3))
    print("Left out, within 1.3 times:", ", ".join(f"{name} {np.mean(hits):.1%}" for name, hits in groups.items()))
    _compiled(random.Random(0).sample([row for row in rows if shape(row) not in chosen], 1_000))


def _compiled(rows):
    """The same through XLA, which may split a product or transpose an operand."""

    def make(at):
        row = rows[at]
        batch, m, n, k = (int(row[name]) for name in ("batch", "m", "n", "k"))
        first, second, result = (DTYPES[name] for name in re.split("x|->", row["types"]))
        product = functools.partial(jnp.matmul, preferred_element_type=result)
        operands = jax.ShapeDtypeStruct((batch, m, k), first), jax.ShapeDtypeStruct((batch, k, n), second)
        return ipyhlo.code_xla(product, target=row["card"])(*operands)

    table = ipyhlo.sweep(make, at=range(len(rows)))
    hits = [is_within(ours.seconds / _product(row)[2], 1.3) for ours, row in zip(table, rows)]
    print(f"Compiled and estimated, {len(rows)} of those: {np.mean(hits):.1%}")


def on_this_cpu(_):
    """Against plain jax.jit, by the median of each of five rounds' quickest call."""
    runs, calls = {}, {}
    for name, (function, arguments) in varied.programs().items():
        runs[name], calls[name] = (
            ipyhlo.code_xla(function)(*arguments),
            functools.partial(jax.jit(function), *arguments),
        )
        runs[name].execute()
    start = time.perf_counter()
    cpu_rates.of_this_machine()
    print(f"Measuring this CPU takes {time.perf_counter() - start:.2f} s")

    def seconds(call):
        start = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - start

    rounds = [{name: min(seconds(call) for _ in range(3)) for name, call in calls.items()} for _ in range(5)]
    ratios = {
        name: run.estimate().seconds / statistics.median(each[name] for each in rounds) for name, run in runs.items()
    }
    print(", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items()))
    print(f"{sum(is_within(ratio, 1.5) for ratio in ratios.values())} of {len(ratios)} within 1.5 times")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (a100_step, products, on_this_cpu, published)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
