"""A remedy is a change of options. It is offered only if a trial compile shows a gain for the whole program."""

from __future__ import annotations

import contextlib
import dataclasses
import statistics
from collections.abc import Callable
from typing import NamedTuple

from ipyhlo import activity, execution
from ipyhlo.analysis import trials, units
from ipyhlo.analysis.findings import result_check
from ipyhlo.analysis.findings.finding import Finding, Proposal
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.time import profile
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError, OptionError
from ipyhlo.options.spelling import spelt_out
from ipyhlo.programs.capabilities import Has
from ipyhlo.runtime import running
from ipyhlo.stages.hlo import HLO, job_of

MOST_OPS = 20_000  # that XLA receives; a trial costs a compile
_LEAST_CHANGE = 0.1
_LEAST_AGREEING = 0.8  # of the rounds
_LEAST_WORK_SAVED = 0.02
_MOST_SECONDS_TO_TIME = 0.1  # of one call, by the estimate


class _Change(NamedTuple):
    name: str
    before: float
    after: float
    spell: Callable[[float], str] = units.size
    is_in_doubt: bool = False

    @property
    def is_gain(self) -> bool:
        return not self.is_in_doubt and self.after < self.before * (1 - _LEAST_CHANGE)

    @property
    def is_loss(self) -> bool:
        return not self.is_in_doubt and self.after > self.before * (1 + _LEAST_CHANGE)

    def __str__(self) -> str:
        return f"{self.name} {self.spell(self.before)} to {self.spell(self.after)}"


def obstacle(compilation: Compilation) -> str:
    """Why no remedy can be tried, or ""."""
    if refusal := compilation.program.refusal("trying one", Has.MODULE):
        return refusal
    if compilation.is_stored:
        return "its steps were stored, and a compile here may not be like them. run.with_options() makes one."
    if not trials.trial(compilation).options.isolate:
        return "it can be compiled only in the kernel, and trials run only in a worker."
    initial = compilation.stage(HLO).initial
    if (ops := sum(initial.op_counts.values()) if initial else 0) > MOST_OPS:
        return f"the program has {ops:,} ops, and the limit for trials is {MOST_OPS:,}."
    return ""


def tried(compilation: Compilation, proposal: Proposal) -> Finding:
    finding, spelt = proposal.finding, " ".join(spelt_out(proposal.options))
    with activity.prefixed(f"Trying {spelt}"):
        mended = compilation.once((tried, spelt), lambda: _compiled(compilation, proposal))
        if mended is None:
            return finding
        changes = compilation.once((_changes, spelt), lambda: _changes(compilation, mended))
    if gauge := proposal.gauge:
        changes = [_Change(gauge.name, gauge.of(compilation), gauge.of(mended), gauge.spell), *changes]
    gained, lost = [each for each in changes if each.is_gain], [each for each in changes if each.is_loss]
    if not (changes[0].is_gain if gauge else gained):
        return finding
    gain = units.listed(gained) + (f", but {units.listed(lost)}" if lost else "")
    advice = f"{finding.advice} With {spelt}: {gain}."
    return dataclasses.replace(finding, message=finding.observation, advice=advice, remedy=proposal.options, gain=gain)


def _compiled(compilation: Compilation, proposal: Proposal) -> Compilation | None:
    options = compilation.options
    timeout = min(options.timeout, trials.patience(trials.compile_seconds(compilation)))
    with contextlib.suppress(OptionError):
        if options.updated(proposal.options) != options:
            mended = trials.with_remedy(compilation, proposal.options, timeout=timeout)
            return mended if mended.stage(HLO).final else None
    return None


def _changes(before: Compilation, after: Compilation) -> list[_Change]:
    """The changes in the time of a call and in the peak memory, where those can be told."""
    was, now = map(peak_memory.peak_bytes, (before, after))
    peak = [] if was is None or now is None else [_Change("peak memory", was, now)]
    try:
        return [_time(before, after), *peak]
    except CompileError:  # the device's figures are unknown
        return peak


def _time(before: Compilation, after: Compilation) -> _Change:
    """Noise can fake a tenth, so a measured gain must show in most rounds, and the program must also do less work."""
    estimates = [profile.estimate(each) for each in (before, after)]
    was, now = (sum(op.seconds for op in each.ops) for each in estimates)
    if was <= _MOST_SECONDS_TO_TIME and _is_safe_to_run(before):
        with contextlib.suppress(CompileError):
            rounds = execution.in_worker(
                before, running.race, job_of(after), execution.inputs(before), run_seconds=result_check.MOST_SECONDS
            )
            took, takes = map(statistics.median, zip(*rounds))
            agreeing = sum((second < first) == (takes < took) for first, second in rounds) / len(rounds)
            is_in_doubt = agreeing < _LEAST_AGREEING or (takes < took and now > was * (1 - _LEAST_WORK_SAVED))
            return _Change("time", took, takes, units.duration, is_in_doubt)
    name = "estimated time" if estimates[0].seconds is not None else "estimated time with one trip"
    return _Change(name, was, now, units.duration)


def is_quick_and_safe(compilation: Compilation) -> bool:
    """Whether it may be run though nobody has asked for that."""
    if not compilation.options.isolate or not _is_safe_to_run(compilation):
        return False
    seconds = profile.estimate(compilation).seconds
    return seconds is not None and seconds <= _MOST_SECONDS_TO_TIME


def _is_safe_to_run(compilation: Compilation) -> bool:
    has_effects = compilation.lowering.unrunnable or "has_side_effect=true" in compilation.final(HLO).abridged
    is_small = (peak_memory.peak_bytes(compilation) or 0) <= result_check.MOST_BYTES
    return is_small and not has_effects and not profile.obstacle(compilation)
