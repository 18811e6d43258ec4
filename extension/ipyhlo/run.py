"""Run: the public face of a compilation.

Each question imports its analysis when it is first asked, so that the first compile waits for none of them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipyhlo
from ipyhlo import display, files
from ipyhlo.compilation import Compilation
from ipyhlo.errors import OptionError, briefly_interrupted
from ipyhlo.escaping import harmless, printable
from ipyhlo.options.table import canonical
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.jaxpr import JAXPR
from ipyhlo.stages.stage import Stage
from ipyhlo.steps import filecheck
from ipyhlo.steps.result import Cost, Failure
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.steps.step import Step

if TYPE_CHECKING:
    from ipyhlo.analysis.reducing.reduction import Reduction


class Run:
    """A traced program under a set of options. It never changes, and computes each stage on demand, once.

    The stages are "jaxpr", "stablehlo", "hlo", "llvm" and "native". Where a method's `stage` is left out, it is the one
    that the run opens at. In a notebook, a run displays as the explorer.
    """

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation

    @printable
    def __str__(self) -> str:
        """The final IR of the stage that the run opens at."""
        compilation = self._compilation
        if compilation.options.assert_nonallocating:
            compilation.final(HLO)
        if compilation.options.before_xla_optimizations and (initial := compilation.stage(HLO).initial):
            return initial.text
        return self.text()

    @printable
    def __repr__(self) -> str:
        compilation = self._compilation
        if display.is_plain_prompt():
            return self.summary
        whence = ", as stored" if compilation.is_stored else ", compiled again here" if compilation.provenance else ""
        whence = ", from a trace" if compilation.program.timing else whence
        return f"<Run of {compilation.program.title}{whence}>"

    @property
    @briefly_interrupted
    @printable
    def summary(self) -> str:
        """For a terminal: the passes that changed the program, and from XLA on, its findings and memory."""
        return display.front_end().as_summary(self._compilation)

    @property
    @briefly_interrupted
    def widget(self) -> Any:
        """The explorer as an ipywidgets widget, to put in a box or a dashboard."""
        return display.kept_widget(self, lambda: display.front_end().widget(self._compilation))

    def _stage(self, name: str | None) -> Stage:
        return table.named(name) if name else self._compilation.opening_stage

    def _holding(self, stage: str | None) -> Compilation:
        """HLO that is shown as it is has its other stages only once it is compiled again."""
        return self._compilation if self._stage(stage) in (JAXPR, HLO) else self._compilation.runnable

    @briefly_interrupted
    def text(self, stage: str | None = None) -> str:
        """The final IR of a stage. Raises CompileError if the stage was not completed."""
        return self._final(stage).text

    def _final(self, stage: str | None) -> Snapshot:
        compilation, named = self._holding(stage), self._stage(stage)
        if Has.MODULE not in compilation.program.has and named is HLO and (nodes := compilation.stage(HLO).nodes):
            return nodes[-1].after  # of a folder that is cut short, the last that it has
        return compilation.final(named).shown(compilation.options.debug)

    def filecheck(self, directives: str, stage: str | None = None) -> None:
        """Assert that the final IR of a stage meets LLVM's directives, such as "CHECK-NOT: all-gather"."""
        __tracebackhide__ = True
        filecheck.check(directives, self._final(stage), f"the final {self._stage(stage).name}")

    @property
    def notes(self) -> list[str]:
        """How the program was read, and what is missing or unknown in it."""
        compilation = self._compilation
        return list(map(harmless, [*compilation.program.notes, *compilation.stage(compilation.opening_stage).notes]))

    @property
    def modules(self) -> list[str]:
        """What `module=` can pick, if the text or folder holds several programs."""
        return list(self._compilation.program.modules)

    @briefly_interrupted
    def steps(self, stage: str | None = None) -> list[Step]:
        """The passes of a stage that ran, in order."""
        compilation = self._holding(stage)
        return list(map(compilation.step, compilation.stage(self._stage(stage), or_draft=True).steps))

    def with_options(self, **options: Any) -> Run:
        """A new run of the same trace, with some options changed.

        It keeps your own passes as this run has them. With `optimize` or `hlo_passes`, or with no option at all, it
        looks them up anew.
        """
        old = self._compilation
        changed = old.options.updated(options)
        if changed.trace != old.options.trace:
            raise OptionError("trace decides what is traced, so it cannot change afterwards. Run the cell again.")
        if not options or {"optimize", "hlo_passes"} & {*map(canonical, options)}:
            return Run(Compilation(old.program, changed, old.entry))
        return Run(old.with_options(changed))

    @property
    @briefly_interrupted
    def failure(self) -> Failure | None:
        """What went wrong, or None. It covers the stage that the run opens at, and any other computed so far."""
        self._compilation.open()
        return self._compilation.failure

    @briefly_interrupted
    def find(self, op: str) -> list[Step]:
        """The steps that add or remove an op of that name, in the stages stablehlo and hlo."""
        from ipyhlo.analysis.attribution import search

        return list(map(self._compilation.step, search.find(self._compilation, op)))

    @property
    @briefly_interrupted
    def collectives(self) -> ipyhlo.Collectives:
        """The communication in the compiled program."""
        from ipyhlo.analysis.communication.collectives import collectives

        return collectives(self._compilation)

    @property
    @briefly_interrupted
    def shardings(self) -> ipyhlo.Shardings:
        """The PartitionSpec of every value, as it was given or propagated."""
        from ipyhlo.analysis.communication.shardings import shardings

        return shardings(self._compilation)

    @briefly_interrupted
    def memory(self) -> ipyhlo.Memory:
        """The peak on one device, and the buffers that are live at it. It needs no values and no device."""
        from ipyhlo.analysis.memory.peak_memory import memory

        with display.progress():
            return memory(self._compilation)

    @briefly_interrupted
    def profile(self) -> ipyhlo.Profile:
        """The time of each op and line: from its trace, or from running it on copies, or else an estimate."""
        from ipyhlo.analysis.time.profile import profile

        with display.progress():
            return profile(self._compilation)

    @briefly_interrupted
    def estimate(self) -> ipyhlo.Profile:
        """The time of each op and line by the model of step time, also where it could be measured. It runs nothing."""
        from ipyhlo.analysis.time.profile import estimate

        with display.progress():
            return estimate(self._compilation)

    @property
    @briefly_interrupted
    def findings(self) -> ipyhlo.Findings:
        """What is worth a look, the weightiest first. A clean program has none."""
        from ipyhlo.analysis.findings.table import findings

        with display.progress():
            return findings(self._compilation)

    def tune(self, seconds: float = 120.0) -> ipyhlo.Cure | None:
        """Try XLA's flags and passes that bear on the slow ops, and keep those that are quicker, with the same result.

        None if nothing helps. When it is stopped, or after `seconds`, it returns the best so far.
        """
        from ipyhlo.analysis.cures.tuning import tune

        with display.progress():
            return tune(self._compilation, seconds).cure

    @property
    @briefly_interrupted
    def cost(self) -> Cost:
        """XLA's figures for FLOPs, bytes accessed and memory, and the totals with loops multiplied out."""
        from ipyhlo.analysis.time.cost import cost

        return cost(self._compilation)

    @briefly_interrupted
    def execute(self, /, *arguments: Any, **keywords: Any) -> Any:
        """Run the compiled program, on the traced arguments or on others of the same types and structure."""
        from ipyhlo import execution

        return execution.call(self._compilation, arguments, keywords)

    @briefly_interrupted
    def check_result(self) -> ipyhlo.ResultCheck:
        """Whether the MLIR passes, or your HLO passes, changed the result. It runs the program, however large."""
        from ipyhlo.analysis.findings.rules import changed_result

        with display.progress():
            return changed_result.check(self._compilation, asked=True)

    @briefly_interrupted
    def blame(self, *arguments: Any) -> ipyhlo.Blame:
        """Compare the result with that of the call without jit, and name the line and the passes behind a difference.

        IR is compared with a compile with the fewest passes, on these arguments or on made-up ones.
        """
        from ipyhlo.analysis.blame.blame import blame

        with display.progress():
            return blame(self._compilation, arguments)

    @briefly_interrupted
    def first_nan(self) -> ipyhlo.FirstNan | None:
        """The op that made the NaN, or else the infinity, which reaches the result. None if the result is finite."""
        from ipyhlo.analysis.nan.first_nan import first_nan

        with display.progress():
            return first_nan(self._compilation)

    @briefly_interrupted
    def reduce(
        self,
        keep: Callable[[Run], object] | None = None,
        *,
        arguments: Sequence[Any] = (),
        timeout: float = 600.0,
        locations: bool = False,
    ) -> Reduced:
        """A smaller run with the same failure or wrong result, or for which `keep` is still true.

        When it is stopped, or after `timeout` seconds, it returns the best so far. `arguments` are for IR, which has
        none of its own. Without `locations`, the result holds no path and no line of your code.
        """
        from ipyhlo.analysis.reducing.reduction import reduce

        if keep is not None and not callable(keep):
            raise TypeError("keep takes a function of a run, as in reduce(keep=lambda run: 'sort' in run.text()).")
        test = (lambda compilation: keep(Run(compilation))) if keep else None
        with display.progress():
            return Reduced(reduce(self._compilation, test, arguments, timeout, locations))

    @briefly_interrupted
    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the explorer as one HTML file that works offline. The suffix .ipyhlo gives a stored run instead.

        It never replaces a file of another kind.
        """
        from ipyhlo import storing

        file = files.destination(path, files.STORED, files.HTML)
        with display.progress():
            return (storing if files.STORED.is_named_by(file) else display.front_end()).save(self._compilation, file)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return display.front_end().bundle(self._compilation)

    def _ipython_display_(self) -> None:
        """IPython prefers this, by which a cell shows StableHLO while XLA is still at work."""
        display.front_end().show(self._compilation)


class Reduced(Run):
    """What `run.reduce()` returns: a run of the smaller program, with a reproducer and a bug report."""

    def __init__(self, reduction: Reduction) -> None:
        super().__init__(reduction.compilation)
        self._reduction = reduction

    @printable
    def __repr__(self) -> str:
        return f"{self._reduction.summary}\n{self.ir}"

    @property
    def ir(self) -> str:
        """The module before any pass."""
        return self._reduction.ir

    @property
    def ops(self) -> int:
        """How many ops the module has, without functions and returns."""
        return self._reduction.ops

    @property
    def trials(self) -> int:
        """How many candidates were tried."""
        return self._reduction.trials

    @property
    def is_finished(self) -> bool:
        """False if it was stopped, or ran out of time."""
        return self._reduction.is_finished

    @property
    def sources(self) -> list[ipyhlo.Source]:
        """The lines of your code from which its ops come."""
        return list(self._reduction.sources)

    @property
    def reproducer(self) -> Path:
        """A file for code_ir to open. That of a wrong result holds the arguments too."""
        return self._reduction.reproducer()

    @briefly_interrupted
    def bug_report(self) -> str:
        """Markdown with the IR, the versions, and a script that needs only the compiler at fault, and has been run."""
        from ipyhlo.analysis.reducing.bug_report import bug_report

        with display.progress():
            return self._compilation.once(bug_report, lambda: bug_report(self._reduction))


def compilation_of(run: Run) -> Compilation:
    """For the magics and the widgets. It is no part of a Run's own interface."""
    return run._compilation  # noqa: SLF001
