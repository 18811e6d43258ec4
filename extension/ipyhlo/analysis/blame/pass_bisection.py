"""Switch passes off until a compiled result is that of a reference: whole passes, Enzyme's patterns, single runs."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ipyhlo import activity, delta_debugging, execution
from ipyhlo.analysis import trials
from ipyhlo.analysis.blame import references
from ipyhlo.analysis.numerics import distances
from ipyhlo.analysis.numerics.distances import Distance, Rounding
from ipyhlo.compilation import Compilation
from ipyhlo.delta_debugging import fewest
from ipyhlo.errors import CompileError
from ipyhlo.options.exclusions import Exclusion
from ipyhlo.stages import table, validation
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.node import Node

Off = Sequence[Exclusion]
_MOST_PAIRS, _MOST_ROUNDS = 15, 4
_LIKELY = ("algsimp", "fusion", "enzyme-hlo-patterns")
_SPARE_RUNS = 8  # with a pass off, a pipeline that repeats until nothing changes may take more turns


class Switchboard:
    def __init__(
        self,
        compilation: Compilation,
        inputs: Sequence[np.ndarray],
        expected: Sequence[np.ndarray],
        rounding: Rounding,
        run_seconds: float,
    ) -> None:
        self.compilation, self.inputs, self._expected, self._rounding = compilation, inputs, expected, rounding
        self._run_seconds = trials.patience(run_seconds)
        self._timeout = trials.timeout(compilation, run_seconds)
        self._known: dict[tuple[object, ...], Distance | None] = {}
        self.accepted: tuple[str, ...] = ("identical",)  # the verdicts that count as restored

    def without(self, off: Off, **changes: Any) -> Compilation:
        if not off and not changes:
            return self.compilation
        changes = {"excluded_passes": self.compilation.options.excluded_passes + tuple(map(str, off)), **changes}
        return trials.trial(self.compilation, timeout=self._timeout, **changes)

    def distance(self, off: Off, expected: Sequence[np.ndarray] | None = None, **changes: Any) -> Distance | None:
        """None if the compile or the run fails."""
        key = (frozenset(off), tuple(changes.items()), id(expected))
        if key not in self._known:
            self._known[key] = None
            with contextlib.suppress(CompileError):
                outputs = execution.execute(self.without(off, **changes), self.inputs, self._run_seconds).outputs
                self._known[key] = distances.distance(expected or self._expected, outputs, self._rounding)
        return self._known[key]

    def restores(self, off: Off, **changes: Any) -> bool | None:
        distance = self.distance(off, **changes)
        return None if distance is None else distance.verdict in self.accepted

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
            for suspect in itertools.filterfalse(references.is_structural, waiting):
                with activity.prefixed(f"Trying without {len(off) + 1} passes together"):
                    if (restored := self.restores([*off, suspect])) is not None:
                        off.append(suspect)
                    if restored:
                        return fewest(off, self.restores)
            if not (waiting := [each for each in references.suspects(self.without(off)) if each not in seen]):
                break
            seen += waiting
        usable = [each for each in seen if each not in unusable]
        for suspect in filter(references.is_structural, usable):
            with activity.prefixed(f"Trying without {suspect.name} too"):
                if self.restores([*off, suspect]):
                    return fewest([*off, suspect], self.restores)
        likely = sorted(usable, key=lambda each: (each.name not in _LIKELY, references.is_structural(each)))
        for pair in itertools.islice(itertools.combinations(likely, 2), _MOST_PAIRS):
            with activity.prefixed(f"Trying without {pair[0].name} and {pair[1].name}"):
                if self.restores(pair):
                    return sorted(pair, key=seen.index)
        return []

    def patterns(self, outer: Node, beside: Off) -> tuple[list[Exclusion], list[Exclusion]]:
        """Of a pass whose absence restores the result: the patterns that each do so alone, or else a set that does."""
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
            found = fewest(
                sorted(everything, key=lambda each: each not in fired), lambda off: self.restores([*beside, *off])
            )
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
        count += _SPARE_RUNS * (suspect.stage == HLO.name)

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
