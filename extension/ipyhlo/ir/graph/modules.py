"""A dataflow graph folded by module: each node is a module, and like layers are one node.

Ops in no visible module are contracted, and a transitive reduction then leaves only the edges that imply the others.
The backward pass mirrors the forward, so its edges are left out.
"""

from __future__ import annotations

import collections
import functools
import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from more_itertools import map_reduce

from ipyhlo.ir import mlir, scopes
from ipyhlo.ir.graph import drawing
from ipyhlo.ir.graph.nodes import Node
from ipyhlo.ir.hlo import attributes
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import FIRST_ARGUMENT, Listing
from ipyhlo.ir.scopes import Scope
from ipyhlo.ir.traversal import breadth_first

_OPEN_UP_TO = 30  # nodes
_DEEPEST = 16  # calls
_NOTE = "Arrows are those of the forward pass as it was written, without any that others imply."
_ROUGH = "Arrows follow the names of ops in the forward pass. After XLA's rewrites, some may be wrong."
_GROUPING = ("tuple", "opt-barrier", "stablehlo.optimization_barrier")
Sources = frozenset[Scope]
Reach: TypeAlias = "Sources | tuple[Reach, ...]"  # those of a value, or of each member of a tuple


@dataclass
class _Module:
    name: str
    line: int  # of its first op
    ops: int = 0
    inner: dict[str, _Module] = field(default_factory=dict)  # by each name that one stands for

    @property
    def children(self) -> list[_Module]:
        return list({id(each): each for each in self.inner.values()}.values())


class _Program:
    def __init__(self, listing: Listing) -> None:
        self.listing, ops = listing, listing.ops
        self.is_hlo, self.flow = listing.language == "hlo", Flow(listing)
        self.names = list(map(self.flow.op_name, range(len(ops)))) if self.is_hlo else mlir.names(listing)
        self._reading = scopes.Reading.of(f'op_name="{name}"' for name in set(self.names))
        self._start = next(
            (name.partition("/")[0] for at in self.body(listing.entry) if "/" in (name := self.names[at])), ""
        )
        self.has_scopes = functools.cache(self._has_scopes)

    def body(self, at: int) -> list[int]:
        """The ops of a function, or those that a loop, a branch or a call runs."""
        op, children = self.listing.ops[at], self.listing.children
        called = op.callees if op.name in ("func.call", "call", "fusion", "while", "conditional") else ()
        return [inner for scope in (at, *called) for inner in children.get(scope, ())]

    def _has_scopes(self, at: int) -> bool:
        return any(scopes.of(self.names[inner]) or self.has_scopes(inner) for inner in self.body(at))

    def whole_name(self, at: int, outer: str) -> str:
        """Until a function is inlined, the names of its ops lack those of the call."""
        name = "" if self.listing.ops[at].name == "parameter" else self.names[at]
        return name if not outer or (self._start and name.startswith(f"{self._start}/")) else f"{outer}/{name}"

    def passed_on(self, at: int, name: str) -> str:
        """The ops in a fusion have whole names, or none."""
        return "" if self.listing.ops[at].name == "fusion" else name

    def site(self, at: int, name: str) -> scopes.Site:
        return self._reading.site(name, self.listing.own_sources[at])

    def inlined(self, scope: int, outer: str = "", depth: int = 0) -> Iterator[tuple[int, scopes.Site]]:
        for at in self.body(scope):
            name = self.whole_name(at, outer)
            if depth < _DEEPEST and self.has_scopes(at):
                yield from self.inlined(at, self.passed_on(at, name), depth + 1)
            else:
                yield at, self.site(at, name)


def _tree(name: str, ops: list[tuple[int, Scope]]) -> _Module:
    groups = map_reduce((each for each in ops if each[1]), lambda each: each[1][0], lambda each: (each[0], each[1][1:]))
    module, folded = _Module(name, ops[0][0], len(ops)), scopes.folded(groups)
    for label, names in map_reduce(groups, lambda each: folded.get(each, each)).items():
        module.inner |= dict.fromkeys(names, _tree(label, [op for each in names for op in groups[each]]))
    return module


def build(listing: Listing, original: Listing | None, flipped: Collection[str] = ()) -> drawing.Graph:
    """Modules are open from the top down while the graph stays small, except for those `flipped`.

    The arrows are read from the `original`, before any pass, since a pass gives an op that it makes another op's name.
    """
    program = _Program(listing)
    placed = [(listing.ops[at].line, site.scope) for at, site in program.inlined(listing.entry)] if listing.ops else []
    root = _tree("", placed or [(0, ())])
    names, nodes = _named(root), dict[str, Node]()
    is_open, count = set[str](), len(root.children)
    for module in _top_down(root)[1:]:
        if module.inner and count + len(module.children) <= _OPEN_UP_TO:
            is_open.add(names[id(module)])
            count += len(module.children)
    holders = {names[id(module)] for module in _top_down(root)[1:] if module.inner}
    is_open ^= holders.intersection(flipped)

    def add(module: _Module, inside: str | None, start: str = "") -> None:
        for child in module.children:
            name = names[id(child)]
            if name in is_open and len(child.children) == 1 and child.children[0].ops == child.ops:
                add(child, inside, f"{start}{child.name}/")  # a list of layers needs no frame of its own
                continue
            count = f"{child.ops:,} {'op' if child.ops == 1 else 'ops'}"
            label = f"{start}{child.name}, {count}" if name in is_open else f"{start}{child.name}\n{count}"
            nodes[name] = Node(label, "same", inside, is_module=True)
            if name in is_open:
                add(child, name)

    @functools.cache
    def shown(scope: Scope) -> tuple[Scope, str]:
        """The instance of the visible node that an op is in, and that node. An open module's own ops are in none."""
        module = root
        for depth, part in enumerate(scope, 1):
            if part not in module.inner:  # no op of it is left
                break
            module = module.inner[part]
            if names[id(module)] not in is_open:
                return scope[:depth], names[id(module)]
        return (), ""

    add(root, None)
    walk = _Walk(_Program(original) if original else program, lambda scope: shown(scope)[0])
    walk.through((original or listing).entry)
    edges = {(shown(a)[1], shown(b)[1]) for a, b in walk.edges if _is_drawn(a, b, root)}
    note = (_NOTE if original else _ROUGH) if nodes else "This program has no modules and no named scopes."
    return drawing.Graph(
        drawing.dot(nodes, list(nodes), _reduced(edges), is_open, holders, "LR"), note, next(iter(nodes), "")
    )


