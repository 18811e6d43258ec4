"""The parser of options as they are typed, on a magic's line or in a box of the explorer."""

from __future__ import annotations

import re

from ipyhlo.errors import OptionError
from ipyhlo.options.table import TABLE, canonical

ASSIGNMENT = re.compile(r"(-{0,2}[A-Za-z][\w-]*)\s*=(?!=)\s*")
SWITCH = re.compile(r"(--?[A-Za-z][\w-]*|[A-Za-z][\w-]*)(?:,?\s+|,?$)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def tidied(text: str) -> str:
    """The text without what a word processor or a web page puts into it."""
    return text.translate({0xA0: " ", 0x201C: '"', 0x201D: '"', 0xFEFF: None}).strip()


def read_all(text: str) -> dict[str, object]:
    options: dict[str, object] = {}
    text = tidied(text)
    while text:
        text = read_one(text, options)
    return options


def read_one(text: str, options: dict[str, object]) -> str:
    """Add the option that `text` starts with to `options`, and return the text after it."""
    if assignment := ASSIGNMENT.match(text):
        name = canonical(assignment[1])
        value, text = _value(text[assignment.end() :], name)
        options[name] = f"{options[name]},{value}" if name == "excluded_passes" and name in options else value
        return text
    if switch := SWITCH.match(text):
        return _switch(options, switch[1], text[switch.end() :])
    raise OptionError(f"Cannot read {text[:60]!r}. This line takes options, such as no_nan=true; code goes below.")


def _switch(options: dict[str, object], word: str, following: str) -> str:
    name = word.lstrip("-").replace("-", "_").lower()
    if name not in TABLE and name.removeprefix("no_") in TABLE:
        options[name.removeprefix("no_")] = False
        return following
    name = canonical(word)
    choices = TABLE[name].choices if name in TABLE else ("true", "false")
    upcoming = following.partition(" ")[0].strip(":\"'").lower()
    if "true" in choices and upcoming not in choices:
        options[name] = True
        return following
    options[name], following = _value(following, name)
    return following


def _value(text: str, name: str) -> tuple[str, str]:
    """A value runs to the next space outside quotes and brackets. After a comma, a list may go on."""
    opened: list[str] = []
    at = 0
    while at < len(text):
        mark = text[at]
        if mark in "\"'":
            at = text.find(mark, at + 1)
            if at < 0:
                raise OptionError(f"The value of {name} has no closing {mark}.")
        elif mark in _CLOSERS:
            opened.append(_CLOSERS[mark])
        elif opened and mark == opened[-1]:
            opened.pop()
        elif not opened and mark == ",":
            following = text[at + 1 :].lstrip()
            is_list = name in ("excluded_passes", "optimize") or name.startswith("xla_")
            if not is_list or ASSIGNMENT.match(following) or following.startswith("-"):
                return text[:at], following
            at = len(text) - len(following) - 1
        elif not opened and mark.isspace():
            break
        at += 1
    if opened:
        raise OptionError(f"The value of {name} has no closing {opened[-1]}.")
    if not at:
        raise OptionError(f"{name} needs a value: {TABLE[name].accepts if name in TABLE else 'as in XLA_FLAGS'}.")
    return text[:at], text[at:].lstrip()
