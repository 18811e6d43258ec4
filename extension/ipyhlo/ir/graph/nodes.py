"""The nodes of a step's graph: the ops after it, and those that it removed. Of a large program, only some are made."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from more_itertools import take

from ipyhlo.ir.diff.alignment import Alignment
from ipyhlo.ir.hlo import attributes
from ipyhlo.ir.model import FIRST_ARGUMENT, Listing, Op

_HLO_CONTAINERS = ("fusion", "while", "conditional", "call", "async-start")
_PLUMBING = ("constant", "stablehlo.constant", "get-tuple-element", "parameter")
_WHOLE_UP_TO = 1_500  # ops
_REGION, _FAN_OUT, _MEMBERS = 150, 12, 60
_CANDIDATES = 200
_GLANCE = 8  # ops
_DEEPEST = 8


@dataclass(slots=True)
class Node:
    """Its id is `a` or `b` and a line number, for the text after or before. An argument's has a suffix."""

    op: Op | str  # or the label of an argument or a module
    change: str
    inside: str | None  # the node whose cluster holds it
    inputs: list[str] = field(default_factory=list)
    called: str = ""  # a function that is drawn apart
    is_module: bool = False

    @property
    def kind(self) -> str:
        return "" if isinstance(self.op, str) else self.op.name.removeprefix("stablehlo.")

    @property
    def is_plumbing(self) -> bool:
        return self.kind in ("constant", "get-tuple-element") or (self.kind == "parameter" and bool(self.inside))

    @property
    def title(self) -> str:
        return self.op if isinstance(self.op, str) else f"{self.kind.removeprefix('func.')} {self.op.label}".rstrip()

    @property
    def label(self) -> str:
        """One line, because a pane is wide and low."""
        if isinstance(self.op, str):
            return self.op
        if self.called:
            return f"call {self.called}"
        type_ = re.sub(r"\{[^{}]*\}|tensor<|>(?=$|,|\))|/\*.*?\*/", "", self.op.type)
        name = self.title if self.kind == "parameter" else self.kind
        return f"{name} {type_ if len(type_) <= 24 else type_[:23] + '…'}".rstrip()


class _Text:
    """How the ops of one listing nest in the graph."""

    def __init__(self, listing: Listing) -> None:
        self.listing, self.ops = listing, listing.ops
        self._callers = {
            callee: at
            for at in range(len(self.ops) - 1, -1, -1)
            if self.ops[at].callees and self.ops[at].name in _HLO_CONTAINERS
            for callee in self.ops[at].callees
        }

    def holder(self, at: int) -> int:
        parent = self.ops[at].parent
        return self._callers.get(parent, -1) if self.listing.language == "hlo" else parent

    def is_drawn(self, at: int) -> bool:
        """A reducer of HLO is not drawn, nor is a computation that nothing calls."""
        op, listing = self.ops[at], self.listing
        is_placed = listing.language != "hlo" or op.parent == listing.entry or self.holder(at) >= 0
        return bool(op.name) and at != listing.entry and op.name != "sdy.mesh" and is_placed

    def members(self, at: int) -> list[int]:
        op, children = self.ops[at], self.listing.children
        bodies = op.callees if op.name in _HLO_CONTAINERS else (at,)
        return [inner for body in bodies for inner in children.get(body, ())]

    def around(self, start: int) -> set[int]:
        """The ops nearest to one, with all that hold them, and the first few that each holds."""
        near, waiting = {start}, collections.deque([start])
        while waiting and len(near) < _REGION:
            at = waiting.popleft()
            users = self.listing.users(at)[:_FAN_OUT]
            others = (self.holder(at), *(source for source, _ in self.ops[at].operands[:_FAN_OUT]), *users)
            fresh = [other for other in others if other >= 0 and other not in near and self.is_drawn(other)]
            near.update(fresh)
            waiting += fresh
        for at in list(near):
            near.update(self.members(at)[:_MEMBERS])
            while (at := self.holder(at)) >= 0 and at not in near:
                near.add(at)
        return near


