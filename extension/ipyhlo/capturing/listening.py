"""The registry of listeners. JAX is hooked while there is one, from the moment that JAX is imported.

We never import it ourselves, since the code that is captured may first set the variables that JAX reads on import.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

from ipyhlo.capturing.listener import Listener

_listeners: list[Listener] = []
_unhook: list[Callable[[], None]] = []
_lock = threading.RLock()


def add(listener: Listener) -> None:
    with _lock:
        _listeners.append(listener)
    if "jax" in sys.modules:
        _hook()
    else:
        import wrapt

        wrapt.register_post_import_hook(lambda _: _hook(), "jax")


def _hook() -> None:
    from ipyhlo.capturing import watching

    with _lock:
        if _listeners and not _unhook:
            _unhook.append(watching.hook(_listeners))


def remove(listener: Listener) -> None:
    with _lock:
        _listeners.remove(listener)
        if _unhook and not _listeners:
            _unhook.pop()()
