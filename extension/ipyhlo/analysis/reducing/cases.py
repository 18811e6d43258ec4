"""A case is a candidate for the smaller program: a module, its options, and the values of its arguments."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ipyhlo.analysis import trials
from ipyhlo.analysis.reducing import cuts
from ipyhlo.compilation import Compilation
from ipyhlo.options.entries import ENTRIES, Entry
from ipyhlo.options.table import Options
from ipyhlo.programs.settings import Settings
from ipyhlo.programs.supplied.module import SuppliedProgram, derived
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps.blob import Blob


@dataclass(frozen=True, eq=False)
class Case:
    original: Compilation
    module: Blob
    options: Options
    settings: Settings
    inputs: Sequence[np.ndarray | None] | None  # None if it is only compiled; a missing one is made up

    @staticmethod
    def of(compilation: Compilation, inputs: Sequence[np.ndarray] | None) -> Case:
        lowering = compilation.lowering
        # XLA takes a single flag for all arguments or results, however many are left.
        settings = dataclasses.replace(
            lowering.settings,
            propagate_to_inputs=(any(lowering.settings.propagate_to_inputs),),
            propagate_to_outputs=(any(lowering.settings.propagate_to_outputs),),
        )
        return Case(compilation, lowering.module, compilation.options, settings, inputs)

    @functools.cached_property
    def survey(self) -> cuts.Survey:
        return trials.in_mlir(self.original, cuts.survey, self.module)

    @functools.cached_property
    def program(self) -> SuppliedProgram:
        program = derived(self.original.program, self.module, self.options, self.settings)
        opening = self.original.opening_stage
        program.stage = opening.name if opening.after else STABLEHLO.name
        if self.inputs is not None:
            random = np.random.default_rng(0)
            given = zip(program.parameters, self.inputs)
            program.take([value.made_up(random) if a is None else _cropped(a, value.shape) for value, a in given])
        return program

    @property
    def arrays(self) -> list[np.ndarray]:
        return [parameter.array for parameter in self.program.parameters]

    @property
    def _entry(self) -> Entry:
        return self.original.entry if self.original.entry.ends_in_mhlo else ENTRIES["code_ir"]

    def trial(self, **changes: Any) -> Compilation:
        return trials.trial(self.original, self.options, self.program, self._entry, **changes)

    def compilation(self) -> Compilation:
        """The case as the user gets it, and not as a trial."""
        return Compilation(self.program, self.options, self._entry, self.original.user_passes)


def _cropped(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.array(array[tuple(map(slice, shape))])
