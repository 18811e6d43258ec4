"""Where the time goes, by op and by line: measured where the program can run, and otherwise estimated."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import psutil

from ipyhlo import activity, execution, targets
from ipyhlo.analysis import memory, perfetto, units
from ipyhlo.analysis.answer import Answer, Table
from ipyhlo.analysis.figures import Breakdown, Figure
from ipyhlo.analysis.lineage import Lineage
from ipyhlo.analysis.units import duration
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo_flow import Flow
from ipyhlo.ir.hlo_work import IDLE, Meter, Work
from ipyhlo.ir.model import Source
from ipyhlo.stages.hlo import HLO
from ipyhlo.targets.peaks import Peaks
from ipyhlo.worker.profiling import Event, Traced

MOST_EVENTS = 2_000_000  # runs of ops in one call; a trace takes about a kilobyte for each
_FLOPS_PER_TRANSCENDENTAL = 10
_SLOWED = 1.5  # times as long under the profiler
Bound = Literal["compute", "memory", "unknown"]
_ONE_KERNEL = 'xla_cpu_small_call="true"'
_HOLDERS = {"while": "the loop's own overhead", "conditional": "the choice of a branch"}


@dataclass(frozen=True)
class OpTime:
    name: str  # of the instruction in the final HLO
    source: Source | None  # for a fusion, the line that does most of its work
    seconds: float  # of all its runs together
    count: int | None  # of runs in one call; an estimate may not know
    bound: Bound  # which takes longer at the target's peak figures; a library's call may not say what it computes
    opcode: str
    sources: tuple[Source, ...] = field(repr=False)  # one for each line that it covers
    note: str = ""


@dataclass(frozen=True)
class LineTime:
    source: Source
    seconds: float
    ops: tuple[OpTime, ...] = field(repr=False)

    @property
    def count(self) -> int | None:
        """How often the slowest of its ops ran."""
        return self.ops[0].count


@dataclass(frozen=True, repr=False)
class Profile(Answer):
    """For one device."""

    seconds: float  # from the start of the first op to the end of the last
    is_measured: bool
    ops: tuple[OpTime, ...]  # the slowest first
    method: str
    call_seconds: float | None = None  # of a whole call with no profiler, if measured
    _events: tuple[Event, ...] = ()

    @cached_property
    def lines(self) -> tuple[LineTime, ...]:
        """The slowest first."""
        named = {op.name: op for op in self.ops}
        return tuple(
            LineTime(row.source, row.amount, tuple(named[figure.instruction[1:]] for figure in row.figures))
            for row in breakdown(self).lines
            if row.source
        )

    @property
    def summary(self) -> str:
        return " ".join(self._sentences())

    def _sentences(self) -> Iterator[str]:
        yield f"It takes {duration(self.seconds)}." if self.is_measured else f"An estimate: {duration(self.seconds)}."
        if self.lines:
            slowest, takes = self.lines[0], "takes" if self.is_measured else "would take"
            text = f", `{slowest.source.text[:80]}`," if slowest.source.text else ""
            yield (
                f"The slowest is {units.line(slowest.source)}{text} which {takes} {duration(slowest.seconds)} "
                f"({units.share(slowest.seconds, self.seconds)}). Its slowest op: {_in_words(slowest.ops[0])}."
            )
        if (rest := self.seconds - sum(line.seconds for line in self.lines)) > self.seconds / 20:
            yield f"{duration(rest)} ({units.share(rest, self.seconds)}) is between ops, or in ops that have no line."
        yield self.method

    def _table(self) -> Table:
        return breakdown(self).table

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a trace that Perfetto opens. An estimate's has each op once, the slowest first."""
        file = Path(path).expanduser()
        if not file.parent.is_dir() or file.is_dir():
            raise FileNotFoundError(f"Cannot write {str(file)!r}. Give a file's name in a folder that exists.")
        file.write_bytes(self.to_perfetto())
        return file

    def to_perfetto(self) -> bytes:
        """The JSON that `save` writes."""
        about = {
            f"%{op.name}": {"line": str(op.source or ""), "bound": op.bound, "note": op.note, "runs": op.count}
            for op in self.ops
        }
        if self.is_measured:
            return perfetto.encoded("measured", self._events, about)
        return perfetto.encoded("estimate", perfetto.in_a_row((f"%{op.name}", op.seconds) for op in self.ops), about)


def _in_words(op: OpTime) -> str:
    ran = "" if op.count == 1 else f", run {units.times(op.count)}"
    remarks = "; ".join(filter(None, ["" if op.bound == "unknown" else f"{op.bound}-bound", op.note]))
    return f"{op.opcode}{ran} ({remarks})" if remarks else op.opcode + ran


def breakdown(found: Profile) -> Breakdown:
    figures = tuple(Figure(op.seconds, f"%{op.name}", op.source, _in_words(op)) for op in found.ops)
    if found.is_measured:
        return Breakdown("Time", duration, found.seconds, figures)
    return Breakdown("Time (estimate)", lambda seconds: f"≈{duration(seconds)}", found.seconds, figures)


