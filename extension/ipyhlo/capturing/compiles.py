"""Compiles and Compile, the public API of a capture."""

from __future__ import annotations

import os
import sys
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
from ipyhlo.capturing.sampling import Sampler
from ipyhlo.errors import CompileError, OptionError, briefly_interrupted, did_you_mean
from ipyhlo.escaping import printable
from ipyhlo.ir.model import Source, source_at
from ipyhlo.steps.result import Failure
from ipyhlo.stored import archive, schema, sources

if TYPE_CHECKING:
    from ipyhlo.capturing.recording import Recording
    from ipyhlo.programs.values import Value

_opening = threading.RLock()


class Compile:
    """One time that JAX asked XLA for an executable, or one program of a trace."""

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
    def calls(self) -> int:
        """How many whole calls of it a trace or a profile saw, on one device. 0 if there is neither."""
        return self._record.timing.calls if self._record.timing else 0

    @property
    def device_seconds(self) -> float:
        """How long one device ran its ops, in all those calls."""
        return self._record.timing.device_seconds if self._record.timing else 0.0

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
        if self.calls:
            took = f"{units.counted(self.calls, 'call')} in {units.duration(self.device_seconds)}"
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

    Index it by number, or by a function's name for that function's latest compile. Of a trace, or with a profile, it
    has the programs in the order of their time on the device, and a name gives the heaviest.
    """

    def __init__(self, ledger: Ledger | None = None, edition: str = "", recording: Recording | None = None) -> None:
        self._ledger, self._edition, self._recording = ledger or Ledger(), edition, recording
        self._faces: dict[int, Compile] = {}
        self._depth = 0
        self._sampler: Sampler | None = None
        self._joined: schema.Capture | None = None
        self._trace_files: list[Path] = []

    def __enter__(self) -> Self:
        if self._edition:
            raise CompileError("This capture was read from a file. Start another with ipyhlo.capture().")
        if not self._depth:
            if self._recording:
                self._sampler, self._joined, self._faces = Sampler(self._recording.add), None, {}
                if "jax" in sys.modules:
                    self._sampler.start(waits=True)
                listening.add(self._sampler)
            listening.add(self._ledger)
        self._depth += 1
        return self

    def __exit__(self, error: type[BaseException] | None = None, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            listening.remove(self._ledger)
            if sampler := self._sampler:
                listening.remove(sampler)
                self._sampler, self._faces = None, {}
                sampler.stop(waits=error is not KeyboardInterrupt)

    @property
    def _capture(self) -> schema.Capture:
        """A profile is read when it is first needed, once the capture has ended."""
        if not self._recording or self._depth:
            return self._ledger.capture
        if not self._joined:
            with _opening, display.progress():
                self._joined = self._joined or self._recording.joined(self._ledger.capture)
        return self._joined

    @property
    def idle_seconds(self) -> float | None:
        """Of a trace, how long a device is idle between programs. None for a capture with no profile."""
        return self._capture.trace.idle_seconds if self._capture.trace else None

    @property
    def seconds(self) -> float | None:
        """Of a trace, the time from a device's first program to its last."""
        return self._capture.trace.seconds if self._capture.trace else None

    def __len__(self) -> int:
        return len(self._capture.compiles)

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
        return self._faces.setdefault(at, Compile(at, self._capture.compiles[at], self._edition))

    def _number_of(self, name: str) -> int:
        records = self._capture.compiles
        named = [at for at, record in enumerate(records) if name in (record.name, f"jit_{record.name}")]
        if not named:
            raise KeyError(f"This capture has no compile of {name!r}.{did_you_mean(name, {r.name for r in records})}")
        if self._capture.trace:
            return named[0]
        return max(named, key=lambda at: (not records[at].is_eager, at))

    @property
    @printable
    def summary(self) -> str:
        """What the compiles took, and which function lost most to recompiling. Of a trace, what sets the pace."""
        listed = listing_of(self)
        return " ".join([listed.summary, *listed.notes])

    @briefly_interrupted
    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the list as HTML. The suffix .ipyhlo stores every record instead, for code_ir to open.

        The suffix .json.gz writes a trace's events for Perfetto. If the trace has several files, it takes the largest.
        """
        file = files.destination(path, files.STORED, files.WHOLE_TRACE, files.HTML)
        if files.WHOLE_TRACE.is_named_by(file):
            return self._export(file)
        if not files.STORED.is_named_by(file):
            page = f'<!doctype html>\n<meta charset="utf-8">\n{listing_of(self).as_html()}\n'
            return files.write(file, page.encode())
        with display.progress():
            capture = msgspec.structs.replace(self._capture, compiles=list(map(_with_its_steps, self[:])))
            archive.write(sources.contents(capture=capture, edition=self._edition), file)
        return file

    @property
    def _files(self) -> list[Path]:
        return [each.path for each in self._recording.files] if self._recording else self._trace_files

    def _export(self, file: Path) -> Path:
        from ipyhlo.capturing import traced

        if not self._files:
            raise CompileError(
                "There is no whole trace to write: a stored file keeps only one call of each program, which "
                "run.profile().save(path) writes. Open the .xplane.pb itself, or capture with profile=True."
            )
        with display.progress():
            return traced.export(max(self._files, key=lambda each: each.stat().st_size), file)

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
    capture, edition = compiles._capture, compiles._edition  # noqa: SLF001
    if not capture.trace:
        return listing.of(capture, edition)

    from ipyhlo.capturing import listing_by_time

    return listing_by_time.of(capture, capture.trace, edition, bool(compiles._files))  # noqa: SLF001


def trace_of(compiles: Compiles) -> schema.Trace | None:
    return compiles._capture.trace  # noqa: SLF001


def of_a_trace(source: Path | bytes) -> Compiles | None:
    """None if the source is no trace. Its lines are those of the files here that still fit."""
    from ipyhlo.capturing import traced
    from ipyhlo.ir import source_matching

    if not (chosen := traced.find(source)):
        return None
    with display.progress():
        found = traced.read(chosen[0])
    assert found.capture.trace
    found.capture.trace.notes += chosen[1]
    compiles = Compiles(Ledger(found.capture), sources.installed(source_matching.texts(found.sources)))
    compiles._trace_files = [each.path for each in chosen[0]]  # noqa: SLF001
    return compiles


def picked(compiles: Compiles, wanted: str, options: dict[str, Any]) -> ipyhlo.Run:
    """The run that the option `module` picks: by number, or by name, which may match several compiles."""
    from ipyhlo.run import compilation_of

    try:
        chosen = compiles[int(wanted) if wanted.isdecimal() else wanted]
    except LookupError as error:
        raise OptionError(error.args[0]) from None
    if wanted.isdecimal() or trace_of(compiles) or len(alike := namesakes(compiles, chosen)) < 2:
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
    if run is None or record.timing:
        return msgspec.structs.replace(record)

    from ipyhlo import storing
    from ipyhlo.run import compilation_of
    from ipyhlo.stages.hlo import HLO

    compilation = compilation_of(run)
    return msgspec.structs.replace(record, run=storing.record(compilation) if compilation.holds(HLO) else record.run)


def capture(profile: bool = False) -> Compiles:
    """Record every compile, from any thread, while the code runs as usual. With `profile`, also time what runs.

    For example:

        with ipyhlo.capture() as compiles:
            main()
        compiles[-1].reason  # why it compiled again
        compiles[-1].run  # its passes, memory and findings

        with ipyhlo.capture(profile=True) as programs:
            main()
        programs[0].run.profile()  # where the heaviest program's time goes
    """
    if not profile:
        return Compiles()

    from ipyhlo.capturing.recording import Recording

    return Compiles(recording=Recording())
