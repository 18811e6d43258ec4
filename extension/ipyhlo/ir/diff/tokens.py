"""Which tokens differ between the two lines of a modified op."""

from __future__ import annotations

import itertools
import re
from typing import Any

from rapidfuzz.distance import LCSseq

from ipyhlo.ir.strings import QUOTED

Span = tuple[int, int]
_IGNORED = re.compile(rf', metadata=\{{[^"}}]*(?:{QUOTED}[^"}}]*)*\}}| loc\([^ ]*\)')
_TOKEN = re.compile(r"([a-zA-Z0-9_.+-]++|%[a-zA-Z0-9_$.-]++(?:#[0-9]+)?|[^ \t])")  # \w is slower
_LONGEST_MARKED_LINE = 4_000


def changed_spans(
    old: str, old_operands: list[object], new: str, new_operands: list[object]
) -> tuple[list[Span], list[Span]]:
    (xs, x_edges), (ys, y_edges) = _tokens(old, old_operands), _tokens(new, new_operands)
    left: list[Span] = []
    right: list[Span] = []
    for tag, i, i_end, j, j_end in LCSseq.opcodes(xs, ys).as_list():
        if tag == "delete":  # nothing is ever replaced
            left += [(x_edges[at], x_edges[at + 1]) for at in range(2 * i, 2 * i_end, 2)]
        elif tag == "insert":
            right += [(y_edges[at], y_edges[at + 1]) for at in range(2 * j, 2 * j_end, 2)]
    return left, right


def _tokens(line: str, operands: list[object]) -> tuple[list[Any], list[int]]:
    """A line's tokens, and the columns at which each starts and ends.

    An operand stands for the op that defines it, and other names are alike.
    """
    line = line[:_LONGEST_MARKED_LINE]
    if "metadata=" in line or "loc(" in line:
        line = _IGNORED.sub(lambda found: " " * len(found[0]), line).rstrip()
    parts = _TOKEN.split(line)
    tokens, edges = parts[1::2], list(itertools.accumulate(map(len, parts)))
    remaining = iter(operands)
    results_end = line.find(" = ") if line.lstrip().startswith(("%", "ROOT")) else 0
    for at in [at for at, token in enumerate(tokens) if token[0] == "%" != token]:
        is_operand = edges[2 * at] > results_end and not line.startswith((": ", " = "), edges[2 * at + 1])
        tokens[at] = next(remaining, "%") if is_operand else "%"
    return tokens, edges
