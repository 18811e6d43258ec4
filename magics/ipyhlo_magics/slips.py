"""Hints for a magic that was typed in the wrong form. Each says what to type instead."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator

from IPython.core.error import UsageError

from ipyhlo.errors import OptionError
from ipyhlo.options.table import TABLE

_FLAG = re.compile(r"(-{0,2})([A-Za-z]\w*)(?:\s*=\s*|\s+|$)([^\s-]\S*)?")
_FLAGS = {"at": "--at", "o": "-o", "out": "-o", "output": "-o", "q": "-q", "quiet": "-q", "help": "--help"}
_EXAMPLES = {"--at": "hlo", "-o": "run"}
# A space, and then a word that has dashes before it, or = or nothing after it.
_AFTER_CODE = re.compile(r",?[ \t](?=(--?)?([A-Za-z]\w*)(?(1)|\s*(?:=(?!=)|$)))")
_MOST_TRIED = 20  # each try parses the code


def refuse_a_misspelt_flag(text: str) -> None:
    """`text` starts with something that is none of the magic's own flags, though it may have been meant as one."""
    if not (found := _FLAG.match(text)):
        return
    dashes, word, value = found.groups()
    if dashes and re.fullmatch(r"O\d?", word):
        raise OptionError(
            f"There is no option '{dashes}{word}'. To store the run, write -o NAME, in lower case. "
            "To choose the passes, write optimize=true, optimize=basic or optimize=false."
        )
    if flag := _FLAGS.get(word.lower()):
        cure = f"{flag} {(value or _EXAMPLES[flag])[:60]}" if flag in _EXAMPLES else flag
        raise OptionError(f"There is no option '{dashes}{word}'. Write {cure}.")
    if word.lower() == "profile":
        raise OptionError(
            "--profile belongs to %%code_capture. To measure this run, add -o run and call run.profile()."
        )


def no_code(name: str) -> OptionError:
    return OptionError(
        f"%{name} takes only the code on its own line, as in %{name} f(x). "
        f"For code on the lines below it, start the cell with %%{name}."
    )


def below_the_first_line(name: str) -> Callable[[str], None]:
    """IPython reads a cell magic below the first line as a line magic whose name starts with %."""

    def refuse(_: str) -> None:
        raise UsageError(f"%%{name} must be the cell's first line. Move what is above it below it, or to another cell.")

    return refuse


@contextlib.contextmanager
def options_after_the_code(name: str, text: str, cell: str | None, of_the_line: str) -> Iterator[None]:
    """Python reads such options as code. Some are bad syntax, and others are not: `f(x) -q` subtracts q."""
    try:
        yield
    except (SyntaxError, NameError) as error:
        code = (of_the_line if cell is None else cell).rstrip()
        if not (split := _split(code, error)):
            raise
        call, options = split
        if cell is not None:
            cure = f"on the magic's own line: %%{name} {text.strip()} {options}"
        else:
            cure = f"before the code: %{name} {text.partition(of_the_line)[0]} {options} {call}"
        raise UsageError(f"Options go {re.sub(' +', ' ', cure)}") from None


def _split(code: str, error: SyntaxError | NameError) -> tuple[str, str] | None:
    """The code, and the options that follow it on its last line."""
    if isinstance(error, SyntaxError) and _is_python(code):
        return None
    for found in itertools.islice(_AFTER_CODE.finditer(code, code.rfind("\n") + 1), _MOST_TRIED):
        dashes, word = found.groups()
        is_an_option = dashes == "--" or word.lower() in (*TABLE, *_FLAGS) or word.startswith("xla_")
        is_the_cause = isinstance(error, SyntaxError) or bool(dashes and error.name == word)
        if is_an_option and is_the_cause and _is_python(code[: found.start()]):
            return code[: found.start()], code[found.end() :]
    return None


def _is_python(code: str) -> bool:
    try:
        return bool(ast.parse(code).body)
    except SyntaxError:
        return False
