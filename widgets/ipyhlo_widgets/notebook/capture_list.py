"""A capture's list as a widget. The explorer that a click opens is drawn inside it, and talks through it."""

from __future__ import annotations

from typing import Any

import traitlets

from ipyhlo.capturing.compiles import Compiles, listing_of
from ipyhlo.run import compilation_of
from ipyhlo_widgets import pins
from ipyhlo_widgets.notebook.explorer import Bundled
from ipyhlo_widgets.notebook.serving import Server, plain
from ipyhlo_widgets.session import Session


class CaptureList(Bundled):
    listing = traitlets.Dict().tag(sync=True)
    pinned = traitlets.Dict().tag(sync=True)  # as each compile that has been opened sees it, by its number

    def __init__(self, compiles: Compiles) -> None:
        super().__init__(listing=plain(listing_of(compiles)))
        self._compiles = compiles
        self._servers: dict[int, Server] = {}
        self.on_msg(self._receive)
        pins.listen(self._show_pin)

    def refresh(self) -> None:
        self.listing = plain(listing_of(self._compiles))

    def _show_pin(self) -> None:
        sessions = {at: server.begun for at, server in list(self._servers.items()) if server.begun}
        self.pinned = {str(at): plain(seen) for at, session in sessions.items() if (seen := pins.seen_from(session))}

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        at = message["compile"]
        if at not in self._servers:
            self._servers[at] = Server(lambda: Session(compilation_of(self._compiles[at].run)), self, self._show_pin)
        self._servers[at].receive(message)
