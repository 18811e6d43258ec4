"""A reduction from start to end: what to keep, for how long to search, and what comes of it."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ipyhlo import activity, execution
from ipyhlo.analysis import trials, units
from ipyhlo.analysis.reducing import cuts, faults
from ipyhlo.analysis.reducing.cases import Case
from ipyhlo.analysis.reducing.faults import Fault
from ipyhlo.analysis.reducing.reducer import Reducer
from ipyhlo.compilation import Compilation
from ipyhlo.errors import Cancelled, CompileError, OptionError
from ipyhlo.ir.model import Source
from ipyhlo.options.table import TABLE, Options
from ipyhlo.programs import reproducer
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO, NONALLOCATING
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps.result import Failure
from ipyhlo.worker.process import Stopped

SECONDS = 600.0


@dataclass(frozen=True)
class Reduction:
    case: Case
    compilation: Compilation
    fault: Fault
    ops_before: int
    trials: int
    is_finished: bool
    sources: list[Source]

    @property
    def ops(self) -> int:
        return self.case.survey.weight[0]

    @property
    def ir(self) -> str:
        initial = self.compilation.stage(STABLEHLO).initial
        return initial.shown(not self.compilation.program.is_private).text if initial else self.case.module.text

    @property
    def sentences(self) -> tuple[str, str, str]:
        """The result, its lines, and how to go on. The last two may be empty."""
        return (
            f"Reduced from {units.counted(self.ops_before, 'op')} to {self.ops:,} in "
            f"{units.counted(self.trials, 'trial')}, and it still {self.fault.claim}.",
            f"They come from {units.lines(self.sources)}." if self.sources else "",
            "" if self.is_finished else "It was stopped early: reduce this one to go on.",
        )

    @property
    def summary(self) -> str:
        return " ".join(filter(None, self.sentences))

    def reproducer(self) -> Path:
        if (failure := self.compilation.failure) and failure.reproducer:
            return failure.reproducer
        given = self.case.options.differences(Options())
        options = {name: value for name, value in given.items() if name not in TABLE or TABLE[name].live}
        said = Failure("reduced", f"It {self.fault.claim}.", stage=self.case.program.stage)
        inputs = self.case.arrays if self.case.inputs is not None else ()
        return reproducer.write(said, self.ir, options, self.case.settings, inputs, self.compilation.program.is_private)


class _Deadline(activity.Watcher):
    def __init__(self, seconds: float) -> None:
        super().__init__(lambda _: None)
        self._outer, self._end = activity.watcher(), time.monotonic() + seconds

    def check(self, message: str = "") -> None:
        if time.monotonic() > self._end:
            raise Cancelled("The time is up.")
        self._outer.check(message)


def obstacle(compilation: Compilation) -> str:
    """What stands in the way of a reduction with no test of the user's, as far as that is known yet. Or ""."""
    if refusal := compilation.program.refusal("reduce()", Has.MODULE):
        return refusal
    if not (failure := compilation.failure):
        return execution.obstacle(compilation, may_make_up=True)
    has_a_module = compilation.stage(STABLEHLO).initial is not None
    return "" if has_a_module and failure.pass_name != NONALLOCATING else "no pass fails on a module."


def reduce(
    compilation: Compilation,
    keep: Callable[[Compilation], object] | None = None,
    arguments: Sequence[Any] = (),
    seconds: float = SECONDS,
    locations: bool = False,
) -> Reduction:
    """The time starts once the fault has been seen twice."""
    if not isinstance(seconds, int | float) or not seconds > 0:
        raise OptionError(f"timeout takes a number of seconds above 0, not {seconds!r}.")
    activity.report("Looking for what to keep")
    case, fault = _start(compilation, keep, arguments)
    reducer, ops_before, is_finished = Reducer(case, fault), case.survey.weight[0], False
    with contextlib.suppress(KeyboardInterrupt), activity.watching(_Deadline(seconds)):
        reducer.reduce()
        is_finished = True
    with activity.unstoppable():  # whoever stopped it still wants the best so far
        best = reducer.best
        lines = trials.in_mlir(compilation, cuts.sources, best.module)
        sources = [each.in_edition(compilation.program.edition) for each in lines]
        if not locations:
            reducer.holds(dataclasses.replace(best, module=trials.in_mlir(compilation, cuts.anonymous, best.module)))
        reducer.best.program.is_private = not locations
        reduced = reducer.best.compilation()
        if fault.failure:
            reduced.stage(table.named(fault.failure.stage))
        reduction = Reduction(reducer.best, reduced, fault, ops_before, reducer.trials, is_finished, sources)
        reduced.program.notes.append(reduction.summary)
    return reduction


def _start(
    compilation: Compilation, keep: Callable[[Compilation], object] | None, arguments: Sequence[Any]
) -> tuple[Case, Fault]:
    compilation.program.require("reduce()", Has.MODULE)
    if not compilation.stage(STABLEHLO).initial:
        raise CompileError(f"There is no module to reduce. {compilation.failure}")
    try:
        trials.in_mlir(compilation, cuts.survey, compilation.lowering.module)
    except Stopped as error:
        raise CompileError(
            f"Reducing needs a module that jaxlib can parse: {str(error).partition(chr(10))[0]} If it has Enzyme's "
            "ops, reduce what optimize=only_enzyme makes of it."
        ) from None
    if keep:
        inputs = None
        with contextlib.suppress(execution.Unrunnable):
            inputs = execution.inputs_for_trials(compilation, arguments)[0]
        return Case.of(compilation, inputs), Fault("kept", keep, "passes your test")
    compilation.open()
    if failure := compilation.failure or compilation.stage(HLO).failure:
        if failure.pass_name == NONALLOCATING:
            raise CompileError(
                f"No pass fails, so there is no fault to keep. Mend the output instead: {failure.message}"
            )
        return Case.of(compilation, None), faults.of_failure(compilation, failure)
    try:
        case = Case.of(compilation, execution.inputs_for_trials(compilation, arguments)[0])
    except execution.Unrunnable as error:
        raise CompileError(
            f"No pass fails, and the result cannot be checked. Pass keep= to say what to keep. {error}"
        ) from None
    is_traced = Has.FUNCTION in compilation.program.has
    return case, faults.of_result(compilation if is_traced else case.trial())
