"""Speculative execution: a second compile of a very large program, with no dumps of passes, on another core.

XLA prints its dumps on its one compiling thread, so the compile that gives the steps falls behind a plain one. By the
time that it has run its last pass, the pacer has generated the code, and the first compile need not do that again.
"""

from __future__ import annotations

import os
from concurrent.futures import Future

import psutil

from ipyhlo import activity
from ipyhlo.errors import Cancelled
from ipyhlo.options.limits import Limits
from ipyhlo.runtime import compiler
from ipyhlo.runtime.job import Job
from ipyhlo.worker import scratch
from ipyhlo.xla import jobs

_LEAST_BYTES = 2_000_000  # of MLIR, weights aside; with less, code generation is too short for this to pay
_MEMORY_PER_BYTE = 1_000  # what must be free; the two workers take about half of that


class Overtaken(Exception):
    """The pacer has finished, and the dumps are all in."""


def is_worthwhile(job: Job, limits: Limits) -> bool:
    if job.module.size < _LEAST_BYTES or not limits.isolate or not activity.watcher().is_asked:
        return False
    code = job.module.skeleton
    is_repeatable = b"CustomSPMDPartitioning" not in code  # that would call the user's Python twice
    needed = _MEMORY_PER_BYTE * len(code) + 20 * job.module.size
    has_room = (os.cpu_count() or 1) > 1 and psutil.virtual_memory().available > needed
    return len(code) >= _LEAST_BYTES and is_repeatable and has_room


class Pacer(activity.Watcher):
    """The second compile, which begins at once. If it fails, or gives its worker up, the first one goes on alone."""

    def __init__(self, job: Job, limits: Limits) -> None:
        super().__init__(lambda _: None)
        self._lane = jobs.lane(job.target)
        self.compiled: compiler.Compiled | None = None

        def work() -> compiler.Compiled:
            with scratch.dump_space() as folder:  # for the buffer assignment
                return jobs.call(job, limits, compiler.compile_and_dump, str(folder), "", True)

        activity.start(work, self, self._end)

    def _end(self, outcome: Future[compiler.Compiled]) -> None:
        self.compiled = None if outcome.exception() else outcome.result()

    def check(self, message: str = "") -> None:
        if self._lane.is_crowded:
            raise Cancelled("Another compile needs the worker.")
        super().check(message)
