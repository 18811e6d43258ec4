"""The user's Python, as the browser gets it. That may be saved, in a report or in a notebook's widget state."""

from __future__ import annotations

import functools
import hashlib
import linecache
import re
from collections.abc import Collection

import msgspec
from more_itertools import map_reduce

from ipyhlo.ir import source_excerpts
from ipyhlo.ir.model import Source, edition_key
from ipyhlo_widgets import protocol

_LONGEST_LINE = 4_000


class Sources:
    """Each call stack gets one number."""

    def __init__(self, calling_lines: Collection[tuple[str, int]]) -> None:
        self._calling_lines = calling_lines
        self._numbers: dict[tuple[Source, ...], int] = {}
        self._met: dict[int, tuple[Source, int]] = {}  # by id, since hashing a stack for every op is slow

    def numbered(self, sources: list[Source]) -> list[int]:
        for source in sources:
            if id(source) not in self._met:
                self._met[id(source)] = source, self._numbers.setdefault(source.stack, len(self._numbers))
        return [self._met[id(source)][1] for source in sources]

    def for_the_browser(self) -> list[protocol.Source]:
        """Where the calling lines are unknown, any caller may be one, and so goes by its place alone."""
        span = functools.cache(_in_utf16)

        def caller(source: Source) -> protocol.Source:
            return span(source) if self._calling_lines else msgspec.structs.replace(span(source), text="")

        return [
            msgspec.structs.replace(
                span(own), callers=[caller(each) for each in callers if each.whole_line not in self._calling_lines]
            )
            for own, *callers in self._numbers
        ]

    def files(self) -> dict[str, protocol.File]:
        found: dict[str, protocol.File] = {}
        for edition, sources in map_reduce((stack[0] for stack in self._numbers), lambda each: each.edition).items():
            for file, excerpt in source_excerpts.of(sources, self._calling_lines).items():
                lines = {at: _as_typed(line) for at, line in excerpt.lines.items()}
                found[_key(edition_key(file, edition))] = protocol.File(excerpt.label, lines)
        return found


def key_of(source: Source) -> str:
    """What the browser knows its file by, in place of a path. Two stored versions of one file are two."""
    return _key(source.lines_key)


@functools.lru_cache(2_048)
def _key(file: str) -> str:
    return "f" + hashlib.sha256(file.encode(errors="replace")).hexdigest()[:10]


def _in_utf16(source: Source) -> protocol.Source:
    """Python counts columns in UTF-8 bytes, and the browser in UTF-16 units."""

    def column(line: int, offset: int) -> int:
        start = linecache.getline(source.lines_key, line).encode()[:offset].decode(errors="ignore")
        return len(start.encode("utf-16-le")) // 2

    start, end = column(source.line, source.column), column(source.end_line, source.end_column)
    place = f"{source.label}:{source.line}"
    return protocol.Source(key_of(source), source.line, start, source.end_line, end, place, str(source), [])


def _as_typed(line: str) -> str:
    """Undo IPython's rewriting of a line magic, and our own of a cell magic."""
    line = re.sub(r"""get_ipython\(\)\.run_line_magic\('(\w+)', ['"](.*)['"]\)""", r"%\1 \2", line.rstrip())
    return re.sub(r"^# (?=%%code_)", "", line)[:_LONGEST_LINE]
