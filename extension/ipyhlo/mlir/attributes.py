"""The attributes of ops, and of a function's arguments and results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jaxlib.mlir import ir

ARGUMENTS, RESULTS = "arg_attrs", "res_attrs"


def listed(function: Any, kind: str = ARGUMENTS) -> list[dict[str, Any]]:
    """The attributes of each argument, or of each result. The list is empty if none of them has any."""
    found = function.attributes[kind] if kind in function.attributes else ()  # noqa: SIM401
    return [{named.name: named.attr for named in attributes} for attributes in found]


def add(function: Any, kind: str, name: str, values: Mapping[int, Any]) -> None:
    if values:
        types = function.type.inputs if kind == ARGUMENTS else function.type.results
        each = listed(function, kind) or [{} for _ in types]
        added = (one | {name: values[at]} if at in values else one for at, one in enumerate(each))
        function.attributes[kind] = ir.ArrayAttr.get([ir.DictAttr.get(one) for one in added])


def drop(op: Any, prefixes: tuple[str, ...]) -> None:
    for name in [name for name in op.attributes if name.startswith(prefixes)]:
        del op.attributes[name]
    for kind in (ARGUMENTS, RESULTS):
        if each := listed(op, kind):
            kept = ({name: value for name, value in one.items() if not name.startswith(prefixes)} for one in each)
            op.attributes[kind] = ir.ArrayAttr.get([ir.DictAttr.get(one) for one in kept])


def memory_kinds(function: Any) -> list[str | None]:
    """For each argument, where it must be, if not in the device's own memory."""
    each = listed(function) or [{}] * len(function.type.inputs)
    return [one["mhlo.memory_kind"].value if "mhlo.memory_kind" in one else None for one in each]
