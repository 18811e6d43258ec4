"""Static arguments as plain data, which says which part of one caused a cache miss and holds no reference to it.

This data is stored and printed. So it has no number from any array, and no value that its owner's class hides.
"""

from __future__ import annotations

import contextlib
import dataclasses
import decimal
import enum
import fractions
import hashlib
import inspect
import itertools
import secrets
import weakref
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from ipyhlo.ir.source_files import is_users
from ipyhlo.stored.call_facts import Static

_NUMBERS = (bool, int, float, complex)
_PLAIN = (*_NUMBERS, type(None), str, bytes)
_WELL_PRINTED = (
    *(enum.Enum, range, decimal.Decimal, fractions.Fraction, np.dtype, np.number, np.bool_),
    *(jax.sharding.PartitionSpec, jax.sharding.Mesh, jax.sharding.AbstractMesh, jax.sharding.Sharding, jax.Device),
)
_HIDDEN = "a hidden value"
_SALT = secrets.token_bytes(16)  # it stays in this process, so a guess at a value cannot be checked against a file
_MOST_PARTS = 5_000  # in one call
_DEEPEST = 8
_LONGEST = 200
_serials: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_next_serial = itertools.count()


def identity(value: object) -> str:
    """A serial number, looked up as jit's caches look up a function. An id could be reused by a later object."""
    try:
        return f"#{_serials.setdefault(value, next(_next_serial))}"
    except Exception:  # it has no hash, or takes no weak reference
        return f"@{id(value)}"


def _is_by_identity(value: object) -> bool:
    return type(value).__eq__ is object.__eq__ or isinstance(value, type | np.ndarray | jax.Array)


def token(value: Any) -> str:
    return hashlib.blake2b(_spelling(value).encode(errors="replace"), digest_size=8, key=_SALT).hexdigest()


def _spelling(value: Any) -> str:
    if type(value) in _PLAIN:
        return repr(value)
    if isinstance(value, tuple | list | dict):
        parts = map(_spelling, value.items() if isinstance(value, dict) else value)
        return f"{type(value).__name__}({','.join(parts)})"
    if _is_by_identity(value):
        return identity(value)
    with contextlib.suppress(Exception):
        return f"{type(value).__name__}:{hash(value)}"
    return _spelling(named) if (named := dict(attributes(value))) else shown(value)


def shown(value: Any) -> str:
    """A short text. Most objects show only their class, since a repr may hold weights, be slow or wait for a device."""
    if _is_plain(value) or isinstance(value, _WELL_PRINTED):
        return repr(value)[:_LONGEST]
    if isinstance(value, type):
        return value.__name__
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return f"the function {name}"
    if isinstance(value, tuple | list | dict | frozenset):
        return f"a {type(value).__name__} of {len(value)}"
    return f"an object of the class {type(value).__name__}"


def _is_plain(value: Any) -> bool:
    parts = (value.start, value.stop, value.step) if type(value) is slice else value
    is_short = type(parts) in (tuple, list, frozenset) and len(parts) <= 16
    return type(value) in _PLAIN or (is_short and all(type(part) in _PLAIN for part in parts))


def hidden_in(value: Any) -> set[str]:
    """The attributes that its class leaves out of its repr, as the keys of their paths."""
    kind = type(value)
    fields = {
        **{field.name: field for field in getattr(kind, "__attrs_attrs__", ())},
        **getattr(kind, "__pydantic_fields__", {}),
        **getattr(kind, "__dataclass_fields__", {}),
    }
    hidden = {f".{name}" for name, field in fields.items() if not field.repr}
    file = getattr(getattr(inspect.unwrap(kind.__repr__), "__code__", None), "co_filename", "<string>")
    is_written_by_hand = not file.startswith(("<string>", "<attrs ")) and is_users(file)
    if not is_written_by_hand:
        return hidden
    if texts := {key: part for key, part in attributes(value) if isinstance(part, str | bytes)}:
        try:
            printed = repr(value)
        except Exception:
            printed = ""
        hidden |= {key for key, text in texts.items() if repr(text).lstrip("b")[1:-1] not in printed}
    return hidden


def attributes(value: Any) -> Iterable[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
        return ((f".{name}", getattr(value, name, None)) for name in names)
    return ((f".{name}", part) for name, part in getattr(value, "__dict__", {}).items() if not name.startswith("_"))


def _parts(value: Any) -> Iterable[tuple[str, Any]]:
    if _is_plain(value) or _is_by_identity(value) or inspect.isroutine(value):
        return ()
    if isinstance(value, dict):
        return ((f"[{shown(key)}]", part) for key, part in value.items())
    if not isinstance(value, tuple | list):
        return attributes(value)
    if hasattr(value, "_fields"):
        return ((f".{name}", part) for name, part in zip(value._fields, value))
    if len(value) == 2 and isinstance(value[0], str) and value[0].isidentifier():  # as in an NNX GraphDef
        return [(f".{value[0]}", value[1])]
    return ((f"[{at}]", part) for at, part in enumerate(value))


def described(value: object, owner: str | None = None, is_hidden: bool = False) -> Static:
    is_by_identity = _is_by_identity(value) and not isinstance(value, type | enum.Enum) and value is not None
    is_number = isinstance(value, (*_NUMBERS, np.number)) and not isinstance(value, enum.Enum)
    said = _HIDDEN if is_hidden else shown(value)
    return Static(said, token(value), owner, is_by_identity or inspect.ismethod(value), is_number)


class Statics(dict[str, Static]):
    def add(self, path: str, value: object, owner: str | None = None, depth: int = 0, is_hidden: bool = False) -> None:
        if owner is not None and (depth > _DEEPEST or len(self) > _MOST_PARTS):
            return
        self[path] = described(value, owner, is_hidden)
        if not is_hidden:
            self._add_parts(path, value, _parts(value), depth + 1)

    def add_node(self, path: str, node: object, static: object, children: Iterable[str], is_hidden: bool) -> None:
        """A pytree node does not name its static parts. The attributes that are no children are the likely ones."""
        self[path] = Static(_HIDDEN if is_hidden else shown(node), token(static))
        dynamic = set(children)
        if not is_hidden:
            self._add_parts(path, node, (each for each in attributes(node) if each[0] not in dynamic), 1)

    def _add_parts(self, path: str, whole: object, parts: Iterable[tuple[str, Any]], depth: int) -> None:
        parts = list(parts)
        hidden = hidden_in(whole) if parts else ()
        for key, part in parts:
            self.add(path + key, part, path, depth, key in hidden)
