"""What the explorer shows of a run as a whole, and of one stage."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import msgspec

from ipyhlo import activity
from ipyhlo.compilation import Compilation
from ipyhlo.errors import did_you_mean
from ipyhlo.mlir import pipeline
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.options.spelling import spelling, spelt_out
from ipyhlo.options.table import TABLE
from ipyhlo.passes import plan
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Stage
from ipyhlo_widgets import panels, pins, places, protocol
from ipyhlo_widgets.answers import documents, edits, notices, pass_list
from ipyhlo_widgets.answers.pass_list import PassList
from ipyhlo_widgets.protocol import Row, View
from ipyhlo_widgets.session import Session, identity

_BUNDLED_BYTES = 40_000  # of IR that is sent along with a pass list, to save round trips
_OPENING_BYTES = 2_000_000
_SMALL_OPS = 2_000
# The front row of toggles, before XLA and from there on.
_OF_MLIR = ("module", "optimize", "legalize_chlo_to_stablehlo", "no_nan")
_OF_XLA = ("module", "optimize", "target", "fastmath")


def about(session: Session, is_live: bool = True) -> protocol.About:
    program = session.base.program
    is_read_only = Has.MODULE not in program.has and (
        Has.STEPS in program.has or not program.modules
    )  # another may compile
    controls = [
        protocol.Control(name, list(option.choices), option.help, option.enzyme, _in_front(name))
        for name, option in TABLE.items()
        if option.live and name != "before_xla_optimizations"
        if (program.modules if name == "module" else not is_read_only)
    ]
    for control in controls:
        control.choices = list(program.modules) if control.name == "module" else control.choices
    return protocol.About(
        session.output,
        session.code,
        session.base.opening_stage.name,
        controls,
        [panel.tab for panel in panels.PANELS if is_live or not panel.button],
        "" if enzyme_opt.is_installed() else enzyme_opt.NOT_INSTALLED,
        is_read_only,
        session.compared_with is not None,
        panels.time.PANEL.name if program.timing else "",
    )


def _in_front(option: str) -> list[str]:
    stages = table.STAGES
    return [stage.name for stage in stages if option in (_OF_XLA if stage.needs_xla else _OF_MLIR)]


def view(session: Session, question: protocol.GetView) -> View:
    options, notes = edits.applied(session.compilation(question.options), question.edits)
    compilation, stage = session.under(options), table.named(question.stage)
    if stage not in compilation.stages and compilation.program.modules:  # another module may start later
        stage = compilation.opening_stage
    options, program = compilation.options, compilation.program
    result = compilation.stage(stage) if question.since is None else compilation.so_far(stage, question.since)
    listed = PassList(session, compilation, stage, result)
    rows = listed.of(result)
    values = {name: spelling(getattr(options, name)) for name in TABLE}
    values["module"] = program.module
    failure, departures, first = result.failure, notices.departures(compilation), result.initial or result.final
    docs, diffs = _bundle(session, rows, _BUNDLED_BYTES)
    return View(
        identity=identity(compilation),
        title=program.title,
        signature=", ".join(map(str, program.parameters[:60])),
        options=session.overrides(compilation),
        stage=_described(stage),
        stages=list(map(_described, compilation.stages)),
        rows=rows,
        opening=_opening(compilation, stage, rows),
        ops=pass_list.histories(result.nodes, first.op_counts) if stage.has_passes and first else [],
        failure=panels.failure(compilation, failure),
        values=values,
        flags=" ".join(spelt_out(dict(options.xla_flags))),
        pipeline=[str(step) for step in pipeline.parse(compilation.plan.optimizing)],
        cell=" ".join([f"%%{compilation.entry.name}", *spelt_out(options.differences(compilation.entry.defaults))]),
        fidelity=notices.fidelity(compilation, departures),
        departures=departures,
        warnings=[*notes, *notices.warnings(compilation), *(() if failure else result.notes)],
        panels=[panel.name for panel in panels.offered(compilation)],
        runs_passes=compilation.runs_passes,
        is_draft=result is not compilation.computed(stage),
        steps_so_far=len(result.nodes) if result.is_partial else None,
        files=listed.sources.files(),
        is_small=not compilation.compiles_here or program.ops(options, 0) <= _SMALL_OPS,
        versions=compilation.versions,
        docs=docs,
        diffs=diffs,
    )


def opening(session: Session, question: protocol.GetOpening) -> protocol.Opening:
    first = protocol.GetView(session.base.opening_stage.name, {}, [], since=0)
    shown = view(session, first)
    return protocol.Opening(about(session), shown, None if session.compared_with else pins.seen_from(session))


@contextlib.contextmanager
def compiling(session: Session, stage: Stage) -> Iterator[None]:
    """Have XLA begin now, so that it does not wait while the block shows StableHLO."""
    watcher = activity.Watcher(lambda _: None)
    activity.start(lambda: session.base.so_far(stage), watcher, lambda _: None)
    try:
        yield
    finally:
        watcher.stop.set()


def opened_at(shown: View, step: str) -> View:
    """`step` is what follows the stage in an address. With no number, the first run that changed anything."""
    step, _, inner = step.partition("/")
    if not step:
        return shown
    names = {row.key: places.address("", row.key).removeprefix(":").lower() for row in shown.rows}
    wanted = [row for row in shown.rows if step.lower() in (names[row.key], row.name.lower())]
    if wanted:
        outer = max(wanted, key=lambda row: row.changed).key
        return msgspec.structs.replace(shown, opening=places.within(outer, inner) if inner else outer)
    said = f"--at names no step of this stage: {step[:80]!r}.{did_you_mean(step, filter(None, names.values()))}"
    return msgspec.structs.replace(shown, warnings=[said, *shown.warnings])


def for_a_busy_kernel(session: Session, stage: Stage) -> View:
    """No question is answered until the cell ends, so this brings its opening text, and invites no compile."""
    whole = view(session, protocol.GetView(stage.name, {}, []))
    if whole.docs:
        return msgspec.structs.replace(whole, is_small=False)
    docs, diffs = _bundle(session, whole.rows[-1:], _OPENING_BYTES)
    return msgspec.structs.replace(whole, is_small=False, docs=docs, diffs=diffs)


def inside(session: Session, question: protocol.GetInside) -> protocol.Inside:
    compilation, stage = session.compilation(question.options), table.named(question.stage)
    nodes = places.inside(compilation.stage(stage), question.key)
    note = pass_list.RERUNS if stage.has_passes and any(node.has_run for node in nodes) else ""
    return protocol.Inside(
        note,
        PassList(session, compilation, stage, compilation.stage(stage)).rows(nodes),
        pass_list.histories(nodes, {}),
    )


def catalog(session: Session, question: protocol.GetCatalog) -> protocol.Catalog:
    return protocol.Catalog(plan.catalog(session.base.options))


def _described(stage: Stage) -> protocol.Stage:
    return protocol.Stage(stage.name, stage.label, stage.has_passes, stage.has_graph, stage.has_before, stage.needs_xla)


def _opening(compilation: Compilation, stage: Stage, rows: list[Row]) -> str:
    if compilation.options.before_xla_optimizations and stage is HLO:
        return places.INPUT
    likeliest = (
        [row for row in rows if row.kind in ("failed", "result")] or [row for row in rows if row.changed] or rows
    )
    return likeliest[0].key if likeliest else ""


def _bundle(session: Session, rows: list[Row], room: int) -> tuple[list[protocol.Doc], list[protocol.Diff]]:
    """The last rows' texts and diffs, for as long as there is room."""
    docs: dict[str, protocol.Doc] = {}
    diffs: list[protocol.Diff] = []
    for before, after in dict.fromkeys((row.before, row.after) for row in reversed(rows)):
        for name in (after, before):
            if name not in docs:
                room -= session.snapshot(name).blob.size
                if room < 0:
                    return list(docs.values()), diffs
                docs[name] = documents.document(session, protocol.GetDoc(name))
        if before != after:
            diffs.append(documents.difference(session, protocol.GetDiff(before, after)))
    return list(docs.values()), diffs
