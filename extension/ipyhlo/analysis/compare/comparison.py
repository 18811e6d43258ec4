"""The result of `ipyhlo.compare`: two runs side by side, and the questions that can be asked of them."""

from __future__ import annotations

import functools
import math
from typing import Any

from ipyhlo import display, execution
from ipyhlo.analysis import trials
from ipyhlo.analysis.compare import buffer_changes, constants, from_elsewhere, pipelines
from ipyhlo.analysis.compare.buffer_changes import BufferChange
from ipyhlo.analysis.compare.by_stage import ByStage
from ipyhlo.analysis.memory.peak_memory import memory
from ipyhlo.analysis.numerics import distances, noise
from ipyhlo.analysis.numerics.distances import Distance
from ipyhlo.analysis.numerics.first_difference import Difference, first_difference
from ipyhlo.analysis.time.cost import cost
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError, TimedOut, briefly_interrupted
from ipyhlo.escaping import printable
from ipyhlo.ir.diff.diff import Diff
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Stage
from ipyhlo.steps.result import Cost


class Comparison:
    """What `ipyhlo.compare` returns. Pairs are in the order of its arguments."""

    def __init__(self, a: Compilation, b: Compilation) -> None:
        self._pair, self._by_stage = (a, b), ByStage(a, b)

    @property
    def signatures(self) -> tuple[str, str]:
        """The two programs' signatures. Unlike a printed jaxpr, these show weak types."""
        a, b = (f"{c.program.name}({', '.join(map(str, c.program.parameters))})" for c in self._pair)
        return a, b

    @property
    def stage(self) -> str | None:
        """The first stage at which the two part, or None if they never do."""
        return self._stage.name if self._stage else None

    @property
    def is_known(self) -> bool:
        """False if no stage shows a difference, but the values of some constants are missing, and may hold one."""
        return self._stage is not None or not (constants.are_hidden(*self._pair) or constants.are_unknown(*self._pair))

    @functools.cached_property
    def _stage(self) -> Stage | None:
        if self._is_from_elsewhere:
            return HLO if from_elsewhere.differ(*self._pair) else None
        return self._by_stage.stage

    @briefly_interrupted
    def diff(self, stage: str | None = None) -> Diff:
        """The diff between the final IRs of a stage: by default, the one at which they part."""
        a, b = (c.final(table.named(stage) if stage else self._stage or HLO) for c in self._pair)
        return Diff(a.listing, b.listing)

    def op_counts(self, stage: str = HLO.name) -> dict[str, tuple[int, int]]:
        """The ops whose numbers differ at the end of a stage, the widest gap first."""
        return pipelines.op_counts(*self._pair, table.named(stage))

    @property
    def costs(self) -> tuple[Cost, Cost]:
        """Each run's `cost`. One that does not compile has no figures."""
        a, b = (cost(c) if c.stage(HLO).final else Cost() for c in self._pair)
        return a, b

    @property
    @briefly_interrupted
    def buffers(self) -> list[BufferChange]:
        """The buffers that are live at one run's peak and not at the other's, the largest first."""
        return buffer_changes.between(*map(memory, self._pair)) if buffer_changes.are_known(*self._pair) else []

    @briefly_interrupted
    def results(self) -> Distance:
        """Run both. The `verdict` is "identical", "rounding only", "different", or after a timeout, "unknown"."""
        first, second = sorted(self._pair, key=lambda c: len(c.options.excluded_passes))
        labels = "ab" if first is self._pair[0] else "ba"
        inputs, second_inputs = execution.inputs(first), execution.inputs(second)
        try:
            ran, rounding = noise.baseline(first, inputs)
        except TimedOut as error:
            return Distance(unknown=f"{labels[0]} did not end in time. {error}")
        # Another function may rightly take far longer.
        allowed = trials.patience(ran.seconds) if first.program is second.program else math.inf
        try:
            outputs = [ran.outputs, execution.execute(trials.trial(second), second_inputs, allowed).outputs]
        except TimedOut as error:
            return Distance(unknown=f"{labels[1]} did not end in time. {error}")
        except CompileError as error:
            return Distance(mismatch=f"{labels[1]} gives no result. {error}")
        return distances.distance(outputs[labels.index("a")], outputs[labels.index("b")], rounding)

    @briefly_interrupted
    def first_difference(self) -> Difference | None:
        """Run both, and find the first line at which their values part by more than rounding."""
        with display.progress():
            return first_difference(*self._pair, constants.revalued(*self._pair), self.results)

    @briefly_interrupted
    def seconds(self) -> tuple[float, float]:
        """Run both repeatedly, and return the best time of each."""
        a, b = map(execution.seconds_to_run, self._pair)
        return a, b

    @functools.cached_property
    @briefly_interrupted
    @printable
    def summary(self) -> str:
        """What differs between the two, and where they part, in a few sentences."""
        said = from_elsewhere.sentences(*self._pair) if self._is_from_elsewhere else self._by_stage.sentences()
        return " ".join(said)

    @printable
    def __repr__(self) -> str:
        return f"a: {self.signatures[0][:300]}\nb: {self.signatures[1][:300]}\n{self.summary}"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return display.front_end().bundle(self._pair[1], compared_with=self._pair[0])

    def _ipython_display_(self) -> None:
        display.front_end().show(self._pair[1], compared_with=self._pair[0])

    @property
    def _is_from_elsewhere(self) -> bool:
        """Whether one of them is a dump folder, or HLO as it is. It then has no call, no options and no lowering."""
        return any(Has.MODULE not in c.program.has for c in self._pair)
