"""The hlo stage: XLA's passes, one step each."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ipyhlo import activity
from ipyhlo.ir.snapshot import Blob, Snapshot
from ipyhlo.options.table import Options
from ipyhlo.stages import dump_folder, jobs, xla_log
from ipyhlo.stages.result import Failure, StageResult, Step, results
from ipyhlo.worker import client, xla
from ipyhlo.worker.xla import Job

seen_names: set[str] = set()  # of every pass and pipeline that XLA has run for this kernel


@contextlib.contextmanager
def dump_space() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=client.scratch_folder()))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def run(job: Job, options: Options) -> StageResult:
    if cached := results.get(("hlo", job, options.isolate)):
        return cached
    with dump_space() as folder:
        result = _compile(job, options, folder, quick=job.target == "cpu")
    return result if result.failure else results.put(("hlo", job, options.isolate), result)


def _compile(job: Job, options: Options, folder: Path, quick: bool) -> StageResult:
    long_name = xla.long_name(job.module.text)

    def snapshot(raw: bytes) -> Snapshot:
        named = raw.replace(xla.STAND_IN_NAME.encode(), long_name.encode(), 1) if long_name else raw
        return Snapshot.of("hlo", named)

    def take(prefix: str) -> Snapshot | None:
        """Dumps are compressed and deleted while XLA works on, since a large model's would fill gigabytes."""
        prefix = re.sub(r"[ /\\\[\]]", "_", prefix)
        for name in os.listdir(folder):
            if name.startswith(prefix):
                raw = (folder / name).read_bytes()
                (folder / name).unlink()
                return snapshot(raw)
        return None

    log = xla_log.PassLog(take, lambda name: activity.report(f"XLA: {name} ({len(log.steps)} passes so far)"))
    activity.report("XLA: starting")
    # ".*" is special, and dumps only after passes that change something. In the kernel we cannot read XLA's log, so
    # the dumps must name every pass.
    passes = ".*" if options.isolate else ".+"
    stopped, text, seconds = None, Blob.of(""), 0.0
    try:
        text, seconds = jobs.lane(job).call(
            options, xla.compile_and_dump, job, str(folder), passes, "", quick, on_log=log.feed
        )
        log.flush()
    except client.Stopped as error:
        stopped = error

    initial, steps, running = log.initial, log.steps, log.running
    if not options.isolate and (modules := dump_folder.modules(folder)):
        initial, steps, running = dump_folder.read_steps(max(modules, key=lambda m: m.size), snapshot, timed=True)
    seen_names.update(log.names, (step.name for step in steps if step._switchable))
    # From jax 0.12, XLA logs a pass before it finds that the pass is disabled.
    skipped = [step.name in job.disabled and not step.changed for step in steps]
    warnings = tuple((message, at - sum(skipped[:at])) for message, at in log.warnings)
    steps = [step for step, is_skipped in zip(steps, skipped) if not is_skipped]
    if stopped and quick and steps and not running and stopped.how != "timeout":
        with dump_space() as fresh:  # code generation failed, but not under the settings that jax.jit would use
            return _compile(job, options, fresh, quick=False)
    if stopped:
        name = running or ("code generation" if steps else "conversion to HLO")
        return StageResult(initial, tuple(steps), failure=Failure(name, str(stopped)), warnings=warnings)

    final = snapshot(text.raw)
    last = steps[-1]._after if steps else initial or final
    if last != final:
        steps.append(Step("(executable)", "hlo", 0.0, last, final, _switchable=False))
    final = steps[-1]._after if steps else final
    return StageResult(initial or final, tuple(steps), final, None, warnings, seconds)
