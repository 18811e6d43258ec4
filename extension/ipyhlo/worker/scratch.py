"""The scratch folder, where XLA writes its dumps, and the janitor that removes it."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ipyhlo.errors import PACKAGE_FOLDER, Cancelled, CompileError

_PROBE_BYTES = 64 << 10


class DiskError(CompileError):
    """No fault of the program, so it is raised, and never kept as a run's failure."""

    def __init__(self, cause: object) -> None:
        folder = os.path.dirname(janitor.path) or os.environ.get("TMPDIR") or "the temporary folder"
        super().__init__(
            f"The disk that holds {folder} is full or cannot be written to ({cause}), and the compiler needs it for "
            "its files. Free some space there or make it writable, and try again. Or set TMPDIR to a folder on "
            "another disk, and restart the kernel."
        )


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskError(error.strerror or error) from None


class Janitor:
    """Owns the scratch folder, and cleans up after a kernel that is killed. See janitor.py."""

    def __init__(self) -> None:
        self.on_exit: Callable[[], None] = lambda: None
        self.reset()
        atexit.register(self._finish)

    def reset(self) -> None:
        self.path = ""
        self.process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._is_finished = False

    def folder(self) -> str:
        with self._lock:
            if self._is_finished:  # a thread that was compiling must not start a new worker or folder
                raise Cancelled("Python is exiting.")
            with _writing():
                self.path = self.path or tempfile.mkdtemp(prefix="ipyhlo-")
                os.makedirs(self.path, mode=0o700, exist_ok=True)  # in case a cleaner of old files took it
            if self.process is None:
                script = os.path.join(PACKAGE_FOLDER, "worker", "janitor.py")
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-S", script, self.path, str(os.getpid())],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
            return self.path

    def tell(self, line: str) -> None:
        if self.process and self.process.stdin:
            with contextlib.suppress(OSError, ValueError):
                self.process.stdin.write(f"{line}\n".encode())

    def _finish(self) -> None:
        if self.process:
            self._is_finished = True
            self.on_exit()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.communicate(timeout=2)


janitor = Janitor()


def check_room() -> None:
    """Raise DiskError unless a file can be written now."""
    with _writing(), tempfile.NamedTemporaryFile(dir=janitor.folder()) as probe:
        probe.write(bytes(_PROBE_BYTES))
        probe.flush()


@contextlib.contextmanager
def dump_space() -> Iterator[Path]:
    """XLA compiles on when it cannot write a dump. While what it did write is still there, the disk is still full."""
    with _writing():
        folder = Path(tempfile.mkdtemp(dir=janitor.folder()))
    try:
        yield folder
        check_room()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
