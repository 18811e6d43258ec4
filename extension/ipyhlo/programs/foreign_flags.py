"""XLA flags read from a stored file. They are untrusted, so those that name a file or reach LLVM are dropped."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterable

from ipyhlo.programs.settings import Settings

# These name a file to read, write or run, or reach LLVM's own options. None says what to make of the program.
_OF_A_MACHINE = re.compile(
    r"^xla_dump_(?!large_constants|disable_metadata)|_(dir|directory|path|file|filename|to|from)s?$|extra_options|directory_path"
)
_OF_A_PROCESS = ("xla_force_host_platform_device_count",)
_FLAG = re.compile(r"""--(xla_\w+)(?:=("[^"]*"|'[^']*'|\S*))?""")


def of_this_process() -> str:
    return os.environ.get("XLA_FLAGS", "")


def is_portable(name: str) -> bool:
    return not _OF_A_MACHINE.search(name)


def _parsed(text: str) -> dict[str, str]:
    """As compiler options, which XLA reads from text whatever their type, if a switch is spelt with a capital."""
    flags = {}
    for match in _FLAG.finditer(text):
        name, value = match[1], "true" if match[2] is None else match[2].strip("\"'")
        if name not in _OF_A_PROCESS and not name.startswith("xla_dump"):
            flags[name] = value.title() if value in ("true", "false") else value
    return flags


def left_out(names: Iterable[str]) -> list[str]:
    listed = ", ".join(name for name in names if not is_portable(name))
    return [f"A compile here leaves out {listed}, since a stored file may not point XLA at files."] if listed else []


def applied(settings: Settings, xla_flags: str) -> tuple[Settings, list[str]]:
    """With the XLA_FLAGS that the program was lowered under, and what a reader should know of that."""
    theirs, ours = _parsed(xla_flags), _parsed(of_this_process())
    wanted = {name: value for name, value in theirs.items() if ours.get(name) != value}
    wanted.update(settings.compiler_options)
    notes = left_out(wanted)
    if extra := ours.keys() - theirs.keys() - wanted.keys():
        notes.append(f"A compile here has {', '.join(sorted(extra))} in XLA_FLAGS, which the stored one did not.")
    options = tuple((name, value) for name, value in wanted.items() if is_portable(name))
    return dataclasses.replace(settings, compiler_options=options), notes
