"""Greedy matching by neighbours: the ops that a pass touched, and those downstream, pair by what they read and feed.

The pair with the best evidence goes first, and is then evidence for the ops around it. Order is no evidence.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from ipyhlo.ir.diff.side import Side

# A value with more readers of one kind than this says nothing about which is which. It also bounds how many of an op's
# neighbours are weighed, or a tuple of all a model's weights would make the work quadratic.
_CROWD = 16
_REACH = 3  # how many added or removed ops in a row may lie between an op and its evidence


class _Evidence(NamedTuple):
    """The reasons to pair two ops, strongest first."""

    is_same_op: bool  # of the same type and attributes, as well as kind
    alike_inputs: float  # the share of its inputs that are partners, or may yet be
    same_inputs: float
    same_users: float
    is_namesake: bool


class _Free:
    """The ops of one side that have no partner yet, and what surrounds them."""

    def __init__(self, side: Side, scope: int, free: list[int], kinds: set[str]) -> None:
        self.side, ops = side, side.ops
        self.wanted = [at for at in free if ops[at].name in kinds]
        self.ends: dict[int, list[int]] = defaultdict(list)  # an op with regions uses the ops that end them
        self.users: dict[int, list[int]] = {at: [] for at in free}
        self._inputs: dict[int, list[int]] = {}
        users = self.users
        for at in (scope, *side.scopes[scope]):
            for source, slot in ops[at].operands:
                if source in users and slot >= 0:
                    users[source].append(at)
        for at in side.scopes[scope] if side.listing.language == "mlir" else ():
            if ops[at].name.endswith(".return"):
                self.ends[ops[at].parent].append(at)
                users.get(at, []).append(ops[at].parent)
        self.readers: dict[tuple[int, int, str], list[int]] = defaultdict(list)
        self.next_to: dict[int, list[int]] = defaultdict(list)  # also those that read a region's arguments
        for at in self.wanted:
            for source, slot in dict.fromkeys(ops[at].operands):
                self.readers[source, slot, ops[at].name].append(at)
                self.next_to[source].append(at)

    def inputs(self, at: int) -> list[int]:
        if at not in self._inputs:
            self._inputs[at] = [source for source, _ in self.side.ops[at].operands] + self.ends.get(at, [])
        return self._inputs[at]

    def outputs(self, at: int) -> list[int]:
        return self.users.get(at, [])

    def feeds(self, at: int) -> list[str]:
        return sorted(self.side.ops[user].name for user in self.users[at])

    def nearest_paired(self, at: int, around: Callable[[int], Iterable[int]]) -> set[int]:
        found: set[int] = set()
        edge = {at}
        for _ in range(_REACH + 1):
            edge = {other for each in list(edge)[:_CROWD] for other in around(each)}
            found.update(other for other in edge if self.side.partner[other] >= 0)
            edge -= found
        return found


def pair(old: Side, new: Side, scopes: tuple[int, int], olds: list[int], news: list[int], by_name: bool) -> None:
    """`olds` and `news` are the ops of the two functions that have no partner yet. `by_name` makes names evidence."""
    if kinds := {old.ops[a].name for a in olds} & {new.ops[b].name for b in news}:
        _Pairing(_Free(old, scopes[0], olds, kinds), _Free(new, scopes[1], news, kinds), by_name).run()


class _Pairing:
    def __init__(self, before: _Free, after: _Free, by_name: bool) -> None:
        self._before, self._after = before, after
        self._old, self._new = old, new = before.side, after.side
        # How many more ops compute a value before than after. Only the surplus can have become something else.
        self._surplus = Counter(old.hashes[a] for a in before.wanted)
        self._surplus.subtract(new.hashes[b] for b in after.wanted)
        self._named = {old.ops[a].label: a for a in before.wanted} if by_name else {}
        self._offers: list[tuple[bool, tuple[float, ...], int, int]] = []

    def run(self) -> None:
        new = self._new
        self._settle(self._after.wanted)
        for b in self._after.wanted:  # XLA reuses no name, so one that is left over is the same instruction
            a = self._named.get(new.ops[b].label, -1)
            if a >= 0 and new.ops[b].operands and self._may_pair(a, b):
                self._settle(self._link(a, b))
        for a, b in self._across_gaps():
            if self._may_pair(a, b):
                self._settle(self._link(a, b))

    def _may_pair(self, a: int, b: int) -> bool:
        old, new = self._old, self._new
        if old.partner[a] >= 0 or new.partner[b] >= 0 or old.ops[a].name != new.ops[b].name:
            return False
        return old.hashes[a] == new.hashes[b] or self._surplus[old.hashes[a]] > 0 > self._surplus[new.hashes[b]]

    def _link(self, a: int, b: int) -> list[int]:
        """Returns the free ops for which this pair is new evidence."""
        old, new, after = self._old, self._new, self._after
        old.partner[a], new.partner[b] = b, a
        self._surplus[old.hashes[a]] -= 1
        self._surplus[new.hashes[b]] += 1
        around = (*after.next_to.get(b, ()), *after.users[b], *after.inputs(b))
        return [other for other in new.unmatched(around) if other in after.users]

    def _settle(self, waiting: list[int]) -> None:
        """Make every pair that is certain. Then take the best offer, and begin again."""
        due, partner = set(waiting), self._new.partner
        waiting = sorted(due)
        while waiting or self._offers:
            if waiting:
                b = heapq.heappop(waiting)
                due.remove(b)
                fresh = self._consider(b) if partner[b] < 0 else []
            else:
                *_, b, a = heapq.heappop(self._offers)
                if partner[b] >= 0:
                    continue
                fresh = self._link(a, b) if self._may_pair(a, b) else [b]
            for other in set(fresh) - due:
                due.add(other)
                heapq.heappush(waiting, other)

    def _consider(self, b: int) -> list[int]:
        candidates = [a for a in self._candidates(b) if self._may_pair(a, b)]
        weighed = sorted((found, -a) for a in candidates if (found := self._evidence(a, b)))
        if not weighed:
            return []
        best, a = weighed[-1][0], -weighed[-1][1]
        is_tied = len(weighed) > 1 and weighed[-2][0] == best
        if not best.same_users and not best.is_namesake:  # a constant that every layer reads does not say which layer
            key = self._old.ops[a].key
            has_rivals = best.same_inputs < 1 and sum(self._old.ops[x].key == key for x in candidates) > 1
            is_tied = is_tied or has_rivals or self._has_twins(b)
        if (best.is_same_op or best.is_namesake) and best.same_inputs == 1 and not is_tied:
            return self._link(a, b)
        a, b = self._or_an_input(a, b) if best.alike_inputs < 1 else (a, b)
        heapq.heappush(self._offers, (is_tied, tuple(-each for each in best), b, a))
        return []

    def _has_twins(self, b: int) -> bool:
        new, op = self._new, self._new.ops[b]
        readers = self._after.readers[*op.operands[0], op.name][:_CROWD] if op.operands else []
        return any(other != b and new.hashes[other] == new.hashes[b] for other in new.unmatched(readers))

    def _or_an_input(self, a: int, b: int) -> tuple[int, int]:
        """If an op was put in or taken out behind another of its kind, its users cannot tell the two apart."""
        before, after = self._before, self._after
        pairs = [(a, y) for y in after.inputs(b)[:_CROWD] if y in after.users]
        pairs += [(x, b) for x in before.inputs(a)[:_CROWD] if x in before.users]
        pairs = [(x, y) for x, y in pairs if self._may_pair(x, y) and self._old.ops[x].key == self._new.ops[y].key]
        return max([(a, b), *pairs], key=lambda pair: sum(self._inputs_in_common(*pair)))

    def _candidates(self, b: int) -> set[int]:
        new, before, after, op = self._new, self._before, self._after, self._new.ops[b]
        found = {self._named[op.label]} if op.label in self._named else set()
        for source, slot in op.operands[:_CROWD]:
            readers = before.readers.get((new.partner[source], slot, op.name), ())
            if len(readers) <= _CROWD:
                found.update(readers)
        for user in after.users[b][:_CROWD]:
            if new.partner[user] >= 0:
                theirs = before.inputs(new.partner[user])
                if len(theirs) > _CROWD:  # the same place, counted from either end
                    ours = after.inputs(user)
                    at = ours.index(b)
                    theirs = theirs[at : at + 1] + theirs[max(at - len(ours), -len(theirs)) :][:1]
                found.update(theirs)
        return found & before.users.keys()

    def _evidence(self, a: int, b: int) -> _Evidence | None:
        old, new = self._old, self._new
        was, now = old.ops[a], new.ops[b]
        same, alike = self._inputs_in_common(a, b)
        inputs, users = min(max(len(was.operands), len(now.operands)), _CROWD), self._users_in_common(a, b)
        is_same_op, is_namesake = was.key == now.key, self._named.get(now.label) == a
        if is_namesake:
            is_enough = bool(same or users)
        elif is_same_op:
            is_enough = bool(users) or (same > 0 and same + alike == inputs)
        else:
            is_enough = users >= 0.5 or (0 < same == inputs and self._before.feeds(a) == self._after.feeds(b))
        if not is_enough:
            return None
        shares = ((same + alike) / inputs, same / inputs) if inputs else (1.0, 1.0)
        return _Evidence(is_same_op, *shares, users, is_namesake)

    def _inputs_in_common(self, a: int, b: int) -> tuple[int, int]:
        """Of the first few, how many are partners, and how many more are alike."""
        old, new = self._old, self._new
        same = alike = 0
        stands_for: dict[int, int] = {}  # x + x is not like a + b
        for (x, x_slot), (y, y_slot) in zip(old.ops[a].operands[:_CROWD], new.ops[b].operands):
            if x_slot == y_slot and old.partner[x] == y:
                same += 1
            elif x_slot == y_slot and stands_for.setdefault(y, x) == x:
                are_free = old.partner[x] < 0 and new.partner[y] < 0
                alike += old.hashes[x] == new.hashes[y] or (are_free and old.ops[x].key == new.ops[y].key)
        return same, alike

    def _users_in_common(self, a: int, b: int) -> float:
        """The share of their users that are partners. One that takes the op in another place counts for half."""
        ours, partner = self._after.users[b], self._new.partner
        found = 0.0
        for user in ours[:_CROWD]:
            if partner[user] >= 0 and a in (theirs := self._before.inputs(partner[user])):
                found += 1 if theirs.index(a) == self._after.inputs(user).index(b) else 0.5
        return found and found * max(len(ours) / _CROWD, 1) / max(len(self._before.users[a]), len(ours))

    def _across_gaps(self) -> list[tuple[int, int]]:
        """Ops that are as they were, but all of whose neighbours have been replaced. Paired ones lie beyond those."""
        old, new, before, after = self._old, self._new, self._before, self._after
        olds, news = old.unmatched(before.wanted), new.unmatched(after.wanted)
        keys = {old.ops[a].key for a in olds if old.ops[a].operands} & {new.ops[b].key for b in news}
        places: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for at, (free, ops, as_old) in enumerate(((before, olds, int), (after, news, new.partner.__getitem__))):
            for op in ops:
                if (key := free.side.ops[op].key) in keys and (below := free.nearest_paired(op, free.outputs)):
                    above = (each for each in free.nearest_paired(op, free.inputs) if free.side.ops[each].operands)
                    places[key, frozenset(map(as_old, above)), frozenset(map(as_old, below))][at].append(op)
        return [(xs[0], ys[0]) for xs, ys in places.values() if len(xs) == len(ys) == 1]
