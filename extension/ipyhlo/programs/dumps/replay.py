"""Replay of XLA's passes from the names of its dump files, for when there is no log."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ipyhlo.programs.dumps.dump_files import END, START, Dump, Module
from ipyhlo.programs.dumps.step_builder import StepBuilder
from ipyhlo.steps.snapshot import Snapshot

NOT_DUMPED, ALL_PASSES = "(passes not dumped)", "(all passes)"


def of_a_compile(module: Module, steps: StepBuilder, snapshot: Callable[[bytes], Snapshot]) -> str | None:
    """A compile of our own, with a dump after every pass. Returns the pass that was due after the last."""
    dumps = module.dumps
    if (first := module.input or (dumps[0].file if dumps else None)) is None:
        return None
    steps.dump(snapshot(first.read_bytes()), "", False, first.stat().st_mtime)
    steps_of(dumps, steps, lambda file: snapshot(file.read_bytes()), lambda file: (file or first).stat().st_mtime)
    return dumps[-1].before if dumps and dumps[-1].before != END else None


def steps_of(
    dumps: Sequence[Dump],
    steps: StepBuilder,
    text_of: Callable[[Path], Snapshot],
    time_of: Callable[[Path | None], float],
    unaccounted: Collection[Dump] = (),
) -> None:
    """A pass takes the time between two dumps. `time_of(None)` is that of the input."""
    written, pipelines = time_of(None), {dump.pipeline for dump in dumps}
    for at, dump in enumerate(dumps):
        now, since, written = text_of(dump.file), written, time_of(dump.file)
        is_pass = dump.after != START and (dump.after == dump.pipeline or dump.after not in pipelines)
        is_running = is_pass and steps.running is not None and steps.running.name == dump.after
        if dump in unaccounted and now != steps.current:
            steps.between(NOT_DUMPED, now, "")
            if is_running:
                steps.end_pass(written)
            continue
        if dump.after == START:
            is_new = now != steps.current and not steps.running
            if is_new and (outer := _enclosing_pass(dumps[at:], pipelines)) and outer not in unaccounted:
                steps.start_pass(outer.after, outer.pipeline, since)
        elif not is_pass:
            steps.next_id(dump.after)  # XLA counts a nested pipeline as a run too
        elif not is_running:
            steps.start_pass(dump.after, dump.pipeline, since)
        steps.dump(now, dump.pipeline, dump.after == START, written)
        if is_pass:
            steps.end_pass(written)


def _enclosing_pass(dumps: Sequence[Dump], pipelines: set[str]) -> Dump | None:
    """The dump after the pass that ran a nested pipeline, and so made what that pipeline's first dump shows."""
    outer = next((dump for dump in dumps if dump.pipeline != dumps[0].pipeline), None)
    return outer if outer and outer.after != START and outer.after not in pipelines else None
