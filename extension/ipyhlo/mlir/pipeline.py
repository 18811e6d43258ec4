"""MLIR passes, and the pipeline strings that list them."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from ipyhlo.errors import OptionError

PATTERN_PASS = "enzyme-hlo-patterns"
_TRANSFORM = ("enzyme-hlo-generate-td", "transform-interpreter", "enzyme-hlo-remove-transform")
_CLOSER = {"(": ")", "{": "}"}


@dataclass(frozen=True)
class Pass:
    name: str
    settings: str = ""  # what stands between its braces
    nesting: tuple[str, ...] = ()  # the ops that it runs on, such as ("func.func",)
    engine: str = "jaxlib"  # jaxlib, enzyme, patterns (Enzyme's), halos (ours) or python
    patterns: tuple[str, ...] = ()  # each with its benefit and parameters: "pad_simplify<16>(1024)"
    guarded: frozenset[str] = frozenset()  # its patterns, or itself, that see only the ops which they are right on
    spares_masks: bool = False  # whether its patterns are kept from products with a Boolean mask
    pickled: bytes = b""  # a Python pass's function
    group: str = ""  # the named pipeline that it was expanded from

    @property
    def pattern_names(self) -> list[str]:
        return list(dict.fromkeys(map(pattern_name, self.patterns)))

    def without(self, names: Container[str]) -> Pass:
        """This pass without the patterns of these names."""
        kept = tuple(pattern for pattern in self.patterns if pattern_name(pattern) not in names)
        return dataclasses.replace(self, patterns=kept)

    @property
    def unrolled_trips(self) -> float:
        """The most trips of a loop that it unrolls."""
        if self.name == "enzyme-hlo-unroll":
            limit = re.search(r"max-num-iterations=(\d+)", self.settings)
            return int(limit[1]) if limit else math.inf
        limits = (re.match(r"enzyme_hlo_unroll(?:<\d+>)?\((-?\d+)", pattern) for pattern in self.patterns)
        return max((math.inf if limit[1] == "-1" else int(limit[1]) for limit in limits if limit), default=0)

    def __str__(self) -> str:
        text = f"{self.name}{{{self.settings}}}" if self.settings else self.name
        for op in reversed(self.nesting):
            text = f"{op}({text})"
        return text


def pattern_name(pattern: str) -> str:
    return re.split(r"[<(]", pattern, maxsplit=1)[0].strip()


def parse(text: str) -> list[Pass]:
    """The passes of a pipeline string, in order. Enzyme's three passes that apply patterns become one."""
    passes: list[Pass] = []
    for found in _flatten(text, ()):
        if found.name == _TRANSFORM[0]:
            passes.append(Pass(PATTERN_PASS, found.settings))
        elif not (found.name in _TRANSFORM[1:] and passes and passes[-1].name == PATTERN_PASS):
            passes.append(found)
    return passes


def _flatten(text: str, nesting: tuple[str, ...]) -> Iterator[Pass]:
    if len(nesting) > 8:
        raise OptionError("The pipeline nests passes more than 8 deep. Write func.func(PASS) once.")
    for item in _split(text):
        if nested := re.fullmatch(r"([\w.]+)\s*\((.*)\)", item, re.DOTALL):
            is_outermost = not nesting and nested[1] in ("builtin.module", "any")
            yield from _flatten(nested[2], nesting if is_outermost else (*nesting, nested[1]))
        elif plain := re.fullmatch(r":?([\w.-]+)\s*(?:\{(.*)\})?", item, re.DOTALL):
            yield Pass(plain[1].lower(), " ".join((plain[2] or "").split()), nesting)
        else:
            raise OptionError(
                f"Cannot read {item[:80]!r} in the pipeline. Separate passes with commas, as in "
                '"inline,canonicalize{top-down=true},func.func(cse)".'
            )


def _split(text: str) -> Iterator[str]:
    """Split at the commas that are outside brackets and quotes."""
    opened: list[str] = []
    start = 0
    for mark in re.finditer(r"\"[^\"]*\"|'[^']*'|[(){},]", text):
        if mark[0] in _CLOSER:
            opened.append(mark[0])
        elif mark[0] in ")}":
            if not opened or _CLOSER[opened.pop()] != mark[0]:
                raise OptionError(f"The pipeline has an unmatched {mark[0]!r} after {text[: mark.start()][-40:]!r}.")
        elif mark[0] == "," and not opened:
            if item := text[start : mark.start()].strip():
                yield item
            start = mark.end()
    if opened:
        raise OptionError(f"The pipeline never closes a {opened[-1]!r}. Add {_CLOSER[opened[-1]]!r}.")
    if item := text[start:].strip():
        yield item
