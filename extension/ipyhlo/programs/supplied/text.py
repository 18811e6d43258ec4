"""A text of IR, which may hold several programs. The options choose one."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence

from ipyhlo.errors import CompileError, OptionError, did_you_mean
from ipyhlo.options.table import TABLE, Options, effect_of
from ipyhlo.programs import limits
from ipyhlo.programs.capabilities import Has
from ipyhlo.programs.program import Program
from ipyhlo.programs.supplied import module, own_lines, wrappings
from ipyhlo.programs.supplied.hlo_text import HloText, asking_for_a_compile
from ipyhlo.programs.supplied.module import SuppliedProgram
from ipyhlo.programs.supplied.pieces import Found, Piece
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.cache import Cache

_DEFINITION = re.compile(r"^[ \t]*+(?:ROOT )?%?[\w.$:-]++(?:, %\S+)* = ", re.MULTILINE)
_MOST_LISTED = 8
_OF_READING = [name for name in TABLE if effect_of(name) == "none"]


def check_size(text: str, options: Options) -> None:
    limits.check_ops(sum(1 for _ in _DEFINITION.finditer(text)), options)


class Text:
    def __init__(self, name: str, text: str) -> None:
        text, self._notes = wrappings.removed(text)
        found = Found(text)
        self.pieces, self._name = found.pieces, name
        self._text = Blob.of("\n".join(found.lines))
        self._file = own_lines.file_of(name, self._text)
        self._labels = tuple(f"{at}:{piece.name}" for at, piece in enumerate(self.pieces))
        if found.prose:
            self._notes.append(f"{_lines(found.prose)} left out, as not being IR.")
        self._programs: Cache[object, Program] = Cache(limit=8)
        self._hlo: Cache[int, HloText] = Cache(limit=8)

    def program(self, options: Options) -> Program:
        at = self._number(options.module) if options.module else 0
        plain = dataclasses.replace(Options(), **{name: getattr(options, name) for name in _OF_READING})
        program = self._programs.fetch((at, options.shapes), lambda: self._chosen(at, plain))
        if Has.MODULE not in program.has and asking_for_a_compile(options):
            return self._programs.fetch(at, lambda: self._chosen(at, options))
        return program

    def _number(self, wanted: str) -> int:
        if wanted in self._labels:
            return self._labels.index(wanted)
        if wanted.isdecimal() and int(wanted) < len(self.pieces):
            return int(wanted)
        spelt = wanted.lstrip("@%")
        alike = [at for at, piece in enumerate(self.pieces) if piece.name == spelt]
        alike = alike or [at for at, piece in enumerate(self.pieces) if _loosely(piece.name) == _loosely(spelt)]
        if len(alike) > 1:
            raise OptionError(f"{len(alike)} modules are called {spelt}. Pick one by its number: {_listed(alike)}.")
        if alike:
            return alike[0]
        hint = "" if wanted.isdecimal() else did_you_mean(spelt, (piece.name for piece in self.pieces))
        raise OptionError(f"There is no module {wanted!r} in {self._name}.{hint} It has {_listed(self._labels)}.")

    def _chosen(self, at: int, options: Options) -> Program:
        piece, has_others = self.pieces[at], len(self.pieces) > 1
        try:
            program = self._read(at, piece, options)
        except CompileError as error:
            if has_others:
                raise CompileError(f"{error}\nThat is module {self._labels[at]}. {self._others(at)}") from None
            raise
        program.chooser, program.module = self.program, self._labels[at]
        if has_others:
            program.modules = self._labels
            program.name = piece.name if self._name == module.PASTED else f"{self._name}: {piece.name}"
        program.notes[:0] = [*self._notes, *self._of_the_choice(at, options)]
        return program

    def _read(self, at: int, piece: Piece, options: Options) -> Program:
        lines = self._text.text.split("\n")
        text = piece.text(lines, alone=bool(piece.function))
        check_size(text, options)
        if piece.is_hlo:
            if options.shapes:
                raise OptionError("The sizes in HLO are all known. Leave shapes= out.")
            return self._hlo.fetch(at, lambda: HloText(self._name, text, options, self._file)).program(options)
        try:
            found = module.read(self._name, Blob.of(text), options, piece.function)
        except CompileError:
            if piece.function or not piece.others:
                raise
            found = module.read(self._name, Blob.of(piece.text(lines)), options)  # the fault may be in another function
        found = dataclasses.replace(found, module=own_lines.in_mlir(found.module, self._file))
        return SuppliedProgram(self._name, found, options)

    def _of_the_choice(self, at: int, options: Options) -> Iterator[str]:
        piece = self.pieces[at]
        if len(self.pieces) > 1 and not options.module:
            yield f"This is the first of {len(self.pieces):,} modules or functions, {piece.name}. {self._others(at)}"
        if piece.is_bare:
            yield "These instructions are in no computation, so they are taken for an entry."
        if piece.lacks_entry:
            yield "No computation is marked ENTRY, so the last is taken for it, as XLA does."

    def _others(self, at: int) -> str:
        return f"module= picks another: {_listed([*self._labels[:at], *self._labels[at + 1 :]])}."


def _loosely(name: str) -> str:
    return name.lower().removeprefix("jit_")


def _listed(names: Sequence[object]) -> str:
    more = f", and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(map(str, names[:_MOST_LISTED])) + more


def _lines(spans: list[tuple[int, int]]) -> str:
    runs: list[list[int]] = []
    for start, end in spans:
        if runs and start <= runs[-1][1] + 2:
            runs[-1][1] = end
        else:
            runs.append([start + 1, end])
    if len(spans) == 1:
        return f"Line {runs[0][0]} was"
    return f"Lines {_listed([str(first) if first == last else f'{first} to {last}' for first, last in runs])} were"
