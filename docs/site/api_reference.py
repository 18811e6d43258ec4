"""Add every public name to the page on the Python API, with its docstring.

Docstrings are written for help(), in plain text. This turns their examples and their lists of fields into reST.
"""

import builtins
import functools
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

import ipyhlo
from ipyhlo.options.entries import ENTRIES
from ipyhlo_magics import capturing, help_text

PAGE = "reference/api"
_PUBLIC: list[str] = vars(ipyhlo)["__all__"]  # which the stub hides from type checkers
_FIELDS = re.compile(r"^((?:`\w+`, )*`\w+`): (.*(?:\n {4}.*)*)", re.MULTILINE)
_BEFORE_AN_EXAMPLE = re.compile(r":(?=\n\n {4})")
_ANY_ARGUMENTS = "[[...],", "[...,"  # as Sphinx misspells those of a Callable, and as they are written


def _as_rest(docstring: str, owner: object = None) -> str:
    return _FIELDS.sub(lambda fields: _attributes(fields, owner), _BEFORE_AN_EXAMPLE.sub("::", docstring))


def _attributes(fields: re.Match[str], owner: object) -> str:
    """Fields that share a sentence share an entry, which has a type if theirs agree."""
    names, text = re.findall(r"\w+", fields[1]), " ".join(fields[2].split())
    declared = inspect.get_annotations(owner) if inspect.isclass(owner) else {}
    [first, *others] = {declared.get(name) for name in names}
    typed = [f":type: {first.removeprefix('ipyhlo.')}"] if isinstance(first, str) and not others else []
    return "\n.. py:attribute:: " + "\n   ".join([*names, *typed, "", text[0].upper() + text[1:]]) + "\n"


def _members(public: type) -> dict[str, object]:
    """Its own, and those that it inherits from one of our classes that has no entry."""
    others = [getattr(ipyhlo, name) for name in _PUBLIC if name != public.__name__]
    members: dict[str, object] = {}
    for base in itertools.takewhile(lambda base: base not in others, public.__mro__):
        if base.__module__.startswith("ipyhlo."):
            members |= {name: member for name, member in vars(base).items() if name not in members}
    return {name: member for name, member in members.items() if not name.startswith("_")}


def _class(name: str) -> str:
    public = getattr(ipyhlo, name)
    entries = [f".. auto{'exception' if issubclass(public, Exception) else 'class'}:: ipyhlo.{name}"]
    for member, code in _members(public).items():
        if inspect.isfunction(code):
            entries.append(f"   .. automethod:: {member}")
        elif isinstance(code, property | functools.cached_property):
            entries.append(f"   .. autoproperty:: {member}")
    return "\n\n".join(entries)


def _magics() -> Iterator[str]:
    helps = {name: help_text.of(entry).partition("\nIn general:")[0] for name, entry in ENTRIES.items()}
    for name, text in (helps | {capturing.NAME: capturing.HELP}).items():
        yield f".. magic:: %%{name}\n\n{textwrap.indent(_as_rest(text), '   ')}"


def _section(title: str, entries: list[str]) -> str:
    return "\n\n".join([f"## {title}", "```{eval-rst}", *entries, "```"])


def _add_names(_: Sphinx, page: str, source: list[str]) -> None:
    if page != PAGE:
        return
    functions = [name for name in _PUBLIC if inspect.isroutine(getattr(ipyhlo, name))]
    types = [name for name in _PUBLIC if inspect.isclass(getattr(ipyhlo, name))]
    helpers = [f".. autofunction:: ipyhlo.hlo.{name}" for name in ipyhlo.hlo.__all__]
    sections = [
        _section("Functions", [f".. autofunction:: ipyhlo.{name}" for name in functions]),
        _section("Types", [_class(name) for name in sorted(types, key=lambda name: name != "Run")]),
        _section("Helpers for HLO passes", [".. automodule:: ipyhlo.hlo", *helpers]),
        _section("Magics", list(_magics())),
    ]
    source[0] = "\n\n".join([source[0], *sections])


def _convert_docstring(_: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    lines[:] = [*_as_rest("\n".join(lines), thing).splitlines(), ""]


def _tidy_signature(app: Sphinx, kind: str, *details: Any) -> tuple[str, str] | None:
    *_, signature, result = details
    if not signature:
        return None
    if kind in ("class", "exception"):  # ipyhlo makes these objects, and its users only read them
        return "", ""
    return signature.replace(*_ANY_ARGUMENTS), (result or "").replace(*_ANY_ARGUMENTS)


def _leave_builtins_unlinked(_: Sphinx, page: nodes.document) -> None:
    """Sphinx would take the type `bytes` for the field `Buffer.bytes`."""
    for link in page.findall(addnodes.pending_xref):
        if hasattr(builtins, link["reftarget"]):
            link.attributes.pop("refspecific", None)


def _keep_members_out_of_the_contents(_: Sphinx, page: nodes.document) -> None:
    for entry in page.findall(addnodes.desc):
        if isinstance(entry.parent, addnodes.desc_content):
            entry["no-contents-entry"] = True


def setup(app: Sphinx) -> None:
    app.add_object_type("magic", "magic", "single: %s", objname="magic")
    app.connect("source-read", _add_names)
    app.connect("autodoc-process-docstring", _convert_docstring)
    app.connect("autodoc-process-signature", _tidy_signature)
    app.connect("doctree-read", _leave_builtins_unlinked)
    app.connect("doctree-read", _keep_members_out_of_the_contents, priority=400)  # before Sphinx collects them
