"""The versions that a report or a reproducer records."""

from __future__ import annotations

import contextlib
import functools
import platform
from importlib import metadata


@functools.cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "machine": f"{platform.system()} {platform.machine()}"}
    for name in ("ipyhlo", "jax", "jaxlib", "enzyme-ad"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
