"""Parse a magic's line. IPython's own parser keeps quotes and splits pipelines at their spaces."""

from __future__ import annotations

import keyword
import re
from dataclasses import dataclass, field

from ipyhlo.errors import OptionError
from ipyhlo.options.table import TABLE, canonical

_ASSIGNMENT = re.compile(r"(-{0,2}[A-Za-z][\w-]*)\s*=(?!=)\s*")
_SWITCH = re.compile(r"(--?[A-Za-z][\w-]*|[A-Za-z][\w-]*)(?:,?\s+|,?$)")
_OUTPUT = re.compile(r"(?:-q?o|--out(?:put)?)(?:\s*=\s*|\s+|$)(\S*)\s*")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass
class Line:
    options: dict[str, object] = field(default_factory=dict)
    output: str | None = None
    quiet: bool = False
    rest: str = ""  # a line magic's expression or path


def parse(text: str, expects_rest: bool) -> Line:
    line = Line()
    text = text.translate({0xA0: " ", 0x201C: '"', 0x201D: '"', 0xFEFF: None}).strip()
    while text and not text.startswith("#"):
        if output := _OUTPUT.match(text):
            if not output[1].isidentifier() or keyword.iskeyword(output[1]):
                raise OptionError(f"-o takes the name of a variable, as in -o run, not {output[1]!r}.")
            line.output, line.quiet, text = output[1], line.quiet or text[1] == "q", text[output.end() :]
        elif assignment := _ASSIGNMENT.match(text):
            name = canonical(assignment[1])
            value, text = _value(text[assignment.end() :], name)
            if name == "excluded_passes" and name in line.options:
                value = f"{line.options[name]},{value}"
            line.options[name] = value
        elif (switch := _SWITCH.match(text)) and _is_switch(switch[1], text[switch.end() :], expects_rest):
            text = _switch(line, switch[1], text[switch.end() :])
        elif expects_rest:
            line.rest = text
            break
        else:
            raise OptionError(
                f"Cannot read {text[:60]!r}. This line takes options, such as no_nan=true; code goes below."
            )
    return line


def _is_switch(word: str, following: str, expects_rest: bool) -> bool:
    """In a line magic, a bare word or a negated one is more likely the start of the expression."""
    if word.startswith("--") or word == "-q" or not expects_rest:
        return True
    return word.lower() in TABLE and bool(re.match(r"\w", following))


def _switch(line: Line, word: str, following: str) -> str:
    if word in ("-q", "--quiet"):
        line.quiet = True
        return following
    name = word.lstrip("-").replace("-", "_").lower()
    if name not in TABLE and name.removeprefix("no_") in TABLE:
        line.options[name.removeprefix("no_")] = False
        return following
    name = canonical(word)
    choices = TABLE[name].choices if name in TABLE else ("true", "false")
    upcoming = following.partition(" ")[0].strip(":\"'").lower()
    if "true" in choices and upcoming not in choices:
        line.options[name] = True
        return following
    line.options[name], following = _value(following, name)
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
            if not is_list or _ASSIGNMENT.match(following) or following.startswith("-"):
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
