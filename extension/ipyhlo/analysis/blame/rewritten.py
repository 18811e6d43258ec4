"""A rewrite is what one step did to the arithmetic of one line. It is read from the step's diff."""

from __future__ import annotations

from dataclasses import dataclass

from ipyhlo.analysis import units
from ipyhlo.analysis.attribution import search
from ipyhlo.ir.diff.alignment import Alignment
from ipyhlo.ir.hlo.parser import METADATA
from ipyhlo.ir.model import Listing, Source
from ipyhlo.steps.node import Node
from ipyhlo.steps.step import Step

_PLUMBING = frozenset(
    ["constant", "broadcast", "broadcast-in-dim", "parameter", "bitcast", "tuple", "get-tuple-element", "fusion", ""]
)
_MOST_OPS = 6


@dataclass(frozen=True)
class Rewrite:
    """What one step did to the ops of the line that a Blame names.

    `step`, `source`: the step, and the line.
    `before`, `after`: the ops, as lines of IR.
    `sentence`: the same in words.
    """

    step: Step
    source: Source | None
    before: list[str]
    after: list[str]
    sentence: str

    @property
    def title(self) -> str:
        """The step's name, and for a pass also which run it is, as in "algsimp:0"."""
        return self.step.name if self.step.id.within else f"{self.step.name}:{self.step.id.occurrence}"

    @property
    def lines(self) -> list[str]:
        """The ops as a diff: those before with a minus, and then those after with a plus."""
        return [*(f"- {line}" for line in self.before), *(f"+ {line}" for line in self.after)]


def of(step: Step, node: Node, source: Source | None) -> Rewrite | None:
    """The step's rewrite at `source`. If it did nothing there, then at the first line where it did something."""
    before, after = node.before.listing, node.after.listing
    alignment = Alignment(before, after)
    altered = {at: partner for at, partner in enumerate(alignment.became) if partner in alignment.modified}
    if alignment.removed or alignment.moved:  # then an op that only reads another value has merely followed those
        altered = {at: partner for at, partner in altered.items() if before.ops[at].key != after.ops[partner].key}
    old = [at for at in (*alignment.removed, *altered) if _is_arithmetic(before, at)]
    lines = [own for at in old if (own := before.own_sources[at])]
    own = next((each for each in lines if source and each.whole_line == source.whole_line), next(iter(lines), None))
    old = sorted(at for at in old if _is_at(before, at, own))[:_MOST_OPS]
    new = [at for at in (*alignment.added, *altered.values()) if _is_arithmetic(after, at) and _is_at(after, at, own)]
    new = sorted(new)[:_MOST_OPS]
    if not old:
        return None
    were, are = _names(before, old), _names(after, new)
    did = f"rewrites {were}" if were == are else f"turns {were} into {are}"
    if not new:
        did = f"removes {were}"
    who = node.name if node.id.within else f"Run {node.id.occurrence} of {node.name}"
    sentence = f"{who} {did}{f' on {units.line(own)}' if own else ''}."
    return Rewrite(step, own, [_text(before, at) for at in old], [_text(after, at) for at in new], sentence)


def first_with_arithmetic(steps: list[Node]) -> Node:
    """The first step that changes how many arithmetic ops there are."""
    return next(
        (s for s in steps if any(search.kind(name) not in {*_PLUMBING, "reshape"} for name in s.op_changes)), steps[0]
    )


def _is_arithmetic(listing: Listing, at: int) -> bool:
    name = listing.ops[at].name
    return search.kind(name) not in _PLUMBING and not name.endswith((".return", ".func"))


def _is_at(listing: Listing, at: int, source: Source | None) -> bool:
    own = listing.own_sources[at]
    return source is None or (own is not None and own.whole_line == source.whole_line)


def _names(listing: Listing, ops: list[int]) -> str:
    return units.listed(dict.fromkeys(listing.ops[at].name.rpartition(".")[2] for at in ops))


def _text(listing: Listing, at: int) -> str:
    return METADATA.sub("", listing.lines[listing.ops[at].line]).strip()[:200]
