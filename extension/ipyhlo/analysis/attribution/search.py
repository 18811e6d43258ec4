"""Search the steps of a compilation for the passes that added or removed an op, however each stage spells it."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence

from ipyhlo.compilation import Compilation
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stage import Stage
from ipyhlo.steps.node import Node

# HLO's name for an op, and those that StableHLO, CHLO or a jaxpr give it.
_ALSO_CALLED = {
    "add": "add-any",
    "broadcast": "broadcast-in-dim",
    "compare": "eq ne lt le gt ge",
    "conditional": "case if cond",
    "convert": "convert-element-type",
    "convolution": "conv conv-general-dilated",
    "cosine": "cos",
    "divide": "div",
    "dot": "dot-general matmul",
    "exponential": "exp",
    "exponential-minus-one": "expm1",
    "log-plus-one": "log1p",
    "maximum": "max",
    "minimum": "min",
    "multiply": "mul",
    "negate": "neg",
    "power": "pow",
    "reduce": "reduce-sum reduce-max reduce-min reduce-prod",
    "remainder": "rem",
    "reverse": "rev",
    "select": "select-n",
    "sine": "sin",
    "subtract": "sub",
    "while": "scan",
    "all-reduce": "psum pmax pmin",
    "collective-permute": "ppermute",
}
_IN_HLO = {other: name for name, others in _ALSO_CALLED.items() for other in others.split()}


@functools.lru_cache(maxsize=4_096)
def kind(op: str) -> str:
    """An op's name in a form common to StableHLO and HLO: stablehlo.all_gather and all-gather-start are all-gather."""
    return op.strip().lower().rpartition(".")[2].replace("_", "-").removesuffix("-start")


def _in_hlo(op: str) -> str:
    return _IN_HLO.get(kind(op), kind(op))


def spellings(op: str) -> list[str]:
    """What an op is called in any stage, with hyphens between the words."""
    return sorted({op.replace("_", "-"), kind(op), _in_hlo(op), *_ALSO_CALLED.get(_in_hlo(op), "").split()})


def count(ops: Mapping[str, int], op: str) -> int:
    """A name with a dialect is taken exactly. A bare one matches in any dialect, however the stage spells it."""
    if "." in op:
        return ops.get(op.strip().lower(), 0)
    return sum(number for name, number in ops.items() if _in_hlo(name) == _in_hlo(op))


def change(node: Node, op: str) -> int:
    return count(node.op_changes, op)


def find(compilation: Compilation, op: str, only: Stage | None = None) -> list[Node]:
    stages = [stage for stage in compilation.stages if stage.has_passes and only in (None, stage)]
    stages = [stage for stage in stages if stage is not HLO or "." not in op]  # HLO has no dialects
    return [node for stage in stages for node in compilation.stage(stage).steps if change(node, op)]


def last_to_add(steps: Sequence[Node], op: str) -> Node | None:
    return next((node for node in reversed(steps) if change(node, op) > 0), None)


def creators(steps: Sequence[Node], op: str, lines: list[str]) -> list[Node | None]:
    """For the instruction on each line, the XLA step that made it, or None if XLA received it.

    Instructions are followed back, by name or by channel, through the steps that made more of their kind.
    """
    found: list[Node | None] = [None] * len(lines)
    waiting = {at: _marks(line) for at, line in enumerate(lines)}
    for step in reversed(steps):
        if not waiting:
            break
        if change(step, op) <= 0:
            continue
        before, after = _all_marks(step.before.abridged, op), _all_marks(step.after.abridged, op)
        for at, marks in list(waiting.items()):
            was_renamed_since = marks.isdisjoint(after)
            if not before or (marks.isdisjoint(before) and not was_renamed_since):
                found[at] = step
                del waiting[at]
    return found


def _marks(line: str) -> set[str]:
    return {line.partition(" = ")[0].split()[-1], *re.findall(r"channel_id=\d+", line)}


def _all_marks(text: str, op: str) -> set[str]:
    is_wanted = re.compile(rf" {re.escape(op)}(-start)?\(").search
    return {mark for line in text.splitlines() if op in line and is_wanted(line) for mark in _marks(line)}