def profile(compilation: Compilation) -> Profile:
    """A measurement if one can be made."""
    if why_not := obstacle(compilation):
        return estimate(compilation, f"It was not run: {why_not}")
    return compilation.once(profile, lambda: _measured(compilation))


def without_running(compilation: Compilation) -> Profile:
    """The measurement, if one has been made."""
    if measured := compilation.finished(profile):
        return measured
    why_not = obstacle(compilation)
    return estimate(compilation, f"It was not run: {why_not}" if why_not else "")


def obstacle(compilation: Compilation) -> str:
    """Why it cannot be measured, or ""."""
    final = compilation.final(HLO)
    try:
        execution.arrays(compilation)
    except execution.Unrunnable as error:
        return error.reason
    if compilation.program.target(compilation.options) == targets.CPU:
        copies = 2 * sum(value.bytes for value in compilation.lowering.inputs)  # on their way to the worker, and there
        needed = (memory.peak_bytes(compilation) or 0) * compilation.lowering.settings.partitions + copies
        if needed > psutil.virtual_memory().available and not compilation.finished(profile):
            return f"with copies of its arguments it needs {units.size(needed)}, more than this machine has free."
    if "while" in final.op_counts:
        flow = Flow(final.listing)
        if (events := sum(flow.runs(flow.ops[at].parent, guess=True) or 0 for at in _kernels(flow))) > MOST_EVENTS:
            return f"its ops run {events:,} times, and the limit for a trace is {MOST_EVENTS:,}. Shorten its loops."
    return ""


def estimate(compilation: Compilation, why: str = "") -> Profile:
    found = compilation.once(estimate, lambda: _estimated(compilation))
    return dataclasses.replace(found, method=f"{found.method} {why}".rstrip())


def _estimated(compilation: Compilation) -> Profile:
    flow, peaks = Flow(compilation.final(HLO).listing), compilation.program.target(compilation.options).peaks
    timer = _Timer(compilation, flow, peaks)
    ops = [timer.estimated(at) for at in _kernels(flow) if not flow.inner(at) or _ONE_KERNEL in flow.ops[at].key]
    method = [f"It comes from FLOPs and bytes at the peak figures of {peaks}, and may be off by several times."]
    if any(op.count is None for op in ops):
        method.append("Each branch, and each loop of unknown length, is taken to run once.")
    if unknown := [op.opcode for op in ops if op.bound == "unknown" and op.seconds]:
        method.append(f"It leaves out the arithmetic of {units.listed(dict.fromkeys(unknown))}.")
    if any(op.opcode.startswith(("all-", "collective-", "reduce-scatter")) for op in ops):
        method.append("Collectives count only as memory traffic.")
    return Profile(sum(op.seconds for op in ops), False, _slowest_first(ops), " ".join(method))


def _measured(compilation: Compilation) -> Profile:
    activity.report("Profiling")
    flow, peaks = Flow(compilation.final(HLO).listing), compilation.program.target(compilation.options).peaks
    named = {flow.ops[at].label: at for at in flow.scheduled()}
    holders = frozenset(name for name, at in named.items() if flow.inner(at) and _ONE_KERNEL not in flow.ops[at].key)
    traced, timer = execution.traced_run(compilation, holders), _Timer(compilation, flow, peaks)
    is_slowed = traced.seconds > _SLOWED * traced.call_seconds
    times = _without_overhead(traced, holders) if is_slowed else traced.ops
    ops = [
        timer.timed(named[name], seconds, flow.runs(flow.ops[named[name]].parent) or count)
        for name, (seconds, count) in times.items()
        if name in named
    ]
    call = duration(traced.call_seconds)
    if not ops and next(_kernels(flow), None) is not None:
        return estimate(compilation, f"The profiler recorded none of its ops. A call takes {call}.")
    runs = "one run" if traced.traces == 1 else f"the median of {traced.traces} runs"
    method = f"Measured in {runs}, after a warm-up. With no profiler, a whole call takes {call}."
    if is_slowed:
        method += f" Under it, {duration(traced.seconds)}, so the ops' times are cut down to fit, and are rough."
    seconds = traced.call_seconds if is_slowed else traced.seconds
    return Profile(seconds, True, _slowest_first(ops), method, traced.call_seconds, tuple(traced.events))


def _without_overhead(traced: Traced, holders: frozenset[str]) -> dict[str, tuple[float, int]]:
    """Recording a tiny op takes longer than running it. Much of that falls between ops, so their loop is cut first."""
    held = sum(seconds for name, (seconds, _) in traced.ops.items() if name in holders)
    worked = sum(seconds for seconds, _ in traced.ops.values()) - held
    of_work = min(traced.call_seconds / worked, 1) if worked else 0
    of_holding = min(max(traced.call_seconds - worked, 0) / held, 1) if held else 0
    return {
        name: (seconds * (of_holding if name in holders else of_work), count)
        for name, (seconds, count) in traced.ops.items()
    }


