"""The kernel's side of the workers: start them, call into them, and replace them when they die."""

from __future__ import annotations

import atexit
import collections
import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import IO, Any, TypeVar

from ipyhlo import activity
from ipyhlo.errors import PACKAGE_FOLDER, Cancelled, CompileError
from ipyhlo.options.table import Options
from ipyhlo.worker.main import END_OF_CALL, PRINTED

T = TypeVar("T")
_INFO = re.compile(r"I\d{4} |WARNING: All log messages")
_STARTUP_SECONDS = 300


class Stopped(CompileError):
    """A call raised, killed its worker, or ran out of time."""

    def __init__(self, message: str, how: str = "error") -> None:
        super().__init__(message.strip())
        self.how = how  # error, crash or timeout


class _Janitor:
    """Owns the scratch folder, and cleans up after a kernel that is killed. See janitor.py."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._scratch = ""
        self._is_finished = False

    def scratch(self) -> str:
        with self._lock:
            if self._is_finished:  # a thread that was compiling must not start a new worker or folder
                raise Cancelled("Python is exiting.")
            if self._process is None:
                self._scratch = tempfile.mkdtemp(prefix="ipyhlo-")
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", os.path.join(PACKAGE_FOLDER, "worker", "janitor.py"), self._scratch],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
                atexit.register(self._finish, os.getpid())
            os.makedirs(self._scratch, mode=0o700, exist_ok=True)  # in case a cleaner of old files took it
            return self._scratch

    def tell(self, line: str) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError, ValueError):
                self._process.stdin.write(f"{line}\n".encode())

    def _finish(self, owner: int) -> None:
        if os.getpid() == owner and self._process:  # not in a forked child
            self._is_finished = True
            for lane in LANES:
                lane.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=2)


_janitor = _Janitor()
scratch_folder = _janitor.scratch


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
                "XLA_FLAGS": flags.strip(),
                "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
                # XLA logs each pass and dump as it happens. Unlike a profile, the log survives a crash.
                "TF_CPP_MIN_LOG_LEVEL": "0",
                "TF_CPP_VMODULE": "hlo_pass_pipeline=1,dump=2",
            },
        )
        _janitor.tell(f"+{self.popen.pid}")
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
        _janitor.tell(f"-{self.popen.pid}")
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
    """Start the workers in the background."""
    for lane in (MLIR, XLA):
        if lane._lock.acquire(blocking=False):
            try:
                lane.start()
            finally:
                lane._lock.release()
