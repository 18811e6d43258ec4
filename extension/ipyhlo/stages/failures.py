"""Fault localization: the pass behind a failure, and the input and options that reproduce it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ipyhlo.ir.source_files import under_home
from ipyhlo.mlir import pass_manager
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.options.exclusions import MLIR, XLA
from ipyhlo.options.table import TABLE, Options, effect_of
from ipyhlo.passes.plan import Planned, resolve
from ipyhlo.passes.registry import UserPasses
from ipyhlo.programs import reproducer
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.node import Node
from ipyhlo.steps.result import Failure, StageResult
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.worker import client
from ipyhlo.worker.process import Stopped


def in_mlir(result: StageResult, context: Context) -> StageResult:
    """A pass may leave a dialect that cannot be read back, so the reproducer starts at the last module that can be."""
    assert result.failure and result.initial
    inputs = [result.initial, *(step.after for step in result.steps)]
    last = len(result.steps)
    first = next((at for at in range(last, 0, -1) if _is_readable(inputs[at], context.options)), 0)
    if first < last and pass_manager.UNREADABLE in result.failure.message:
        return _after_pass(result, result.steps, first, context)
    options = running(context.plan.active[first : last + 1], context.options)
    return _reported(result, dataclasses.replace(result.failure, stage=MLIR), inputs[first], options, context)


def in_xla(
    result: StageResult, stage: Stage, context: Context, lowered: StageResult, converts: Callable[[Snapshot], bool]
) -> StageResult:
    """If XLA could not even read the module, the fault is that of the MLIR pass after which it no longer could."""
    assert result.failure and lowered.final
    if result.failure.site == "input" and not result.failure.timed_out:
        for at, step in reversed(list(enumerate(lowered.steps))):
            if step.changed and converts(step.before):
                return _after_pass(result, lowered.steps, at, context)
    failure = dataclasses.replace(result.failure, stage=stage.name)
    return _reported(result, failure, lowered.final, for_xla(context.options), context)


def _after_pass(result: StageResult, steps: Sequence[Node], at: int, context: Context) -> StageResult:
    """A named pipeline is blamed as a whole, since its passes leave ops that are meant only for its later ones."""
    assert result.failure
    passes, options = context.plan.active, context.options
    first, end = at, at + 1
    group = passes[at].step.group
    while group and first > 0 and passes[first - 1].step.group == group:
        first -= 1
    while group and end < len(passes) and passes[end].step.group == group:
        end += 1
    given = for_xla(options) | running(passes[first:end], options)
    if group and tuple(run.step for run in passes[first:end]) == resolve(Pass(group), options, UserPasses()):
        given["optimize"] = group
    message = f"XLA cannot take the module that this pass leaves. Switch it off to go on. {result.failure.message}"
    return _reported(result, Failure(group or steps[at].name, message, stage=XLA), steps[first].before, given, context)


def _is_readable(snapshot: Snapshot, options: Options) -> bool:
    try:
        client.MLIR.call(options.limits.unhurried, pass_manager.check_readable, snapshot)
    except Stopped:
        return False
    return True


def for_xla(options: Options) -> dict[str, Any]:
    """The options that affect XLA. Excluded runs of MLIR's passes are left out: a reproducer has another pipeline."""
    kept = [each for each in options.exclusions if each.occurrence is None or each.applies_to(XLA)]
    kept = [each if each.occurrence is None else dataclasses.replace(each, stage=XLA) for each in kept]
    given = dataclasses.replace(options, excluded_passes=tuple(map(str, kept))).differences(Options())
    return {name: value for name, value in given.items() if effect_of(name) == "xla" or name == "timeout"}


def running(runs: Sequence[Planned], options: Options) -> dict[str, Any]:
    """Options that run just these passes. Patterns are spelt out, unless some are guarded, which a list never is."""
    given: dict[str, Any] = {"timeout": options.timeout}
    spelt = []
    for step in (run.step for run in runs):
        spelt.append(f"{step.name}{{{';'.join(step.patterns)}}}" if step.patterns and not step.guarded else str(step))
        if step.guarded:
            chosen = options.differences(Options())
            given |= {name: chosen[name] for name in chosen.keys() & TABLE.keys() if TABLE[name].enzyme}
            given.pop("optimize_communications", None)
    if off := {name for run in runs for name in run.patterns_off}:
        given["excluded_passes"] = sorted(off)
    return {"optimize": ",".join(spelt)} | given


def _reported(
    result: StageResult, failure: Failure, module: Snapshot, options: dict[str, Any], context: Context
) -> StageResult:
    """The result with this failure, once a reproducer of the module and options is written."""
    try:
        is_private = context.program.is_private
        text = module.shown(not is_private).text
        path = reproducer.write(failure, text, options, context.lowering.settings, is_private=is_private)
        failure = dataclasses.replace(failure, reproducer=path)
        said = f"A reproducer is in {under_home(path)}"
    except OSError as error:
        said = f"No reproducer could be written ({error}). Set IPYHLO_REPRODUCERS to a writable folder."
    return dataclasses.replace(result, failure=failure, notes=(f"{failure.pass_name} failed. {said}",))
