"""Graph matching: which op of one listing became which op of another. A false pair is worse than none.

Functions are paired first. Within a pair, value numbering matches the ops that compute the same thing from the same
inputs, and `neighbours` the rest. Only text with no whole dataflow, such as assembly, is aligned by order.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence

from more_itertools import map_reduce

from ipyhlo.ir.diff import local_search, neighbours
from ipyhlo.ir.diff.sequences import common_subsequence
from ipyhlo.ir.diff.side import Side
from ipyhlo.ir.model import Listing

_SAMPLE, _AGREEING = 200, 0.75  # of so many names, this share must stand for the same kind and type as before
_Likeness = Callable[[Side, int], Hashable]
_OF_FUNCTIONS: tuple[_Likeness, ...] = (
    lambda side, s: (side.ops[s].label, side.contents[s]),
    lambda side, s: side.ops[s].label,
    lambda side, s: side.contents[s],
    lambda side, s: (
        re.sub(r"[._]?\d+|\.clone|\.sunk|_spmd|wide\.", "", side.ops[s].label),
        *(side.ops[root].name for root, _ in side.ops[s].operands),
    ),
)
_OF_LINES: tuple[_Likeness, ...] = (
    lambda side, i: (side.ops[i].key, *(side.ops[s].key for s, _ in side.ops[i].operands)),
    lambda side, i: side.ops[i].key,
    lambda side, i: side.ops[i].name or side.ops[i].key[:6],
)


class Matching:
    def __init__(self, before: Listing, after: Listing) -> None:
        self.old, self.new = Side(before), Side(after)
        self.doubtful: list[int] = []  # ops after, among which are all that have a partner and differ from it
        self._language = before.language if before.language == after.language else ""
        self._queue = [(-1, -1)]
        self._pair_scopes()

    def _link(self, a: int, b: int) -> None:
        self.old.partner[a], self.new.partner[b] = b, a
        if a in self.old.scopes and b in self.new.scopes:
            self._queue.append((a, b))
            self.doubtful.append(b)

    def _link_all(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Link each pair of which both ops are still free. They lie inside a function."""
        old, new = self.old.partner, self.new.partner
        for a, b in pairs:
            if old[a] < 0 and new[b] < 0:
                old[a], new[b] = b, a

    def _pair_scopes(self) -> None:
        old, new = self.old, self.new
        olds, news = [s for s in old.scopes if s >= 0], [s for s in new.scopes if s >= 0]
        if [old.contents[s] for s in olds] == [new.contents[s] for s in news]:
            self._by_equality(olds, news, lambda side, s: 0)
        elif old.listing.entry >= 0 and new.listing.entry >= 0:
            self._link(old.listing.entry, new.listing.entry)
        for likeness in _OF_FUNCTIONS:
            self._by_equality(olds, news, likeness)
            while self._queue:  # matching callers pairs their callees
                self._match_scope(*self._queue.pop())

    def _by_equality(self, olds: Sequence[int], news: Sequence[int], likeness: _Likeness) -> None:
        waiting = map_reduce(reversed(self.old.unmatched(olds)), lambda a: likeness(self.old, a))
        for b in self.new.unmatched(news):
            if candidates := waiting.get(likeness(self.new, b)):
                self._link(candidates.pop(), b)

    def _match_scope(self, old_scope: int, new_scope: int) -> None:
        old, new = self.old, self.new
        olds, news = old.scopes[old_scope], new.scopes[new_scope]
        callers = [b for b in news if new.ops[b].callees]
        is_dataflow = self._language in ("hlo", "mlir") and new_scope >= 0
        is_hlo = is_dataflow and self._language == "hlo"
        if is_hlo and len(olds) == len(news) and [] != old.lines_in(old_scope) == new.lines_in(new_scope):
            self._link_all(zip(olds, news))
            self.doubtful += callers
        elif is_hlo and (named := self._lasting_names(olds, news)):
            self.doubtful += self._match_by_name(old_scope, new_scope, named) + callers
        else:
            self.doubtful += news
            if self._are_in_step(olds, news):
                self._link_all(zip(olds, news))
            elif is_dataflow:
                self._match_values((old_scope, new_scope), list(olds), list(news))
            else:
                for likeness in _OF_LINES:
                    self._in_order(olds, news, likeness)
        for b in callers:
            for x, y in zip(old.ops[new.partner[b]].callees if new.partner[b] >= 0 else (), new.ops[b].callees):
                if old.partner[x] < 0 and new.partner[y] < 0:
                    self._link(x, y)

    def _are_in_step(self, olds: Sequence[int], news: Sequence[int]) -> bool:
        """The same ops, wired alike, in the same order."""
        old, new = self.old, self.new
        if len(olds) != len(news) or [old.hashes[a] for a in olds] != [new.hashes[b] for b in news]:
            return False
        place = dict(zip(olds, news))
        return all(
            place.get(x, y) == y
            for a, b in place.items()
            for (x, _), (y, _) in zip(old.ops[a].operands, new.ops[b].operands)
        )

    def _lasting_names(self, olds: Sequence[int], news: Sequence[int]) -> dict[str, int]:
        """An instruction of HLO keeps its name from pass to pass. In another program, that name is some other's."""
        old, new = self.old.ops, self.new.ops
        named = {old[a].label: a for a in olds}
        sample = (new[b] for b in news[:: 1 + len(news) // _SAMPLE])
        pairs = [(old[named[op.label]], op) for op in sample if op.label in named]
        agreeing = sum((was.name, was.type) == (now.name, now.type) for was, now in pairs)
        return named if agreeing > _AGREEING * len(pairs) else {}

    def _match_by_name(self, old_scope: int, new_scope: int, named: dict[str, int]) -> list[int]:
        """Pair instructions by name. Most keep their whole line. Returns the ops that may have changed."""
        old, new, news = self.old, self.new, self.new.scopes[new_scope]
        old_ops, old_lines, old_hashes, became = old.ops, old.listing.lines, old.hashes, old.partner
        new_ops, new_lines, new_hashes, was = new.ops, new.listing.lines, new.hashes, new.partner
        shared = set(old.hashes_in(old_scope)).intersection(new.hashes_in(new_scope))
        doubtful, namesakes, fresh = [], [], set()
        for b in news:
            op = new_ops[b]
            if (a := named.pop(op.label, -1)) < 0:
                fresh.add(b)
                continue
            if not (is_kept := old_lines[old_ops[a].line] == new_lines[op.line]) or op.more_lines:
                doubtful.append(b)
                # A new operand explains the new line. Otherwise, its neighbours must vouch for the name.
                is_kept = old_ops[a].key == op.key and any(source in fresh for source, _ in op.operands)
            x, y = old_hashes[a], new_hashes[b]
            if x == y or (is_kept and x not in shared and y not in shared):
                became[a], was[b] = b, a
            else:
                namesakes.append((a, b))
        unsettled = [*fresh, *(b for _, b in namesakes)]
        if unsettled and (left_over := [*named.values(), *(a for a, _ in namesakes)]):
            self._match_values((old_scope, new_scope), sorted(left_over), sorted(unsettled), by_name=True)
        # A line that is as it was still changes its meaning, if a name in it has gone to another op.
        return doubtful + unsettled if all(became[a] == b for a, b in namesakes) else list(news)

    def _match_values(self, scopes: tuple[int, int], olds: list[int], news: list[int], by_name: bool = False) -> None:
        old, new = self.old, self.new
        equals = self._equals(olds, news)
        for xs, ys in equals:
            if len(xs) == len(ys) == 1:
                self._link_with_inputs(xs[0], ys[0])
        if (olds := old.unmatched(olds)) and (news := new.unmatched(news)):
            neighbours.pair(old, new, scopes, olds, news, by_name)
        for xs, ys in reversed(equals):
            if (xs := old.unmatched(xs)) and (ys := new.unmatched(ys)):
                for a, b in zip(_used_first(old, xs), _used_first(new, ys)):
                    self._link_with_inputs(a, b)
        if olds and news and not by_name:
            local_search.revise(old, new, olds, news)

    def _equals(self, olds: list[int], news: list[int]) -> list[tuple[list[int], list[int]]]:
        """The ops on either side that compute each value which both sides have, inputs first."""
        old, new = self.old.hashes, self.new.hashes
        shared = {old[a] for a in olds}.intersection([new[b] for b in news])
        groups: dict[int, tuple[list[int], list[int]]] = {}
        for at, (hashes, ops) in enumerate(((old, olds), (new, news)) if shared else ()):
            for op in ops:
                if hashes[op] in shared:
                    groups.setdefault(hashes[op], ([], []))[at].append(op)
        return list(groups.values())

    def _link_with_inputs(self, a: int, b: int) -> None:
        """Equal ops have equal inputs, and that tells apart those inputs from their twins."""
        old, new, waiting = self.old, self.new, [(a, b)]
        while waiting:
            a, b = waiting.pop()
            if old.partner[a] < 0 and new.partner[b] < 0 and old.hashes[a] == new.hashes[b]:
                old.partner[a], new.partner[b] = b, a
                waiting += [(x, y) for (x, _), (y, _) in zip(old.ops[a].operands, new.ops[b].operands)]

    def _in_order(self, olds: Sequence[int], news: Sequence[int], likeness: _Likeness) -> None:
        """Match alike ops along a longest common subsequence, in which ops already matched serve as anchors."""
        old, new = self.old, self.new
        codes: dict[Hashable, int] = {}
        offset = len(old.ops)
        old_codes, new_codes = (
            {i: offset + codes.setdefault(likeness(side, i), len(codes)) for i in side.unmatched(indices)}
            for side, indices in ((old, olds), (new, news))
        )
        if set(old_codes.values()).isdisjoint(new_codes.values()):
            return
        left, right = [old_codes.get(a, a) for a in olds], [new_codes.get(b, new.partner[b]) for b in news]
        for i, j in common_subsequence(left, right):
            if left[i] >= offset:
                self._link(olds[i], news[j])


def _used_first(side: Side, equals: list[int]) -> list[int]:
    """Among equal ops, CSE keeps the first and DCE keeps those in use."""
    return sorted(equals, key=lambda at: not side.listing.users(at)) if len(equals) > 1 else equals
