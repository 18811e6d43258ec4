"""Play XLA's schedule, to see how much of each asynchronous op the ops between its start and its end hide."""

from __future__ import annotations

from collections.abc import Mapping

from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.schedule import is_holder


def hidden_shares(flow: Flow, seconds: Mapping[int, float], streams: Mapping[int, str]) -> dict[int, float]:
    """For each op on a stream beside the main one, the share of its time for which nothing waits.

    `seconds` are those of one run of each kernel. The ops of one stream take turns, in the order of their starts.
    """
    hidden: dict[int, float] = {}
    lengths: dict[int, float] = {}

    def length(scope: int) -> float:
        if scope not in lengths:
            lengths[scope] = play(scope)
        return lengths[scope]

    def of_a_holder(at: int) -> float:
        trips = flow.trips(at) if flow.ops[at].name == "while" else None
        return sum(map(length, flow.inner(at))) * (1 if trips is None else trips)

    def started_by(at: int) -> int:
        """A dump prints an asynchronous op in a computation of its own, which an async-start calls."""
        inside = flow.body(flow.ops[at].callees[0]) if flow.ops[at].name == "async-start" else ()
        return next((each for each in inside if each in streams), at)

    def play(scope: int) -> float:
        now, spans, free = 0.0, dict[int, tuple[float, float]](), dict[str, float]()
        waited = dict[int, float]()

        def wait_for(at: int) -> float:
            """Time in the queue is charged to the ops ahead of it."""
            end = spans[at][1]
            for other, (began, ended) in list(spans.items()):
                if streams[other] == streams[at] and ended <= end:
                    waited[other] = max(ended - max(began, now), 0)
                    del spans[other]
            return max(now, end)

        for at in flow.body(scope):
            op, at = flow.ops[at], started_by(at)
            if at in streams:
                began = max(now, free.get(streams[at], 0))
                spans[at] = began, began + seconds[at]
                free[streams[at]] = spans[at][1]
                if not op.name.endswith("-start") and op.name != "send":
                    now = wait_for(at)
            elif op.name.endswith("-done") and op.operands and (start := started_by(op.operands[0][0])) in spans:
                now = wait_for(start)
            else:
                now += of_a_holder(at) if is_holder(flow, at) else seconds.get(at, 0)
        while spans:  # these end in a later trip of a loop, or after it
            now = wait_for(next(iter(spans)))
        hidden.update({at: max(1 - waited[at] / seconds[at], 0) for at in waited if seconds[at]})
        return now

    length(flow.listing.entry)
    return hidden
