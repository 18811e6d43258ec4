"""Compiles and Compile, the public API of a capture."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import msgspec

import ipyhlo
from ipyhlo import display, files
from ipyhlo.analysis import units
from ipyhlo.capturing import listening, listing
from ipyhlo.capturing.ledger import Ledger
from ipyhlo.errors import CompileError, OptionError, briefly_interrupted, did_you_mean
from ipyhlo.escaping import printable
from ipyhlo.ir.model import Source, source_at
from ipyhlo.steps.result import Failure
from ipyhlo.stored import archive, schema, sources

if TYPE_CHECKING:
    from ipyhlo.programs.values import Value

_opening = threading.RLock()


class Compile:
    """One time that JAX asked XLA for an executable."""

    def __init__(self, number: int, record: schema.Compile, edition: str) -> None:
        self._number, self._record, self._edition = number, record, edition
        self._run: ipyhlo.Run | None = None

    @property
    def number(self) -> int:
        """Its place in the capture."""
        return self._number

    @property
    def name(self) -> str:
        """The function's name. Under an outer grad, a jitted f compiles as "jvp(f)" and "transpose(jvp(f))"."""
        return self._record.name

    @property
    def source(self) -> Source | None:
        """The line that called it."""
        return source_at(self._record.stack, self._edition)

    @property
    def seconds(self) -> float:
        """What XLA took, or reading the persistent cache."""
        return self._record.seconds

    @property
    def trace_seconds(self) -> float:
        """What tracing and lowering took before that."""
        return self._record.trace_seconds

    @property
    @printable
    def reason(self) -> str:
        """What changed since the nearest earlier compile of the function, and the usual cure. "" for its first."""
        return " ".join([self._record.changes, *self._record.cures])

    @property
    def since(self) -> int | None:
        """The number of that earlier compile."""
        return self._record.since

    @property
    def is_eager(self) -> bool:
        """Whether it is one op of code outside any jit."""
        return self._record.is_eager

    @property
    def is_cache_hit(self) -> bool:
        """Whether JAX's persistent cache had the executable."""
        return self._record.is_cache_hit

    @property
    def failure(self) -> Failure | None:
        """What the compile raised. To learn which pass it was, ask `run.failure`."""
        return Failure("The compile", self._record.failure) if self._record.failure else None

    @property
    def has_run(self) -> bool:
        """False once its module has been let go, to keep the capture within its limit."""
        return self._record.run is not None or self._run is not None

    @property
    @briefly_interrupted
    def run(self) -> ipyhlo.Run:
        """That very module, with its compile options. It is compiled again only once something is asked of it."""
        with _opening:
            if self._run is None:
                self._run = opened(self, {})
            return self._run

    @printable
    def __repr__(self) -> str:
        record = self._record
        where = f", called at {self.source}" if self.source else ""
        took = units.duration(record.seconds + record.trace_seconds)
        heading = f"[{self.number}] {self.name}, {took}{where}"
        return "\n".join(filter(None, [heading, listing.state(record), self.reason]))


def opened(compile_: Compile, options: dict[str, Any]) -> ipyhlo.Run:
    from ipyhlo import storing
    from ipyhlo.run import Run

    record, edition = compile_._record, compile_._edition  # noqa: SLF001
    if record.run is None:
        raise CompileError(f"There is no run of {record.name}. {record.why_no_run}")
    return Run(storing.opened(record.run, record.name, edition, options))


