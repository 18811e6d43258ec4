"""Tab completion on a magic's line."""

from __future__ import annotations

import re
from typing import Any

from IPython.core import completer

from ipyhlo.errors import CompileError, OptionError
from ipyhlo.options.entries import ENTRIES
from ipyhlo.options.exclusions import MLIR, XLA, Exclusion
from ipyhlo.options.table import TABLE, Options
from ipyhlo_magics import capturing

_MAGIC = re.compile(rf"\s*(?:\w+\s*=\s*)?(%%?)({'|'.join([*ENTRIES, capturing.NAME])})\s")
# An option, the entries of its list so far with any stage's prefix, and the word under the cursor.
_ASSIGNED = re.compile(r"""(?<![\w-])([\w-]+)\s*=\s*["'\[]*((?:[\w:-]+["']?,\s*["']?)*(?:\w*:)?)([\w-]*)$""")
_AT = re.compile(r"""--at(?:\s*=\s*|\s+)["']?(?:(\w+):)?([\w-]*)$""", re.IGNORECASE)
_FLAGS = ("--help", "--output", "--quiet")


def register(shell: Any) -> None:
    if not hasattr(completer, "context_matcher"):  # Colab's IPython 7
        shell.set_hook("complete_command", _complete_command, re_key=_MAGIC.pattern)
    elif _match not in shell.Completer.custom_matchers:
        shell.Completer.custom_matchers.append(completer.context_matcher(identifier="ipyhlo.options")(_match))


def _match(context: Any) -> dict[str, Any]:
    found, may_be_python = _offered(context.text_until_cursor, context.token)
    return {
        "completions": [completer.SimpleCompletion(text, type="param") for text in found],
        "matched_fragment": context.token,
        "suppress": not may_be_python,
    }


def _complete_command(shell: Any, event: Any) -> list[str] | None:
    found, may_be_python = _offered(event.text_until_cursor, event.symbol)
    return None if may_be_python else found


def _offered(text: str, word: str) -> tuple[list[str], bool]:
    """The completions of the word that ends the text, and whether it may as well be the start of the code."""
    line = text.rpartition("\n")[2]
    if not (magic := _MAGIC.match(line)):
        return [], True
    try:
        values = _values_before_the_cursor(line)
    except (OptionError, CompileError):  # running the cell will say why
        values = []
    candidates = _names(magic[2], word) if values is None else values
    found = [each for each in candidates if each.lower().startswith(word.lower())]
    return found, not found or (values is None and magic[1] == "%" and not word.startswith("--"))


def _names(magic: str, word: str) -> list[str]:
    if magic == capturing.NAME:
        return [*_FLAGS, "--profile"] if word.startswith("-") else []
    if not word.startswith("-"):
        return [f"{name}=" for name in TABLE]
    on_by_default = [f"no_{name}" for name in TABLE if getattr(ENTRIES[magic].defaults, name) is True]
    return ["--at", *_FLAGS, *(f"--{name.replace('_', '-')}" for name in (*TABLE, *on_by_default))]


def _values_before_the_cursor(line: str) -> list[str] | None:
    if at := _AT.search(line):
        return _places(*at.groups())
    if assigned := _ASSIGNED.search(line):
        name, earlier, fragment = assigned.groups()
        return _values(name.lstrip("-").replace("-", "_").lower(), earlier, fragment)
    return None


def _places(stage: str | None, fragment: str) -> list[str]:
    """The stages, and after one of those, its passes."""
    from ipyhlo.stages import table

    if stage is None:
        return [each.name for each in table.STAGES]
    name = table.named(stage).name
    return ["input", *(_values("excluded_passes", f"{name}:", fragment) if name in (MLIR, XLA) else ())]


def _values(name: str, earlier: str, fragment: str) -> list[str]:
    """There are hundreds of passes, so they are offered only once a letter is typed."""
    choices = list(TABLE[name].choices) if name in TABLE and not earlier else []
    if name == "hlo_passes":
        from ipyhlo.passes.registry import UserPasses

        return sorted(UserPasses().names(XLA))
    if name not in ("optimize", "excluded_passes") or not fragment:
        return choices

    from ipyhlo.passes import checks, plan
    from ipyhlo.xla import probe

    if name == "optimize":
        return [*choices, *plan.catalog(Options())]
    stage = Exclusion.parse(earlier.rpartition(",")[2].strip(" \"'").lstrip(":") + fragment)
    in_mlir = checks.mlir_names(Options()) if stage.applies_to(MLIR) else ()
    in_xla = probe.compiled(Options(), sharded=True).names if stage.applies_to(XLA) else ()
    return sorted(each for each in {*in_mlir, *in_xla} if " " not in each)
