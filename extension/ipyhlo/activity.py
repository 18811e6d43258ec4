"""Cooperative cancellation, progress reports and shared tasks, for long work.

A Watcher stands for whoever wants the work done. The work finds it in a context variable, so no callback is threaded
through. `start` runs work on a thread for one watcher, and `Tasks` shares work among all who wait for it.
"""

from __future__ import annotations

import contextlib
import contextvars
import queue
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from ipyhlo.errors import Cancelled

T = TypeVar("T")
POLL_SECONDS = 0.05  # whatever waits calls `check` this often
UNASKED_SECONDS = 20.0


class NotAsked(Cancelled):
    """Work that nobody asked for ran out of time, or was refused because it could not be stopped."""


class GaveWay(Cancelled):
    """Work that nobody asked for made room for work that somebody did. `start` tries it again."""


class Watcher:
    def __init__(self, on_progress: Callable[[str], Any], is_asked: bool = True, interval: float = 0.0) -> None:
        """`on_progress` gets the latest message at most once in an `interval`. An unasked watcher may become asked."""
        self.stop = threading.Event()
        self._on_progress, self._is_asked, self._interval = on_progress, is_asked, interval
        self._since = self._told_at = time.monotonic()
        self._untold = ""

    @property
    def is_asked(self) -> bool:
        return self._is_asked

    def ask(self) -> None:
        self._is_asked = True

    def check(self, message: str = "") -> None:
        now = time.monotonic()
        if self.stop.is_set():
            raise Cancelled("The compile was stopped.")
        if not self._is_asked and now - self._since > UNASKED_SECONDS:
            raise NotAsked(f"it was not done in {UNASKED_SECONDS:g} s.")
        self._untold = message or self._untold
        if self._untold and now - self._told_at >= self._interval:
            message, self._untold, self._told_at = self._untold, "", now
            self._on_progress(message)


_CALLER = Watcher(lambda _: None)  # a plain call, which only an interrupt stops
_interruptible: weakref.WeakSet[Watcher] = weakref.WeakSet()
_watcher = contextvars.ContextVar("watcher", default=_CALLER)
_prefix = contextvars.ContextVar("prefix", default="")


@contextlib.contextmanager
def _setting(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def watching(watcher: Watcher) -> contextlib.AbstractContextManager[None]:
    return _setting(_watcher, watcher)


def unstoppable() -> contextlib.AbstractContextManager[None]:
    """Let a block finish after the watcher has stopped. An interrupt of the main thread still ends it."""
    return watching(Watcher(lambda _: None))


def watcher() -> Watcher:
    return _watcher.get()


def is_watched() -> bool:
    return watcher() is not _CALLER


def check() -> None:
    """Raise Cancelled if the work is no longer wanted."""
    watcher().check()


def report(message: str) -> None:
    watcher().check(_prefix.get() + message)


def prefixed(prefix: str) -> contextlib.AbstractContextManager[None]:
    """Report `prefix` now, and put it before whatever the block reports."""
    report(prefix)
    return _setting(_prefix, f"{_prefix.get()}{prefix}: ")


def interrupt() -> None:
    """Pass an interrupt of the kernel on to background work. By itself it stops only the main thread."""
    for each in list(_interruptible):
        each.stop.set()


def stop_on_interrupt(watcher: Watcher) -> None:
    _interruptible.add(watcher)


def start(work: Callable[[], T], watcher: Watcher, on_end: Callable[[Future[T]], None]) -> threading.Thread:
    outcome: Future[T] = Future()
    outcome.add_done_callback(on_end)

    def run() -> None:
        _watcher.set(watcher)
        _prefix.set("")
        while not outcome.done():
            try:
                outcome.set_result(work())
            except GaveWay:
                pass
            except BaseException as error:
                outcome.set_exception(error)

    # The copied context tells a Jupyter kernel which cell any output belongs to.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True, name="ipyhlo-work")
    thread.start()
    return thread


def offer(draft: object) -> None:
    """Publish a partial result of the current task, for the waiters that accept one.

    A task may offer any number of drafts. Each replaces the last, so a waiter gets the latest.
    """
    if isinstance(task := watcher(), _Task):
        task.draft = draft
        task.tell("")


class _Task(Watcher):
    """Work on a thread of its own, watched on behalf of all who wait for it."""

    def __init__(self, work: Callable[[], Any], news: queue.SimpleQueue[str]) -> None:
        super().__init__(self.tell)
        self.waiting = {news: watcher()}  # each waiter's queue gets progress, or "" to wake it
        self.draft: Any = None
        self.is_wanted_later = False  # someone has left with a draft
        self.outcome: Future[Any] | None = None
        self.latest = ""
        self.thread = start(work, self, self._end)

    def _end(self, outcome: Future[Any]) -> None:
        self.outcome = outcome
        self.tell("")

    def tell(self, message: str) -> None:
        self.latest = message or self.latest
        for news in list(self.waiting):
            news.put(message)

    @property
    def is_asked(self) -> bool:
        return self.is_wanted_later or any(waiter.is_asked for waiter in list(self.waiting.values()))

    @property
    def has_result(self) -> bool:
        return self.outcome is not None and self.outcome.exception() is None

    @property
    def is_under_way(self) -> bool:
        """A forked child has the task, and not its thread."""
        return self.thread.is_alive() and self.outcome is None and not self.stop.is_set()


class Tasks:
    """A cache of results by key, in which concurrent callers share one computation (single flight).

    Each waiter sees the task's progress, and the task is asked for if any waiter is (priority inheritance). It stops
    when its last waiter does. A task that was stopped, or raised an error, is begun again by the next caller.
    """

    def __init__(self) -> None:
        self._tasks: dict[Hashable, _Task] = {}
        self._lock = threading.Lock()

    def finished(self, key: Hashable) -> Any:
        """The result, or None if there is none yet."""
        task = self._tasks.get(key)
        return task.outcome.result() if task and task.outcome and task.has_result else None

    def has_draft(self, key: Hashable) -> bool:
        return key in self._tasks and self._tasks[key].draft is not None

    def result(self, key: Hashable, work: Callable[[], T], accepts: Callable[[T], bool] = lambda _: False) -> T:
        """Wait for the result, or while the task is under way, for a draft that `accepts` takes."""
        news: queue.SimpleQueue[str] = queue.SimpleQueue()
        with self._lock:
            task = self._tasks.get(key)
            if task is None or not (task.is_under_way or task.has_result):
                check()
                task = self._tasks[key] = _Task(work, news)
            else:
                task.waiting[news] = watcher()
                news.put("" if task.outcome else task.latest)
        try:
            while not (news.empty() and (task.outcome or (task.draft is not None and accepts(task.draft)))):
                with contextlib.suppress(queue.Empty):
                    if message := news.get(timeout=POLL_SECONDS):
                        report(message)
                check()
            task.is_wanted_later |= not task.outcome and watcher().is_asked
        except BaseException:
            self._leave(task, news, stop=True)
            raise
        self._leave(task, news, stop=False)
        return task.outcome.result() if task.outcome else task.draft

    def _leave(self, task: _Task, news: queue.SimpleQueue[str], stop: bool) -> None:
        with self._lock:
            del task.waiting[news]
            is_abandoned = stop and not task.waiting and (watcher().is_asked or not task.is_wanted_later)
            if is_abandoned:
                task.stop.set()
        if is_abandoned:
            task.thread.join(5)  # so that its worker is gone when the interrupt is shown
