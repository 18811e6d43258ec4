"""Two runs side by side."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from ipyhlo import display, execution
from ipyhlo.analysis import trials
from ipyhlo.analysis.attribution import search
from ipyhlo.analysis.compare import across_targets, buffer_changes, call_changes, constants, from_elsewhere
from ipyhlo.analysis.compare.buffer_changes import BufferChange
from ipyhlo.analysis.interpreter import tape_lowering
from ipyhlo.analysis.memory.peak_memory import memory
from ipyhlo.analysis.numerics import distances, noise
from ipyhlo.analysis.numerics.distances import Distance
from ipyhlo.analysis.numerics.first_difference import Difference, first_difference
from ipyhlo.analysis.time.cost import cost
from ipyhlo.analysis.units import size
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError, TimedOut, briefly_interrupted
from ipyhlo.escaping import printable
from ipyhlo.ir import mlir
from ipyhlo.ir.diff.diff import Diff
from ipyhlo.options.spelling import spelt_out
from ipyhlo.options.table import Options
from ipyhlo.programs.capabilities import Has
from ipyhlo.programs.values import have_same_bytes
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.jaxpr import JAXPR
from ipyhlo.stages.llvm import LLVM
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.stages.stage import Stage
from ipyhlo.steps.node import Node
from ipyhlo.steps.result import Cost
from ipyhlo.steps.snapshot import Snapshot

_MANY_OPS = 20
_MOST_CONSTANTS = 3
_SAID_OTHERWISE = (call_changes.SHAPE, call_changes.DTYPE, call_changes.WEAK, call_changes.FUNCTION, call_changes.BODY)


class Comparison:
    """What `ipyhlo.compare` returns. Pairs are in the order of its arguments."""

    def __init__(self, a: Compilation, b: Compilation) -> None:
        self._pair = (a, b)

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
        return self._stage is not None or not (self._hides_constants or constants.are_unknown(*self._pair))

    @functools.cached_property
    def _stage(self) -> Stage | None:
        if self._is_from_elsewhere:
            return HLO if from_elsewhere.differ(*self._pair) else None
        for stage in (JAXPR, STABLEHLO, HLO, LLVM):
            if stage is JAXPR and (self._types[0] != self._types[1] or self._captured):
                return stage if self._has(stage) else STABLEHLO
            if self._has(stage) and (stage is not LLVM or self._flags_differ) and self._differ(*self._finals(stage)):
                return stage
            if stage is HLO and self._folded:
                return stage
        return None

    @briefly_interrupted
    def diff(self, stage: str | None = None) -> Diff:
        """The diff between the final IRs of a stage: by default, the one at which they part."""
        a, b = (c.final(table.named(stage) if stage else self._stage or HLO) for c in self._pair)
        return Diff(a.listing, b.listing)

    def op_counts(self, stage: str = HLO.name) -> dict[str, tuple[int, int]]:
        """The ops whose numbers differ at the end of a stage, the widest gap first."""
        a, b = (c.final(table.named(stage)).op_counts for c in self._pair)
        pairs = {name: (a.get(name, 0), b.get(name, 0)) for name in sorted({*a, *b}) if a.get(name) != b.get(name)}
        return dict(sorted(pairs.items(), key=lambda item: -abs(item[1][0] - item[1][1])))

    @property
    def costs(self) -> tuple[Cost, Cost]:
        """Each run's `cost`. One that does not compile has no figures."""
        a, b = (cost(c) if c.stage(HLO).final else Cost() for c in self._pair)
        return a, b

    @property
    @briefly_interrupted
    def buffers(self) -> list[BufferChange]:
        """The buffers that are live at one run's peak and not at the other's, the largest first."""
        return buffer_changes.between(*map(memory, self._pair)) if self._has_memory else []

    @property
    def _has_memory(self) -> bool:
        return all(c.stage(HLO).final and c.stage(HLO).buffers for c in self._pair)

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
            return first_difference(*self._pair, self._revalued, self.results)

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
        return " ".join(self._sentences())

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

    @property
    def _types(self) -> list[list[tuple[str, bool]]]:
        return [[(p.type, p.weak) for p in c.program.parameters] for c in self._pair]

    @functools.cached_property
    def _captured(self) -> list[str]:
        return list(itertools.islice(constants.captured(*self._pair), _MOST_CONSTANTS))

    @functools.cached_property
    def _folded(self) -> list[str]:
        """The constants that differ in two final HLOs which read the same."""
        if self._lacks_constants or not all(self._finals(HLO)) or self._differ(*self._finals(HLO)):
            return []
        return list(itertools.islice(constants.in_executable(*self._pair), _MOST_CONSTANTS))

    @property
    def _flags_differ(self) -> bool:
        a, b = (c.options for c in self._pair)
        is_other_compiler = self._pair[0].versions.get("jaxlib") != self._pair[1].versions.get("jaxlib")
        return is_other_compiler or (a.fastmath, a.xla_flags, a.target) != (b.fastmath, b.xla_flags, b.target)

    @property
    def _toolchains(self) -> Iterator[str]:
        a, b = self._pair
        if a.versions.get("jax") != b.versions.get("jax"):
            yield f"a was compiled by jax {a.versions.get('jax')}, and b by jax {b.versions.get('jax')}."
        elif a.program.lowered_by != b.program.lowered_by:
            yield (
                f"a was lowered by jax {a.program.lowered_by} and b by jax {b.program.lowered_by}, but one XLA "
                "compiled both."
            )

    def _has(self, stage: Stage) -> bool:
        return all(stage in c.stages for c in self._pair)

    def _finals(self, stage: Stage) -> list[Snapshot | None]:
        return [c.stage(stage).final for c in self._pair]

    @staticmethod
    def _differ(a: Snapshot | None, b: Snapshot | None) -> bool:
        return a != b and (a is None or b is None or bool(Diff(a.listing, b.listing)))

    def _sentences(self) -> Iterator[str]:
        a, b = self._pair
        if self._is_from_elsewhere:
            yield from from_elsewhere.sentences(a, b, self._first_unshared_pass)
            if all(self._finals(HLO)) and from_elsewhere.results_differ(a, b):
                yield from across_targets.sentences(a, b)
                yield from self._outcome()
            return
        yield from self._toolchains
        for ours, theirs, label in ((a, b, "a"), (b, a, "b")):
            given = ours.options.differences(Options())
            if only := {n: v for n, v in ours.options.differences(theirs.options).items() if n in given}:
                yield f"Only {label} has {' '.join(spelt_out(only))}."
        yield from self._of_the_calls
        if len(a.program.parameters) != len(b.program.parameters):
            yield f"The number of inputs is {len(a.program.parameters)} in a and {len(b.program.parameters)} in b."
        else:
            unlike = [
                (x, y)
                for x, y in zip(a.program.parameters, b.program.parameters)
                if (x.type, x.weak) != (y.type, y.weak)
            ]
            for x, y in unlike[:3]:
                if x.type == y.type:
                    yield f"{x.name} is a weak {x.type} in {'a' if x.weak else 'b'} only, so jit compiles twice."
                else:
                    yield f"{x.name} is {x.type} in a and {y.type} in b."
            if revalued := self._revalued:
                yield f"The values of {', '.join(revalued[:3])}{' and others' * (len(revalued) > 3)} differ."
        yield from self._captured
        yield from self._parting()
        for compilation, label in zip(self._pair, "ab"):
            if failure := compilation.stage(HLO).failure:
                yield f"In {label}, {failure.pass_name} fails."
                return
        if all(self._finals(HLO)):
            yield from across_targets.sentences(a, b)
        yield from self._outcome()

    @functools.cached_property
    def _of_the_calls(self) -> list[str]:
        """Those of one function. The parameters say the rest, also for a program that came from no call."""
        a, b = (c.program for c in self._pair)
        if not a.facts or not b.facts or a.name != b.name:
            return []
        found = [each for each in call_changes.between(a.facts, b.facts) if each.kind not in _SAID_OTHERWISE]
        return call_changes.sentences(found, "{} is {} in a and {} in b.")

    @property
    def _revalued(self) -> list[str]:
        """Inputs of one type on both sides that hold other numbers. They change no IR, but they do change results."""
        pairs = zip(*(c.program.parameters for c in self._pair))
        alike = ((x, y) for x, y in pairs if x.type == y.type and x.is_held and y.is_held and x.array is not y.array)
        return [x.name for x, y in alike if not have_same_bytes(x.on_host(x.array), y.on_host(y.array))]

    def _parting(self) -> Iterator[str]:
        if self._stage is None and self._hides_constants:
            yield "Their instructions match, but large constants were printed without their values, and may differ."
        elif self._stage is None and constants.are_unknown(*self._pair):
            yield "Their instructions match, but the arrays that they close over were not kept, and may differ."
        elif self._stage is None and self._flags_differ and not self._has(LLVM):
            yield "Their HLO is the same. Their kernels were not stored, and may differ."
        elif self._stage is None and self._of_the_calls:
            yield "jit compiles for each of these calls, though both give the same program."
        elif self._stage is None:
            yield "They are the same at every stage."
        elif self._stage is JAXPR:
            yield f"The difference is already in the jaxpr{self._acquittal}."
            if gaps := self._gaps(JAXPR):
                yield f"There, {gaps}."
            yield from self._expansions()
        elif self._stage is LLVM:
            yield "The HLO is the same. They part in code generation, at the llvm stage."
        elif self._stage is HLO and self._folded:
            yield "They part in the hlo stage, though the two texts read the same."
        elif self._stage is STABLEHLO and self._differ(*(c.stage(STABLEHLO).initial for c in self._pair)):
            yield f"The difference is already in the lowering{self._acquittal}."
            first, second = (c.stage(STABLEHLO).initial for c in self._pair)
            if first and second and not self._captured and not self._lacks_constants:
                yield from itertools.islice(constants.in_module(first.listing, second.listing), _MOST_CONSTANTS)
            yield from self._expansions()
        elif not self._captured:
            yield f"They part in the {self.stage} stage, at {self._first_unshared_pass(self._stage)}."

    @property
    def _lacks_constants(self) -> bool:
        return any(c.program.may_lack_constants for c in self._pair)

    @property
    def _hides_constants(self) -> bool:
        final = self._finals(HLO)[0]
        return self._lacks_constants and final is not None and constants.ELIDED in final.abridged

    @property
    def _acquittal(self) -> str:
        is_widened = all(self._finals(HLO)) and any(self._passes_behind_gaps())
        return ", and XLA's passes widen it" if is_widened else ", so no pass is at fault"

    def _first_unshared_pass(self, stage: Stage) -> str:
        """One that only tidies is named only if there is no other."""
        return self._unshared(stage, _rewrites) or self._unshared(stage, lambda step: True) or "its start"

    def _unshared(self, stage: Stage, counts: Callable[[Node], bool]) -> str:
        a, b = ((step for step in c.stage(stage).steps if step.changed and counts(step)) for c in self._pair)
        for x, y in itertools.zip_longest(a, b):
            if x is None or y is None or x.name != y.name or self._differ(x.after, y.after):
                names = [{step.name for step in c.stage(stage).steps} for c in self._pair]
                steps = [step for step in (x, y) if step]
                lone = [step for step in steps if step.name not in names[0] & names[1]]
                return " or ".join(dict.fromkeys(step.name for step in lone or steps))
        return ""

    def _expansions(self) -> Iterator[str]:
        """Primitives that only one side has, and that JAX itself lowers to many ops."""
        for at, compilation in enumerate(self._pair if self._has(JAXPR) else ()):
            equations = {e.primitive.name: e for e in compilation.program.equations}
            for name in [name for name, numbers in self.op_counts(JAXPR.name).items() if not numbers[1 - at]][:8]:
                if name in equations and (ops := _ops_when_lowered(equations[name])) >= _MANY_OPS:
                    yield f"JAX's own lowering expands {name} into {ops} StableHLO ops, in {'ab'[at]}."

    def _outcome(self) -> Iterator[str]:
        if not self._is_from_elsewhere and self._captured and not self._differ(*self._finals(HLO)):
            yield "Apart from constants, XLA's optimized instructions match."
        elif self._folded:
            yield from self._folded
        elif self._stage in (JAXPR, STABLEHLO) and not self._differ(*self._finals(HLO)):
            yield "XLA's optimized instructions are identical."
        elif gaps := self._gaps(HLO):
            yield f"After XLA, {gaps}."
            is_alike = self._pair[0].target.platform == self._pair[1].target.platform  # or they share few passes
            if is_alike and all(map(from_elsewhere.has_every_pass, self._pair)):
                yield from self._passes_behind_gaps()
        first, second = (c.stage(HLO).cost.temporary_bytes for c in self._pair)
        if first is not None and second is not None and first != second:
            yield f"Temporary memory is {size(first)} in a and {size(second)} in b."
        if self._has_memory and self._stage not in (None, LLVM):
            yield from buffer_changes.sentences(*map(memory, self._pair))

    def _gaps(self, stage: Stage) -> str:
        if not all(self._finals(stage)):
            return ""
        counts = [
            (name, pair) for name, pair in self.op_counts(stage.name).items() if name not in ("parameter", "constant")
        ]
        shown = sorted(counts, key=lambda item: all(item[1]))[:6]  # first, ops that one side lacks
        return "a and b have " + ", ".join(f"{x} and {y} {name}" for name, (x, y) in shown) if shown else ""

    def _passes_behind_gaps(self) -> Iterator[str]:
        """Ops of which XLA received as many on both sides, and that a pass then removed more of on one side."""
        initial = [c.stage(HLO).initial for c in self._pair]
        for op in list(self.op_counts(HLO.name))[:8]:
            if op in ("parameter", "constant", "broadcast") or len({s.op_counts.get(op) for s in initial if s}) > 1:
                continue
            removed = [_removed_by_pass(compilation, op) for compilation in self._pair]
            name = max({**removed[0], **removed[1]}, key=lambda n: abs(removed[0][n] - removed[1][n]), default=None)
            if name and removed[0][name] != removed[1][name]:
                yield f"{name} removes {removed[0][name]} {op} ops in a, and {removed[1][name]} in b."


def _rewrites(step: Node) -> bool:
    """Whether it does more than reorder ops, rename them, and drop spare constants."""
    if any(search.kind(name) != "constant" for name in step.op_changes):
        return True
    diff = Diff(step.before.listing, step.after.listing)
    return bool(diff.added or diff.modified or diff.moved)


def _removed_by_pass(compilation: Compilation, op: str) -> Counter[str]:
    removed: Counter[str] = Counter()
    for step in search.find(compilation, op, only=HLO):
        removed[step.name] -= search.change(step, op)
    return Counter({name: number for name, number in removed.items() if number > 0})


def _ops_when_lowered(equation: Any) -> int:
    if any("jaxpr" in name or name == "branches" for name in equation.params):
        return 0
    try:
        text = tape_lowering.alone(equation).traced.lower().as_text()
    except Exception:  # some primitives lower only in their context, such as inside a shard_map
        return 0
    return sum(number for name, number in mlir.count_ops(text).items() if not name.startswith("func."))