def _top_down(root: _Module) -> list[_Module]:
    found = [root]
    for module in found:
        found += module.children
    return found


def _named(root: _Module) -> dict[int, str]:
    """The id of each node. That of one with nothing inside is its first op's, so that a click goes there."""
    names, paths, uses = {}, {id(root): ""}, collections.Counter[int]()
    for module in _top_down(root):
        paths |= {id(child): f"{paths[id(module)]}/{child.name}" for child in module.children}
        uses[module.line] += 1
        digest = hashlib.sha256(paths[id(module)].encode(errors="replace")).hexdigest()[:10]
        names[id(module)] = f"m{digest}" if module.inner else f"a{module.line}_{uses[module.line]}"
    return names


def _is_drawn(a: Scope, b: Scope, root: _Module) -> bool:
    """Not an edge from one of several like layers to the next, which would lead back to the start of their node."""
    module, depth = root, scopes.shared(a, b)
    for part in a[:depth]:
        module = module.inner[part]
    return depth < min(len(a), len(b)) and module.inner[a[depth]] is not module.inner[b[depth]]


def _merged(value: Reach) -> Sources:
    return Sources().union(*map(_merged, value)) if isinstance(value, tuple) else value


def _member(value: Reach, path: Iterable[int]) -> Reach:
    for index in path:
        value = value[index] if isinstance(value, tuple) and index < len(value) else value
    return value


class _Walk:
    """One forward walk through every call, fusion and loop, which notes the modules that each value last left."""

    def __init__(self, program: _Program, instance: Callable[[Scope], Scope]) -> None:
        self._program, self._instance, self._ops = program, instance, program.listing.ops
        self._values: dict[int, Reach] = {}
        self._arguments: dict[int, Reach] = {}  # of each function or region, in its latest call
        self._constants: set[int] = set()  # XLA shares one among modules, under the name of the first
        self.edges: set[tuple[Scope, Scope]] = set()

    def through(self, scope: int, outer: str = "", depth: int = 0) -> Reach:
        """A loop is walked once, so no arrow leads back to its start."""
        body = self._program.listing.children.get(scope, ())
        for at in body:
            self._values[at] = self._value(at, outer, depth)
        return self._values[self._program.flow.root(scope) if self._program.is_hlo else body[-1]] if body else Sources()

    def _inputs(self, at: int) -> tuple[Reach, ...]:
        def read(source: int, which: int) -> Reach:
            if which > FIRST_ARGUMENT:
                return _member(self._values.get(source, Sources()), [which])
            return _member(self._arguments.get(source, Sources()), [FIRST_ARGUMENT - which])

        if self._program.is_hlo:
            return tuple(_member(self._values.get(op, Sources()), path) for op, path in self._program.flow.inputs(at))
        return tuple(read(*operand) for operand in self._ops[at].operands)

    def _value(self, at: int, outer: str, depth: int) -> Reach:
        program, op = self._program, self._ops[at]
        inputs, name = self._inputs(at), program.whole_name(at, outer)
        if op.name == "parameter":
            return _member(self._arguments.get(op.parent, Sources()), [attributes.number(op)])
        if op.name == "get-tuple-element":
            return _member(inputs[0], [attributes.number(op)])
        if op.name in _GROUPING or op.name.endswith(".return"):
            return inputs[0] if op.name == "opt-barrier" else inputs
        if depth < _DEEPEST and program.has_scopes(at):
            return self._inside(at, inputs, name, depth + 1)
        if self._constants.issuperset(source for source, _ in op.operands):
            self._constants.add(at)
            return Sources()
        site = program.site(at, name)
        if site.phase in ("backward", "recomputed"):
            return Sources()
        if not (own := self._instance(site.scope)):
            return _merged(inputs)
        self.edges.update((source, own) for source in _merged(inputs) if source != own)
        return Sources([own])

    def _inside(self, at: int, inputs: tuple[Reach, ...], name: str, depth: int) -> Reach:
        op, results = self._ops[at], []
        for number, scope in enumerate(op.callees or [at], 1):
            self._arguments[scope] = inputs[number : number + 1] if op.name == "conditional" else inputs
            results.append(self.through(scope, self._program.passed_on(at, name), depth))
        return _merged(tuple(results)) if op.name == "conditional" else results[-1]


def _reduced(edges: set[tuple[str, str]]) -> set[tuple[str, str]]:
    onward = map_reduce(edges, lambda edge: edge[0], lambda edge: edge[1], set)
    for a, b in sorted(edges):
        onward[a].remove(b)
        if b not in breadth_first([a], lambda node: onward.get(node, ())):
            onward[a].add(b)
    return {(a, b) for a, targets in onward.items() for b in targets}
