"""Instrumentation: run a compilation's program so that it also returns some of the values inside it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ipyhlo import execution
from ipyhlo.analysis import trials
from ipyhlo.analysis.floats import Arrays
from ipyhlo.analysis.numerics import taps
from ipyhlo.analysis.numerics.taps import Path, Spot
from ipyhlo.compilation import Compilation
from ipyhlo.mlir import surgery
from ipyhlo.programs.settings import widened
from ipyhlo.programs.supplied.module import derived
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.cache import Cache


@dataclass(frozen=True)
class Taken:
    results: Arrays  # the program's own
    times: int  # how often the values' block ran
    values: Arrays


Tapped = Callable[[Arrays, Sequence[int]], Taken]  # takes the inputs, and an iteration of each loop on the path


class Tappable:
    def __init__(self, compilation: Compilation, inputs: Arrays, module: Blob | None = None) -> None:
        """Raises CompileError if the program gives no result. A `module` must have no calls left to inline."""
        self.compilation, self.inputs, self._given = compilation, inputs, module
        self._ran = execution.execute(trials.trial(compilation), inputs)
        self.results = self._ran.outputs
        self._spots: Cache[Path, list[Spot]] = Cache(limit=16)

    @functools.cached_property
    def _module(self) -> Blob:
        return self._given or trials.in_mlir(self.compilation, surgery.flattened, self.compilation.lowering.module)

    def spots(self, path: Path = ()) -> list[Spot]:
        edition = self.compilation.program.edition
        return self._spots.fetch(
            path, lambda: trials.in_mlir(self.compilation, taps.spots, self._module, path, edition)
        )

    def tapped(self, path: Path, spots: Sequence[Spot], loops: int = 0) -> Tapped:
        """`loops` counts the loops on the path. Both this and the function that it returns may raise CompileError."""
        compilation, results = self.compilation, len(self.results)
        wanted = [(spot.op, spot.result) for spot in spots]
        module = trials.in_mlir(compilation, taps.tapped, self._module, path, wanted)
        settings = widened(compilation.lowering.settings, len(self.inputs), loops, results, len(spots) + 1)
        program = derived(compilation.program, module, compilation.options, settings)
        trial = trials.trial(compilation, program=program)

        def run(inputs: Arrays, iterations: Sequence[int]) -> Taken:
            more = [np.asarray(iteration, np.int32) for iteration in iterations]
            outputs = execution.execute(trial, [*inputs, *more], trials.patience(self._ran.seconds)).outputs
            return Taken(outputs[:results], int(outputs[results]), outputs[results + 1 :])

        return run
