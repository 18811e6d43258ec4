"""The signature of a traced call: its pytree structure and constants. execute() binds its arguments against it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from ipyhlo.errors import CompileError
from ipyhlo.programs.values import is_array

_RETRACE = "jit compiles another program for that, so trace again with it."


@dataclass(frozen=True)
class Argument:
    """An argument, or anything else that a program reads, such as its model or a cell's variable."""

    name: str
    value: Any
    is_optional: bool = False  # execute() may leave it out
    is_static: bool = False  # all its leaves are constants


@dataclass(frozen=True)
class _Link:
    """A container, and the key of one child."""

    kind: type
    static: Any  # a dict's keys, a dataclass's static fields
    key: str


@dataclass(frozen=True, eq=False)
class _Leaf:
    root: str
    links: tuple[_Link, ...]
    value: Any

    @property
    def name(self) -> str:
        return self.root + "".join(link.key for link in self.links).removesuffix(".value")


@dataclass(frozen=True, eq=False)
class _Slot:
    leaf: _Leaf
    parameter: int | None  # None for a constant
    is_optional: bool


def flattened(value: object, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[tuple[Any, Any]], Any]:
    """The leaves with their paths, and the tree. What JAX cannot flatten, as when keys do not sort, is one leaf."""
    try:
        return jax.tree_util.tree_flatten_with_path(value, is_leaf)
    except (TypeError, ValueError, RecursionError):
        return jax.tree_util.tree_flatten_with_path(value, lambda _: True)


def leaves_of(value: object) -> list[Any]:
    return [leaf for _, leaf in flattened(value)[0]]


def _leaves(root: str, value: object) -> tuple[list[_Leaf], list[Any]]:
    """The leaves, and the nodes that have none but may still decide what is traced, as an NNX GraphDef does."""
    with_paths, tree = flattened(value)
    hollow = []

    def chains(node: Any) -> Iterator[tuple[Any, ...]]:
        data = node.node_data()
        if data is None:
            yield ()
        elif not node.num_leaves and data[0] not in (type(None), tuple, list, dict):
            hollow.append(node)
        else:
            yield from ((data, *chain) for child in node.children() for chain in chains(child))

    leaves = [
        _Leaf(root, tuple(_Link(kind, static, str(key)) for (kind, static), key in zip(chain, path)), leaf)
        for chain, (path, leaf) in zip(list(chains(tree)), with_paths)
    ]
    return leaves, hollow


