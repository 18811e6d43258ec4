"""One of the two listings of a diff. Each op has a value number, which is a hash, and a partner in the other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from ipyhlo.ir.model import Listing


class _Hashes:
    def __init__(self, listing: Listing) -> None:
        self.ops = listing.ops
        self.hashes = [0] * len(self.ops)  # equal for the same op on equal inputs; a function's own is 0
        self.scopes: dict[int, Sequence[int]] = {}  # each function's ops; -1 holds those outside any
        self.contents: dict[int, int] = {}  # a hash of those, in any order
        if listing.language == "hlo":
            self._hash_computations(listing.children[-1])
        else:
            self._hash_regions()

    def _hash_computations(self, heads: Sequence[int]) -> None:
        """HLO does not nest, and prints a computation before its callers."""
        ops, hashes, contents = self.ops, self.hashes, self.contents
        self.scopes[-1] = [at for at in heads if ops[at].label == "HloModule"]
        for head, end in zip(heads, [*heads[1:], len(ops)]):
            if head in self.scopes[-1]:
                hashes[head] = hash(ops[head].key)
                continue
            self.scopes[head] = range(head + 1, end)
            for at, op in enumerate(ops[head + 1 : end], head + 1):
                value: str | int = op.key
                for source, _ in op.operands:
                    value = hash((value, hashes[source]))
                hashes[at] = hash((value, *map(contents.get, op.callees)) if op.callees else value)
            contents[head] = _in_any_order(hashes[head + 1 : end])

    def _hash_regions(self) -> None:
        hashes = self.hashes
        scopes: dict[int, list[int]] = {-1: []}
        members = scopes.copy()  # for each op, the ops of the function that it is or lies in
        for at, op in enumerate(self.ops):
            if op.name == "func.func":
                scopes[at] = members[at] = []
                continue
            members[at] = members[op.parent]
            members[at].append(at)
            value = hash((op.key, hashes[op.parent] if op.parent >= 0 else 0))
            for source, slot in op.operands:
                value = hash((value, hashes[source], slot))
            hashes[at] = value
        self.scopes.update(scopes)
        self.contents = {scope: _in_any_order([hashes[at] for at in held]) for scope, held in scopes.items()}


_hashed: WeakKeyDictionary[Listing, _Hashes] = WeakKeyDictionary()  # one step's result is the next one's input


class Side:
    def __init__(self, listing: Listing) -> None:
        self.listing, self.ops = listing, listing.ops
        self.partner = [-1] * len(self.ops)
        found = _hashed.get(listing) or _hashed.setdefault(listing, _Hashes(listing))
        self.hashes, self.scopes, self.contents = found.hashes, found.scopes, found.contents

    def scope_of(self, at: int) -> int:
        """The function that an op lies in, or -1."""
        at = self.ops[at].parent
        while at not in self.scopes:
            at = self.ops[at].parent
        return at

    def lines_in(self, computation: int) -> list[str]:
        """The lines of a computation's body, or none if its closing brace is missing."""
        op = self.ops[computation]
        return self.listing.lines[op.line + 1 : op.more_lines[0]] if op.more_lines else []

    def hashes_in(self, computation: int) -> list[int]:
        return self.hashes[computation + 1 : computation + 1 + len(self.scopes[computation])]

    def unmatched(self, indices: Iterable[int]) -> list[int]:
        partner = self.partner
        return [at for at in indices if partner[at] < 0]


def _in_any_order(hashes: list[int]) -> int:
    return hash((frozenset(hashes), sum(hashes)))
