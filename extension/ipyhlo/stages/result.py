"""What a stage yields: its steps, and perhaps a failure."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from ipyhlo.cache import Cache
from ipyhlo.ir.diff import Diff
from ipyhlo.ir.snapshot import Snapshot


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One run of one pass. In the llvm and native stages, one kernel."""

    name: str
    stage: str
    seconds: float
    _before: Snapshot
    _after: Snapshot
    _pipeline: str = ""  # the named pipeline that the pass belongs to
    _switchable: bool = True
    _note: str = ""
    _instruction: str = ""  # the HLO instruction that a kernel runs
    _rewrites: Callable[[], list[Step]] | None = None
    _debug: bool = False

    @property
    def changed(self) -> bool:
        return self._before.blob is not self._after.blob

    @property
    def before(self) -> str:
        return self._shown(self._before).text

    @property
    def after(self) -> str:
        return self._shown(self._after).text

    @property
    def op_counts(self) -> dict[str, int]:
        """How many ops of each name there are after the step."""
        return dict(self._after.op_counts)

    def diff(self) -> Diff:
        return Diff(self._before.listing, self._after.listing)

    def rewrites(self) -> list[Step]:
        """For an Enzyme pattern pass, one step for each pattern that mattered. For other passes, none."""
        found = self._rewrites() if self._rewrites and self.changed else []
        return [dataclasses.replace(step, _debug=self._debug) for step in found]

    def _shown(self, snapshot: Snapshot) -> Snapshot:
        return snapshot.with_locations() if self._debug else snapshot

    def __repr__(self) -> str:
        return f"<Step {self.stage}:{self.name}, {'changed' if self.changed else 'unchanged'}>"


@dataclass(frozen=True)
class Failure:
    """A pass that failed, crashed or ran out of time."""

    pass_name: str
    message: str
    reproducer: Path | None = None
    stage: str = ""
    timed_out: bool = False

    def __str__(self) -> str:
        kept = f"\nReproducer: {self.reproducer}" if self.reproducer else ""
        return f"{self.pass_name} failed: {self.message}{kept}"


@dataclass(frozen=True)
class StageResult:
    initial: Snapshot | None = None
    steps: tuple[Step, ...] = ()
    final: Snapshot | None = None  # None if the stage was not completed
    failure: Failure | None = None
    warnings: tuple[tuple[str, int], ...] = ()  # XLA's own, each with the step that it came in
    seconds: float = 0.0

    @property
    def weight(self) -> int:
        snapshots = {self.final, *(step._before for step in self.steps), *(step._after for step in self.steps)}
        blobs = {blob for snapshot in snapshots if snapshot for blob in snapshot.blobs}
        return sum(len(blob.packed) for blob in blobs) + 1_000 * len(snapshots) + 300 * len(self.steps)


# Results are keyed by their input and their settings, so that a toggle reruns only what follows it.
CACHE_BYTES = 256 << 20
results: Cache[Hashable, StageResult] = Cache(CACHE_BYTES, weigh=lambda result: result.weight)
