"""Parse LLVM IR, its machine IR, assembly, PTX and SASS, each as a flat run of lines."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ipyhlo.ir.model import Listing, Op


@dataclass(frozen=True)
class _Syntax:
    instruction: re.Pattern[str]  # groups: `results` and `name`
    value: re.Pattern[str]  # one group, which is all of it
    noise: re.Pattern[str]  # what a diff ignores


_NOTHING = re.compile(r"(?!)")
_MIR_FLAGS = (
    "n[us]+w|nnan|ninf|nsz|nneg|no[a-z]+|arcp|afn|contract|reassoc|exact|disjoint|samesign|inbounds|frame-[a-z]+"
)
_SYNTAX = {
    "llvm": _Syntax(
        re.compile(r"^  (?:(?P<results>%\S+) = )?(?:tail )?(?P<name>[a-z_]\w*)"),
        re.compile(r'(%(?:[a-zA-Z0-9_.$-]++|"[^"]*"))'),
        re.compile(r", ![\w.]++ !\d++(?:, ![\w.]++ !\d++)*+$| #\d+|; preds = .*", re.MULTILINE | re.ASCII),
    ),
    "mir": _Syntax(
        re.compile(
            rf"^(?:\d+B)?\s+(?:(?P<results>%\d+)?[^=\n]*? = )?(?:(?:{_MIR_FLAGS}) )*(?P<name>[a-zA-Z]\w*)(?= |$)"
        ),
        re.compile(r"(%\d+)"),
        re.compile(r"^\d+B| :: \(.*|\b(?:killed|renamable|dead|undef) ", re.MULTILINE),
    ),
    "asm": _Syntax(
        re.compile(r"^\s+(?P<results>)(?:@!?%?\w+ +)?(?P<name>[a-zA-Z][\w.:]*)(?=\s|;|$)"),
        _NOTHING,
        re.compile(r"(?<=%[a-z])\d+|(?<=%[a-z]{2})\d+"),  # PTX numbers its virtual registers
    ),
}
_SYNTAX["sass"] = _SYNTAX["asm"]


def count_ops(language: str, text: str) -> dict[str, int]:
    heads = map(_SYNTAX[language].instruction.match, text.splitlines())
    return dict(Counter(head["name"] for head in heads if head))


def parse(language: str, text: str) -> Listing:
    syntax, lines = _SYNTAX[language], text.splitlines()
    ops: list[Op] = []
    values: dict[str, tuple[int, int]] = {}
    for number, quiet in enumerate(syntax.noise.sub("", "\n".join(lines)).split("\n")):
        if not (body := quiet.rstrip()):
            continue
        head = syntax.instruction.match(body)
        result, name = head.groups("") if head else ("", "")
        parts = syntax.value.split(body[head.end() :] if head else body)
        if body.startswith("define"):
            values.update({argument: (len(ops), slot) for slot, argument in enumerate(parts[1::2])})
            operands = []
        else:  # a name may be used before it is defined
            operands = [values[used] for used in parts[1::2] if used in values and used != result]
        if result:
            values[result] = (len(ops), 0)
        ops.append(Op(name, result, name + "%".join(parts[::2]), number, -1, tuple(operands)))
    return Listing(language, lines, ops, lambda _: [None] * len(ops))


def function_of(module: str, name: str) -> str:
    """One function of a module of LLVM IR, or all of the module if it is not there."""
    found = re.search(rf'^define [^@\n]*@"?{re.escape(name)}"?\(.*?^\}}\n?', module, re.MULTILINE | re.DOTALL)
    return found[0] if found else module


def by_function(modules: Iterable[str], function: re.Pattern[str]) -> dict[str, str]:
    """Each kernel's text, by its name. A module with one kernel is given whole, with its helpers."""
    texts: dict[str, str] = {}
    for module in modules:
        found = {match[1]: match[0] for match in function.finditer(module)}
        texts |= dict.fromkeys(found, module) if len(found) == 1 else found
    return texts
