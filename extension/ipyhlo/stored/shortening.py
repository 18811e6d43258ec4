"""Path redaction for stored files. Wherever a record names a file, the path is cut down to its package and name."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from ipyhlo.ir.model import Source
from ipyhlo.ir.source_files import ShortPaths
from ipyhlo.steps.blob import Blob
from ipyhlo.stored import archive, schema


class Shortener:
    def __init__(self) -> None:
        self.paths = ShortPaths()
        self._rewritten = functools.cache(Blob.rewritten)  # most steps share their texts
        self._snapshot = functools.cache(self._new_snapshot)

    def capture(self, capture: schema.Capture) -> schema.Capture:
        functions: dict[str, str] = {}  # a key holds paths, and only has to tell one function from another
        compiles = [
            replace(
                each,
                function=functions.setdefault(each.function, str(len(functions))),
                stack=self._lines(each.stack),
                run=self.run(each.run) if each.run else None,
                failure=self.paths.in_prose(each.failure),
                why_no_run=self.paths.in_prose(each.why_no_run),
            )
            for each in capture.compiles
        ]
        return replace(capture, compiles=compiles)

    def run(self, run: schema.Run) -> schema.Run:
        program = replace(
            run.program,
            details=self._details(run.program),
            module=self._text(run.program.module, self.paths.in_ir),
            xla_flags=self.paths.in_prose(run.program.xla_flags),
        )
        stages = {name: self._stage(stage) for name, stage in run.stages.items()}
        return replace(run, program=program, stages=stages, options=self._in_flags(run.options.items()))

    def _details(self, program: schema.Program) -> Blob:
        details = archive.decoded(program.details, schema.Details, program.name)
        details.constants = [replace(each, read_at=self._lines(each.read_at)) for each in details.constants]
        details.calling_lines = list(self._lines(details.calling_lines))
        details.notes = list(map(self.paths.in_prose, details.notes))
        if options := details.settings.get("compiler_options"):
            details.settings["compiler_options"] = list(self._in_flags(options).items())
        if details.call:
            details.call.options = self._in_flags(details.call.options.items())
        return Blob.joined(msgspec.json.encode(details))

    def _in_flags(self, flags: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """A flag that names a file is left out when the run is opened, so its path is of no use."""
        return {
            name: self.paths.in_prose(value) if name.startswith(("xla_", "compiler_")) and type(value) is str else value
            for name, value in flags
        }

    def _stage(self, stage: schema.Stage) -> schema.Stage:
        steps = [
            replace(each, before=self._snapshot(each.before), after=self._snapshot(each.after)) for each in stage.steps
        ]
        failure = stage.failure
        return replace(
            stage,
            steps=steps,
            initial=self._snapshot(stage.initial) if stage.initial else None,
            final=self._snapshot(stage.final) if stage.final else None,
            failure=replace(failure, message=self.paths.in_prose(failure.message)) if failure else None,
            warnings=tuple((self.paths.in_prose(warning), step) for warning, step in stage.warnings),
            buffers=self._text(stage.buffers, self.paths.in_prose),
        )

    def _new_snapshot(self, old: schema.Snapshot) -> schema.Snapshot:
        rewrite = self.paths.in_jaxpr if old.language == "jaxpr" else self.paths.in_ir
        text, located = self._rewritten(old.text, rewrite), self._text(old.located, rewrite)
        return schema.Snapshot(old.language, text, located, self._text(old.stacks, self._in_stacks))

    def _in_stacks(self, text: str) -> str:
        sources, numbers = msgspec.json.decode(text, type=tuple[list[Source | None], list[int]])
        return msgspec.json.encode(([each and self._source(each) for each in sources], numbers)).decode()

    def _source(self, old: Source) -> Source:
        return dataclasses.replace(old, file=self.paths.of(old.file), callers=tuple(map(self._source, old.callers)))

    def _text(self, text: Blob | None, rewrite: Callable[[str], str]) -> Blob | None:
        return self._rewritten(text, rewrite) if text else None

    def _lines(self, lines: Iterable[schema.Line]) -> tuple[schema.Line, ...]:
        return tuple((self.paths.of(file), line) for file, line in lines)
