"""Parse what MLIR and LLVM print as their passes run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

_MLIR = re.compile(r"^// -----// IR Dump Before (.*) //----- //\n", re.MULTILINE)
_MLIR_PASS = re.compile(r"\S+?:? \(?(?P<name>[\w-]+).*\('(?P<on>[\w.]+)' operation")
_INLINERS = ("inline", "composite-fixed-point-pass")
_LOCATION = re.compile(r"^#loc\d* = (.*)\n?", re.MULTILINE)
_LLVM = re.compile(r"^\*\*\* IR (.*) \*\*\*\n", re.MULTILINE)
_LLVM_PASS = re.compile(r"Dump After (?P<name>.+?) on (?P<on>.+?)(?P<idle> omitted because .*)?$")
_OF_THE_BACKEND = re.compile(r"(.*) \(([^()]*)\)$")


@dataclass(frozen=True)
class Printed:
    """A run of a pass, with the texts that were printed for it."""

    name: str
    before: str | None = None
    after: str | None = None
    title: str = ""  # only the passes of LLVM's backend have one
    function: str = ""


def of_mlir(log: str) -> list[Printed]:
    """The runs in MLIR's log. Passes nested in the inliner are left out, or they would be credited with its work."""
    _, *parts = _MLIR.split(log)
    runs: list[Printed] = []
    for heading, text in zip(parts[::2], parts[1::2]):
        if not (found := _MLIR_PASS.match(heading)) or found["name"] == "unknown":  # XLA's own hook for dumping
            continue
        name = "inline" if found["name"] in _INLINERS else found["name"]
        is_nested = name == "inline" or (name in ("cse", "canonicalize") and found["on"] != "builtin.module")
        is_again = found["on"] != "builtin.module" and runs and runs[-1].name == name  # for the next function
        if not is_again and not (is_nested and runs and runs[-1].name == "inline"):
            runs.append(Printed(name, before=_without_locations(text).strip() + "\n"))
    return runs


def _without_locations(text: str) -> str:
    """Triton prints its locations bare, in a form that MLIR cannot read, and they all name the fusion."""
    if '"builtin.module"' not in text:
        return text
    names = "|".join(map(re.escape, sorted({"[unknown]", *_LOCATION.findall(text)})))
    return re.sub(rf" (?:{names})(?=$|, %|\):)", "", _LOCATION.sub("", text), flags=re.MULTILINE)


def of_llvm(log: str) -> Iterator[Printed]:
    """The runs in a log of -print-changed. Only a pipeline's first has `before`, and an idle one has no `after`."""
    _, *parts = _LLVM.split(log)
    before = None
    for heading, text in zip(parts[::2], parts[1::2]):
        text = text.strip() + "\n"
        if heading == "Dump At Start":
            before = text
        if not (found := _LLVM_PASS.match(heading)):
            continue
        title, name = titled.groups() if (titled := _OF_THE_BACKEND.match(found["name"])) else ("", found["name"])
        yield Printed(name or title, before, None if found["idle"] else text, title, found["on"])
        before = None
