"""The explorer widget. It serves the browser's questions on threads, so that the kernel stays free."""

from __future__ import annotations

import functools
import os
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import anywidget
import msgspec
import traitlets
import zstandard

from ipyhlo import activity
from ipyhlo.errors import Cancelled, CompileError, OptionError
from ipyhlo.stages.hlo import HLO
from ipyhlo_widgets import answers, pins, protocol, report, views
from ipyhlo_widgets.session import Session

PROGRESS_SECONDS = 0.15
_PLAIN_BYTES = 100_000  # a larger answer travels compressed


def _asset(file: Path) -> Path | str:
    """Given a path, anywidget can reload it for `make dev`, but then it keeps every widget alive."""
    return file if os.environ.get("ANYWIDGET_HMR") == "1" else file.read_text(encoding="utf-8")


class Explorer(anywidget.AnyWidget):
    _esm = _asset(report.SCRIPT)
    _css = _asset(report.STYLE)

    about = traitlets.Dict().tag(sync=True)
    start = traitlets.Dict().tag(sync=True)  # the first view, so that it paints with no round trip
    busy = traitlets.Unicode().tag(sync=True)  # progress of the cell's own compile
    pinned = traitlets.Dict().tag(sync=True)
    remembered = traitlets.Dict().tag(sync=True)  # a reloaded page starts there

    def __init__(self, session: Session, start: protocol.View) -> None:
        super().__init__(about=_plain(views.about(session)), start=_plain(start))
        self._session = session
        self._watchers: dict[str, activity.Watcher] = {}
        self.on_late_end: Callable[[], None] | None = None  # of code generation that outlasts the cell
        self.on_msg(self._receive)
        pins.listen(self._show_pin)
        if not session.compared_with:
            self._show_pin()

    def _show_pin(self) -> None:
        pinned = pins.seen_from(self._session)
        self.pinned = _plain(pinned) if pinned else {}

    def show(self, view: protocol.View) -> None:
        self.start = _plain(view)

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        try:
            request = msgspec.convert(message, protocol.Request)
        except msgspec.ValidationError as error:
            said = f"This kernel's ipyhlo does not understand the request ({error}). Run the cell again."
            self._reply(protocol.Refused(str(message.get("id")), said))
            return
        if isinstance(request, protocol.Ask):
            self._begin(request)
        elif isinstance(request, protocol.Pin):
            pins.pin(self._session.compilation(request.options))
        elif isinstance(request, protocol.Remember):
            self.remembered = _plain(request)
        else:
            for id_, watcher in list(self._watchers.items()):
                if request.id in (id_, None):
                    (watcher.ask if isinstance(request, protocol.Urge) else watcher.stop.set)()

    def _begin(self, request: protocol.Ask) -> None:
        watcher = self._watchers[request.id] = activity.Watcher(
            lambda text: self._reply(protocol.Progress(request.id, text)), request.is_asked, PROGRESS_SECONDS
        )
        activity.stop_on_interrupt(watcher)
        self._reply(protocol.Received(request.id))
        activity.start(lambda: self._answer(request.question), watcher, functools.partial(self._end, request.id))

    def _answer(self, question: protocol.Question[Any]) -> bytes:
        if isinstance(question, protocol.GetReport):
            return msgspec.json.encode(protocol.Page(report.page(self._session.compilation(question.options))))
        return msgspec.json.encode(answers.answer(self._session, question))

    def _end(self, id_: str, outcome: Future[bytes]) -> None:
        del self._watchers[id_]
        error = outcome.exception()
        if isinstance(error, Cancelled):
            self._reply(protocol.Stopped(id_))
        elif isinstance(error, OptionError | CompileError):
            self._reply(protocol.Refused(id_, str(error)))
        elif error:
            self._reply(protocol.Refused(id_, "".join(traceback.format_exception(error, limit=-6))))
        elif len(outcome.result()) > _PLAIN_BYTES:
            self._reply(protocol.Answered(id_, None), [zstandard.compress(outcome.result(), 3)])
        else:
            self._reply(protocol.Answered(id_, outcome.result().decode()))
        if self._session.base.computed(HLO) and (tell := self.on_late_end):
            self.on_late_end = None
            tell()

    def _reply(self, reply: protocol.Reply, buffers: list[bytes] | None = None) -> None:
        self.send(_plain(reply), buffers)


def _plain(record: protocol.Record) -> dict[str, Any]:
    return msgspec.to_builtins(record, str_keys=True)
