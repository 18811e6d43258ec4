"""Progress and cancellation for long work, without threading callbacks through every function."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ipyhlo.errors import Cancelled

T = TypeVar("T")


@dataclass(frozen=True)
class Watcher:
    on_progress: Callable[[str], None]
    stop: threading.Event = field(default_factory=threading.Event)
    deadline: float = math.inf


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
    if watcher and (watcher.stop.is_set() or time.monotonic() > watcher.deadline):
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
    with watching(dataclasses.replace(outer, on_progress=lambda message: outer.on_progress(f"{prefix}: {message}"))):
        yield


@contextlib.contextmanager
def within(seconds: float) -> Iterator[None]:
    """Stop the block after so long, with TimeoutError."""
    outer = _watcher.get() or Watcher(lambda _: None)
    deadline = time.monotonic() + seconds
    try:
        with watching(dataclasses.replace(outer, deadline=deadline)):
            yield
    except Cancelled:
        if outer.stop.is_set() or time.monotonic() < deadline:
            raise
        raise TimeoutError from None


@contextlib.contextmanager
def holding(lock: threading.Lock | threading.RLock) -> Iterator[None]:
    """Hold a lock, staying open to cancellation while waiting for it."""
    while not lock.acquire(timeout=0.05):
        check()
    try:
        yield
    finally:
        lock.release()


class Task(Generic[T]):
    """Work on a thread of its own, which may offer a draft of its result before it ends.

    Whoever waits for it sees its progress, and stops it by being stopped.
    """

    def __init__(self, work: Callable[[Callable[[T], None]], T]) -> None:
        self.draft: T | None = None
        self._result: Future[T] = Future()
        self._news: queue.SimpleQueue[str] = queue.SimpleQueue()  # progress, or "" to wake the waiter
        self._watcher = Watcher(self._news.put)
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True, name="ipyhlo-task")
        self._thread.start()

    def _run(self, work: Callable[[Callable[[T], None]], T]) -> None:
        try:
            with watching(self._watcher):
                self._result.set_result(work(self._offer))
        except BaseException as error:
            self._result.set_exception(error)
        self._news.put("")

    def _offer(self, draft: T) -> None:
        self.draft = self.draft or draft
        self._news.put("")

    @property
    def is_done(self) -> bool:
        return self._result.done()

    @property
    def was_stopped(self) -> bool:
        if not self._thread.is_alive() and not self.is_done:  # in a forked child
            return True
        return self._watcher.stop.is_set() or (self.is_done and self._result.exception() is not None)

    def wait(self, for_draft: bool = False) -> T:
        try:
            while not (self.is_done and self._news.empty()):
                if for_draft and self.draft and self._news.empty():
                    return self.draft
                with contextlib.suppress(queue.Empty):
                    if message := self._news.get(timeout=0.05):
                        report(message)
                check()
        except BaseException:
            self._watcher.stop.set()
            self._thread.join(5)
            raise
        return self._result.result()
