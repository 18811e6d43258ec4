"""Equinox: eqx.filter_jit, eqx.Partial, and a module's bound methods."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from ipyhlo.frameworks.adapter import Adapter, Inner, is_frame_of


class Equinox(Adapter):
    jit_attribute = "_cached"
    traces_only_arrays = True
    donates_wholesale = True

    def peeled(self, function: Any) -> Inner | None:
        if issubclass(type(function), getattr(sys.modules["equinox"], "Partial", ())):
            return Inner(function.func, function.args, function.keywords)
        return Inner(function.__func__, (function.__self__,)) if type(function).__name__ == "BoundMethod" else None

    def called_in(self, frame: FrameType) -> Inner | None:
        if not is_frame_of(frame, "equinox", "_call"):
            return None
        given = frame.f_locals
        return Inner(given["jit_wrapper"].__wrapped__, given["args"], given["kwargs"])

    def module_classes(self) -> tuple[type, ...]:
        return (sys.modules["equinox"].Module,) if hasattr(sys.modules["equinox"], "Module") else ()

    def is_a_layer(self, subclass: type) -> bool:
        return not subclass.__module__.startswith(("equinox._", "equinox.internal"))


ADAPTER = Equinox()
