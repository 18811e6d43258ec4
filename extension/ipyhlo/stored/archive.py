"""The container of a stored file: a line, a length, and one zstd frame with a table of texts and then the texts."""

from __future__ import annotations

import io
import re
import struct
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import zstandard

from ipyhlo import activity, files
from ipyhlo.errors import CompileError
from ipyhlo.steps.blob import Blob
from ipyhlo.stored.schema import Contents, Count

T = TypeVar("T")
VERSION = 1
SUFFIX = files.STORED.suffixes[0]
MOST_BYTES = 4 << 30  # of all texts, unpacked
MOST_TEXT_BYTES = 1 << 30  # of one, apart from its long literals
MOST_JSON_BYTES = 64 << 20
_MOST_TABLE_BYTES = 8 << 20
_MAGIC = files.STORED.start
_FIRST_LINE = re.compile(re.escape(_MAGIC) + rb"([1-9][0-9]{0,8})\n")
_LENGTH = struct.Struct("<Q")
_WINDOW_LOG = 27  # a step's text mostly repeats the one before, which may be many megabytes back
# A text's own bytes, and for each long literal, its offset among those and the number of the text that it is.
_Entry = tuple[Count, list[tuple[Count, Count]]]


class Damaged(CompileError):
    def __init__(self, name: str, how: object) -> None:
        super().__init__(f"{name} is damaged: {str(how)[:300]}. Copy it again, as binary, or save it again.")


def is_stored(source: Path | bytes) -> bool:
    """Whether it is a stored file, by its name or by its first bytes."""
    return source.startswith(_MAGIC) if isinstance(source, bytes) else source.is_file() and files.STORED.holds(source)


def write(contents: Contents, path: Path) -> None:
    numbers: dict[Blob, int] = {}

    def number(blob: Any) -> int:
        if blob not in numbers:
            for _, _, literal in blob.literals:
                number(literal)
            numbers[blob] = len(numbers)
        return numbers[blob]

    encoded = msgspec.json.encode(contents, enc_hook=number)
    entries = [(blob.own_size, [(at, numbers[each]) for at, each in blob.insertions]) for blob in numbers]
    entries.append((len(encoded), []))
    table = msgspec.json.encode(entries) + b"\n"
    if excess := _excess(entries, len(table)):
        raise CompileError(f"Cannot store this: {excess}. Store a smaller program, or pass its weights as arguments.")
    size = len(table) + sum(size for size, _ in entries)
    settings = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=_WINDOW_LOG, enable_ldm=True, write_checksum=True
    )
    with files.replacing(path) as file:
        start = file.write(b"%s%d\n" % (_MAGIC, VERSION)) + file.write(_LENGTH.pack(0))
        # As a context manager, it would answer an interrupt with an error of its own about the missing bytes.
        frame = zstandard.ZstdCompressor(compression_params=settings).stream_writer(file, size, closefd=False)
        frame.write(table)
        for at, blob in enumerate(numbers, 1):
            activity.report(f"Storing: text {at} of {len(numbers)}")
            frame.write(blob.own_bytes)
        frame.write(encoded)
        frame.close()
        length = file.tell() - start
        file.seek(start - _LENGTH.size)
        file.write(_LENGTH.pack(length))


def read(source: Path | bytes, name: str) -> Contents:
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        _check_head(file, name)
        unpacker = zstandard.ZstdDecompressor(max_window_size=1 << _WINDOW_LOG)
        try:
            texts = _texts(io.BufferedReader(unpacker.stream_reader(file)), name)  # type: ignore[arg-type,type-var]
        except (zstandard.ZstdError, ValueError, IndexError) as error:
            raise Damaged(name, error) from None

    def text(_: type, number: object) -> Blob:
        if type(number) is not int or not 0 <= number < len(texts):
            raise ValueError("there is no such text")
        return texts[number]

    return decoded(texts[-1], Contents, name, dec_hook=text)


def decoded(blob: Blob, kind: type[T], name: str, **how: Any) -> T:
    if blob.size > MOST_JSON_BYTES:
        raise CompileError(f"{name} is refused: it has over {MOST_JSON_BYTES >> 20} MiB of JSON, which is the limit.")
    try:
        return msgspec.json.decode(blob.raw, type=kind, **how)
    except (ValueError, RecursionError) as error:
        raise Damaged(name, error) from None


def _check_head(file: IO[bytes], name: str) -> None:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    line = file.readline(len(_MAGIC) + 16)
    if not size:
        raise CompileError(f"{name} is empty: it was truncated, or never written. Save it again.")
    if not _MAGIC.startswith(line[: len(_MAGIC)]):
        raise CompileError(
            f'{name} is not a stored run, but a foreign file. run.save("step{SUFFIX}") writes one. If it holds IR, '
            "give it another suffix."
        )
    first = _FIRST_LINE.fullmatch(line)
    if first and int(first[1]) > VERSION:
        raise CompileError(
            f"{name} is from a newer ipyhlo: it has version {int(first[1])}, and this one reads {VERSION}. "
            "Upgrade ipyhlo."
        )
    length = file.read(_LENGTH.size)
    if len(length) < _LENGTH.size:
        raise CompileError(f"{name} is truncated: it ends within its header. Copy it again, or save it again.")
    if not first:
        raise Damaged(name, "its first line has been changed")
    whole = file.tell() + _LENGTH.unpack(length)[0]
    if size < whole:
        raise CompileError(f"{name} is truncated: it has {size:,} of {whole:,} bytes. Copy it again, or save it again.")
    if size > whole:
        raise Damaged(name, f"it has {size - whole:,} bytes after its end")


def _excess(entries: list[_Entry], table_bytes: int) -> str:
    sizes = [size for size, _ in entries]
    whole = max(size + sum(sizes[number] for _, number in literals) for size, literals in entries)
    limits = {
        "its texts unpack to": (max(sum(sizes), whole), MOST_BYTES),
        "one text unpacks to": (max(sizes), MOST_TEXT_BYTES),
        "its JSON unpacks to": (sizes[-1], MOST_JSON_BYTES),
        "its table unpacks to": (table_bytes, _MOST_TABLE_BYTES),
    }
    past = (f"{what} {size:,} bytes, and the limit is {most:,}" for what, (size, most) in limits.items() if size > most)
    return next(past, "")


def _texts(frame: IO[bytes], name: str) -> list[Blob]:
    """A text's key in the caches is worked out anew, so that no file can pass one text off as another."""
    table = frame.readline(_MOST_TABLE_BYTES + 1)
    entries = msgspec.json.decode(table, type=list[_Entry]) if len(table) <= _MOST_TABLE_BYTES else [(0, [])]
    if excess := _excess(entries, len(table)):
        raise CompileError(f"{name} is refused as too large: {excess}. ipyhlo writes no such file.")
    texts: list[Blob] = []
    for size, literals in entries:
        activity.report(f"Reading {name}: text {len(texts) + 1} of {len(entries)}")
        own = frame.read(size)
        if len(own) < size:
            raise ValueError("a text is cut short")
        texts.append(Blob.joined(own, [(at, texts[number]) for at, number in literals]))
    if frame.read(1):  # this also has the checksum checked
        raise ValueError("it holds more than its table says")
    return texts
