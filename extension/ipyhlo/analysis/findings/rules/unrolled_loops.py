"""A Python loop that made hundreds of ops from the same lines."""

from __future__ import annotations

import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from ipyhlo.analysis import units
from ipyhlo.analysis.attribution import syntax
from ipyhlo.analysis.communication.partitioning import argument_behind
from ipyhlo.analysis.findings.finding import HUNDRED_OPS, Finding
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo.cost_analysis import IDLE
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Source
from ipyhlo.ir.traversal import breadth_first
from ipyhlo.stages.hlo import HLO

LEAST_OPS = 200
LEAST_TRIPS = 20
LEAST_LAYERS = 64  # for a loop whose trips each read arguments of their own, which is how most models are written
_SHAPING = IDLE | {"broadcast", "reshape"}  # JAX writes any number of these for one primitive


class _Loop:
    """An outermost Python loop, with the ops that it made."""

    def __init__(self) -> None:
        self.lines: Counter[Source] = Counter()  # how many ops each line of its body made
        self.inner: set[Source] = set()
        self.sites: dict[object, list[int]] = {}  # the ops that one primitive of one expression made


def find(compilation: Compilation) -> Iterator[Finding]:
    initial = compilation.stage(HLO).initial
    if initial is None or sum(initial.op_counts.values()) < LEAST_TRIPS:
        return
    flow = Flow(initial.listing)
    growth = sum(compilation.final(HLO).op_counts.values()) / sum(initial.op_counts.values())
    for start, loop in _loops(flow, compilation.program.calling_lines).items():
        ops = loop.lines.total()
        trips = _trips(loop) if ops >= LEAST_OPS else 0
        if trips < LEAST_TRIPS:
            continue
        has_own_arguments = _arguments_read(flow, loop) >= trips / 2
        if has_own_arguments and (trips < LEAST_LAYERS or not _is_chain(flow, loop, trips)):
            continue
        weight = ops * max(growth, 1) / HUNDRED_OPS  # with what XLA's passes make of them
        nested = f", with those inside it at {units.lines(loop.inner)}," if loop.inner else ""
        stack = " Stack the arrays that each trip reads, and scan over them." if has_own_arguments else ""
        message = (
            f"The Python loop at {units.line(start)}{nested} is unrolled: about {trips:,} trips make {ops:,} ops, "
            "and XLA compiles each."
        )
        advice = f"With jax.lax.scan or fori_loop, or vmap if the trips are independent, it compiles one trip.{stack}"
        yield Finding("unrolled_loop", message, source=loop.lines.most_common(1)[0][0], weight=weight, advice=advice)


def _loops(flow: Flow, outside: frozenset[tuple[str, int]]) -> dict[Source, _Loop]:
    around = functools.cache(syntax.loops_around)

    @functools.cache
    def inlined(scope: int) -> int:
        return sum(map(size, flow.body(scope)))

    def size(at: int) -> int:
        return sum(map(inlined, flow.inner(at))) or flow.ops[at].name not in IDLE

    loops: dict[Source, _Loop] = defaultdict(_Loop)
    frames_in_loops: dict[int, list[Source]] = {}
    waiting = [flow.listing.entry]
    for scope in waiting:
        for at in flow.body(scope):
            source = flow.source(at)
            if source and id(source) not in frames_in_loops:
                frames_in_loops[id(source)] = [
                    each
                    for each in reversed(source.stack)
                    if (each is source or each.whole_line not in outside) and around(each)
                ]
            if not source or not (frames := frames_in_loops[id(source)]):
                waiting += [callee for callee in flow.inner(at) if callee not in waiting]
                continue
            outermost, *inner = (start for frame in frames for start in around(frame))
            loop = loops[outermost]
            loop.lines[frames[0]] += size(at)
            loop.inner |= set(inner) - {outermost}
            if flow.ops[at].name not in _SHAPING and not flow.is_backward(at):
                loop.sites.setdefault((id(source), flow.op_name(at), flow.ops[at].name), []).append(at)
    return loops


def _trips(loop: _Loop) -> int:
    """Estimate the trip count. A primitive may make several ops in a trip, and some lines run only in the first."""
    counts = [len(ops) for ops in loop.sites.values()] or [0]
    usual = statistics.median_low(counts)
    return min(count for count in counts if 8 * count >= usual)


def _arguments_read(flow: Flow, loop: _Loop) -> int:
    read = {held for ops in loop.sites.values() for at in ops for held in flow.inputs(at)}
    return len({argument_behind(flow, *held) for held in read} - {None})


def _is_chain(flow: Flow, loop: _Loop, trips: int) -> bool:
    """Whether one trip needs an earlier one, and gives the same type. A loop over a model's arrays does neither."""
    sites = [ops for ops in loop.sites.values() if len(ops) >= trips]
    ops = max(sites, key=lambda ops: len({flow.ops[at].type for at in ops}))
    upstream = breadth_first(ops[-1:], lambda at: (source for source, _ in flow.inputs(at) if source >= ops[0]))
    needs_an_earlier = not set(ops[: len(ops) // 2]).isdisjoint(upstream)
    return needs_an_earlier and len({flow.ops[at].type for at in ops}) <= len(ops) // trips + 2
