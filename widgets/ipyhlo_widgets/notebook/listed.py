"""A widget that lists runs. The explorer that a click opens is drawn inside it, and talks through it."""

from __future__ import annotations

from typing import Any

import traitlets

from ipyhlo_widgets import pins
from ipyhlo_widgets.notebook.explorer import Bundled
from ipyhlo_widgets.notebook.serving import Server, plain
from ipyhlo_widgets.session import Session


class Listed(Bundled):
    pinned = traitlets.Dict().tag(sync=True)  # as each explorer that has been opened sees it, by its key

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        self._servers: dict[str, Server] = {}
        self.on_msg(self._receive)
        pins.listen(self._show_pin)

    def _session(self, key: str) -> Session:
        raise NotImplementedError

    def _show_pin(self) -> None:
        begun = {key: server.begun for key, server in list(self._servers.items()) if server.begun}
        seen = {key: pins.seen_from(session) for key, session in begun.items() if not session.compared_with}
        self.pinned = {key: plain(pin) for key, pin in seen.items() if pin}

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        key = str(message["compile"])
        if key not in self._servers:
            self._servers[key] = Server(lambda: self._session(key), self)
        self._servers[key].receive(message)
