"""Build XLA's steps from its log as the compile goes.

The log has a line for the start and end of each pass and for each dump, so it gives true names, nesting and times.
A dump's file name would not do: it can credit a change to a nested pipeline that merely saw it first.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.stages.result import Step

_LINE = re.compile(r"([IWEF])\d{4} (\d\d):(\d\d):([\d.]+) +(\d+) [^ \]]+\] +(.*)")
_PIPELINE = re.compile(r"Running HLO pass pipeline on module (\S+): (.*)")
_DUMP = re.compile(r"Dumping (module_\d+\.(.+?)\.(?:before_optimizations\.txt|\d{4,}\.))(.*) to ")
_DAY = 86_400


def unattributed(before: Snapshot, after: Snapshot, pipeline: str = "") -> Step:
    """A change that XLA made outside any pass."""

    def is_scheduled(snapshot: Snapshot) -> bool:
        return "is_scheduled=true" in snapshot.abridged.partition("\n")[0]

    name = "scheduling" if is_scheduled(after) and not is_scheduled(before) else "(between passes)"
    return Step(name, "hlo", 0.0, before, after, pipeline, _switchable=False)


@dataclass
class _Running:
    name: str
    pipeline: str
    since: float
    ours: bool  # false in a pipeline over some other module, as when XLA:GPU tries out a fusion
    listed: bool = False  # whether it already has a step, or is only the wrapper of a nested pipeline
    dumped: bool = False


class PassLog:
    def __init__(self, take: Callable[[str], Snapshot | None], on_pass: Callable[[str], None]) -> None:
        """`take` reads the dump whose file name starts with the given prefix."""
        self._take, self._on_pass = take, on_pass
        self.initial: Snapshot | None = None
        self.current: Snapshot | None = None
        self.steps: list[Step] = []
        self.warnings: list[tuple[str, int]] = []
        self.names: set[str] = set()  # all that xla_disable_hlo_passes would accept
        self.is_complete = False  # XLA's CPU backend has run its last pass, and is generating code
        # The innermost of the last passes to end with no dump, and how many steps came before it. A pass's last line
        # comes from a timer, so it is logged even if the pass returns an error.
        self.without_dump: tuple[str, int] | None = None
        self._module = self._thread = ""
        self._stack: list[_Running] = []
        self._pipelines: dict[int, tuple[str, bool]] = {}  # by depth: the name, and whether it is over our module
        self._pending: tuple[str, bool, float] | None = None  # a dump that is still being written

    @property
    def running(self) -> str | None:
        return next((frame.name for frame in reversed(self._stack) if frame.ours), None)

    def feed(self, line: str) -> None:
        if not (parsed := _LINE.match(line)):
            return
        level, hours, minutes, seconds, thread, message = parsed.groups()
        now = int(hours) * 3_600 + int(minutes) * 60 + float(seconds)
        if level in "WE":
            self.warnings.append((message, len(self.steps)))
        dump = _DUMP.match(message)
        if dump and not self._module:
            self._module, self._thread = dump[2], thread
        if f".{self._module}.cpu_after_optimizations.txt to " in message:
            self.flush()
            self.is_complete = True
        if thread != self._thread:
            return
        self.flush()
        if dump and dump[2] == self._module:
            if not dump[3] or ".before_" in dump[3]:  # not the three that copy-insertion writes part-way
                self._pending = (dump[1], ".after_pipeline-start." in dump[3], now)
                self.without_dump = None
                if self._stack and ".after_pipeline-start." not in dump[3]:
                    self._stack[-1].dumped = True
        elif pipeline := _PIPELINE.match(message):
            self._start_pipeline(pipeline[2], pipeline[1] == self._module)
        elif message.startswith("HLO pass: "):
            self._end_pass(now)
        elif message.startswith("HLO pass "):
            name, ours = self._pipelines.get(len(self._stack), ("", False))
            self._stack.append(_Running(message.removeprefix("HLO pass "), name, now, ours))
            if ours:
                self.without_dump = None
                self.names.add(self._stack[-1].name)
                self._on_pass(self._stack[-1].name)

    def _start_pipeline(self, name: str, ours: bool) -> None:
        self._pipelines[len(self._stack)] = (name, ours and all(frame.ours for frame in self._stack))
        if ours:
            self.names.add(name)
            if self._stack and self._stack[-1].name == name:
                self._stack[-1].listed = True

    def flush(self) -> None:
        """Read the pending dump: the compiling thread has moved on, so it is complete."""
        pending, self._pending = self._pending, None
        if not pending or not (snapshot := self._take(pending[0])):
            return
        _, starts_pipeline, when = pending
        frame = self._stack[-1] if self._stack else None
        if self.current is None:
            self.initial = self.current = snapshot
        elif frame and not frame.listed:
            self._list(frame, snapshot, when)
        elif snapshot != self.current:
            pipeline = self._pipelines.get(len(self._stack), ("", True))[0]
            if frame and not (starts_pipeline and frame.name == pipeline):  # more work after its nested pipeline
                self._list(frame, snapshot, when)
            else:
                self.steps.append(unattributed(self.current, snapshot, pipeline))
                self.current = snapshot

    def _list(self, frame: _Running, after: Snapshot, when: float) -> None:
        assert self.current
        after = self.current if after == self.current else after
        self.steps.append(Step(frame.name, "hlo", (when - frame.since) % _DAY, self.current, after, frame.pipeline))
        self.current, frame.listed = after, True

    def _end_pass(self, now: float) -> None:
        if not self._stack:
            return
        frame = self._stack.pop()
        if frame.ours and not frame.dumped and not self.without_dump:
            self.without_dump = (frame.name, len(self.steps))
        if frame.ours and not frame.listed and self.current:
            self._list(frame, self.current, now)
        if frame.ours and self._stack:
            self._stack[-1].since = now
