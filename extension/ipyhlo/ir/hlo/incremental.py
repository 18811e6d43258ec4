"""Incremental parsing of HLO. Where a pass has left lines as they were, the ops of an earlier listing are reused."""

from __future__ import annotations

from ipyhlo.ir.model import Listing, Op


class Earlier:
    def __init__(self, earlier: Listing, listing: Listing, computations: dict[str, int]) -> None:
        """`listing` and its `computations` are being filled."""
        self._ops, self._lines = earlier.ops, earlier.lines
        heads = [at for at in earlier.children if at >= 0 and at not in earlier.irregular]
        self._bodies = {earlier.ops[at].label: (at, len(earlier.children[at])) for at in heads}
        self._listing, self._computations = listing, computations

    def copy_body(self, scope: int) -> bool:
        """Copy the ops of the computation that has just begun, if all its lines are unchanged. Returns whether so."""
        ops, head = self._listing.ops, self._listing.ops[scope]
        was, twins = self._body(head.label)
        if not twins:
            return False
        old = self._ops[was]
        start, end, down, on = old.line + 1, old.more_lines[0] + 1, head.line - old.line, scope - was
        if self._lines[start:end] != self._listing.lines[start + down : end + down]:
            return False
        try:
            ops += [
                Op(
                    twin.name,
                    twin.label,
                    twin.key,
                    twin.line + down,
                    scope,
                    tuple([(at + on, 0) for at, _ in twin.operands]) if on and twin.operands else twin.operands,
                    twin.callees and self._callees(twin),
                    (),
                    twin.type,
                    twin.predecessors and tuple([at + on for at in twin.predecessors]),
                )
                for twin in twins
            ]
        except KeyError:
            return False
        head.operands, head.more_lines = tuple((at + on, 0) for at, _ in old.operands), (end - 1 + down,)
        return True

    def instructions(self, computation: str) -> dict[str, Op]:
        """The earlier ops of a computation, keyed by the text of their lines."""
        lines = self._lines
        return {lines[twin.line]: twin for twin in self._body(computation)[1] if not twin.predecessors}

    def _body(self, computation: str) -> tuple[int, list[Op]]:
        head, size = self._bodies.get(computation, (0, 0))
        return head, self._ops[head + 1 : head + 1 + size]

    def again(self, twin: Op, number: int, scope: int, values: dict[str, tuple[int, int]]) -> Op | None:
        """A copy of an earlier op for the new listing, or None if a name in its line is now undefined."""
        theirs, operands = self._ops, twin.operands
        try:
            if len(operands) == 1:
                operands = (values[theirs[operands[0][0]].label],)
            elif operands:
                operands = tuple([values[theirs[at].label] for at, _ in operands])
            callees = twin.callees and self._callees(twin)
        except KeyError:
            return None
        return Op(twin.name, twin.label, twin.key, number, scope, operands, callees, (), twin.type)

    def _callees(self, twin: Op) -> tuple[int, ...]:
        return tuple([self._computations[self._ops[at].label] for at in twin.callees])
