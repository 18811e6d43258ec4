"""What a change of options does to the whole program: to the time of a call, and to its peak memory."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Callable
from typing import NamedTuple

from ipyhlo import execution
from ipyhlo.analysis import units
from ipyhlo.analysis.findings import result_check
from ipyhlo.analysis.memory import peak_memory
from ipyhlo.analysis.time import profile
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.runtime import running
from ipyhlo.stages.hlo import HLO, job_of

_LEAST_CHANGE = 0.1
_LEAST_AGREEING = 0.8  # of the rounds
_LEAST_WORK_SAVED = 0.02
_MOST_SECONDS_TO_TIME = 0.1  # of one call, by the estimate


class Change(NamedTuple):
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


def between(before: Compilation, after: Compilation) -> list[Change]:
    """Those that can be told."""
    was, now = map(peak_memory.peak_bytes, (before, after))
    peak = [] if was is None or now is None else [Change("peak memory", was, now)]
    try:
        return [_time(before, after), *peak]
    except CompileError:  # the device's figures are unknown
        return peak


def _time(before: Compilation, after: Compilation) -> Change:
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
            return Change("time", took, takes, units.duration, is_in_doubt)
    name = "estimated time" if estimates[0].seconds is not None else "estimated time with one trip"
    return Change(name, was, now, units.duration)


def _is_safe_to_run(compilation: Compilation) -> bool:
    has_effects = compilation.lowering.unrunnable or "has_side_effect=true" in compilation.final(HLO).abridged
    is_small = (peak_memory.peak_bytes(compilation) or 0) <= result_check.MOST_BYTES
    return is_small and not has_effects and not profile.obstacle(compilation)
