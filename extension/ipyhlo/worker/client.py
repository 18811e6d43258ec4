"""The kernel's side of the workers: start them, call into them, and replace them when they die."""

from __future__ import annotations

import collections
import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any, TypeVar

from ipyhlo import activity
from ipyhlo.errors import PACKAGE_FOLDER, Cancelled, CompileError
from ipyhlo.options.table import Options
from ipyhlo.worker import scratch
from ipyhlo.worker.main import END_OF_CALL, PRINTED
from ipyhlo.worker.scratch import janitor

T = TypeVar("T")
_INFO = re.compile(r"I\d{4} |WARNING: All log messages")
_STARTUP_SECONDS = 300
scratch_folder = janitor.folder


class Stopped(CompileError):
    """A call raised, killed its worker, or ran out of time."""

    def __init__(self, message: str, how: str = "error") -> None:
        super().__init__(message.strip())
        self.how = how  # error, crash or timeout


class _Process:
    def __init__(self, preloaded: str, environment: dict[str, str]) -> None:
        flags = re.sub(r"--xla_dump\S+", "", os.environ.get("XLA_FLAGS", ""))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMPILATION_CACHE")}
        self.popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "ipyhlo.worker.main", preloaded],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=inherited
            | environment
            | {
                "PYTHONPATH": os.pathsep.join(filter(None, [*_import_path(), os.environ.get("PYTHONPATH")])),
                "TMPDIR": scratch_folder(),
                "TPU_SKIP_MDS_QUERY": "1",  # or libtpu, if it is installed, would ask a metadata server
                "XLA_FLAGS": flags.strip(),
                "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
                # XLA logs each pass and dump as it happens. Unlike a profile, the log survives a crash.
                "TF_CPP_MIN_LOG_LEVEL": "0",
                "TF_CPP_VMODULE": "hlo_pass_pipeline=1,dump=2",
            },
        )
        janitor.tell(f"+{self.popen.pid}")
        self.ready = False
        self.events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        for read, stream in ((self._read_replies, self.popen.stdout), (self._read_log, self.popen.stderr)):
            threading.Thread(target=read, args=(stream,), daemon=True, name="ipyhlo-pipe").start()

    def _read_replies(self, stream: IO[bytes]) -> None:
        with stream, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.events.put(pickle.load(stream))

    def _read_log(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self.events.put(("log", line.decode(errors="replace").rstrip("\n")))
        self.events.put(("exit", None))

    def send(self, request: bytes) -> None:
        assert self.popen.stdin
        with contextlib.suppress(OSError):  # a dead worker is noticed when its pipes close
            self.popen.stdin.write(request)
            self.popen.stdin.flush()

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()
        janitor.tell(f"-{self.popen.pid}")
        with contextlib.suppress(OSError):
            assert self.popen.stdin
            self.popen.stdin.close()


def _import_path() -> list[str]:
    """Where this copy of ipyhlo is, unless the interpreter's own site-packages has it."""
    folder = os.path.dirname(PACKAGE_FOLDER)
    return [] if folder.endswith("-packages") and folder.startswith(sys.prefix) else [folder]


class Lane:
    """One worker at a time, which serves one call at a time."""

    def __init__(self, preloaded: str, **environment: str) -> None:
        self._preloaded, self._environment = preloaded, environment
        self._process: _Process | None = None
        self._lock = threading.RLock()
        self.calls = 0

    def warm_up(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self.start()
            finally:
                self._lock.release()

    def disown(self) -> subprocess.Popen[bytes] | None:
        """In a forked child. The worker is the parent's, and so is any thread that held the lock."""
        process, self._process, self._lock = self._process, None, threading.RLock()
        return process.popen if process else None

    def start(self) -> _Process:
        if self._process and self._process.popen.poll() is not None:
            self.kill()
        if self._process is None:
            self._process = _Process(self._preloaded, self._environment)
        return self._process

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()

    def call(
        self, options: Options, function: Callable[..., T], *arguments: Any, on_log: Callable[[str], None] | None = None
    ) -> T:
        """Run `function` in the worker, or here if `options.isolate` is off. Raises Stopped or Cancelled."""
        try:
            return self._call(options, function, arguments, on_log)
        except Stopped:
            scratch.check_room()  # a compiler that cannot write its files fails in misleading ways
            raise

    def _call(
        self, options: Options, function: Callable[..., T], arguments: Any, on_log: Callable[[str], None] | None
    ) -> T:
        with activity.holding(self._lock):
            self.calls += 1
            activity.check()
            if not options.isolate:
                try:
                    return function(*arguments)
                except (RuntimeError, ValueError) as error:
                    raise Stopped(str(error)) from None
            request = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
            process = self.start()
            try:
                kind, value = _converse(process, request, options.timeout, on_log)
            except BaseException as error:
                # A worker that has not been sent the call yet is still good.
                if process.ready or isinstance(error, Stopped):
                    self.kill()
                if process.ready:
                    self.start()
                raise
        if kind == "error":
            raise Stopped(value)
        return value


def _converse(
    process: _Process, request: bytes, timeout: float, on_log: Callable[[str], None] | None
) -> tuple[str, Any]:
    complaints: collections.deque[str] = collections.deque(maxlen=400)
    reply, log_ended = None, False
    deadline = time.monotonic() + (timeout if process.ready else _STARTUP_SECONDS)
    if process.ready:
        process.send(request)
    while not (reply and log_ended):
        activity.check()
        if time.monotonic() > deadline and not reply:
            raise Stopped(f"It was still running at the timeout of {timeout:g} s. Raise it with timeout=.", "timeout")
        try:
            kind, value = process.events.get(timeout=0.05)
        except queue.Empty:
            continue
        if kind == "ready":
            process.ready, deadline = True, time.monotonic() + timeout
            complaints.clear()
            process.send(request)
        elif kind == "progress":
            activity.report(value)
        elif kind == "exit":
            raise _death(process.popen.wait(), list(complaints))
        elif kind != "log":
            reply = (kind, value)
        elif value == END_OF_CALL:
            log_ended = True
        elif value.startswith(PRINTED):
            print(value.removeprefix(PRINTED))
        elif value:
            if not _INFO.match(value):
                complaints.append(value)
            if on_log and process.ready:
                on_log(value)
    return reply


def _death(code: int, complaints: list[str]) -> BaseException:
    if code == -signal.SIGINT:
        return Cancelled("The compile was interrupted.")
    cause = f"exited with status {code}" if code >= 0 else f"was killed by {signal.Signals(-code).name}"
    if code == -9:
        cause += ", perhaps for lack of memory"
    said = [line[:500] for line in complaints if not re.match(r"\s+@ +0x|\*\*\* Check failure", line)]
    return Stopped("\n".join([*said[-20:], f"The compiler's process {cause}."]), "crash")


# MLIR has a worker of its own, so that a toggle there never waits for XLA.
MLIR = Lane("ipyhlo.worker.mlir", JAX_PLATFORMS="cpu")
XLA = Lane("ipyhlo.worker.xla", JAX_PLATFORMS="cpu")
ACCELERATOR = Lane("ipyhlo.worker.xla")  # for a kernel whose own backend is not the CPU
LANES = (MLIR, XLA, ACCELERATOR)


def warm_up() -> None:
    """Start the workers in the background. If they cannot start, the first compile will say why."""
    with contextlib.suppress(scratch.DiskError):
        MLIR.warm_up()
        XLA.warm_up()


def _kill_all() -> None:
    for lane in LANES:
        lane.kill()


def _leave_all_to_the_parent() -> None:
    """A forked child starts its own if it needs them. Its copies of the pipes would keep the parent's from closing."""
    null = os.open(os.devnull, os.O_RDWR)
    for popen in filter(None, [janitor.process, *(lane.disown() for lane in LANES)]):
        _parents.append(popen)
        for pipe in (popen.stdin, popen.stdout, popen.stderr):
            if pipe and not pipe.closed:  # closing it would wait for a lock that a thread of the parent held
                os.dup2(null, pipe.fileno(), inheritable=False)
    os.close(null)
    janitor.reset()


_parents: list[subprocess.Popen[bytes]] = []  # kept, so that they are never finalized here
janitor.on_exit = _kill_all
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_all_to_the_parent)