class Dataflow:
    def __init__(self, alignment: Alignment, focus: str) -> None:
        """`focus` is a node's id. If there is no such node, `start` is the most telling change, or else the result."""
        self._alignment, self._old, self._new = alignment, _Text(alignment.before), _Text(alignment.after)
        self._changes = dict.fromkeys(alignment.added, "added") | dict.fromkeys(alignment.modified, "modified")
        self._changes |= dict.fromkeys(alignment.arrivals, "moved")
        chosen = self._named(focus)
        self.is_focused = chosen is not None
        text, at = chosen or self._most_telling()
        name_of = self._new_name if text is self._new else self._old_name
        self.start = name_of(at) if at >= 0 else ""
        self.is_whole = at < 0 or len(self._new.ops) + len(alignment.removed) <= _WHOLE_UP_TO
        self.nodes = self._made(range(len(self._new.ops)), alignment.removed) if self.is_whole else self._near(text, at)

    def _became(self, at: int) -> int:
        return self._alignment.moved.get(at, self._alignment.became[at])

    def _new_name(self, at: int) -> str:
        return f"a{self._new.ops[at].line}"

    def _old_name(self, at: int) -> str:
        return self._new_name(now) if (now := self._became(at)) >= 0 else f"b{self._old.ops[at].line}"

    def _named(self, focus: str) -> tuple[_Text, int] | None:
        if not re.fullmatch("[ab][0-9]{1,9}", focus):
            return None
        text, line = self._new if focus[0] == "a" else self._old, int(focus[1:])
        return next(((text, at) for at, op in enumerate(text.ops) if op.line == line and text.is_drawn(at)), None)

    def _most_telling(self) -> tuple[_Text, int]:
        """A new kernel that can be taken in at a glance, or else the first change that is more than plumbing."""
        found, old, new = self._alignment, self._old, self._new
        kernels = [at for at in found.added if new.ops[at].name in _HLO_CONTAINERS and new.is_drawn(at)]
        if kernels:
            return new, min(kernels[:_CANDIDATES], key=lambda at: abs(len(new.members(at)) - _GLANCE))
        groups = (
            (new, found.added),
            (old, found.removed),
            (new, sorted(found.arrivals)),
            (new, sorted(found.modified)),
        )
        changed = [(text, at) for text, ops in groups for at in take(_CANDIDATES, filter(text.is_drawn, ops))]
        if changed:
            return min(changed, key=lambda each: each[0].ops[each[1]].name in _PLUMBING)
        last = reversed(new.listing.children.get(new.listing.entry, range(len(new.ops))))
        return new, next(filter(new.is_drawn, last), -1)

    def _near(self, text: _Text, start: int) -> dict[str, Node]:
        near = text.around(start)
        if text is self._old:
            news = {now for at in near if (now := self._became(at)) >= 0}
            news |= {source for at in news for source, _ in self._new.ops[at].operands[:_FAN_OUT]}
            return self._made(sorted(news), sorted(at for at in near if self._became(at) < 0))
        old = self._old

        def is_beside(at: int) -> bool:
            others = (*(source for source, _ in old.ops[at].operands), *old.listing.users(at))
            return any(self._became(other) in near for other in others)

        return self._made(sorted(near), take(_REGION, filter(is_beside, self._alignment.removed)))

    def _made(self, news: Iterable[int], removed: list[int]) -> dict[str, Node]:
        nodes = _side(self._old, removed, self._old_name, lambda _: "removed")
        nodes |= _side(self._new, news, self._new_name, lambda at: self._changes.get(at, "same"))
        for at in removed:
            for user in self._old.listing.users(at):
                if self._old_name(user) in nodes:
                    nodes[self._old_name(user)].inputs.append(self._old_name(at))
        for node in nodes.values():
            node.inside = node.inside if node.inside in nodes else None
        return nodes


def _side(
    text: _Text, indices: Iterable[int], name_of: Callable[[int], str], change_of: Callable[[int], str]
) -> dict[str, Node]:
    ops, is_hlo = text.ops, text.listing.language == "hlo"
    nodes: dict[str, Node] = {}
    for at in indices:
        if not text.is_drawn(at):
            continue
        op, holder = ops[at], text.holder(at)
        inside = name_of(holder) if holder >= 0 else None
        node = nodes[name_of(at)] = Node(op, change_of(at), inside)
        for source, slot in op.operands:
            node.inputs.append(name_of(source) + (f"_{-slot}" if slot < 0 else ""))
            if slot < 0 and node.inputs[-1] not in nodes:
                nodes[node.inputs[-1]] = Node(f"arg {FIRST_ARGUMENT - slot}", "same", name_of(source))
        if op.name == "func.call" and op.callees:
            node.called = ops[op.callees[0]].label
        elif is_hlo and op.name in _HLO_CONTAINERS:  # its operands flow to its parameters, and their result to it
            node.inputs = [name_of(ops[callee].operands[0][0]) for callee in op.callees if ops[callee].operands]
        elif is_hlo and op.name == "parameter" and holder >= 0:
            number = attributes.number(op)
            node.inputs = [name_of(source) for source, _ in ops[holder].operands[number : number + 1]]
    return nodes


def drop_plumbing(nodes: dict[str, Node], focus: str) -> int:
    """Edges go round the nodes that only hand on a value, unless those are what changed. Returns how many went."""
    dropped: dict[str, list[str]] = {}
    for name, node in list(nodes.items()):
        holder = nodes.get(node.inside or "")
        is_news = node.change not in ("same", "moved") and not (holder and holder.change == node.change)
        is_splat = node.kind.startswith("broadcast") and all(dropped.get(each) == [] for each in node.inputs)
        if (node.is_plumbing or is_splat) and not is_news and name != focus:
            dropped[name] = node.inputs
            del nodes[name]

    def beyond(inputs: list[str], depth: int = 0) -> list[str]:
        """A chain of them is short, but a damaged text could make it a ring."""
        return [
            source
            for each in dict.fromkeys(inputs)
            for source in (beyond(dropped[each], depth + 1) if each in dropped and depth < _DEEPEST else [each])
        ]

    for node in nodes.values():
        node.inputs = beyond(node.inputs)
    return len(dropped)
