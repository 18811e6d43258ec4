"""A tracing profiler, in the worker: it runs a program under JAX's profiler, and shares the time among its ops."""

from __future__ import annotations

import collections
import itertools
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from ipyhlo import activity
from ipyhlo.jax_private import runtime
from ipyhlo.jaxlib_private import bindings
from ipyhlo.runtime import running
from ipyhlo.runtime.job import Job
from ipyhlo.steps.blob import Blob
from ipyhlo.worker import main

_MOST_TRACES = 5
_ENOUGH_SECONDS = 3.0  # once the traces have taken this long, no more are made
_MOST_KEPT_EVENTS = 200_000
_NEW_TASK = "ThreadpoolListener::StartRegion"


class Event(NamedTuple):
    """One run of an op, in nanoseconds."""

    start: float
    end: float
    instruction: str  # without a leading %, it is a device's work that names no op


@dataclass(frozen=True)
class Traced:
    """The profile of the run that took the median time, on the first device."""

    seconds: float  # from the start of the first op to the end of the last
    call_seconds: float  # of a whole call, with no profiler
    ops: dict[str, tuple[float, int]]  # each instruction's seconds and runs
    events: list[Event]  # the first of them
    traces: int


def final_hlo(job: Job) -> Blob:
    """The HLO of the very executable that runs."""
    return Blob.of(bindings.compiled_text(running.loaded_for(job).executable))


def trace(job: Job, arguments: list[np.ndarray], holders: frozenset[str]) -> Traced:
    """`holders` are the loops, branches and calls. The profiler keeps every event, so there must be a bound on them."""
    activity.report("Profiling: compiling")
    loaded = running.loaded_for(job)
    main.start_running()
    arrays: list[Any] = []
    plain: list[float] = []
    traces: list[tuple[float, Any]] = []
    with jax.enable_x64(True):
        for message in ("warming up", "a run without the profiler"):
            activity.report(f"Profiling: {message}")
            arrays = runtime.placed(loaded, arguments, arrays)
            plain.append(runtime.run_placed(loaded, arrays)[1])
        deadline = time.monotonic() + _ENOUGH_SECONDS
        while len(traces) < _MOST_TRACES and (not traces or time.monotonic() < deadline):
            activity.report(f"Profiling: run {len(traces) + 1}")
            arrays, session = runtime.placed(loaded, arguments, arrays), runtime.profiler_session()
            try:
                took = runtime.run_placed(loaded, arrays)[1]
            finally:
                data = session.stop_and_get_profile_data()
            traces.append((took, data))
    activity.report("Profiling: reading the trace")
    took, data = sorted(traces, key=lambda each: each[0])[(len(traces) - 1) // 2]
    return read(data, holders, min(*plain, took), len(traces))


def read(data: Any, holders: frozenset[str], call_seconds: float, traces: int) -> Traced:
    """`data` is a ProfileData of one call."""
    events = list(_joined(sorted(_events(data, holders)), holders))
    span = max(event.end for event in events) - events[0].start if events else 0.0
    counts = collections.Counter(event.instruction for event in events)
    ops = {name: (spent / 1e9, counts[name]) for name, spent in shared_out(events, holders).items()}
    return Traced(span / 1e9, call_seconds, ops, events[:_MOST_KEPT_EVENTS], traces)


def _events(data: Any, holders: frozenset[str]) -> list[Event]:
    """The events of the first device that did anything, or else those of the host."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # jaxlib's, about its own type
        devices = (plane for plane in data.planes if plane.name.startswith("/device:"))
        return next(filter(None, map(_on_a_device, devices)), None) or _on_the_host(data.planes, holders)


def _on_a_device(plane: Any) -> list[Event]:
    """Each event is a kernel or a copy."""
    found = ((event, dict(event.stats).get("hlo_op")) for line in plane.lines for event in line.events)
    return [Event(each.start_ns, each.start_ns + each.duration_ns, f"%{op}" if op else each.name) for each, op in found]


def _on_the_host(planes: Any, holders: frozenset[str]) -> list[Event]:
    """An op that hands its work to other threads returns at once, and a mark says when that was done.

    The thread that finishes it first runs the ops that waited for it, and sets the mark only after them.
    """
    begun: dict[object, Event] = {}
    marks: dict[object, tuple[float, float | None]] = {}  # when, and when the first op of that task began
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
    """Join the steps of one op, as when a sort first copies its array. In a loop, the counter keeps runs apart."""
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
