"""The reducer's greedy search. Each move proposes smaller cases, and takes one if a trial shows the fault."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ipyhlo import activity
from ipyhlo.analysis import trials
from ipyhlo.analysis.numerics.instrumentation import Tappable
from ipyhlo.analysis.numerics.taps import ARGUMENT
from ipyhlo.analysis.reducing import cuts, resizing
from ipyhlo.analysis.reducing.cases import Case
from ipyhlo.analysis.reducing.faults import Fault
from ipyhlo.delta_debugging import fewest
from ipyhlo.errors import CompileError, OptionError
from ipyhlo.mlir import surgery
from ipyhlo.options.table import TABLE, Options, effect_of
from ipyhlo.passes.plan import Planned
from ipyhlo.stages import failures
from ipyhlo.stages.stablehlo import STABLEHLO

_MOST_TAKEN_BYTES = 1 << 30  # beyond this, the values that become arguments are made up


class Reducer:
    def __init__(self, case: Case, fault: Fault) -> None:
        """Raises CompileError unless the case has the fault."""
        self.best, self.trials, self._fault = case, 1, fault
        start = time.monotonic()
        if not fault.is_in(case.trial()):
            raise CompileError(
                f"Taken as IR and tried again, the whole program no longer {fault.claim}, so no smaller one can be "
                "judged. The test must give the same answer each time, and must not need the jaxpr or Python's names."
            )
        hangs = fault.failure and fault.failure.timed_out
        self._timeout = min(case.options.timeout, math.inf if hangs else trials.patience(time.monotonic() - start))
        self._refused: set[object] = set()

    def reduce(self) -> None:
        moves = (self._passes, self._patterns, self._skip_ahead, self._options, self._calls, self._ops, self._regions)
        finer = (self._outputs, functools.partial(self._ops, bypass=True), self._shardings, self._shapes)
        before = None
        while self.best is not before:
            before = self.best
            for move in (*moves, *finer):
                move()
        self._ops(with_leaves=True)

    def holds(self, case: Case) -> bool:
        """Whether the case has the fault. If it does, it becomes the best."""
        key = (case.module, case.options, case.settings)
        if key in self._refused:
            return False
        self.trials += 1
        has_fault = False
        progress = f"Reducing: {self.best.survey.weight[0]:,} ops left, trial {self.trials}"
        with activity.prefixed(progress), contextlib.suppress(CompileError, OptionError):
            tried = case.trial(timeout=self._timeout)
            # The user's test has passed on the whole program. On a smaller one, it may just miss what it reads.
            with contextlib.suppress(Exception if self._fault.kind == "kept" else CompileError):
                has_fault = bool(self._fault.is_in(tried))
        if has_fault:
            self.best = case
        else:
            self._refused.add(key)
        return has_fault

    # The options.

    def _running(self, base: Case, runs: Sequence[Planned]) -> Case:
        given = failures.for_xla(base.options) | failures.running(runs, base.options)
        fixed = {name: getattr(base.options, name) for name in ("isolate", "max_ops", "debug", "assert_nonallocating")}
        return dataclasses.replace(
            base, options=Options().updated(given | fixed | {"optimize": given["optimize"] or False})
        )

    def _planned(self) -> list[Planned]:
        return [] if self.best.original.entry.ends_in_mhlo else list(self.best.trial().plan.active)

    def _passes(self) -> None:
        base = self.best
        fewest(self._planned(), lambda kept: self.holds(self._running(base, kept)))

    def _patterns(self) -> None:
        for at in range(len(self._planned())):
            base, runs = self.best, self._planned()

            def suffice(patterns: list[str], at: int = at, base: Case = base, runs: list[Planned] = runs) -> bool:
                step = dataclasses.replace(runs[at].step, patterns=tuple(patterns), guarded=frozenset())
                fewer = dataclasses.replace(runs[at], step=step, patterns_off=())
                return bool(patterns) and self.holds(self._running(base, [*runs[:at], fewer, *runs[at + 1 :]]))

            fewest(runs[at].step.patterns, suffice)

    def _skip_ahead(self) -> None:
        """Start from what the first passes leave, without them."""
        base, runs = self.best, self._planned()
        steps = base.trial().stage(STABLEHLO).steps if len(runs) > 1 else ()
        for done in range(min(len(steps), len(runs) - 1), 0, -1):
            later = dataclasses.replace(base, module=steps[done - 1].after.with_locations().blob)
            if self.holds(self._running(later, runs[done:])):
                return

    def _options(self) -> None:
        defaults = Options()
        for name in self.best.options.differences(defaults):
            if effect_of(name) == "xla":
                plain = self.best.options.updated({name: getattr(defaults, name) if name in TABLE else None})
                self.holds(dataclasses.replace(self.best, options=plain))

    # The module.

    def _editor(self) -> Callable[..., bool]:
        """A function that tries edits of the case that is now the best."""
        base = self.best
        values = functools.cache(lambda: _values_in(base))

        def attempt(edit: Callable[..., None], *how: Any, may_grow: bool = False, **changes: Any) -> bool:
            activity.check()
            with contextlib.suppress(CompileError):
                if done := trials.in_mlir(base.original, cuts.edited, base.module, edit, *how):
                    inputs = None
                    if base.inputs is not None:
                        inputs = [
                            base.arrays[w] if isinstance(w, int) else w and values().get(w) for w in done.arguments
                        ]
                    case = dataclasses.replace(base, module=done.module, inputs=inputs, **changes)
                    return (may_grow or case.survey.weight < base.survey.weight) and self.holds(case)
            return False

        return attempt

    def _calls(self) -> None:
        if any(op.name == "func.call" for op in self.best.survey.ops):
            inlined = trials.in_mlir(self.best.original, surgery.flattened, self.best.module)
            case = dataclasses.replace(self.best, module=inlined)
            if case.survey.weight != self.best.survey.weight:
                self.holds(case)

    def _ops(self, bypass: bool = False, with_leaves: bool = False) -> None:
        """A constant goes with its last user, until the end: a pattern often needs to see it."""
        attempt = self._editor()
        ops = [at for at, op in enumerate(self.best.survey.ops) if op.is_leaf == with_leaves]
        fewest(ops, lambda kept: attempt(cuts.cut, set(ops).difference(kept), bypass))

    def _outputs(self) -> None:
        attempt = self._editor()
        fewest(range(self.best.survey.outputs), lambda kept: attempt(cuts.keep_outputs, kept))

    def _regions(self) -> None:
        """From the last op back, so that an edit leaves the earlier ones their numbers, unless it makes some dead."""
        for at, op in reversed(list(enumerate(self.best.survey.ops))):
            if self.best.survey.ops[at : at + 1] != [op] or op.name not in (surgery.WHILE, *surgery.BRANCHING):
                continue
            attempt, is_loop = self._editor(), op.name == surgery.WHILE
            if (
                not any(attempt(cuts.unwrap, at, region) for region in range(1 if is_loop else 0, op.regions))
                and is_loop
            ):
                fewest(range(op.results), functools.partial(attempt, cuts.keep_carries, at))

    def _shardings(self) -> None:
        if self.best.settings.partitions > 1:
            self._editor()(cuts.unshard, may_grow=True, settings=dataclasses.replace(self.best.settings, partitions=1))

    def _shapes(self) -> None:
        """An axis stays as divisible among the devices as it was."""
        least = {size: math.gcd(size, self.best.settings.partitions) for size in self.best.survey.sizes}
        sizes = {size: unit for size, unit in least.items() if unit < size}
        at_once = [
            sizes,
            {n: 2 * unit for n, unit in sizes.items()},
            {n: -(-n // u // 2) * u for n, u in sizes.items()},
        ]
        for change in at_once if len(sizes) > 1 else ():
            if self._editor()(resizing.resize, change):
                return
        for size, unit in sizes.items():
            shorter = itertools.takewhile(size.__gt__, (unit << power for power in itertools.count()))
            attempt = self._editor()
            any(attempt(resizing.resize, {size: each}) for each in shorter)


def _values_in(case: Case) -> dict[tuple[int, int], np.ndarray]:
    """The values of the ops of @main, without MLIR's passes. Empty if the program does not run like that."""
    plain = dataclasses.replace(case, options=Options(target=case.options.target, timeout=case.options.timeout))
    with contextlib.suppress(CompileError), activity.prefixed("Reducing: taking the values out"):
        tappable = Tappable(plain.trial(), case.arrays, case.module)
        spots = sorted((spot for spot in tappable.spots() if spot.op != ARGUMENT), key=lambda spot: spot.bytes)
        totals = itertools.accumulate(spot.bytes for spot in spots)
        spots = [spot for spot, total in zip(spots, totals) if total <= _MOST_TAKEN_BYTES]
        run = tappable.tapped((), spots)
        return {(spot.op, spot.result): value for spot, value in zip(spots, run(case.arrays, ()).values)}
    return {}
