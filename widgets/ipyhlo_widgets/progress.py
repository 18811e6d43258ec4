"""Pass progress on to the browser at a rate that it can show."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator

from ipyhlo import activity

_SECONDS = 0.15


@contextlib.contextmanager
def reporting(send: Callable[[str], None], stop: threading.Event | None = None) -> Iterator[None]:
    """Send the latest message every so often. Dropping later ones instead would lose the name of the slow pass."""
    latest = [""]
    done = threading.Event()

    def relay() -> None:
        sent = ""
        while not done.wait(_SECONDS):
            if latest[0] != sent:
                send(sent := latest[0])

    # The context tells the kernel which cell the output belongs to.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(relay,), daemon=True)
    thread.start()
    try:
        with activity.watching(activity.Watcher(lambda text: latest.__setitem__(0, text), stop or threading.Event())):
            yield
    finally:
        done.set()
        thread.join()
