"""One step of a compile, and its identity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ipyhlo.escaping import printable

if TYPE_CHECKING:  # the options use PassId, and should not wait for the parsers
    from ipyhlo.steps.snapshot import Snapshot

# "between" is a change that no pass made, and "library" a call for which XLA generates no kernel.
Kind = Literal["pass", "kernel", "library", "between", "failed", "off"]


@dataclass(frozen=True)
class PassId:
    """Which run of which pass. It is the same in every process, and prints as excluded_passes takes it.

    `stage`, `name`: the stage, and the pass's own name.
    `occurrence`: which run of it, counted from 0, with the runs that are switched off.
    `part`: which of that run's steps, since a pass that runs others may have one before them and another after.
    `within`: for a step inside another, as in a kernel, the id of that one.
    """

    stage: str
    name: str
    occurrence: int = 0
    part: int = 0
    within: PassId | None = None

    @printable
    def __str__(self) -> str:
        return f"{self.stage}:{self.name}:{self.occurrence}"


@dataclass(frozen=True, eq=False)
class Node:
    id: PassId
    kind: Kind
    before: Snapshot
    after: Snapshot
    seconds: float = 0.0
    children: Callable[[], list[Node]] | None = None  # the steps inside it, which may be costly to find
    pipeline: str = ""  # the named pipeline that the pass belongs to
    note: str = ""
    instruction: str = ""  # the HLO instruction that a kernel runs

    @property
    def name(self) -> str:
        return self.id.name

    @property
    def changed(self) -> bool:
        return self.before.blob is not self.after.blob

    @property
    def has_run(self) -> bool:
        return self.kind not in ("failed", "off")

    @property
    def inner_steps(self) -> list[Node]:
        return [child for child in self.children() if child.has_run] if self.children else []

    @property
    def op_changes(self) -> dict[str, int]:
        """For each op whose number changed, by how much."""
        before, after = (self.before.op_counts, self.after.op_counts) if self.changed else ({}, {})
        return {op: after.get(op, 0) - before.get(op, 0) for op in before | after if after.get(op) != before.get(op)}
