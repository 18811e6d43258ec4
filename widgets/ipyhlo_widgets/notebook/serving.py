"""Answer one explorer's questions, on threads, so that the kernel stays free."""

from __future__ import annotations

import functools
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ipywidgets
import msgspec
import zstandard

from ipyhlo import activity
from ipyhlo.errors import Cancelled, CompileError, OptionError
from ipyhlo_widgets import pins, protocol
from ipyhlo_widgets.answers import table
from ipyhlo_widgets.notebook.outbox import Outbox
from ipyhlo_widgets.reports import report
from ipyhlo_widgets.session import Session

PROGRESS_SECONDS = 0.15
_PLAIN_BYTES = 100_000  # a larger answer travels compressed
_SECONDS_TO_STOP = 4 * activity.POLL_SECONDS


def plain(record: msgspec.Struct) -> dict[str, Any]:
    return msgspec.to_builtins(record, str_keys=True)


class Server:
    def __init__(
        self, begin: Callable[[], Session], widget: ipywidgets.Widget, on_answered: Callable[[], None] = lambda: None
    ) -> None:
        """The session may take a while to `begin`, so that waits for the first question."""
        self.begun: Session | None = None
        self._begin_session, self._widget, self._on_answered = begin, widget, on_answered
        self._outbox = Outbox(self._reply)
        self._beginning = threading.Lock()
        self._watchers: dict[str, activity.Watcher] = {}
        self._threads = weakref.WeakSet[threading.Thread]()
        widget.observe(self._stop_if_closed, "comm")

    def _stop_if_closed(self, change: Any) -> None:
        """A question that is still under way would keep a worker busy, and the widget's arrays alive."""
        if change.new is None:
            self._tell(None, is_urged=False)
            deadline = time.monotonic() + _SECONDS_TO_STOP
            for thread in list(self._threads):
                thread.join(deadline - time.monotonic())

    @property
    def _session(self) -> Session:
        with self._beginning:
            self.begun = self.begun or self._begin_session()
            return self.begun

    def receive(self, message: dict[str, Any]) -> protocol.Remember | None:
        """Returns what is the widget's to keep."""
        try:
            request = msgspec.convert(message, protocol.Request)
        except msgspec.ValidationError as error:
            said = f"This kernel's ipyhlo does not understand the request ({error}). Run the cell again."
            self._reply(protocol.Refused(str(message.get("id")), said))
            return None
        if isinstance(request, protocol.Ask):
            self._outbox.forget(request.ended)
            self._begin(request)
        elif isinstance(request, protocol.Poll):
            self._outbox.answer(request)
        elif isinstance(request, protocol.Pin):
            pins.pin(self._session.compilation(request.options))
        elif isinstance(request, protocol.Remember):
            return request
        else:
            self._tell(request.id, is_urged=isinstance(request, protocol.Urge))
        return None

    def _tell(self, whom: str | None, is_urged: bool) -> None:
        """Urge or stop one question, or with None, all."""
        for id_, watcher in list(self._watchers.items()):
            if whom in (id_, None):
                (watcher.ask if is_urged else watcher.stop.set)()

    def _begin(self, request: protocol.Ask) -> None:
        watcher = self._watchers[request.id] = activity.Watcher(
            lambda text: self._outbox.post(protocol.Progress(request.id, text)), request.is_asked, PROGRESS_SECONDS
        )
        activity.stop_on_interrupt(watcher)
        self._reply(protocol.Received(request.id))
        on_end = functools.partial(self._end, request.id)
        self._threads.add(activity.start(lambda: self._answer(request.question), watcher, on_end))

    def _answer(self, question: protocol.Question[Any]) -> bytes:
        if isinstance(question, protocol.GetReport):
            page = report.page(self._session.compilation(question.options), question.at, question.panel)
            return msgspec.json.encode(protocol.Page(page))
        return msgspec.json.encode(table.answer(self._session, question))

    def _end(self, id_: str, outcome: Future[bytes]) -> None:
        del self._watchers[id_]
        error = outcome.exception()
        if isinstance(error, Cancelled):
            self._outbox.post(protocol.Stopped(id_))
        elif isinstance(error, OptionError | CompileError):
            self._outbox.post(protocol.Refused(id_, str(error)))
        elif error:
            self._outbox.post(protocol.Refused(id_, "".join(traceback.format_exception(error, limit=-6))))
        elif len(outcome.result()) > _PLAIN_BYTES:
            self._outbox.post(protocol.Answered(id_, None), zstandard.compress(outcome.result(), 3))
        else:
            self._outbox.post(protocol.Answered(id_, outcome.result().decode()))
        self._on_answered()

    def _reply(self, reply: protocol.Reply, buffers: list[bytes] | None = None) -> None:
        self._widget.send(plain(reply), buffers)
