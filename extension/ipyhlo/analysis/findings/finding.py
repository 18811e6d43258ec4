"""A finding is something in the compiled program that is worth a look. A proposal adds options that may help."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from more_itertools import map_reduce

from ipyhlo.analysis import answer, units
from ipyhlo.analysis.answer import Answer, Fact, Table, Telling
from ipyhlo.analysis.cures.cure import Curable, Outcome
from ipyhlo.analysis.cures.gains import Gauge
from ipyhlo.analysis.cures.patch import Rule
from ipyhlo.compilation import Compilation
from ipyhlo.escaping import harmless
from ipyhlo.ir.model import Source
from ipyhlo.options.exclusions import Exclusion
from ipyhlo.steps.node import Node
from ipyhlo.steps.step import Step

# Findings are ordered by their weight. Each of these weighs 1: the bytes are those wasted in one call.
MIB, HUNDRED_OPS, TENTH_OF_A_SECOND = 1 << 20, 100, 0.1


@dataclass(frozen=True)
class Finding(Curable):
    """Something in the compiled program that is worth a look.

    `kind`: the rule that found it, such as "loop_copy". docs/reference/findings.md lists them.
    `message`: what it is, in a few sentences.
    `step`, `source`: the pass and the line behind it, where those are known.
    `remedy`: options for `run.with_options` that were tried, and helped.
    `gain`: what they did to the whole program, as in "peak memory 109 MiB to 62.6 MiB".
    `weight`: its size, by which findings are ordered.
    `advice`: what to do about it, with which the message ends.
    """

    kind: str
    message: str
    step: Step | None = None
    source: Source | None = None
    remedy: dict[str, Any] = field(default_factory=dict)
    gain: str = ""
    weight: float = field(default=0.0, repr=False, compare=False)

    advice: str = field(default="", repr=False)
    _rule: Rule | None = field(default=None, repr=False, compare=False)
    _trying: Callable[[], Outcome] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        advice = vars(self)["advice"] = harmless(self.advice).strip()
        vars(self)["message"] = f"{harmless(self.message).removesuffix(advice).rstrip()} {advice}".rstrip()

    @property
    def observation(self) -> str:
        """The message without its advice."""
        return self.message.removesuffix(self.advice).rstrip()


@dataclass(frozen=True)
class Proposal:
    """A finding with options that may help. They become its remedy if they lower the time of a call or its peak.

    For a finding about the compile and not the call, they must lower the `gauge`.
    """

    finding: Finding
    options: dict[str, Any]
    gauge: Gauge | None = None


class Findings(Answer, list[Finding]):
    """What `run.findings` gives: a list of them, the weightiest first.

    `unchecked`: what was not checked, and why. Read it before you trust an empty list.
    """

    def __init__(self, found: Iterable[Finding] = (), unchecked: str = "") -> None:
        super().__init__(found)
        self.unchecked = unchecked

    @property
    def _told(self) -> Telling:
        order = ", the weightiest first" if len(self) > 1 else ""
        headline = f"{units.counted(len(self), 'finding')}{order}." if self else "Nothing stands out."
        return Telling(headline, (Fact("Unchecked", self.unchecked),) if self.unchecked else ())

    def _tables(self) -> list[Table]:
        rows = [[counted(same), _places(same), same[0].observation] for same in alike(self)]
        return [Table(["Kind", "Line", "What"], rows)]

    def __repr__(self) -> str:
        return answer.as_text(self._with_advice, self._tables())

    def to_html(self) -> str:
        """The findings as HTML, which is what a notebook shows."""
        return answer.as_html(self._with_advice, self._tables())

    @property
    def _with_advice(self) -> Telling:
        advised = [same[0] for same in alike(self) if same[0].advice]
        said = (each.advice if len(alike(self)) == 1 else f"\n  {each.kind}: {each.advice}" for each in advised)
        return dataclasses.replace(self._told, advice="".join(said))


def alike(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Those of one kind and one cure, which are shown as one row. Without advice, they must share their line too."""

    def key(finding: Finding) -> object:
        line = finding.source.whole_line if finding.source else finding.message
        return finding.kind, finding.advice or line

    return list(map_reduce(findings, key).values())


def counted(same: list[Finding]) -> str:
    return f"{len(same):,} × {same[0].kind}" if len(same) > 1 else same[0].kind


def _places(same: list[Finding]) -> str:
    sources = {each.source.whole_line: each.source for each in same if each.source}.values()
    return units.lines(sources) if len(sources) > 1 else "".join(map(str, sources))


def switching_off(compilation: Compilation, step: Node) -> dict[str, Any]:
    """The options of going without a pass."""
    return {"excluded_passes": [*compilation.options.excluded_passes, str(Exclusion(step.id.stage, step.name))]}
