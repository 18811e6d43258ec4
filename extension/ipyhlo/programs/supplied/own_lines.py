"""Source locations for IR that names no line of Python. Each op points at its own line in the supplied text."""

from __future__ import annotations

import dataclasses
import linecache
import re

from ipyhlo.ir.hlo import parser
from ipyhlo.ir.model import Listing, Source
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.snapshot import Snapshot

_LONGEST_LINE = 400
_NAMES_A_LINE = re.compile(r"\bsource_line=\d|\bstack_frame_id=\d")
_COMPUTATION = re.compile(r"[ \t]*+(?:ENTRY +)?%?([\w.-]++) *[({]")
_INSTRUCTION = re.compile(r"(?<![\w.-])([\w.-]++) *= *(?:\(|[a-z]\w*+\[)")
_FIELDS = re.compile(r", metadata=\{")


def file_of(name: str, text: Blob) -> str:
    """The file under which a Source finds the text's lines. They are unpacked when they are first read."""
    file = f"ir-{text.digest[:8]}/" + re.sub(r'[^ -~]|["\\/]', "_", name)

    def clipped() -> str:
        return "\n".join(re.sub(r"[^\S \t]", " ", line[:_LONGEST_LINE]) for line in text.text.split("\n"))

    linecache.cache.setdefault(file, (clipped,))
    return file


def in_mlir(module: Blob, file: str) -> Blob:
    """MLIR's parser has given each op without a location its place in the text, which it calls "-"."""
    return module.rewritten(lambda text: text.replace('loc("-":', f'loc("{file}":'))


def of_hlo(printed: Blob, given: str, file: str) -> Snapshot:
    """`printed` is the `given` text as XLA prints it."""
    snapshot = Snapshot("hlo", printed)
    if _NAMES_A_LINE.search(printed.abridged):
        return snapshot
    sources = [Source(file, line) if line else None for line in _lines(snapshot.listing, given)]
    return dataclasses.replace(snapshot, stacks=Snapshot.packed(sources))


def in_hlo(printed: str, given: str, file: str) -> str:
    """The HLO with each op's line as metadata, which the conversion and then XLA's passes hand on."""
    if _NAMES_A_LINE.search(printed):
        return printed
    listing = parser.parse(printed)
    lines = list(listing.lines)
    for op, line in zip(listing.ops, _lines(listing, given)):
        if line and not op.more_lines:
            name = "" if "op_name=" in lines[op.line] else f'op_name="{op.label[1:]}" '  # or the line is dropped
            fields = f', metadata={{{name}source_file="{file}" source_line={line} '
            head, *rest = _FIELDS.split(lines[op.line], 1)
            lines[op.line] = head + fields + "".join(rest or ["}"])
    return "\n".join(lines) + "\n"


def _lines(listing: Listing, given: str) -> list[int]:
    """Each op's line in `given`, or 0. XLA keeps the names, but adds a number to one that two computations use."""
    computations = {listing.ops[at].label[1:] for at in listing.children.get(-1, ())}
    defined: dict[tuple[str, str], int] = {}
    scope = ""
    for number, line in enumerate(given.split("\n"), 1):
        code = line[:2_000].partition("//")[0].partition('"')[0]
        if (head := _COMPUTATION.match(code)) and head[1] in computations:
            scope = head[1]
        for name in _INSTRUCTION.findall(code):
            defined.setdefault((scope, name), number)

    def line_of(computation: str, name: str) -> int:
        return defined.get((computation, name)) or defined.get((computation, re.sub(r"\.\d+$", "", name)), 0)

    return [line_of(listing.ops[op.parent].label[1:], op.label[1:]) if op.name else 0 for op in listing.ops]
