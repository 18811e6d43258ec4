"""The lines of the user's files that may be shown or saved: the functions that ops came from, and nothing beside them.

The rest of a file or a cell may hold secrets, and so may the function that asked for the trace.
"""

from __future__ import annotations

import ast
import collections
import functools
import linecache
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from ipyhlo.ir.model import Source
from ipyhlo.ir.source_files import is_library

Line = tuple[str, int]
_LONGEST_FILE = 200_000  # in lines
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.While)


@dataclass
class Excerpt:
    """The lines of one file that may be shown, by their numbers."""

    label: str
    lines: dict[int, str] = field(default_factory=dict)
    stand_ins: dict[int, str] = field(default_factory=dict)  # for the heads of the blocks around those lines

    @property
    def text(self) -> str:
        """The file with its other lines blank. It is still Python, so that the findings can parse it."""
        known = self.stand_ins | self.lines
        return "".join(known.get(number, "").rstrip("\n") + "\n" for number in range(1, max(known, default=0) + 1))


def of(sources: Iterable[Source], calling_lines: Collection[Line] = ()) -> dict[str, Excerpt]:
    """By file. `calling_lines` led to the trace, and are no part of it. If they are unknown, any caller may be."""
    stacks = {source.stack for source in sources}
    outside = set(calling_lines) or {frame.whole_line for stack in stacks for frame in stack[1:]}
    wanted: dict[str, set[Source]] = collections.defaultdict(set)
    for own, *callers in stacks:
        for frame in (own, *(each for each in callers if each.whole_line not in outside)):
            wanted[frame.file].add(frame)
    return {file: _excerpt(frames, outside) for file, frames in sorted(wanted.items())}


def _excerpt(frames: set[Source], outside: set[Line]) -> Excerpt:
    first = next(iter(frames))
    lines = linecache.getlines(first.lines_key)[:_LONGEST_FILE]
    module = None if is_library(first.file) else parsed("".join(lines))
    excerpt, numbers = Excerpt(first.label), set[int]()
    for line, end in {(frame.line, max(frame.line, frame.end_line)) for frame in frames}:
        around = list(_statements_at(module, line)) if module else []
        if not around:
            numbers.update(range(line, min(end, len(lines)) + 1))
            continue
        depth = len(around) - 1 if (first.file, line) in outside else _depth_of_whole(around, line)
        if depth == len(around) - 1 and _body(around[depth]):  # the line is in a block's head
            handlers = (each for each in getattr(around[depth], "handlers", ()) if line in _span(each))
            for head in (around[depth], *handlers):
                numbers.update(_head(head))
                first_inside = _body(head)[0]
                excerpt.stand_ins.setdefault(_span(first_inside).start, _indent(first_inside, lines) + "...")
        else:
            numbers.update(_span(around[depth]))
        for block in around[:depth]:
            if isinstance(block, ast.ClassDef):
                numbers.update(_head(block))
            elif not _is_elif(block, lines):
                excerpt.stand_ins[block.lineno] = _indent(block, lines) + "if ...:"
    if lines and lines[0].startswith("# %%code_"):  # a magic's own line says how its cell was compiled
        numbers.add(1)
    excerpt.lines = {number: lines[number - 1] for number in sorted(numbers) if 0 < number <= len(lines)}
    return excerpt


@functools.lru_cache(16)
def parsed(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _statements_at(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    """The statements that hold the line, outermost first."""
    if inner := next((each for each in _body(node) if line in _span(each)), None):
        yield inner
        yield from _statements_at(inner, line)


def _depth_of_whole(around: list[ast.stmt], line: int) -> int:
    """Which of `around` to show whole: the innermost function or lambda, or outside any, the outermost loop."""
    last = len(around) - 1
    lambdas = (node for node in ast.walk(around[last]) if isinstance(node, ast.Lambda))
    if any(node.lineno <= line <= (node.end_lineno or 0) for node in lambdas) and not _body(around[last]):
        return last
    functions = [depth for depth, node in enumerate(around) if isinstance(node, _FUNCTIONS)]
    loops = [depth for depth, node in enumerate(around) if isinstance(node, _LOOPS)]
    return functions[-1] if functions else loops[0] if loops else last


def _body(node: ast.AST) -> list[ast.stmt]:
    """The statements directly in it, through any `except` or `case`."""
    parts = (
        each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt | ast.excepthandler | ast.match_case)
    )
    return [each for part in parts for each in ([part] if isinstance(part, ast.stmt) else _body(part))]


def _span(node: ast.stmt) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def _head(block: ast.stmt) -> range:
    return range(_span(block).start, max(_span(_body(block)[0]).start, block.lineno + 1))


def _indent(node: ast.stmt, lines: list[str]) -> str:
    line = lines[node.lineno - 1]
    return line[: len(line) - len(line.lstrip())]


def _is_elif(block: ast.stmt, lines: list[str]) -> bool:
    """An `elif` needs no stand-in, since its body is no deeper than that of the `if` before it."""
    return lines[block.lineno - 1].lstrip().startswith("elif")
