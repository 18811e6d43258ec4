"""Cleaning of pasted IR. It removes a log's prefixes, a terminal's colours, JSON, and a REPL's quotes.

Every line keeps its number, so that an error points at the user's own text. Only a quoted module gains lines.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator

import msgspec
import webencodings

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_ECHO = re.compile(
    r"""^(?:Out\[\d+\]: *)?((['"])(?:HloModule |module |#loc|func\.func )(?:(?!\2)[^\\\n]|\\.)*+\2) *$""", re.MULTILINE
)
# Lines that only IR has. Whatever stands before one is a prefix.
_SURE = (
    r"HloModule [\w.-]++(?:, \w+=| *$)"
    r"|module (?:@\S++ )?(?:attributes \{|\{ *$)"
    r'|"builtin\.module"\(\)'
    r"|func\.func (?:\w++ )?@[^\s(]++\((?:%|\)|$)"
    r"|sdy\.mesh @\S++ = <"
    r"|#loc\d* = loc\("
    r"|ENTRY %?[\w.-]++ [({]"
)
_PREFIXED = re.compile(rf"""^([^\n]{{0,300}}?)(?<![\w.#])(?:{_SURE})""", re.MULTILINE)
# A comment, or more IR on the same line.
_IS_NO_PREFIX = re.compile(r"(?<!:)//|CHECK|%\S+ = |^ */?\*|\{\s*$|\}\s*$|^\s*$")
_LOG_LINE = re.compile(r"\W{0,3}(?:[A-Z]+[: ]?)?[\d/-]*[ T]?\d\d:\d\d:\d\d")
_JSON = re.compile(r'^[ \t]*+(?:\[\s*+)?\{\s*+"', re.MULTILINE)
_MOST_PREFIXES = 8


def decoded(data: bytes) -> str:
    """As UTF-8, or as its byte order mark says: PowerShell writes UTF-16."""
    return tidied(webencodings.decode(data, "utf-8")[0])


def tidied(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def removed(text: str) -> tuple[str, list[str]]:
    """The text without its wrappings, and a sentence for each kind that it had."""
    text, of_json = _out_of_json(text)
    text, notes = _ECHO.sub(_unquoted, _COLOUR.sub("", text)), []
    for _ in range(_MOST_PREFIXES):
        prefix = next((found[1] for found in _PREFIXED.finditer(text) if not _IS_NO_PREFIX.search(found[1])), None)
        if prefix is None:
            break
        text, count = _like(prefix).subn("", text)
        noun = "lines" if count > 1 else "line"
        notes.append(f"A prefix like {prefix.strip()[:60]!r} was taken off {count:,} {noun}.")
    if notes:
        lines = text.split("\n")
        if others := {at for at, line in enumerate(lines) if _LOG_LINE.match(line)}:
            text = "\n".join("" if at in others else line for at, line in enumerate(lines))
            notes.append(f"{len(others):,} of the log's other lines {'were' if len(others) > 1 else 'was'} left out.")
    return text, of_json + notes


def _out_of_json(text: str) -> tuple[str, list[str]]:
    """Of a JSON document, or a log with one on each line: the field in which IR starts, from every record."""
    if not _JSON.search(text):
        return text, []
    whole = _strings(text)
    records = [whole] if whole else [_strings(line) if _JSON.match(line) else [] for line in text.split("\n")]
    field = next((key for record in records for key, value in record if re.search(_SURE, value, re.MULTILINE)), None)
    if field is None:
        return text, []
    lines = ("\n".join(value.removesuffix("\n") for key, value in record if key == field) for record in records)
    return tidied("\n".join(lines)) + "\n", [f"It was taken out of the JSON field {field[:60]!r}."]


def _strings(text: str) -> list[tuple[str, str]]:
    """Its strings, each with the key that it stands under. There are none if the text is not JSON."""

    def within(key: str, value: object) -> Iterator[tuple[str, str]]:
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict | list):
            for inner, part in value.items() if isinstance(value, dict) else ((key, each) for each in value):
                yield from within(inner, part)

    try:
        return list(within("", msgspec.json.decode(text)))
    except (ValueError, RecursionError):
        return []


def _unquoted(echo: re.Match[str]) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of escapes that Python does not know
        try:
            return ast.literal_eval(echo[1])
        except (SyntaxError, ValueError):
            return echo[0]


def _like(prefix: str) -> re.Pattern[str]:
    """A log's prefixes differ in their numbers, and in the spaces that align those."""
    parts = re.split(r"(\d+|\s+)", prefix.strip())
    pattern = "".join(
        r"\d++" if part.isdecimal() else r"[ \t]*+" if part.isspace() else re.escape(part) for part in parts
    )
    return re.compile(rf"^[ \t]*+{pattern}[ \t]{{0,{min(len(prefix) - len(prefix.rstrip()), 1)}}}", re.MULTILINE)
