"""The limits on one call into a compiler."""

from __future__ import annotations

from dataclasses import dataclass

DEFAULT_SECONDS = 600.0


@dataclass(frozen=True)
class Limits:
    isolate: bool = True  # without a worker, nothing enforces the others
    seconds: float = DEFAULT_SECONDS
    run_seconds: float = float("inf")  # a tighter limit on running a program, which starts once it is compiled

    @property
    def unhurried(self) -> Limits:
        """The limits for work that is not a pass over the user's program, which a short timeout should not cut off."""
        return Limits(self.isolate, max(self.seconds, DEFAULT_SECONDS))
