"""The explorer: its widget, its offline report, and the static view that stands in for it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
