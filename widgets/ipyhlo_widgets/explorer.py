"""The explorer widget. It serves the browser's questions on threads, so that the kernel stays free."""

from __future__ import annotations

import json
import threading
import traceback
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from ipyhlo.errors import Cancelled, CompileError, OptionError
from ipyhlo_widgets import report
from ipyhlo_widgets.documents import Json
from ipyhlo_widgets.progress import reporting
from ipyhlo_widgets.session import QUESTIONS, Session

_STATIC = Path(__file__).parent / "static"
_PLAIN_BYTES = 100_000  # a larger answer travels compressed
# Stopping a compile costs a new worker, so one that is merely outdated gets this long to finish.
_GRACE_SECONDS = 1.5


class Explorer(anywidget.AnyWidget):
    _esm = (_STATIC / "explorer.js").read_text(encoding="utf-8")
    _css = (_STATIC / "explorer.css").read_text(encoding="utf-8")

    about = traitlets.Dict().tag(sync=True)
    start = traitlets.Dict().tag(sync=True)  # the first view, so that it paints with no round trip
    busy = traitlets.Unicode().tag(sync=True)  # progress of the cell's own compile

    def __init__(self, session: Session, start: Json) -> None:
        super().__init__(about=session.about(), start=start)
        self._session = session
        self._stops: dict[str, threading.Event] = {}
        self.on_late_failure: Callable[[], None] | None = None  # for code generation that outlasts the cell
        self.on_msg(self._receive)

    def _receive(self, _: Any, message: Json, buffers: Any) -> None:
        if message["kind"] == "stop":
            for stop in list(self._stops.values()):
                stop.set()
        elif message["kind"] == "outdated":
            if outdated := self._stops.get(message["id"]):
                timer = threading.Timer(_GRACE_SECONDS, outdated.set)
                timer.daemon = True
                timer.start()
        else:
            self._stops[message["id"]] = threading.Event()
            threading.Thread(target=self._answer, args=(message,), daemon=True, name="ipyhlo-explorer").start()

    def _answer(self, message: Json) -> None:
        reply: Json = {"id": message["id"]}
        buffers = []
        try:
            with reporting(lambda text: self.send(reply | {"progress": text}), self._stops[message["id"]]):
                text = json.dumps(self._ask(message["kind"], message["parameters"]), separators=(",", ":"))
            if len(text) > _PLAIN_BYTES:
                buffers = [zlib.compress(text.encode(), 1)]
            else:
                reply["json"] = text
        except Cancelled:
            reply["error"] = "Stopped."
        except (OptionError, CompileError) as error:
            reply["error"] = str(error)
        except Exception:
            reply["error"] = traceback.format_exc(limit=-6)
        finally:
            del self._stops[message["id"]]
        self.send(reply, buffers)
        if self._session.base.failure and (tell := self.on_late_failure):
            self.on_late_failure = None
            tell()

    def _ask(self, kind: str, parameters: Json) -> Json:
        if kind == "report":
            return {"html": report.page(self._session.compilation(parameters["options"]))}
        if kind not in QUESTIONS:
            raise OptionError(f"This kernel's ipyhlo does not know the request {kind!r}. Run the cell again.")
        return getattr(self._session, kind)(**parameters)
