"""The explorer: its widget, its offline report, and the static view that stands in for it.

The browser asks questions and the kernel answers them. Start at `protocol.py`, which declares them all.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