def _slowest_first(ops: list[OpTime]) -> tuple[OpTime, ...]:
    return tuple(sorted(ops, key=lambda op: -op.seconds))


def _kernels(flow: Flow) -> Iterator[int]:
    """The ops that the runtime runs one by one. XLA compiles a small loop into a single kernel."""
    scopes = [flow.listing.entry]
    for scope in scopes:
        for at in flow.body(scope):
            op = flow.ops[at]
            if op.name not in IDLE and not op.name.endswith("-done"):
                yield at
                scopes += [callee for callee in flow.inner(at) if callee not in scopes and _ONE_KERNEL not in op.key]


class _Timer:
    def __init__(self, compilation: Compilation, flow: Flow, peaks: Peaks) -> None:
        self._lineage = Lineage(compilation, flow)
        self._flow, self._peaks, self._meter = flow, peaks, Meter(flow)

    def estimated(self, at: int) -> OpTime:
        scope = self._flow.ops[at].parent
        seconds = max(self._limits(self._work(at))) * (self._flow.runs(scope, guess=True) or 0)
        return self.timed(at, seconds, self._flow.runs(scope))

    def timed(self, at: int, seconds: float, count: int | None) -> OpTime:
        op = self._flow.ops[at]
        computing, moving = self._limits(self._work(at))
        opcode, sources = self._parts(at)
        note = f"fused over {units.lines(sources)}" if len(sources) > 1 else ""
        if _ONE_KERNEL in op.key:
            note = "the whole loop is one kernel" + (f", over {units.lines(sources)}" if len(sources) > 1 else "")
        elif op.name in _HOLDERS:
            note = _HOLDERS[op.name]
        if not sources and (made_at := self._lineage.made_at(at)):
            sources = [made_at]
        source = sources[0] if sources else None
        bound: Bound = "compute" if computing > moving else "memory"
        if op.name in ("custom-call", "cholesky", "triangular-solve") and moving and not computing:
            bound, note = "unknown", "its FLOPs are unknown"
        elif not computing and not moving:
            bound = "unknown"
        return OpTime(op.label[1:], source, seconds, count, bound, opcode, tuple(sources), note)

    def _work(self, at: int) -> Work:
        if _ONE_KERNEL not in self._flow.ops[at].key:
            work = self._meter.of_op(at)
            is_sort = self._flow.ops[at].name == "sort"  # its comparisons branch, and do not vectorize
            return work._replace(flops=0, transcendentals=_FLOPS_PER_TRANSCENDENTAL * work.flops) if is_sort else work
        scope = self._flow.ops[at].callees[0]
        return (
            self._meter.of_computation(scope, unroll=True) or self._meter.of_computation(scope, unroll=False) or Work()
        )

    def _limits(self, work: Work) -> tuple[float, float]:
        """The least seconds that its arithmetic takes, and its memory traffic."""
        plain = work.flops - work.matrix_flops + _FLOPS_PER_TRANSCENDENTAL * work.transcendentals
        products = work.matrix_flops / self._peaks.flops_of_products(work.matrix_bits)
        return plain / self._peaks.flops + products, work.bytes / self._peaks.bytes_per_second

    def _parts(self, at: int) -> tuple[str, list[Source]]:
        """What to call an op, and its lines, with first the one that does most of its arithmetic."""
        flow, op = self._flow, self._flow.ops[at]
        if op.name != "fusion" and _ONE_KERNEL not in op.key:
            source = None if op.name == "copy" else flow.source(at)
            target = re.search(r'custom_call_target="([^"]*)"', op.key)
            return f"call of {target[1]}" if target else op.name, [source] if source else []
        lines: dict[tuple[str, int], tuple[float, Source]] = {}
        heaviest, most = "", -1.0
        for inner in reversed(list(self._inside(at))):  # so that in a tie, the result's line is first
            work = self._meter.arithmetic(inner)
            weight = work.flops + _FLOPS_PER_TRANSCENDENTAL * work.transcendentals
            if weight > most:
                heaviest, most = flow.ops[inner].name, weight
            if source := flow.source(inner):
                so_far, first = lines.get(source.whole_line, (0.0, source))
                lines[source.whole_line] = so_far + weight, first
        sources = [source for _, source in sorted(lines.values(), key=lambda each: -each[0])]
        return "loop" if op.name != "fusion" else f"{heaviest} fusion".strip(), sources

    def _inside(self, at: int) -> Iterator[int]:
        flow = self._flow
        for inner in (inner for callee in flow.ops[at].callees for inner in flow.body(callee)):
            name = flow.ops[inner].name
            if name == "fusion" or flow.inner(inner):
                yield from self._inside(inner)
            elif name not in IDLE and (name != "broadcast" or inner == flow.root(flow.ops[inner].parent)):
                yield inner
