"""Apply what the reader did with the controls and the checkboxes to the options."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from ipyhlo.compilation import Compilation
from ipyhlo.options import reading
from ipyhlo.options.exclusions import MLIR, XLA, Exclusion
from ipyhlo.options.spelling import spelling
from ipyhlo.options.table import TABLE, Options
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import table, validation
from ipyhlo.steps.node import PassId
from ipyhlo.steps.result import StageResult
from ipyhlo.xla import probe
from ipyhlo_widgets.protocol import Edit, SetFlags, SetOption, SwitchPass, Undo

Runs = dict[PassId, str]  # each with its pipeline


def applied(seen: Compilation, edits: Sequence[Edit]) -> tuple[Options, list[str]]:
    """The options after the edits, and what the reader should know of them. `seen` is what they had in view."""
    options, notes = seen.options, []
    for edit in edits:
        if isinstance(edit, SetFlags):
            options = options.updated(dict.fromkeys(dict(options.xla_flags)) | reading.read_all(edit.text))
        elif isinstance(edit, SetOption):
            options = options.updated({edit.name: edit.value})
            if edit.name != "excluded_passes":
                options = _without_lost_runs(seen, options)
        elif isinstance(edit, Undo) and edit.entry:
            kept = tuple(entry for entry in options.excluded_passes if entry != edit.entry)
            options = dataclasses.replace(options, excluded_passes=kept)
        elif isinstance(edit, Undo):
            usual = spelling(getattr(Options(), edit.name)) if edit.name in TABLE else None
            options = _without_lost_runs(seen, options.updated({edit.name: usual}))
        else:
            runs = runs_of(seen, edit.stage)
            is_one_of_several = edit.occurrence is not None and sum(run.name == edit.name for run in runs) > 1
            hindrance = (
                validation.why_not_one_run(options) if edit.stage == XLA and (is_one_of_several or edit.on) else ""
            )
            if hindrance and is_one_of_several:
                notes.append(f"All runs of {edit.name} were switched, because {hindrance}")
            options = _switched(seen, options, edit, runs, can_pick=not hindrance)
    return options, notes


def runs_of(compilation: Compilation, stage: str, result: StageResult | None = None) -> Runs:
    """Those that can be switched, among the steps of a result or else among all."""
    if stage == MLIR:
        planned = compilation.plan.runs
        return {run.id: run.step.group for run in planned} | {
            id_: "" for run in planned for id_ in run.patterns.values()
        }
    if stage != XLA or Has.MODULE not in compilation.program.has:
        return {}
    result = result or compilation.stage(table.named(stage), or_draft=True)
    kinds = ("pass", "off", "failed") if result.failure and result.failure.site == "pass" else ("pass", "off")
    return {node.id: node.pipeline for node in result.nodes if node.kind in kinds and not node.id.part}


def _switched(seen: Compilation, options: Options, edit: SwitchPass, runs: Runs, can_pick: bool) -> Options:
    every = edit.occurrence is None or not can_pick
    chosen = {run for run in runs if run.name == edit.name and (every or run.occurrence == edit.occurrence)}

    def is_affected(exclusion: Exclusion) -> bool:
        is_namesake = exclusion.applies_to(edit.stage) and exclusion.name == edit.name
        return is_namesake or (edit.on and any(exclusion.covers(run, runs[run]) for run in chosen))

    affected = list(filter(is_affected, options.exclusions))
    off = {run for run in runs if any(exclusion.covers(run, runs[run]) for exclusion in affected)}
    off = off - chosen if edit.on else off | chosen
    exclusions = [exclusion for exclusion in options.exclusions if exclusion not in affected]
    exclusions += _in_the_other_stage(seen, affected, edit.stage)
    for name in dict.fromkeys(run.name for run in runs if run in off):
        namesakes = [run for run in runs if run.name == name]
        if off.issuperset(namesakes):
            exclusions.append(Exclusion(edit.stage, name))
        elif can_pick:
            exclusions += [Exclusion(edit.stage, name, run.occurrence) for run in namesakes if run in off]
    return dataclasses.replace(options, excluded_passes=tuple(map(str, exclusions)))


def _in_the_other_stage(seen: Compilation, exclusions: list[Exclusion], stage: str) -> Iterator[Exclusion]:
    """A name with no stage stays off there."""
    for exclusion in (each for each in exclusions if not each.stage):
        if stage == XLA and seen.plan.has(exclusion):
            yield dataclasses.replace(exclusion, stage=MLIR)
        elif stage == MLIR and exclusion.name in probe.compiled(seen.options).names:
            yield dataclasses.replace(exclusion, stage=XLA)


def _without_lost_runs(seen: Compilation, options: Options) -> Options:
    """Another pipeline may not have a run that was switched off."""
    numbered = [each for each in options.exclusions if each.stage == MLIR and each.occurrence is not None]
    if not numbered:
        return options
    plan = validation.plan_for(seen.program, options, seen.entry, seen.user_passes)
    kept = (each for each in options.exclusions if each not in numbered or plan.has(each))
    return dataclasses.replace(options, excluded_passes=tuple(map(str, kept)))
