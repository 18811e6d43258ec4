"""What the stages below HLO share: one compile, and a step for each kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from ipyhlo import activity
from ipyhlo.options.limits import Limits
from ipyhlo.programs.capabilities import Has
from ipyhlo.runtime.job import Job
from ipyhlo.stages import hlo, kernel_summary
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import Failure, StageResult
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.worker.process import Stopped
from ipyhlo.xla import kernels
from ipyhlo.xla.kernels import Kernel, Texts


@dataclass(frozen=True)
class Level:
    """What a stage shows of each kernel."""

    language: str
    texts: Callable[[Texts], tuple[Snapshot | None, Snapshot]]  # before the stage, if it has one, and after
    inside: Callable[[Job, Kernel, Limits, PassId], list[Node]]
    more: Callable[[Kernel, Limits], str] = lambda *_: ""  # for its summary


def stage_result(context: Context, stage: Stage, level: Level) -> StageResult:
    if failure := context.stage(HLO).failure:
        return StageResult(failure=failure)
    try:
        found = _kernels(context)
    except Stopped as error:
        failure = Failure("code generation", str(error), timed_out=error.timed_out, site="output")
        return hlo.explained(context, StageResult(failure=failure), stage)
    listing, limits = context.final(HLO).listing, context.options.limits
    places = {op.label: at for at, op in enumerate(listing.ops) if op.name}
    job = hlo.job_of(context) if any(kernel.excerpt for kernel in found) else None
    empty = Snapshot.of(level.language, "")
    nodes: list[Node] = []
    for kernel in found:
        activity.report(f"Reading kernel {len(nodes) + 1} of {len(found)}")
        id_, instruction = PassId(stage.name, kernel.name), kernel.instruction
        if not kernel.texts:
            comment = Snapshot.of(level.language, f"; {kernel.note}")
            nodes.append(Node(id_, "library", comment, comment, note=kernel.note, instruction=instruction))
            continue
        before, after = level.texts(kernel.texts)
        sources = listing.sources(places[instruction]) if instruction else []
        note = f"{kernel_summary.of_code(kernel, after, sources)} {level.more(kernel, limits)}".rstrip()
        inside = functools.partial(level.inside, job, kernel, limits, id_) if job and kernel.excerpt else None
        nodes.append(Node(id_, "kernel", before or empty, after, children=inside, note=note, instruction=instruction))
    distinct = dict.fromkeys(f"; {node.name}\n{node.after.text.rstrip()}\n" for node in nodes)
    whole = "\n".join(distinct) or "; This program needs no kernel.\n"
    return StageResult(None, tuple(nodes), Snapshot.of(level.language, whole))


def _kernels(context: Context) -> list[Kernel]:
    program, final = context.program, context.final(HLO)
    if Has.MODULE not in program.has:
        return kernels.read(program.dumped_files(), final, program.target(context.options))
    return kernels.of_job(hlo.job_of(context), final, context.options.limits)
