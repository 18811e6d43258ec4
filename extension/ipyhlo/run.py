"""Run: the public face of a compilation."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import ipyhlo
from ipyhlo.analysis import result_check, search
from ipyhlo.analysis.blame import Blame, blame
from ipyhlo.analysis.collectives import Collective, collectives
from ipyhlo.analysis.findings import Findings, findings
from ipyhlo.analysis.result_check import ResultCheck
from ipyhlo.compilation import Compilation
from ipyhlo.errors import OptionError
from ipyhlo.stages.result import Failure, Step
from ipyhlo.worker.xla import Cost


class Run:
    """A traced program under a set of options. It never changes, and computes each stage on demand, once."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation

    def __str__(self) -> str:
        """The final IR of the stage that the run opens at."""
        compilation = self._compilation
        if compilation.options.assert_nonallocating:
            compilation.final("hlo")
        if compilation.options.before_xla_optimizations and (initial := compilation.stage("hlo").initial):
            return initial.text
        return self.text()

    def __repr__(self) -> str:
        return f"<Run of {self._compilation.program.title}>"

    def text(self, stage: str | None = None) -> str:
        """The final IR of a stage. Raises CompileError if the stage was not completed."""
        compilation = self._compilation
        return compilation.shown(compilation.final(stage or compilation.opening_stage)).text

    def steps(self, stage: str | None = None) -> list[Step]:
        """The passes of a stage that ran, in order."""
        return list(self._compilation.draft(stage or self._compilation.opening_stage).steps)

    def with_options(self, **options: Any) -> Run:
        """A new run of the same trace, with some options changed."""
        changed = self._compilation.options.updated(options)
        if changed.trace != self._compilation.options.trace:
            raise OptionError("trace decides what is traced, so it cannot change afterwards. Run the cell again.")
        return Run(self._compilation.with_options(changed))

    @property
    def failure(self) -> Failure | None:
        """What went wrong in the stage that the run opens at, or in any other computed so far."""
        self._compilation.open()
        return self._compilation.failure

    def find(self, op: str) -> list[Step]:
        """The steps, in stablehlo and hlo, that change how many such ops there are."""
        return search.find(self._compilation, op)

    @property
    def collectives(self) -> list[Collective]:
        """The communication in the compiled program."""
        return collectives(self._compilation)

    @property
    def findings(self) -> Findings:
        """What is worth a look. A clean program has none."""
        return findings(self._compilation)

    @property
    def cost(self) -> Cost:
        """XLA's figures for FLOPs, bytes accessed and memory."""
        self._compilation.final("hlo")
        return self._compilation.cost()

    def execute(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The result of this very pipeline, on the traced arguments or on others of the same types and structure."""
        return self._compilation.call(arguments, keywords)

    def check_result(self) -> ResultCheck:
        """Whether the MLIR passes changed the result. Unlike `findings`, this runs the program whatever it costs."""
        with ipyhlo._progress():
            return result_check.check(self._compilation, asked=True)

    def blame(self) -> Blame:
        """Compare the result with op-by-op evaluation, and name the passes behind any difference."""
        with ipyhlo._progress():
            return blame(self._compilation)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the explorer, read-only, as one HTML file that works offline."""
        with ipyhlo._progress():
            return ipyhlo._save(self._compilation, Path(path).expanduser())

    def _ipython_display_(self) -> None:
        ipyhlo._display(self._compilation)
