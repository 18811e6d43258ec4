"""Two runs compared stage by stage, from their calls down to LLVM: where they first part, and the words for that."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

from ipyhlo.analysis.compare import across_targets, buffer_changes, call_changes, constants, pipelines
from ipyhlo.analysis.interpreter import tape_lowering
from ipyhlo.compilation import Compilation
from ipyhlo.ir import mlir
from ipyhlo.options.spelling import spelt_out
from ipyhlo.options.table import Options
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.jaxpr import JAXPR
from ipyhlo.stages.llvm import LLVM
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.stages.stage import Stage

_MANY_OPS = 20
_MOST_CONSTANTS = 3
_SAID_OTHERWISE = (call_changes.SHAPE, call_changes.DTYPE, call_changes.WEAK, call_changes.FUNCTION, call_changes.BODY)


class ByStage:
    def __init__(self, a: Compilation, b: Compilation) -> None:
        self._pair = (a, b)

    @functools.cached_property
    def stage(self) -> Stage | None:
        """The first stage at which the two part."""
        types = [[(p.type, p.weak) for p in c.program.parameters] for c in self._pair]
        if types[0] != types[1] or self._captured:
            return JAXPR if self._has(JAXPR) else STABLEHLO
        for stage in (JAXPR, STABLEHLO, HLO):
            if self._has(stage) and self._ends_differ(stage):
                return stage
        if self._folded:
            return HLO
        return LLVM if self._has(LLVM) and self._flags_differ and self._ends_differ(LLVM) else None

    def causes(self) -> Iterator[str]:
        """What differs in what the two were given, and where they part."""
        a, b = self._pair
        yield from _toolchains(a, b)
        for ours, theirs, label in ((a, b, "a"), (b, a, "b")):
            given = ours.options.differences(Options())
            if only := {n: v for n, v in ours.options.differences(theirs.options).items() if n in given}:
                yield f"Only {label} has {' '.join(spelt_out(only))}."
        yield from self._of_the_calls
        yield from _parameters(a, b)
        yield from self._captured
        yield from self._parting()
        for compilation, label in zip(self._pair, "ab"):
            if failure := compilation.stage(HLO).failure:
                yield f"In {label}, {failure.pass_name} fails."
                return
        if self._captured and not self._ends_differ(HLO):
            yield "Apart from constants, XLA's optimized instructions match."
        elif self._folded:
            yield from self._folded
        elif self.stage in (JAXPR, STABLEHLO) and not self._ends_differ(HLO):
            yield "XLA's optimized instructions are identical."

    def effects(self) -> Iterator[str]:
        """What that does to the compiled programs."""
        a, b = self._pair
        if not self._both_compile:
            return
        yield from across_targets.sentences(a, b)
        yield from pipelines.after_xla(a, b)
        yield from buffer_changes.temporaries(a, b)
        if self.stage not in (None, LLVM):
            yield from buffer_changes.sentences(a, b)

    def _parting(self) -> Iterator[str]:
        if self.stage is None:
            yield self._sameness
        elif self.stage is JAXPR:
            yield f"The difference is already in the jaxpr{self._acquittal}."
            if gaps := pipelines.gaps(*self._pair, JAXPR):
                yield f"There, {gaps}."
            yield from self._expansions()
        elif self.stage is LLVM:
            yield "The HLO is the same. They part in code generation, at the llvm stage."
        elif self.stage is HLO and self._folded:
            yield "They part in the hlo stage, though the two texts read the same."
        elif self.stage is STABLEHLO and pipelines.differ(*(c.stage(STABLEHLO).initial for c in self._pair)):
            yield f"The difference is already in the lowering{self._acquittal}."
            first, second = (c.stage(STABLEHLO).initial for c in self._pair)
            if first and second and not self._captured and not constants.may_be_missing(*self._pair):
                yield from itertools.islice(constants.in_module(first.listing, second.listing), _MOST_CONSTANTS)
            yield from self._expansions()
        elif not self._captured:
            where = pipelines.first_unshared_pass(*self._pair, self.stage)
            yield f"They part in the {self.stage.name} stage, at {where}."

    @property
    def _sameness(self) -> str:
        if constants.are_hidden(*self._pair):
            return constants.HIDDEN
        if constants.are_unknown(*self._pair):
            return "Their instructions match, but the arrays that they close over were not kept, and may differ."
        if self._flags_differ and not self._has(LLVM):
            return "Their HLO is the same. Their kernels were not stored, and may differ."
        if self._of_the_calls:
            return "jit compiles for each of these calls, though both give the same program."
        return "They are the same at every stage."

    @property
    def _acquittal(self) -> str:
        is_widened = self._both_compile and any(pipelines.passes_behind_gaps(*self._pair))
        return ", and XLA's passes widen it" if is_widened else ", so no pass is at fault"

    def _expansions(self) -> Iterator[str]:
        """Primitives that only one side has, and that JAX itself lowers to many ops."""
        for at, compilation in enumerate(self._pair if self._has(JAXPR) else ()):
            equations = {e.primitive.name: e for e in compilation.program.equations}
            counts = pipelines.op_counts(*self._pair, JAXPR)
            for name in [name for name, numbers in counts.items() if not numbers[1 - at]][:8]:
                if name in equations and (ops := _ops_when_lowered(equations[name])) >= _MANY_OPS:
                    yield f"JAX's own lowering expands {name} into {ops} StableHLO ops, in {'ab'[at]}."

    @functools.cached_property
    def _of_the_calls(self) -> list[str]:
        """How two calls of one function differ. The parameters say the rest, also where there was no call."""
        a, b = (c.program for c in self._pair)
        if not a.facts or not b.facts or a.name != b.name:
            return []
        found = [each for each in call_changes.between(a.facts, b.facts) if each.kind not in _SAID_OTHERWISE]
        return call_changes.sentences(found, "{} is {} in a and {} in b.")

    @functools.cached_property
    def _captured(self) -> list[str]:
        return list(itertools.islice(constants.captured(*self._pair), _MOST_CONSTANTS))

    @functools.cached_property
    def _folded(self) -> list[str]:
        """The constants that differ in two final HLOs which read the same."""
        if constants.may_be_missing(*self._pair) or not self._both_compile or self._ends_differ(HLO):
            return []
        return list(itertools.islice(constants.in_executable(*self._pair), _MOST_CONSTANTS))

    @property
    def _flags_differ(self) -> bool:
        a, b = (c.options for c in self._pair)
        is_other_compiler = self._pair[0].versions.get("jaxlib") != self._pair[1].versions.get("jaxlib")
        return is_other_compiler or (a.fastmath, a.xla_flags, a.target) != (b.fastmath, b.xla_flags, b.target)

    @property
    def _both_compile(self) -> bool:
        return all(c.stage(HLO).final for c in self._pair)

    def _has(self, stage: Stage) -> bool:
        return all(stage in c.stages for c in self._pair)

    def _ends_differ(self, stage: Stage) -> bool:
        return pipelines.differ(*(c.stage(stage).final for c in self._pair))


def _toolchains(a: Compilation, b: Compilation) -> Iterator[str]:
    if a.versions.get("jax") != b.versions.get("jax"):
        yield f"a was compiled by jax {a.versions.get('jax')}, and b by jax {b.versions.get('jax')}."
    elif a.program.lowered_by != b.program.lowered_by:
        yield (
            f"a was lowered by jax {a.program.lowered_by} and b by jax {b.program.lowered_by}, but one XLA "
            "compiled both."
        )


def _parameters(a: Compilation, b: Compilation) -> Iterator[str]:
    ours, theirs = a.program.parameters, b.program.parameters
    if len(ours) != len(theirs):
        yield f"The number of inputs is {len(ours)} in a and {len(theirs)} in b."
        return
    unlike = [(x, y) for x, y in zip(ours, theirs) if (x.type, x.weak) != (y.type, y.weak)]
    for x, y in unlike[:3]:
        if x.type == y.type:
            yield f"{x.name} is a weak {x.type} in {'a' if x.weak else 'b'} only, so jit compiles twice."
        else:
            yield f"{x.name} is {x.type} in a and {y.type} in b."
    if revalued := constants.revalued(a, b):
        others = " and others" if len(revalued) > 3 else ""
        yield f"The values of {', '.join(revalued[:3])}{others} differ."


def _ops_when_lowered(equation: Any) -> int:
    if any("jaxpr" in name or name == "branches" for name in equation.params):
        return 0
    try:
        text = tape_lowering.alone(equation).traced.lower().as_text()
    except Exception:  # some primitives lower only in their context, such as inside a shard_map
        return 0
    return sum(number for name, number in mlir.count_ops(text).items() if not name.startswith("func."))