class Compiles(Sequence[Compile]):
    """The compiles of one capture, in the order in which they ended. As a context manager, it records them.

    Index it by number, or by a function's name for that function's latest compile.
    """

    def __init__(self, ledger: Ledger | None = None, edition: str = "") -> None:
        self._ledger, self._edition = ledger or Ledger(), edition
        self._faces: dict[int, Compile] = {}
        self._depth = 0

    def __enter__(self) -> Self:
        if self._edition:
            raise CompileError("This capture was read from a file. Start another with ipyhlo.capture().")
        if not self._depth:
            listening.add(self._ledger)
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            listening.remove(self._ledger)

    def __len__(self) -> int:
        return len(self._ledger.capture.compiles)

    @overload
    def __getitem__(self, key: int | str) -> Compile: ...

    @overload
    def __getitem__(self, key: slice) -> list[Compile]: ...

    def __getitem__(self, key: int | str | slice) -> Compile | list[Compile]:
        """A name gives the latest compile of that function."""
        if isinstance(key, slice):
            return [self[at] for at in range(len(self))[key]]
        if isinstance(key, str):
            return self[self._number_of(key)]
        if not -len(self) <= key < len(self):
            raise IndexError(f"There is no compile {key}: this capture has {len(self):,}, counted from 0.")
        at = key % len(self)
        return self._faces.setdefault(at, Compile(at, self._ledger.capture.compiles[at], self._edition))

    def _number_of(self, name: str) -> int:
        records = self._ledger.capture.compiles
        named = [at for at, record in enumerate(records) if record.name == name]
        if not named:
            raise KeyError(f"This capture has no compile of {name!r}.{did_you_mean(name, {r.name for r in records})}")
        return max(named, key=lambda at: (not records[at].is_eager, at))

    @property
    @printable
    def summary(self) -> str:
        """How many compiles there were, what they took, and which function lost most time to recompiling."""
        return listing_of(self).summary

    @briefly_interrupted
    def save(self, path: str | os.PathLike[str]) -> Path:
        """As .ipyhlo, every record with its module, for code_ir to open. Any other suffix gives the list as HTML."""
        file = files.destination(path, files.STORED, files.HTML)
        if not files.STORED.is_named_by(file):
            page = f'<!doctype html>\n<meta charset="utf-8">\n{listing_of(self).as_html()}\n'
            return files.write(file, page.encode())
        with display.progress():
            capture = msgspec.structs.replace(self._ledger.capture, compiles=list(map(_with_its_steps, self[:])))
            archive.write(sources.contents(capture=capture, edition=self._edition), file)
        return file

    @property
    def widget(self) -> Any:
        """The list as an ipywidgets widget."""
        widget = display.kept_widget(self, lambda: display.front_end().list_widget(self))
        widget.refresh()
        return widget

    @printable
    def __repr__(self) -> str:
        return listing_of(self).as_text()

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return display.front_end().list_bundle(self)

    def _ipython_display_(self) -> None:
        display.front_end().show_list(self)


def listing_of(compiles: Compiles) -> listing.Listing:
    """For the command and the widgets."""
    return listing.of(compiles._ledger.capture, compiles._edition)  # noqa: SLF001


def picked(compiles: Compiles, wanted: str, options: dict[str, Any]) -> ipyhlo.Run:
    """The run that the option `module` picks: by number, or by name, which may match several compiles."""
    from ipyhlo.run import compilation_of

    try:
        chosen = compiles[int(wanted) if wanted.isdecimal() else wanted]
    except LookupError as error:
        raise OptionError(error.args[0]) from None
    if wanted.isdecimal() or len(alike := namesakes(compiles, chosen)) < 2:
        return opened(chosen, options)
    run = opened(alike[0], options)
    program = compilation_of(run).program
    program.notes.insert(0, _which_of(alike))
    program.says_its_notes = True
    return run


def namesakes(compiles: Compiles, one: Compile) -> list[Compile]:
    """Those of its name that can be opened, the largest first, since a short last batch is not the step that counts."""
    alike = [each for each in compiles if (each.name, each.is_eager) == (one.name, one.is_eager) and each.has_run]
    return sorted(alike, key=lambda each: (sum(value.bytes for value in _values(each)), each.number), reverse=True)


def _values(compile_: Compile) -> list[Value]:
    from ipyhlo.programs.kept import KeptProgram

    run = compile_._record.run  # noqa: SLF001
    program = KeptProgram(run) if run else None
    return [*program.parameters, *program.outputs] if program else []


def _which_of(alike: list[Compile]) -> str:
    ours, theirs = map(_values, alike[:2])
    is_larger = sum(value.bytes for value in ours) > sum(value.bytes for value in theirs)
    unlike = [str(a) for a, b in zip(ours, theirs) if a.type != b.type and not a.name.startswith("result")]
    others = units.listed(sorted(each.number for each in alike[1:]), most=8)
    return (
        f"{alike[0].name} has {len(alike):,} compiles. This is [{alike[0].number}], "
        f"{'the largest' if is_larger else 'the latest of the largest'}"
        f"{f', with {units.listed(unlike, most=3)}' if unlike else ''}. module=NUMBER picks another: {others}."
    )


def _with_its_steps(compile_: Compile) -> schema.Compile:
    """The record, with XLA's steps if they have been computed. Saving compiles nothing."""
    record, run = compile_._record, compile_._run  # noqa: SLF001
    if run is None:
        return msgspec.structs.replace(record)

    from ipyhlo import storing
    from ipyhlo.run import compilation_of
    from ipyhlo.stages.hlo import HLO

    compilation = compilation_of(run)
    return msgspec.structs.replace(record, run=storing.record(compilation) if compilation.holds(HLO) else record.run)


def capture() -> Compiles:
    """Record every compile, from any thread, while the code runs as usual.

    For example:

        with ipyhlo.capture() as compiles:
            main()
        compiles[-1].reason  # why it compiled again
        compiles[-1].run  # its passes, memory and findings
    """
    return Compiles()
