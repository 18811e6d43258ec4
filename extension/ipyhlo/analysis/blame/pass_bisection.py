"""Pass bisection: switch off passes, Enzyme's patterns or single runs, until the result is that of a reference."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ipyhlo import activity, delta_debugging, execution
from ipyhlo.analysis import trials
from ipyhlo.analysis.floats import Arrays
from ipyhlo.analysis.numerics import distances
from ipyhlo.analysis.numerics.distances import Rounding
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.options.exclusions import Exclusion
from ipyhlo.options.table import Options
from ipyhlo.stages import table, validation
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps.node import Node

Off = Sequence[Exclusion]
EXACTLY, TO_WITHIN_ROUNDING = ("identical",), ("identical", "rounding only")
_MOST_PAIRS, _MOST_ROUNDS, _MOST_ROUNDS_FOR_REFERENCE = 15, 4, 5
_LIKELY = ("algsimp", "fusion", "enzyme-hlo-patterns")
_SPARE_RUNS = 8  # with a pass off, a pipeline that repeats until nothing changes may take more turns
_STRUCTURAL = (
    "layout-assignment",
    "copy-insertion",
    "flatten-call-graph",
    "shardy",
    "sharding",
    "spmd",
    "float-norm",
)


def _is_structural(suspect: Exclusion) -> bool:
    """Without such a pass, XLA may still give a result, but not that of the program. So no reference goes without."""
    return suspect.stage == HLO.name and any(part in suspect.name for part in _STRUCTURAL)


def suspects_in(compilation: Compilation) -> dict[Exclusion, list[Node]]:
    """The passes that changed the program, each with its steps that did, in the order of the pipeline."""
    found: dict[Exclusion, list[Node]] = {}
    for node in (*compilation.stage(STABLEHLO).steps, *compilation.stage(HLO).steps):
        if node.changed and node.kind == "pass":
            found.setdefault(Exclusion(node.id.stage, node.name), []).append(node)
    return found


@dataclass
class Switchboard:
    """Runs a compilation with passes off, and holds the results against the `expected` one."""

    compilation: Compilation
    inputs: Arrays
    run_seconds: float  # with no pass off
    rounding: Rounding
    expected: Arrays = ()
    accepted: tuple[str, ...] = EXACTLY  # the verdicts that count as restored
    _verdicts: dict[tuple[object, ...], str | None] = field(default_factory=dict, init=False)

    def without(self, off: Off, options: Options | None = None) -> Compilation:
        """`options` take the place of the compilation's own."""
        if not off and not options:
            return self.compilation
        options = options or self.compilation.options
        timeout = min(options.timeout, trials.patience(self.compilation.stage(HLO).seconds + self.run_seconds))
        excluded = options.excluded_passes + tuple(map(str, off))
        return trials.trial(self.compilation, options, timeout=timeout, excluded_passes=excluded)

    def _outputs(self, off: Off, options: Options | None) -> Arrays:
        return execution.execute(self.without(off, options), self.inputs, trials.patience(self.run_seconds)).outputs

    def verdict(self, off: Off, options: Options | None = None) -> str | None:
        """None if the compile or the run fails."""
        key = (frozenset(off), options)
        if key not in self._verdicts:
            self._verdicts[key] = None
            with contextlib.suppress(CompileError):
                outputs = self._outputs(off, options)
                self._verdicts[key] = distances.distance(self.expected, outputs, self.rounding).verdict
        return self._verdicts[key]

    def restores(self, off: Off, options: Options | None = None) -> bool | None:
        verdict = self.verdict(off, options)
        return None if verdict is None else verdict in self.accepted

    def fewest(self, suspects: Off, beside: Off = ()) -> list[Exclusion]:
        """A small subset that restores the result, given that all of them do."""
        return delta_debugging.fewest(suspects, lambda off: self.restores([*beside, *off]))

    def with_fewest_passes(self) -> Arrays:
        """The result with the fewest passes that will run. With some off, others find work, so this takes rounds."""
        plain = replace(self.compilation.options, excluded_passes=(), fastmath=False, xla_flags=())
        outputs: dict[frozenset[Exclusion], Arrays] = {}

        def runs(off: frozenset[Exclusion]) -> bool:
            with activity.prefixed(f"Compiling without {len(off)} passes"), contextlib.suppress(CompileError):
                outputs[off] = self._outputs(sorted(off, key=str), plain)
            return off in outputs

        off: frozenset[Exclusion] = frozenset()
        needed: set[Exclusion] = set()
        for _ in range(_MOST_ROUNDS_FOR_REFERENCE):
            changing = suspects_in(self.without(sorted(off, key=str), plain))
            new = [each for each in changing if each not in needed | off and not _is_structural(each)]
            if not new:
                break
            everything = off.union(new)
            needed.update(delta_debugging.fewest(new, lambda on: runs(everything.difference(on))))  # noqa: B023
            off = everything - needed
        if off not in outputs and not runs(off):
            raise CompileError(
                "This IR gives no result under the default options, so there is nothing to compare it with."
            )
        return outputs[off]

    def alone(self, suspects: Off, beside: Off = ()) -> dict[Exclusion, bool | None]:
        outcomes = {}
        for at, suspect in enumerate(suspects, 1):
            with activity.prefixed(f"Trying without {suspect.name} ({at} of {len(suspects)})"):
                outcomes[suspect] = self.restores([*beside, suspect])
        return outcomes

    def small_set(self, suspects: Off, unusable: Off) -> list[Exclusion]:
        """Switch off more and more, with the passes that then take over, and put back all that can be.

        A structural pass could spoil every later trial, so those come last, each by itself. All this may go past the
        reference, in which XLA optimizes too. So failing that, try pairs.
        """
        off: list[Exclusion] = []
        seen, waiting = [*suspects, *unusable], list(suspects)
        for _ in range(_MOST_ROUNDS):
            for suspect in itertools.filterfalse(_is_structural, waiting):
                with activity.prefixed(f"Trying without {len(off) + 1} passes together"):
                    if (restored := self.restores([*off, suspect])) is not None:
                        off.append(suspect)
                    if restored:
                        return self.fewest(off)
            if not (waiting := [each for each in suspects_in(self.without(off)) if each not in seen]):
                break
            seen += waiting
        usable = [each for each in seen if each not in unusable]
        for suspect in filter(_is_structural, usable):
            with activity.prefixed(f"Trying without {suspect.name} too"):
                if self.restores([*off, suspect]):
                    return self.fewest([*off, suspect])
        likely = sorted(usable, key=lambda each: (each.name not in _LIKELY, _is_structural(each)))
        for pair in itertools.islice(itertools.combinations(likely, 2), _MOST_PAIRS):
            with activity.prefixed(f"Trying without {pair[0].name} and {pair[1].name}"):
                if self.restores(pair):
                    return sorted(pair, key=seen.index)
        return []

    def patterns(self, outer: Node, beside: Off) -> tuple[list[Exclusion], list[Exclusion]]:
        """The patterns in a pass that each restore the result when off, or else a set that does so together."""
        names = next((run.patterns for run in self.compilation.plan.active if run.id == outer.id), {})
        everything = [Exclusion(outer.id.stage, name) for name in names]
        fired: list[Exclusion] = []
        with contextlib.suppress(CompileError):  # a part of the patterns may crash where the whole does not
            fired = [Exclusion(outer.id.stage, node.name) for node in outer.inner_steps if node.kind == "pass"]
        if alone := [each for each, restored in self.alone(fired, beside).items() if restored]:
            return alone, []
        with activity.prefixed("Finding the patterns that take over from one another"):
            if not everything or not self.restores([*beside, *everything]):
                return [], []
            found = self.fewest(sorted(everything, key=lambda each: each not in fired), beside)
        return (found, []) if len(found) == 1 else ([], found)

    def runs(self, suspect: Exclusion, changing: list[Node], beside: Off) -> tuple[Node, list[Exclusion]] | None:
        """The run that does it, and the fewest from there on that must be off. None if XLA cannot tell.

        A later run would do the work of one that is off. So the run that does it is the first that needs no later one.
        """
        if suspect.stage == HLO.name and validation.why_not_one_run(self.compilation.options):
            return None
        steps = self.without(beside).stage(table.named(suspect.stage)).steps
        count = 1 + max(node.id.occurrence for node in steps if node.name == suspect.name)
        if count == 1:
            return changing[0], [replace(suspect, occurrence=0)]
        if suspect.stage == HLO.name:
            count += _SPARE_RUNS

        def between(first: int, end: int) -> list[Exclusion]:
            return [replace(suspect, occurrence=at) for at in range(first, end)]

        with activity.prefixed(f"Switching off single runs of {suspect.name}"):
            node = delta_debugging.first(
                changing, lambda each: not self.restores([*beside, *between(each.id.occurrence + 1, count)])
            )
            first = node.id.occurrence
            end = delta_debugging.first(
                range(first + 1, count + 1), lambda end: self.restores([*beside, *between(first, end)])
            )
            return (node, between(first, end)) if self.restores([*beside, *between(first, end)]) else None
