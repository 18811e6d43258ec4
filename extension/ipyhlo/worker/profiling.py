"""Run a compiled program under JAX's profiler, in the worker, and share the time out among its ops."""

from __future__ import annotations

import collections
import itertools
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil

from ipyhlo import activity
from ipyhlo.jax_private import runtime
from ipyhlo.worker import main, running
from ipyhlo.worker.job import Job

_MOST_TRACES = 5
_ENOUGH_SECONDS = 3.0  # once the traces have taken this long, no more are made
_LEEWAY = 1.25  # two runs of one program do not take quite the same memory
_MOST_KEPT_EVENTS = 200_000
TOO_LARGE = "\x1eipyhlo: the trace is too large"  # on this line the kernel ends the worker, which frees the memory
_NEW_TASK = "ThreadpoolListener::StartRegion"


class Event(NamedTuple):
    """One run of an op, in nanoseconds."""

    start: float
    end: float
    instruction: str


@dataclass(frozen=True)
class Traced:
    """Of the run that took the median time, on the first device."""

    seconds: float  # from the start of the first op to the end of the last
    call_seconds: float  # of a whole call, with no profiler
    ops: dict[str, tuple[float, int]]  # each instruction's seconds and runs
    events: list[Event]  # the first of them
    traces: int


def trace(job: Job, arguments: list[np.ndarray], holders: frozenset[str], most_bytes: int | None) -> Traced | None:
    """`holders` are the loops, branches and calls. If a trace would take over `most_bytes`, there is none."""
    activity.report("Profiling: compiling")
    loaded = running.loaded_for(job)
    main.start_running()
    arrays: list[Any] = []
    plain: list[float] = []
    traces: list[tuple[float, Any]] = []
    runner = _Runner(loaded, most_bytes)
    with jax.enable_x64(True):
        for message in ("warming up", "a run without the profiler"):
            activity.report(f"Profiling: {message}")
            arrays = runtime.placed(loaded, arguments, arrays)
            plain.append(runner.run(arrays))
        deadline = time.monotonic() + _ENOUGH_SECONDS
        while len(traces) < _MOST_TRACES and (not traces or time.monotonic() < deadline):
            activity.report(f"Profiling: run {len(traces) + 1}")
            arrays = runtime.placed(loaded, arguments, arrays)
            if not (traced := runner.trace(arrays)):
                break
            traces.append(traced)
    if not traces:
        return None
    activity.report("Profiling: reading the trace")
    took, data = sorted(traces, key=lambda each: each[0])[(len(traces) - 1) // 2]
    events = list(_joined(sorted(_events(data, holders)), holders))
    span = max(event.end for event in events) - events[0].start if events else 0.0
    counts = collections.Counter(event.instruction for event in events)
    ops = {name: (spent / 1e9, counts[name]) for name, spent in shared_out(events, holders).items()}
    return Traced(span / 1e9, min(*plain, took), ops, events[:_MOST_KEPT_EVENTS], len(traces))


class _Runner:
    """The profiler keeps every event, so a long loop of tiny ops could fill the machine. This stops it in time."""

    def __init__(self, loaded: runtime.Loaded, most_bytes: int | None) -> None:
        self._loaded, self._most_bytes = loaded, most_bytes
        self._session: Any = None
        self._usual_size: int | None = None  # of this process, in a run with no profiler
        self._largest_size = 0

    def run(self, arrays: list[Any]) -> float:
        if self._most_bytes is None:
            return runtime.run_placed(self._loaded, arrays)[1]
        with ThreadPoolExecutor(1) as beside:
            run = beside.submit(runtime.run_placed, self._loaded, arrays)
            while True:
                self._largest_size = max(self._largest_size, psutil.Process().memory_info().rss)
                if self._usual_size and self._largest_size > _LEEWAY * self._usual_size + self._most_bytes:
                    self._give_up()
                if wait([run], activity.POLL_SECONDS).done:
                    return run.result()[1]

    def trace(self, arrays: list[Any]) -> tuple[float, Any] | None:
        self._usual_size, self._session = self._usual_size or self._largest_size, runtime.profiler_session()
        try:
            took = self.run(arrays)
        finally:
            data = self._stop()
        self._most_bytes = None  # the next trace will be no larger
        return None if data is None else (took, data)

    def _give_up(self) -> None:
        if main.is_worker() and self._session:
            os.write(2, f"\n{TOO_LARGE}\n".encode())
        self._stop()

    def _stop(self) -> Any:
        session, self._session = self._session, None
        return session.stop_and_get_profile_data() if session else None


def _events(data: Any, holders: frozenset[str]) -> list[Event]:
    """On CPU, an op that hands its work to other threads returns at once, and a mark says when that was done.

    The thread that finishes it first runs the ops that waited for it, and sets the mark only after them.
    """
    planes = [plane for plane in data.planes if plane.name.startswith("/device:")][:1] or data.planes
    begun: dict[object, Event] = {}
    marks: dict[object, tuple[float, float | None]] = {}  # when, and when the first op of that task began
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # jaxlib's, about its own type
        for line in (line for plane in planes for line in plane.lines):
            first = None
            for event in line.events:
                if event.name == _NEW_TASK:
                    first = None
                    continue
                stats, end = dict(event.stats), event.start_ns + event.duration_ns
                if "hlo_op" in stats:
                    first = event.start_ns if first is None else first
                    if not stats.get("device_ordinal"):
                        begun[stats.get("_p", object())] = Event(event.start_ns, end, f"%{stats['hlo_op']}")
                elif event.name.startswith("end: "):
                    marks[stats.get("_c")] = end, first

    def whole(event: Event, marked: float, first: float | None) -> Event:
        if first is not None and first > event.start and event.instruction not in holders:
            marked = first
        return event._replace(end=max(event.end, marked))

    return [whole(event, *marks[key]) if key in marks else event for key, event in begun.items()]


def _joined(events: list[Event], holders: frozenset[str]) -> Iterator[Event]:
    """The runtime may do an op in steps, as when it copies an array to sort it. A loop has its counter between."""
    for instruction, steps in itertools.groupby(events, lambda event: event.instruction):
        first, *rest = steps
        yield from (first, *rest) if instruction in holders or not rest else [first._replace(end=rest[-1].end)]


def shared_out(events: Iterable[Event], holders: frozenset[str]) -> dict[str, float]:
    """Each moment counts once. Ops that run at the same time share it, and a holder gets it only while none runs."""
    spent: dict[str, float] = {}
    edges = []
    for number, (start, end, instruction) in enumerate(events):
        spent[instruction] = 0.0
        edges += [(start, False, number, instruction), (end, True, number, instruction)]
    working: dict[int, str] = {}
    holding: dict[int, str] = {}
    since = 0.0
    for now, is_end, number, instruction in sorted(edges):
        for name in working.values() or list(holding.values())[-1:]:
            spent[name] += (now - since) / max(len(working), 1)
        since, active = now, holding if instruction in holders else working
        if is_end:
            del active[number]
        else:
            active[number] = instruction
    return spent
