"""A finding is something in the compiled program that is worth a look. A proposal adds options that may help."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Answer, Table
from ipyhlo.compilation import Compilation
from ipyhlo.escaping import harmless, printable
from ipyhlo.ir.model import Source
from ipyhlo.options.exclusions import Exclusion
from ipyhlo.steps.node import Node
from ipyhlo.steps.step import Step

# Findings are ordered by their weight. Each of these weighs 1: the bytes are those wasted in one call.
MIB, HUNDRED_OPS, TENTH_OF_A_SECOND = 1 << 20, 100, 0.1


@dataclass(frozen=True)
class Finding:
    """Something in the compiled program that is worth a look.

    `kind`: the rule that found it, such as "loop_copy". docs/findings.md lists them.
    `message`: what it is, in a few sentences.
    `step`, `source`: the pass and the line behind it, where those are known.
    `remedy`: options for `run.with_options` that were tried, and helped.
    `gain`: what they did to the whole program, as in "peak memory 109 MiB to 62.6 MiB".
    `weight`: its size, by which findings are ordered.
    """

    kind: str
    message: str
    step: Step | None = None
    source: Source | None = None
    remedy: dict[str, Any] = field(default_factory=dict)
    gain: str = ""
    weight: float = field(default=0.0, repr=False, compare=False)

    def __post_init__(self) -> None:
        vars(self)["message"] = harmless(self.message)


@dataclass(frozen=True)
class Gauge:
    """A figure of the whole compile, such as its time."""

    name: str
    of: Callable[[Compilation], float]
    spell: Callable[[float], str] = units.size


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

    `unchecked` says what was not checked, so that an empty list does not pass for a clean bill.
    """

    def __init__(self, found: Iterable[Finding] = (), unchecked: str = "") -> None:
        super().__init__(found)
        self.unchecked = unchecked

    @property
    @printable
    def summary(self) -> str:
        """How many findings there are, and what was not checked."""
        order = ", the weightiest first" if len(self) > 1 else ""
        found = f"{units.counted(len(self), 'finding')}{order}." if self else "Nothing stands out."
        return f"{found} {self.unchecked}".rstrip()

    def _table(self) -> Table:
        return Table(["Kind", "Line", "What"], [[each.kind, str(each.source or ""), each.message] for each in self])


def switching_off(compilation: Compilation, step: Node) -> dict[str, Any]:
    """The options of going without a pass."""
    return {"excluded_passes": [*compilation.options.excluded_passes, str(Exclusion(step.id.stage, step.name))]}
