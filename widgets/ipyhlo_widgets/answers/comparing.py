"""The explorer's questions about two runs."""

from __future__ import annotations

from ipyhlo.analysis.compare.comparison import Comparison
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO
from ipyhlo_widgets import pins, protocol
from ipyhlo_widgets.panels import cost
from ipyhlo_widgets.panels.panel import line_of
from ipyhlo_widgets.protocol import (
    Card,
    Content,
    GetComparison,
    GetFirstDifference,
    GetTimes,
    GetVerdict,
    Note,
    Piece,
    Table,
)
from ipyhlo_widgets.session import Session

_MOST_OPS = 30


def _pair(
    session: Session, question: GetComparison | GetFirstDifference | GetTimes | GetVerdict
) -> tuple[Compilation, Compilation]:
    other, second = question.other, session.compilation(question.options)
    if isinstance(other, str):
        return pins.named(other), second
    return (session.compared_with or session.base) if other is None else session.compilation(other), second


def comparison(session: Session, question: GetComparison) -> protocol.Compared:
    pair = _pair(session, question)
    compared = Comparison(*pair)
    stage = table.named(question.stage or compared.stage or HLO.name)
    finals = [final for compilation in pair if (final := compilation.stage(stage).final)]
    a, b = map(cost.figures, compared.costs)
    tables = [Table(["Cost", "a", "b"], [[name, a[name], b[name]] for name in a])]
    if changes := compared.buffers:
        listed: list[list[Piece]] = [
            [
                change.type,
                change.kind,
                line_of(change.source),
                str(change.counts[0]),
                str(change.counts[1]),
                size(change.bytes),
            ]
            for change in changes[:_MOST_OPS]
        ]
        tables.append(Table(["Buffers at the peak", "Role", "Line", "a", "b", "Each"], listed))
    if len(finals) == 2 and (counts := compared.op_counts(stage.name)):
        rows: list[list[Piece]] = [[op, str(x), str(y)] for op, (x, y) in counts.items()]
        tables.append(Table([f"Ops in {stage.label}", "a", "b"], rows[:_MOST_OPS]))
    return protocol.Compared(compared.signatures, compared.summary, stage.name, list(map(session.name, finals)), tables)


def verdict(session: Session, question: GetVerdict) -> protocol.Verdict:
    distance = Comparison(*_pair(session, question)).results()
    return protocol.Verdict(distance.verdict, str(distance))


def first_difference(session: Session, question: GetFirstDifference) -> Content:
    found = Comparison(*_pair(session, question)).first_difference()
    return Content([Card(found.summary, [line_of(found.source)]) if found else Note("They agree to within rounding.")])


def times(session: Session, question: GetTimes) -> protocol.Times:
    return protocol.Times(Comparison(*_pair(session, question)).seconds())
