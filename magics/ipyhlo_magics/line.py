"""Parse a magic's line. IPython's own parser keeps quotes and splits pipelines at their spaces."""

from __future__ import annotations

import keyword
import re
from dataclasses import dataclass, field

from ipyhlo.errors import OptionError, is_near_any
from ipyhlo.options import reading
from ipyhlo.options.table import TABLE
from ipyhlo.options.values import unquoted
from ipyhlo_magics import slips

_OUTPUT = re.compile(r"(?:-q?o|--out(?:put)?)(?:\s*=\s*|\s+|$)(\S*)\s*")
_PROFILE = re.compile(r"--profile(?:\s+|$)", re.IGNORECASE)
_HELP = re.compile(r"--help(?:\s|$)|-h(?:$|\s+(?=\w|-[-oq])(?!(?:if|and|or|in|is|not)\b))", re.IGNORECASE)
_AT = re.compile(r"""--at(?:\s*=\s*|\s+|$)("[^"]*"|'[^']*'|\S*)\s*""", re.IGNORECASE)


@dataclass
class Line:
    options: dict[str, object] = field(default_factory=dict)
    output: str | None = None
    quiet: bool = False
    help: bool = False
    profile: bool = False  # for a capture
    at: str = ""  # the stage, and perhaps the step, that the explorer opens at
    rest: str = ""  # a line magic's expression or path


def parse(text: str, expects_rest: bool, takes_options: bool = True) -> Line:
    line = Line()
    text = reading.tidied(text)
    while text and not text.startswith("#"):
        if _HELP.match(text):
            return Line(help=True)
        if output := _OUTPUT.match(text):
            if not output[1].isidentifier() or keyword.iskeyword(output[1]):
                raise OptionError(f"-o takes the name of a variable, as in -o run, not {output[1]!r}.")
            line.output, line.quiet, text = output[1], line.quiet or text[1] == "q", text[output.end() :]
        elif at := _AT.match(text):
            line.at, text = unquoted(at[1]), text[at.end() :]
            if not line.at or line.at.startswith("-"):
                raise OptionError("--at takes a stage and perhaps a step, as in --at hlo or --at hlo:algsimp:2.")
        elif (switch := reading.SWITCH.match(text)) and switch[1] in ("-q", "--quiet"):
            line.quiet, text = True, text[switch.end() :]
        elif not takes_options and (profile := _PROFILE.match(text)):
            line.profile, text = True, text[profile.end() :]
        elif expects_rest and not (takes_options and _starts_with_an_option(text)):
            line.rest = text
            break
        else:
            slips.refuse_a_misspelt_flag(text)
            text = reading.read_one(text, line.options)
    return line


def _starts_with_an_option(text: str) -> bool:
    """In a line magic, a bare word or a negated one is more likely the start of the expression."""
    if reading.ASSIGNMENT.match(text):
        return True
    if not (switch := reading.SWITCH.match(text)):
        return False
    if switch[1].startswith("--"):
        return True
    following = re.match(r"\w+", text[switch.end() :])
    if not following or switch[1].lower() in TABLE:
        return bool(following)
    # Two names in a row are not Python, so the first may be a slip for an option.
    is_python = switch[0].rstrip().endswith(",") or keyword.iskeyword(switch[1]) or keyword.iskeyword(following[0])
    return not is_python and (switch[1].startswith("-") or is_near_any(switch[1], TABLE))
