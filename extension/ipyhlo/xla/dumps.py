"""Read what XLA did from the names of its dumps, where there is no log."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from ipyhlo.ir import hlo_buffers
from ipyhlo.ir.blob import Blob
from ipyhlo.ir.result import StageResult
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.programs.dump_folder import Dump, Module
from ipyhlo.xla.steps import StepBuilder

_START, _END = "pipeline-start", "pipeline-end"


def read(module: Module) -> StageResult:
    """A module of the user's own folder."""

    def snapshot(raw: bytes) -> Snapshot:
        return Snapshot.of("hlo", raw.replace(b"\r\n", b"\n"))

    steps = StepBuilder()
    replay(module, steps, snapshot, timed=False)
    optimized = module.ending("after_optimizations.txt")
    final = snapshot(optimized.read_bytes()) if optimized else steps.current
    if final is None:
        return steps.result
    result = steps.finish(final) if steps.nodes else steps.finish(final, "(all passes)")
    assigned = module.ending(hlo_buffers.FILE_ENDING) if optimized else None
    return dataclasses.replace(result, buffers=Blob.of(assigned.read_bytes()) if assigned else None)


def replay(module: Module, steps: StepBuilder, snapshot: Callable[[bytes], Snapshot], timed: bool) -> str | None:
    """Return the pass that was due after the last dump. With `timed`, a pass takes the time between two dumps."""
    dumps = module.dumps
    first = module.ending(".before_optimizations.txt") or (dumps[0].file if dumps else None)
    if first is None:
        return None
    written = first.stat().st_mtime if timed else 0.0
    steps.dump(snapshot(first.read_bytes()), "", False, written)
    pipelines = {dump.pipeline for dump in dumps}
    for at, dump in enumerate(dumps):
        module_now = snapshot(dump.file.read_bytes())
        since, written = written, dump.file.stat().st_mtime if timed else 0.0
        if dump.after == _START:
            is_new = module_now != steps.current and not steps.running
            if is_new and (outer := _enclosing_pass(dumps[at:], pipelines)):
                steps.start_pass(outer.after, outer.pipeline, since)
        elif _is_pass(dump, pipelines) and not _is_running(steps, dump):
            steps.start_pass(dump.after, dump.pipeline, since)
        elif not _is_pass(dump, pipelines):
            steps.next_id(dump.after)  # XLA counts a nested pipeline as a run too
        steps.dump(module_now, dump.pipeline, dump.after == _START, written)
        if dump.after != _START and _is_pass(dump, pipelines):
            steps.end_pass(written)
    return dumps[-1].before if dumps and dumps[-1].before != _END else None


def _is_pass(dump: Dump, pipelines: set[str]) -> bool:
    return dump.after == dump.pipeline or dump.after not in pipelines


def _is_running(steps: StepBuilder, dump: Dump) -> bool:
    return steps.running is not None and steps.running.name == dump.after


def _enclosing_pass(dumps: Sequence[Dump], pipelines: set[str]) -> Dump | None:
    """The dump after the pass that ran a nested pipeline, and so made what that pipeline's first dump shows."""
    outer = next((dump for dump in dumps if dump.pipeline != dumps[0].pipeline), None)
    return outer if outer and outer.after != _START and outer.after not in pipelines else None
