"""Flax NNX: nnx.jit, nnx.cached_partial, and variables that are nodes of a pytree."""

from __future__ import annotations

import inspect
import sys
from types import FrameType
from typing import Any

import jax

from ipyhlo.frameworks.adapter import Adapter, Inner, is_frame_of

_CACHED_PARTIAL = "_cached_partial.<locals>.cache_args_wrapper"


class Nnx(Adapter):
    jit_attribute = "jitted_fn"

    def peeled(self, function: Any) -> Inner | None:
        if inspect.isfunction(function) and function.__code__.co_qualname == _CACHED_PARTIAL:
            held = inspect.getclosurevars(function).nonlocals
            return Inner(held["f"], held["cached_args"])
        return None

    def called_in(self, frame: FrameType) -> Inner | None:
        if not is_frame_of(frame, "flax", "JitWrapped.__call__", "SimpleJitWrapped.__call__"):
            return None
        return Inner(*(frame.f_locals[name] for name in ("self", "args", "kwargs")))

    def module_classes(self) -> tuple[type, ...]:
        return (sys.modules["flax.nnx"].Module,) if hasattr(sys.modules["flax.nnx"], "Module") else ()

    def is_variable(self, value: object) -> bool:
        return isinstance(value, getattr(sys.modules["flax.nnx"], "Variable", ()))

    def detached(self, tree: Any) -> Any:
        nnx = sys.modules["flax.nnx"]
        kinds = (nnx.Variable, nnx.Module, nnx.Optimizer, nnx.Rngs) if hasattr(nnx, "clone") else ()
        nodes = jax.tree.leaves(tree, lambda node: isinstance(node, kinds))
        return nnx.clone(tree) if any(isinstance(node, kinds) for node in nodes) else tree


ADAPTER = Nnx()
