"""The text, diffs and graphs that the browser asks for, as JSON. frontend/protocol.ts has their types."""

from __future__ import annotations

import linecache
import re
from typing import Any

from ipyhlo.ir import diff, graph
from ipyhlo.ir.model import Listing, Source
from ipyhlo.ir.snapshot import Snapshot
from ipyhlo.options.table import Options
from ipyhlo.worker import client, layout

Json = dict[str, Any]
_LONGEST_LINE = 4_000
_WHOLE_FILE_LINES = 200
_CONTEXT_LINES = 3


def document(snapshot: Snapshot) -> Json:
    listing = snapshot.listing
    ops = listing.ops
    operands: list[list[int]] = [[] for _ in listing.lines]
    origins: list[list[int]] = [[] for _ in listing.lines]
    numbers: dict[Source, int] = {}
    for at, op in enumerate(ops):
        if op.name:
            operands[op.line] = [ops[source].line for source, _ in op.operands] + [ops[c].line for c in op.callees]
            origins[op.line] = [numbers.setdefault(source, len(numbers)) for source in listing.sources(at)]
    return {
        "language": listing.language,
        "lines": [_clipped(line) if len(line) > _LONGEST_LINE else line for line in listing.lines],
        "tables": listing.tables,
        "operands": operands,
        "origins": origins,
        "sources": [source_json(source) for source in numbers],
        "files": _files(list(numbers)),
    }


def _clipped(line: str) -> str:
    half = _LONGEST_LINE // 2
    return f"{line[:half]} … {len(line) - 2 * half:,} characters … {line[-half:]}"


def source_json(source: Source) -> Json:
    """Python counts columns in UTF-8 bytes, and the browser in UTF-16 units."""

    def column(line: int, offset: int) -> int:
        start = linecache.getline(source.file, line).encode()[:offset].decode(errors="ignore")
        return len(start.encode("utf-16-le")) // 2

    return {
        "file": source.file,
        "line": source.line,
        "column": column(source.line, source.column),
        "endLine": source.end_line,
        "endColumn": column(source.end_line, source.end_column),
        "text": str(source),
    }


def _files(sources: list[Source]) -> Json:
    """A cell or a short file in full; of a long one, the lines near those that made ops."""
    files: Json = {}
    for source in sources:
        lines = linecache.getlines(source.file)
        file = files.setdefault(source.file, {"label": source.label, "lines": {}})
        wanted = range(source.line - _CONTEXT_LINES, max(source.line, source.end_line) + _CONTEXT_LINES + 1)
        if len(lines) <= _WHOLE_FILE_LINES:
            wanted = range(0 if file["lines"] else len(lines) + 1)
        file["lines"].update({n: _as_typed(lines[n - 1]) for n in wanted if 1 <= n <= len(lines)})
    return files


def _as_typed(line: str) -> str:
    """Undo IPython's rewriting of a line magic, and our own of a cell magic."""
    line = re.sub(r"""get_ipython\(\)\.run_line_magic\('(\w+)', ['"](.*)['"]\)""", r"%\1 \2", line.rstrip())
    return re.sub(r"^# (?=%%code_)", "", line)[:_LONGEST_LINE]


def difference(before: Listing, after: Listing) -> Json:
    found = diff.Diff(before, after)
    rows = diff.rows(found)
    return {
        "added": found.added,
        "removed": found.removed,
        "modified": found.modified,
        "kinds": "".join(row.kind for row in rows),
        "left": [row.before for row in rows],
        "right": [row.after for row in rows],
        "marks": diff.changed_tokens(found),
    }


def drawing(before: Snapshot, after: Snapshot, focus: int, opened: str, flipped: list[str], isolate: bool) -> Json:
    built = graph.build(before.listing, after.listing, focus, opened, flipped)
    return {"svg": client.MLIR.call(Options(timeout=60, isolate=isolate), layout.svg, built.dot), "note": built.note}
