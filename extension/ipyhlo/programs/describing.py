"""Describe a call's arguments as jit sees them."""

from __future__ import annotations

import collections
import functools
import secrets
from collections.abc import Iterable
from typing import Any, Literal

import jax
import msgspec
from jax.sharding import NamedSharding

from ipyhlo.jax_private import config
from ipyhlo.programs.statics import Statics, hidden_in
from ipyhlo.programs.values import is_array, type_text
from ipyhlo.stored.call_facts import Array, Container, Facts

# Which leaves of an argument jit traces: all of them, only the arrays, or none, since it is static as a whole.
Traced = Literal["all", "arrays", "none"]
_PROCESS = secrets.token_hex(8)
_BUILT_IN = (tuple, list, dict, collections.OrderedDict, collections.defaultdict)


class Description:
    def __init__(self, arguments: Iterable[tuple[str, Any, Traced]], keywords: Iterable[str] = ()) -> None:
        """Keep only its `facts`, since its `leaves` are the user's arrays."""
        self.leaves: list[tuple[str, Any]] = []  # those that are traced, in JAX's order
        self._statics = Statics()
        self._containers: dict[str, Container] = {}
        self._within: set[int] = set()
        names, by_keyword = [], set(keywords)
        for name, value, traced in arguments:
            names.append(f"{name}=" if name in by_keyword else name)
            if traced == "none":
                self._statics.add(name, value)
            else:
                self._add(name, value, traced)
        arrays = {path: _array(leaf) for path, leaf in self.leaves}
        containers = {"": Container("", tuple(names))} | self._containers
        self.facts = Facts(_PROCESS, arrays, dict(self._statics), containers, config.keyed_by_jit())

    def _add(self, path: str, value: Any, traced: Traced, is_hidden: bool = False) -> None:
        if id(value) in self._within:  # a model may refer to itself
            return
        level = None if is_array(value) else _one_level(value)
        if level is None:
            if is_array(value) or (traced == "all" and _has_a_type(value)):
                self.leaves.append((path, value))
            else:
                self._statics.add(path, value, is_hidden=is_hidden)
            return
        children = dict(zip(_keys(value, level[0]), (child for _, child in level[0])))
        self._containers[path] = Container("None" if value is None else type(value).__name__, tuple(children))
        if level[1] is not None and not isinstance(value, _BUILT_IN):
            self._statics.add_node(path, value, level[1], children, is_hidden)
        self._within.add(id(value))
        hidden = () if isinstance(value, _BUILT_IN) else hidden_in(value)
        for key, child in children.items():
            self._add(path + key, child, traced, is_hidden or key in hidden)
        self._within.discard(id(value))


def _one_level(value: object) -> Any:
    """The children with their keys, and the static data. None for a leaf, and for what JAX cannot flatten."""
    try:
        return jax.tree_util.flatten_one_level_with_keys(value)
    except (TypeError, ValueError):
        return None


def _keys(node: object, children: list[tuple[Any, Any]]) -> list[str]:
    """jax 0.10 gives every field of a named tuple the first one's key, and a user's own node may repeat one too."""
    keys = [str(key) for key, _ in children]
    if len(set(keys)) == len(keys):
        return keys
    fields = getattr(node, "_fields", ())
    return [f".{field}" for field in fields] if len(fields) == len(keys) else [f"[{at}]" for at in range(len(keys))]


def _has_a_type(value: object) -> bool:
    try:
        return hasattr(jax.typeof(value), "shape")
    except (TypeError, OverflowError):
        return False


def _array(leaf: Any) -> Array:
    aval = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
    sharding, layout = None, None
    if isinstance(leaf, jax.ShapeDtypeStruct):
        sharding = leaf.sharding
    elif isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer) and leaf.committed:
        sharding = leaf.sharding
        if aval.ndim > 1 and not leaf.is_deleted() and (held := getattr(leaf, "format", None)) and held.layout:
            layout = held.layout.major_to_minor
    return _typed(aval, sharding, layout)


def retyped(array: Array, aval: Any) -> Array:
    """The array with another type, and the same placement."""
    return msgspec.structs.replace(_typed(aval), sharding=array.sharding, layout=array.layout)


def _typed(aval: Any, sharding: Any = None, layout: tuple[int, ...] | None = None) -> Array:
    is_ref = isinstance(aval, jax.ref.AbstractRef)
    return _described(aval.shape, aval.dtype, getattr(aval, "weak_type", False), sharding, layout, is_ref)


@functools.lru_cache(1_024)
def _described(
    shape: Any, dtype: Any, is_weak: bool, sharding: Any, layout: tuple[int, ...] | None, is_ref: bool
) -> Array:
    order = f"major_to_minor={layout}" if layout and list(layout) != sorted(layout) else ""
    placed = _sharding(sharding) if sharding else ""
    return Array(type_text(shape, dtype), str(dtype), is_weak, placed, order, is_ref)


def _sharding(sharding: Any) -> str:
    is_abstract = isinstance(getattr(sharding, "mesh", None), jax.sharding.AbstractMesh)
    devices = [] if is_abstract else list(sharding.device_set)
    memory = "" if sharding.memory_kind in (None, "device") else f" in {sharding.memory_kind}"
    if not isinstance(sharding, NamedSharding):
        return f"{devices[0]}{memory}" if len(devices) == 1 else str(sharding)
    axes = list(sharding.spec)
    while axes and axes[-1] is None:
        axes.pop()
    mesh = ", ".join(f"{name}={size}" for name, size in sharding.mesh.shape_tuple)
    kinds = sorted({kind.name for kind in sharding.mesh.axis_types} - {"Auto"})
    ids = [device.id for device in sharding.mesh.devices.flat] if devices else []
    order = "" if ids == list(range(len(ids))) else f" of the devices {ids}"
    return f"P({', '.join(map(repr, axes))}) over the {' '.join([*kinds, 'mesh'])} ({mesh}){order}{memory}"
