"""Source excerpts for stored files. They are embedded, since the reader's machine may have other code at a path."""

from __future__ import annotations

import hashlib
import io
import linecache
from collections.abc import Iterator, Mapping

import msgspec

from ipyhlo.ir import mlir, source_excerpts
from ipyhlo.ir.model import Source, edition_key, source_at
from ipyhlo.stored import archive, schema, steps
from ipyhlo.stored.shortening import Shortener


def contents(
    run: schema.Run | None = None, capture: schema.Capture | None = None, edition: str = ""
) -> schema.Contents:
    """What a file holds for a run or a capture: its records, with short paths, and the source lines that they need."""
    compiles = capture.compiles if capture else []
    runs = list(filter(None, [run, *(each.run for each in compiles)]))
    calls = [source for each in compiles if (source := source_at(each.stack))]
    calling_lines = {frame.whole_line for source in calls for frame in source.stack}
    for program in (each.program for each in runs):
        calling_lines.update(archive.decoded(program.details, schema.Details, program.name).calling_lines)
    sources = {source.stack: source for source in (*calls, *(source for each in runs for source in _sources_of(each)))}
    excerpts = source_excerpts.of((source.in_edition(edition) for source in sources.values()), calling_lines)
    short = Shortener()
    texts = {short.paths.of(file): excerpt.text for file, excerpt in excerpts.items() if excerpt.lines}
    return schema.Contents(texts, short.run(run) if run else None, short.capture(capture) if capture else None)


def _sources_of(run: schema.Run) -> Iterator[Source]:
    if run.program.module:
        yield from mlir.sources_named(run.program.module.abridged)
    for stage in run.stages.values():
        result = steps.restored(stage)
        first = result.initial or result.final
        if first and (first.language == "jaxpr" or not run.program.module):
            yield from {id(source): source for source in first.listing.own_sources if source}.values()


def installed(sources: Mapping[str, str]) -> str:
    """The edition under which a Source finds these lines. Like IPython's cells, they stay while the process does."""
    edition = hashlib.sha256(msgspec.json.encode(sources)).hexdigest()[:12]
    for file, text in sources.items():
        key = edition_key(file, edition)
        linecache.cache[key] = (len(text), None, io.StringIO(text).readlines(), key)
    return edition
