"""Where each HLO instruction came from, by the module's tables of call stacks or else by its own metadata."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator

from ipyhlo.ir.model import Listing, Source, innermost_user_frame
from ipyhlo.ir.source_files import is_library
from ipyhlo.ir.strings import QUOTED

TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
_CONTROL = ("while", "call", "conditional")
_REMADE = ("dot", "fusion")  # where XLA has dropped their metadata, it may give them that of the loop around them
_POSITION = re.compile(rf"source_file=({QUOTED}) source_line=(\d+)")


def of(listing: Listing) -> list[Source | None]:
    """Each op's source. If its stack ends in a library, as Diffrax's do, it is that of the loop or call around it."""
    found = _as_recorded(listing)
    of_libraries = {id(each) for each in {id(each): each for each in found}.values() if each and is_library(each.file)}
    around: dict[int, Source | None] = {}
    made: dict[tuple[int, int], Source] = {}

    def replaced(outer: Source, own: Source | None) -> Source:
        key = id(outer), id(own)
        if key not in made:
            made[key] = dataclasses.replace(outer, library=tuple(filter(None, [own, *outer.library])))
        return made[key]

    for at in reversed(range(len(found))) if of_libraries else ():  # a computation is printed before its callers
        op = listing.ops[at]
        outer = around.get(op.parent)
        if outer and id(found[at]) in of_libraries:
            found[at] = replaced(outer, found[at])
        is_users = op.name in _CONTROL and found[at] and id(found[at]) not in of_libraries
        for callee in op.callees:
            around.setdefault(callee, found[at] if is_users else outer)
    return found


def _as_recorded(listing: Listing) -> list[Source | None]:
    lines = listing.lines
    if not listing.tables:
        found = (_POSITION.search(lines[op.line]) for op in listing.ops)
        return [_position(*each.groups()) if each else None for each in found]
    source_of = _frames(tuple(line for start, end in listing.tables for line in lines[start:end]))
    texts = ("" if op.name in _REMADE and '/while"' in lines[op.line] else lines[op.line] for op in listing.ops)
    return [source_of(text.partition("stack_frame_id=")[2].partition("}")[0]) for text in texts]


@functools.lru_cache(10_000)
def _position(file: str, line: str) -> Source | None:
    return innermost_user_frame([Source(unescaped(file), int(line))])


@functools.lru_cache(4)  # the steps of a compile share their tables
def _frames(lines: tuple[str, ...]) -> Callable[[str], Source | None]:
    """A function from a frame's id to the user's innermost frame at or above it."""
    tables: dict[str, dict[int, str]] = {name: {} for name in TABLES}
    table: dict[int, str] = {}
    for line in lines:
        number, _, row = line.partition(" ")
        if line in tables:
            table = tables[line]
        elif row and number.isdecimal():
            table[int(number)] = row

    @functools.cache
    def source_of(text: str) -> Source | None:
        number = re.match(r"\d+", text)
        return innermost_user_frame(_stack(tables, int(number[0]))) if number else None

    return source_of


def _stack(tables: dict[str, dict[int, str]], frame: int) -> Iterator[Source]:
    while frame in tables["StackFrames"]:
        ids = _fields(tables["StackFrames"][frame])
        at = _fields(tables["FileLocations"].get(ids.get("file_location_id", 0), ""))
        file = unescaped(tables["FileNames"].get(at.get("file_name_id", 0), '""'))
        line, column, end_line, end = (at.get(name, 0) for name in ("line", "column", "end_line", "end_column"))
        function = unescaped(tables["FunctionNames"].get(at.get("function_name_id", 0), '""'))
        yield Source(file, line, column, end_line, end, function=function)
        frame = min(ids.get("parent_frame_id", 0) - 1, frame - 1)  # XLA prints a parent's id plus one


def _fields(row: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", row)}


def unescaped(string: str) -> str:
    """The value of a quoted string of HLO, which has C's escapes."""
    octets = string[1:-1].encode().decode("unicode_escape", "replace")
    return octets.encode("latin-1", "replace").decode(errors="replace")
