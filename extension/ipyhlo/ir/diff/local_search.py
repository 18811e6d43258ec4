"""Local search over a matching: a pair is changed if that lowers the edit cost.

Pairs are made greedily, so where edits lie side by side, an op can get its neighbour's partner. That shows afterwards
as operands that jump to unrelated values.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from ipyhlo.ir.diff.side import Side

# The cost of each part of an edit.
_UNPAIRED = 0.375
_MERGED_OPERANDS = 1.0  # as if a + b had become x + x, or the reverse
_REPLACED_OPERAND = 0.25  # by a new op of the same type, while the old one went
_OTHER_ATTRIBUTES = 0.5
_UNRELATED_OPERAND = 1.0
_DETOUR = 0.125  # for each added or removed op that lies between an operand and the value that it was
_OTHER_TYPE = 0.25  # if the operand has another type after that detour
_REACH = 3
_CROWD = 32  # of operands; a value that every layer reads, or a tuple of all weights, would make the work quadratic
_Pair = tuple[int, int]


def revise(old: Side, new: Side, olds: list[int], news: list[int]) -> None:
    """Only `olds` and `news` may get other partners."""
    revision = _Revision(old, new, set(olds), set(news))
    waiting = dict.fromkeys(reversed(news))
    made: set[_Pair] = set()  # none is made twice, so this ends
    while waiting:
        b, _ = waiting.popitem()
        for pair in revision.alternatives(b):
            if pair not in made and (affected := revision.improve(*pair)):
                made.add(pair)
                waiting.update(dict.fromkeys(sorted(affected | {b})))
                break


class _Revision:
    def __init__(self, old: Side, new: Side, olds: set[int], news: set[int]) -> None:
        self._old, self._new, self._olds, self._news = old, new, olds, news

    def alternatives(self, b: int) -> Iterator[_Pair]:
        """Other pairs around each operand of `b` that has changed."""
        old, new = self._old, self._new
        a = new.partner[b]
        for x, y in self._substitutions(b) if len(new.ops[b].operands) <= _CROWD else ():
            near = itertools.product((a, x, *_inputs(old, x)), (b, y, *_inputs(new, y)))
            yield from filter(self._is_open, dict.fromkeys(near))

    def _is_open(self, pair: _Pair) -> bool:
        old, new, (a, b) = self._old, self._new, pair
        was, now = old.ops[a], new.ops[b]
        if was.name != now.name or a not in self._olds or b not in self._news or old.partner[a] == b:
            return False
        if was.more_lines or now.more_lines:  # the ops in its regions are paired already
            return False
        takes_a_partner = max(old.partner[a], new.partner[b]) >= 0
        is_alike = was.key == now.key or (takes_a_partner and was.type == now.type)
        return is_alike and bool(was.operands) and not self._parts_equals(a, b)

    def _parts_equals(self, a: int, b: int) -> bool:
        """Ops that compute the same value may only swap partners among themselves."""
        old, new = self._old, self._new
        held = ((a, old.partner[a]), (new.partner[b], b))
        are_equal = [min(x, y) >= 0 and old.hashes[x] == new.hashes[y] for x, y in held]
        return any(are_equal) and not (all(are_equal) and old.hashes[a] == new.hashes[b])

    def improve(self, a: int, b: int) -> set[int]:
        """Pair the two if that is better. If so, returns the ops after whose cost may have changed."""
        old, new = self._old, self._new
        x, y = new.partner[b], old.partner[a]
        olds, news = {a, x} - {-1}, {b, y} - {-1}
        affected = (_readers(new, news) | {old.partner[at] for at in _readers(old, olds)} | news) - {-1}
        if sum(len(new.ops[at].operands) for at in affected) > _CROWD:
            return set()

        def cost(pairs: list[_Pair]) -> float:
            self._set(olds, news, pairs)
            own = _UNPAIRED * (len(olds) + len(news) - 2 * len(pairs)) + sum(map(self._unlikeness, pairs))
            substitutions = {each for at in affected for each in self._substitutions(at)}
            return own + sum(self._oddness(*each) for each in substitutions)

        present = [pair for pair in ((a, y), (x, b)) if min(pair) >= 0]
        swapped = [[(a, b), (x, y)]] if len(present) == 2 and old.ops[x].key == new.ops[y].key else []
        best = min([present, [(a, b)], *swapped], key=cost)
        self._set(olds, news, best)
        return set() if best is present else affected

    def _set(self, olds: set[int], news: set[int], pairs: list[_Pair]) -> None:
        for side, ops in ((self._old, olds), (self._new, news)):
            for at in ops:
                side.partner[at] = -1
        for a, b in pairs:
            self._old.partner[a], self._new.partner[b] = b, a

    def _substitutions(self, b: int) -> list[_Pair]:
        """For each operand of a paired op that is another value now, the op that it read and the op that it reads."""
        old, new = self._old, self._new
        if (a := new.partner[b]) < 0:
            return []
        both = zip(old.ops[a].operands, new.ops[b].operands)
        return [(x, y) for (x, x_slot), (y, y_slot) in both if x_slot != y_slot or not self._stands_for(x, y)]

    def _stands_for(self, x: int, y: int) -> bool:
        """Whether `y` is the partner of `x`, or an equal op that the pass merged with it or split from it."""
        old, new = self._old, self._new
        return old.partner[x] == y or (old.hashes[x] == new.hashes[y] and min(old.partner[x], new.partner[y]) < 0)

    def _unlikeness(self, pair: _Pair) -> float:
        was, now = self._old.ops[pair[0]], self._new.ops[pair[1]]
        is_merged = (len(set(was.operands)) == 1) != (len(set(now.operands)) == 1)
        return _OTHER_ATTRIBUTES * (was.key != now.key) + _MERGED_OPERANDS * is_merged

    def _oddness(self, x: int, y: int) -> float:
        old, new = self._old, self._new
        was, now = _upstream(old, x), _upstream(new, y)
        detours = [steps + now[old.partner[at]] for at, steps in was.items() if old.partner[at] in now]
        keeps_type = old.ops[x].type == new.ops[y].type
        is_replaced = keeps_type and old.partner[x] < 0 and new.partner[y] < 0
        costs = [_DETOUR * steps + (0 if keeps_type else _OTHER_TYPE) for steps in detours if steps]
        return min([_REPLACED_OPERAND if is_replaced else _UNRELATED_OPERAND, *costs])


def _inputs(side: Side, at: int) -> list[int]:
    return [source for source, slot in side.ops[at].operands[:_CROWD] if slot >= 0]


def _upstream(side: Side, at: int) -> dict[int, int]:
    """The nearest paired ops that a value comes from, each with how many unpaired ones lie between."""
    found: dict[int, int] = {}
    edge = [at]
    for steps in range(_REACH + 1):
        found = {each: steps for each in edge if side.partner[each] >= 0} | found
        edge = [source for each in side.unmatched(edge)[:_CROWD] for source, _ in side.ops[each].operands[:_CROWD]]
    return found


def _readers(side: Side, ops: set[int]) -> set[int]:
    """The ops that read these, directly or through ops that have no partner."""
    found: set[int] = set()
    edge = sorted(ops)
    for _ in range(_REACH + 1):
        users = [user for each in edge[:_CROWD] for user in side.listing.users(each)[: _CROWD + 1]]
        found.update(users)
        edge = side.unmatched(dict.fromkeys(users))
    return found