class Signature:
    def __init__(self, arguments: Sequence[Argument], is_parameter: Callable[[Any], bool] = is_array) -> None:
        """`is_parameter` is asked of each leaf that is not static. The other leaves are constants."""
        self._slots: list[_Slot] = []
        self._hollow: list[Any] = []
        self.names: list[str] = []  # of the parameters
        self._trees = [flattened(argument.value)[1] for argument in arguments]
        for argument in arguments:
            leaves, hollow = _leaves(argument.name, argument.value)
            self._hollow += hollow
            for leaf in leaves:
                if not argument.is_static and is_parameter(leaf.value):
                    place = dataclasses.replace(leaf, value=None)
                    self._slots.append(_Slot(place, len(self.names), argument.is_optional))
                    self.names.append(leaf.name)
                else:
                    self._slots.append(_Slot(leaf, None, argument.is_optional))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any], check: Callable[[int, Any], None]) -> dict[int, Any]:
        """The values given for parameters, by position among them. `check` raises CompileError for a wrong one.

        The arguments may be those of the call, or only its arrays, and either with or without what is optional.
        """
        bound: dict[int, Any] = {}
        for name, value in kwargs.items():
            if not (named := [slot for slot in self._slots if slot.leaf.root == name]) and value is not None:
                raise CompileError(f"The traced call has no argument {name!r}. {_RETRACE}")
            bound |= self._bind(named, [value], check)
        rest = [slot for slot in self._slots if slot.leaf.root not in kwargs]
        return bound | self._bind(rest, args, check)

    def bind_exactly(self, values: Sequence[Any], check: Callable[[int, Any], None]) -> dict[int, Any]:
        """Like `bind`, but the arguments must have exactly the traced structure. Optional ones stay as traced."""
        given = [flattened(value) for value in values]
        if [tree for _, tree in given] != self._trees:
            raise CompileError(
                f"The arguments have another structure or other static parts than those traced. {_RETRACE}"
            )
        leaves = [leaf for part, _ in given for _, leaf in part]
        pairs = [(slot, leaf) for slot, leaf in zip(self._slots, leaves) if not slot.is_optional]
        return _matched(_required(self._slots), [dataclasses.replace(s.leaf, value=leaf) for s, leaf in pairs], check)

    def _bind(self, slots: list[_Slot], values: Sequence[Any], check: Callable[[int, Any], None]) -> dict[int, Any]:
        given = [_leaves(f"argument {at + 1}", value) for at, value in enumerate(values)]
        leaves = [leaf for part, _ in given for leaf in part]
        arrays = [slot for slot in slots if slot.parameter is not None]
        forms = [arrays, _required(arrays), slots, _required(slots)]
        error = _miscounted(_required(slots), leaves)
        for form in (form for form in forms if len(form) == len(leaves)):
            try:
                bound = _matched(form, leaves, check)
            except CompileError as refusal:
                error = refusal
                continue
            for at, (_, hollow) in enumerate(given, 1):
                if any(node not in self._hollow for node in hollow):
                    raise CompileError(f"Argument {at} has another static part than the one traced. {_RETRACE}")
            return bound
        raise error


def _required(slots: list[_Slot]) -> list[_Slot]:
    return [slot for slot in slots if not slot.is_optional]


def _miscounted(slots: list[_Slot], leaves: list[_Leaf]) -> CompileError:
    names = [slot.leaf.name for slot in slots if slot.parameter is not None]
    listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    return CompileError(f"The program takes {len(names)} arrays, not {len(leaves)}: {listed or 'none'}.")


def _matched(slots: list[_Slot], leaves: list[_Leaf], check: Callable[[int, Any], None]) -> dict[int, Any]:
    bound = {}
    for slot, leaf in zip(slots, leaves):
        _check_place(slot.leaf, leaf)
        if slot.parameter is not None:
            check(slot.parameter, leaf.value)
            bound[slot.parameter] = leaf.value
        elif not _is_same_constant(slot.leaf.value, leaf.value):
            raise CompileError(
                f"{slot.leaf.name} was traced as the constant {slot.leaf.value!r:.80}, not {leaf.value!r:.80}. "
                f"{_RETRACE}"
            )
    return bound


def _is_same_constant(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and (a == b) is True)


def _check_place(traced: _Leaf, given: _Leaf) -> None:
    """An array may come bare or in a list. Whatever else holds it must be what held it in the trace."""
    is_whole = len(traced.links) == len(given.links)
    expected, found = (
        [link for link in leaf.links if is_whole or link.kind not in (list, tuple)] for leaf in (traced, given)
    )
    if len(found) == len(expected) + 1 and found[0].key == f"[{traced.root!r}]":  # all arguments, in one dict
        found = found[1:]
    pairs = list(zip(reversed(expected), reversed(found)))
    if is_whole and all(link.kind in (list, tuple) for link in found):
        pairs = [(a, b) for a, b in pairs if a.kind in (list, tuple)]
    if len(found) > len(expected) or any(a.key != b.key for a, b in pairs):
        raise CompileError(f"{given.name} stands where {traced.name} was traced. {_RETRACE}")
    if not all(_is_same_container(a, b) for a, b in pairs):
        raise CompileError(f"What holds {traced.name} has another type, keys or static fields than it had. {_RETRACE}")


def _is_same_container(a: _Link, b: _Link) -> bool:
    if a.kind is b.kind:
        return a.static == b.static
    return any(issubclass(a.kind, family) and issubclass(b.kind, family) for family in (Mapping, Sequence))
