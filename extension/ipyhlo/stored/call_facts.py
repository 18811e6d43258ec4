"""What jit's cache keys a call by, without its arrays or any other object of the user's. Stored runs hold these."""

from __future__ import annotations

from msgspec import Struct


class Array(Struct, frozen=True, omit_defaults=True):
    type: str  # as in f32[8,4]
    dtype: str
    is_weak: bool = False
    sharding: str = ""  # none, unless it is committed
    layout: str = ""
    is_ref: bool = False


class Static(Struct, frozen=True, omit_defaults=True):
    """A value that jit compares, or a part of one."""

    shown: str
    token: str = ""  # equal where jit would find the values equal, but only within one process
    owner: str | None = None  # the path of what it is a part of; while that is equal, this does not count
    is_by_identity: bool = False
    is_number: bool = False


class Container(Struct, frozen=True, omit_defaults=True):
    kind: str
    keys: tuple[str, ...] = ()


class Facts(Struct, omit_defaults=True):
    """Arrays, statics and containers go by their pytree paths. The container at "" holds the arguments."""

    process: str
    arrays: dict[str, Array]
    statics: dict[str, Static]
    containers: dict[str, Container]
    settings: dict[str, str]
    donated: frozenset[str] = frozenset()
    options: dict[str, str] = {}  # given to jit, or to compile()
    function: str = ""  # a token of the function object
    bodies: str = ""  # a token of the traces that a loop or a branch outside jit was given
    lacks_statics: bool = False  # the compile did not come straight from the call, so they were out of sight
    defaults: dict[str, Static] = {}  # of the static arguments that the call left out
    is_profile_guided: bool = False


def spelt(path: str) -> str:
    """An NNX variable goes by its own name."""
    return path.removesuffix(".value")
