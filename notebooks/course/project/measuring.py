"""Run a version of the script from cold, under a profiled capture."""

import functools
import time
from dataclasses import dataclass
from typing import Any

import jax

import ipyhlo
from course.project import job, script

SEED = 1  # not that of the data which the student has, so a result that was stored beforehand is wrong


@dataclass(frozen=True, repr=False)
class Measurement:
    """One whole training.

    `params`: what it returned.
    `programs`: its profiled capture, with a record for each compile.
    `seconds`: its time, with the compiles.
    `flops`: those of all calls of all programs; None if one has a loop of unknown length.
    `peak_bytes`: that of the program which needs most.
    """

    params: Any
    programs: Any
    seconds: float
    flops: float | None
    peak_bytes: int


def measure(train: job.Train) -> Measurement:
    """This empties JAX's caches first, so that a second try compiles as much as the first."""
    params, documents = job.initial_params(SEED), job.documents(SEED)
    jax.clear_caches()
    with ipyhlo.capture(profile=True) as programs:
        start = time.perf_counter()
        trained = jax.block_until_ready(train(params, documents))
        seconds = time.perf_counter() - start
    ran = [each for each in programs if each.calls]
    counted = [each.calls * per_call for each in ran if (per_call := each.run.cost.total_flops) is not None]
    flops = sum(counted) if len(counted) == len(ran) else None
    peak_bytes = max((each.run.memory().peak_bytes for each in ran), default=0)
    return Measurement(trained, programs, seconds, flops, peak_bytes)


@functools.cache
def original() -> Measurement:
    """The script to beat, measured once in each process."""
    return measure(script.train)
