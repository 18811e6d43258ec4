"""Progress and cancellation for long work, without threading callbacks through every function."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ipyhlo.errors import Cancelled


@dataclass(frozen=True)
class Watcher:
    on_progress: Callable[[str], None]
    stop: threading.Event = field(default_factory=threading.Event)


_watcher: contextvars.ContextVar[Watcher | None] = contextvars.ContextVar("watcher", default=None)


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def is_watched() -> bool:
    return _watcher.get() is not None


def check() -> None:
    """Raise Cancelled if the watcher asked to stop."""
    watcher = _watcher.get()
    if watcher and watcher.stop.is_set():
        raise Cancelled("The compile was stopped.")


def report(message: str) -> None:
    check()
    if watcher := _watcher.get():
        watcher.on_progress(message)


@contextlib.contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    """Report `prefix` now, and put it before whatever the block reports."""
    report(prefix)
    outer = _watcher.get()
    if outer is None:
        yield
        return
    with watching(Watcher(lambda message: outer.on_progress(f"{prefix}: {message}"), outer.stop)):
        yield


@contextlib.contextmanager
def holding(lock: threading.Lock | threading.RLock) -> Iterator[None]:
    """Hold a lock, staying open to cancellation while waiting for it."""
    while not lock.acquire(timeout=0.05):
        check()
    try:
        yield
    finally:
        lock.release()
