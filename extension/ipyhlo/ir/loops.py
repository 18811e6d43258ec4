"""The natural loops of LLVM IR, machine IR and assembly, found from the back edges of the control-flow graph."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ipyhlo.ir.model import Listing
from ipyhlo.ir.traversal import breadth_first

_FUNCTION = re.compile(r"define |(?:\.visible |\.weak )?\.(?:entry|func)\b|# Machine code|[A-Za-z_][^\s:]*:$")
_LABELS = {
    "llvm": re.compile(r'("[^"]*"|[\w$.-]+):'),
    "mir": re.compile(r"(?:\d+B\t)?(bb\.\d+)"),
    "asm": re.compile(r"(\.L\w+|\$L\w+):"),
}
_TARGETS = {
    "llvm": re.compile(r'label %("[^"]*"|[\w$.-]+)'),
    "mir": re.compile(r"(?:successors: |, )%(bb\.\d+)\(0x"),
    "asm": re.compile(r"[\s(](\.L\w+|\$L\w+)\)? ?;?$"),
}
_NO_FALLING_THROUGH = re.compile(r"\s+(?:jmp|b|ret|bra(?:\.uni)?|exit|BRA|EXIT|RET\S*)(?=[\s;]|$)")
_VECTOR = re.compile(r"<\d+ x |\b[yz]mm\d|p[sd] |\bv\d+\.\d+[bhsd]")


@dataclass
class _Block:
    lines: list[int] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    falls_through: bool = True


@dataclass(frozen=True)
class Loops:
    depths: list[int]  # for each line, how many loops it is in
    hot: list[int]  # the lines of the innermost loop with the most vector instructions, or failing those, the longest
    start: int  # the line to open at: the hot loop's first, or else the longest function's first instruction


def of(listing: Listing) -> Loops:
    if listing.language not in (*_LABELS, "sass"):
        return Loops([], [], 0)
    functions = list(_functions(listing))
    counted = {op.line for op in listing.ops if op.name}
    loops = [lines for blocks, labels in functions for lines in _loops(blocks, labels)]
    loops = [lines for lines in loops if len(lines & counted) > 1]  # SASS ends in a branch to itself
    depths = [0] * len(listing.lines)
    for line in (line for lines in loops for line in lines):
        depths[line] += 1

    def work(lines: set[int]) -> tuple[int, int]:
        return sum(bool(_VECTOR.search(listing.lines[line])) for line in lines), len(lines & counted)

    innermost = (lines for lines in loops if len({depths[line] for line in lines}) == 1)
    hot = sorted(max(innermost, key=work, default=()))
    whole = ([line for block in blocks for line in block.lines if line in counted] for blocks, _ in functions)
    longest = max(whole, key=len, default=[])
    return Loops(depths if loops else [], hot, (hot or longest or [0])[0])


def _functions(listing: Listing) -> Iterator[tuple[list[_Block], dict[str, int]]]:
    language = "asm" if listing.language == "sass" else listing.language
    blocks: list[_Block] = []
    labels: dict[str, int] = {}
    for number, line in enumerate(listing.lines):
        label = _LABELS[language].match(line)
        if not label and _FUNCTION.match(line):
            if blocks:
                yield blocks, labels
            blocks, labels = [_Block()], {}
        elif not blocks:
            continue
        elif label:
            labels[label[1]] = len(blocks)
            blocks.append(_Block(falls_through=language == "asm"))
        elif language == "asm" and (blocks[-1].targets or not blocks[-1].falls_through):
            blocks.append(_Block())
        elif line == "}" or line.startswith("# End machine code"):
            blocks.append(_Block(falls_through=False))
        blocks[-1].lines.append(number)
        blocks[-1].targets += _TARGETS[language].findall(line)
        if _NO_FALLING_THROUGH.match(line) or (language == "llvm" and blocks[-1].targets):
            blocks[-1].falls_through = False
    if blocks:
        yield blocks, labels


def _loops(blocks: list[_Block], labels: dict[str, int]) -> Iterator[set[int]]:
    """The lines of each natural loop. A depth-first search finds the back edges, since not every jump up is one."""
    following = [[labels[target] for target in block.targets if target in labels] for block in blocks]
    for at, block in enumerate(blocks[:-1]):
        if block.falls_through:
            following[at].append(at + 1)
    leading: dict[int, list[int]] = defaultdict(list)
    tails: dict[int, list[int]] = {}  # for each loop's head, the sources of its back edges
    path, seen = {0: iter(following[0])}, {0}
    while path:
        at = next(reversed(path))
        if (target := next(path[at], None)) is None:
            del path[at]
            continue
        leading[target].append(at)
        if target in path:
            tails.setdefault(target, []).append(at)
        elif target not in seen:
            seen.add(target)
            path[target] = iter(following[target])
    for head, ends in tails.items():
        backwards = ChainMap({head: ends}, leading)  # from the head, only its back edges are followed
        body = breadth_first([head], backwards.__getitem__)
        yield {line for at in body for line in blocks[at].lines}
