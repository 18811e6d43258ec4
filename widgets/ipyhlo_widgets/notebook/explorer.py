"""The explorer widget."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from ipyhlo.stages.hlo import HLO
from ipyhlo_widgets import pins, protocol
from ipyhlo_widgets.answers import views
from ipyhlo_widgets.notebook.serving import Server, plain
from ipyhlo_widgets.reports import report
from ipyhlo_widgets.session import Session


def _asset(file: Path) -> Path | str:
    """Given a path, anywidget can reload it for `make dev`, but then it keeps every widget alive."""
    return file if os.environ.get("ANYWIDGET_HMR") == "1" else file.read_text(encoding="utf-8")


class Bundled(anywidget.AnyWidget):
    """One script draws the explorer, a capture's list and a sweep."""

    _esm = _asset(report.SCRIPT)
    _css = _asset(report.STYLE)

    def host_metadata(self) -> dict[str, Any]:
        """Colab needs this beside an output, and adds it by itself only to those of the main thread."""
        bundle = self._repr_mimebundle_()
        return bundle[1] if bundle else {}


class Explorer(Bundled):
    about = traitlets.Dict().tag(sync=True)
    start = traitlets.Dict().tag(sync=True)  # the first view, so that it paints with no round trip
    busy = traitlets.Unicode().tag(sync=True)  # progress of the cell's own compile
    pinned = traitlets.Dict().tag(sync=True)
    remembered = traitlets.Dict().tag(sync=True)  # a reloaded page starts there

    def __init__(self, session: Session, start: protocol.View) -> None:
        super().__init__(about=plain(views.about(session)), start=plain(start))
        self._session = session
        self._server = Server(lambda: session, self, self._notice_late_end)
        self.on_late_end: Callable[[], None] | None = None  # of a compile that outlasts the cell
        self.on_msg(self._receive)
        pins.listen(self._show_pin)
        if not session.compared_with:
            self._show_pin()

    def _show_pin(self) -> None:
        pinned = pins.seen_from(self._session)
        self.pinned = plain(pinned) if pinned else {}

    def show(self, view: protocol.View) -> None:
        self.start = plain(view)

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        if remembered := self._server.receive(message):
            self.remembered = plain(remembered)

    def _notice_late_end(self) -> None:
        if self._session.base.computed(HLO) and (tell := self.on_late_end):
            self.on_late_end = None
            tell()
