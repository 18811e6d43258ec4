"""The rows of the explorer's pass list."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal

from ipyhlo.analysis.attribution import search
from ipyhlo.compilation import Compilation
from ipyhlo.options.spelling import quoted
from ipyhlo.stages.stage import Stage
from ipyhlo.steps.node import Node
from ipyhlo.steps.result import StageResult
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo_widgets import places
from ipyhlo_widgets.answers import edits, following
from ipyhlo_widgets.glossaries import explanations
from ipyhlo_widgets.protocol import Counts, OpHistory, Row, Switch
from ipyhlo_widgets.session import Session
from ipyhlo_widgets.sources import Sources, key_of

_SUMMARIES = {"library": "library call", "off": "off", "failed": "failed"}
_COUNTED_BYTES = 400_000  # of IR, over all steps; with more, the list does not wait for their diffs
RERUNS = "Not a timeline. Each row reruns the pass from its input with one more pattern, and is compared with the last."


def histories(nodes: Sequence[Node], at_start: Mapping[str, int]) -> list[OpHistory]:
    """The answer to a search for any op, so that it is there in a report too."""
    changes = {places.key(node.id): node.op_changes for node in nodes if node.changed}
    return [
        OpHistory(
            op, search.spellings(op), at_start.get(op, 0), {key: of[op] for key, of in changes.items() if op in of}
        )
        for op in sorted({*at_start, *(op for each in changes.values() for op in each)})
    ]


def is_quick_to_count(nodes: Sequence[Node]) -> bool:
    return sum(node.after.blob.size for node in nodes if node.changed) <= _COUNTED_BYTES


class PassList:
    def __init__(self, session: Session, compilation: Compilation, stage: Stage, result: StageResult) -> None:
        self._session, self._stage, self._options = session, stage, compilation.options
        self._runs = edits.runs_of(compilation, stage.name, result)
        self._of_kernels = following.sources_of_kernels(compilation, result.nodes)
        self.sources = Sources(session.calling_lines)
        self.sources.numbered([source for sources in self._of_kernels.values() for source in sources])
        self._total = collections.Counter(run.name for run in self._runs)
        off = [
            run
            for run, pipeline in self._runs.items()
            if any(e.covers(run, pipeline) for e in self._options.exclusions)
        ]
        self._off, self._total_off = set(off), collections.Counter(run.name for run in off)

    def of(self, result: StageResult) -> list[Row]:
        rows = self.rows(result.nodes)
        if result.initial:
            rows.insert(0, self._end("input", self._stage.input_help, result.initial, result.initial))
        if result.final and (result.initial or not rows):
            what = "The program after every pass of this stage." if result.initial else ""
            rows.append(self._end("result", what, result.initial or result.final, result.final))
        return rows

    def rows(self, nodes: Sequence[Node]) -> list[Row]:
        rows = list(map(self._row, nodes))
        for row in rows if is_quick_to_count(nodes) else ():
            if row.changed and not row.summary:
                row.counts = Counts(*self._session.counts(row.before, row.after))
        return rows

    def _row(self, node: Node) -> Row:
        total = sum(node.after.op_counts.values())
        is_pattern = bool(node.id.within) and node.has_run and self._stage.has_passes
        summary = "helps others" if is_pattern and not node.changed else _ops(total) if node.kind == "kernel" else ""
        return Row(
            node.kind,
            places.key(node.id),
            node.name,
            _help(node, is_pattern),
            self._name(node.before),
            self._name(node.after),
            total,
            _SUMMARIES.get(node.kind, summary),
            self._address(places.key(node.id)),
            None,
            node.changed,
            round(node.seconds, 6),
            node.pipeline,
            parent=places.key(node.id.within) if node.id.within else None,
            opens=node.children is not None,
            switch=self._switch(node),
            instruction=places.of_instruction(node.instruction) if node.instruction else None,
            lines=sorted({(key_of(each), each.line) for each in self._of_kernels.get(node.instruction, ())}),
        )

    def _switch(self, node: Node) -> Switch | None:
        """A pass that the XLA flags switch off has none."""
        run = dataclasses.replace(node.id, part=0)
        if run not in self._runs or (node.kind == "off" and run not in self._off):
            return None
        return Switch(run.occurrence, self._total[run.name], self._total_off[run.name])

    def _end(self, kind: Literal["input", "result"], help_: str, before: Snapshot, after: Snapshot) -> Row:
        total, key = sum(after.op_counts.values()), places.INPUT if kind == "input" else places.RESULT
        names = self._name(before), self._name(after)
        return Row(kind, key, kind.capitalize(), help_, *names, total, _ops(total), self._address(key))

    def _address(self, key: str) -> str:
        return quoted(places.address(self._stage.name, key))

    def _name(self, snapshot: Snapshot) -> str:
        return self._session.name(snapshot.shown(self._options.debug))


def _ops(count: int) -> str:
    return "1 op" if count == 1 else f"{count:,} ops"


def _help(node: Node, is_pattern: bool) -> str:
    if node.kind == "failed":
        return "The IR that went into it."
    explained = explanations.of_pass(node.name) if node.kind == "pass" or not node.note else ""
    pattern = (
        "The pass rerun with this pattern and those above it, against the same without this one."
        if node.changed
        else "Added to those above, this pattern changes nothing yet. The pass needs it together with one below."
    )
    return explained or node.note or (pattern if is_pattern else "")
