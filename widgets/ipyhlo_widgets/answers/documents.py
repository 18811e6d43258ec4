"""The texts, diffs and graphs that the browser asks for."""

from __future__ import annotations

from ipyhlo.compilation import Compilation
from ipyhlo.ir import loops
from ipyhlo.ir.diff.alignment import Alignment
from ipyhlo.ir.graph import drawing, layout, modules
from ipyhlo.ir.model import Listing
from ipyhlo.ir.source_files import ShortPaths
from ipyhlo.options.limits import Limits
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.worker import client
from ipyhlo_widgets import protocol
from ipyhlo_widgets.glossaries import glossary
from ipyhlo_widgets.session import Session
from ipyhlo_widgets.sources import Sources

_LAYOUT_SECONDS = 60
_LONGEST_LINE = 4_000
_ALONE = [(distance,) for distance in range(256)]  # shared, since a tuple for each op keeps the collector busy


def document(session: Session, question: protocol.GetDoc) -> protocol.Doc:
    listing = session.snapshot(question.name).listing
    ops = listing.ops
    operands: list[tuple[int, ...]] = [()] * len(listing.lines)
    origins = operands.copy()
    kinds = [-1] * len(listing.lines)
    sources, line_of = Sources(session.calling_lines), [op.line for op in ops]
    own = {id(source): source for source in listing.own_sources if source}
    numbers = {key: (number,) for key, number in zip(own, sources.numbered(list(own.values())))}
    names = {name: at for at, name in enumerate(filter(None, dict.fromkeys([op.name for op in ops])))}
    for at, (op, source) in enumerate(zip(ops, listing.own_sources)):
        if op.name:
            line, kinds[op.line] = op.line, names[op.name]
            if len(reads := op.operands) == 1 and 0 < (distance := line - line_of[reads[0][0]]) < len(_ALONE):
                operands[line] = _ALONE[distance]
            elif reads:
                operands[line] = tuple([line - line_of[read] for read, _ in reads])
            if source:
                origins[line] = numbers[id(source)]
        if op.callees:
            operands[op.line] += tuple([op.line - line_of[callee] for callee in op.callees])
            origins[op.line] = tuple(sources.numbered(listing.sources(at)))
    looping = loops.of(listing)
    return protocol.Doc(
        question.name,
        listing.language,
        [_clipped(line) if len(line) > _LONGEST_LINE else line for line in _with_short_paths(listing)],
        listing.tables,
        operands,
        origins,
        kinds,
        sources.for_the_browser(),
        [protocol.OpHelp(name, glossary.of_op(name, listing.language)) for name in names],
        sources.files(),
        looping.depths,
        looping.start,
    )


def _with_short_paths(listing: Listing) -> list[str]:
    paths = ShortPaths()
    if listing.language == "jaxpr":
        return list(map(paths.in_jaxpr, listing.lines))
    return [paths.in_ir(line) if '"/' in line else line for line in listing.lines]


def _clipped(line: str) -> str:
    """In ASCII, since one wider character makes the browser decode the whole answer five times as slowly."""
    half = _LONGEST_LINE // 2
    return f"{line[:half]} ... {len(line) - 2 * half:,} characters ... {line[-half:]}"


def difference(session: Session, question: protocol.GetDiff) -> protocol.Diff:
    return diff_of(session.alignment(question.before, question.after), question)


def diff_of(found: Alignment, question: protocol.GetDiff) -> protocol.Diff:
    if found.before.language != found.after.language:
        return _side_by_side(found, question)
    return protocol.Diff(
        question.before,
        question.after,
        protocol.Counts(*found.counts),
        [(found.before.ops[a].line, found.after.ops[b].line) for a, b in found.moved.items()],
        "".join(found.rows.kinds),
        found.rows.before,
        found.rows.after,
        found.changed_tokens(),
    )


def _side_by_side(found: Alignment, question: protocol.GetDiff) -> protocol.Diff:
    """The lines that the two open at are level."""
    sides = [(loops.of(listing).start, len(listing.lines)) for listing in (found.before, found.after)]
    rows = range(-max(start for start, _ in sides), max(length - start for start, length in sides))
    left, right = ([start + row if 0 <= start + row < length else -1 for row in rows] for start, length in sides)
    return protocol.Diff(
        question.before, question.after, protocol.Counts(*found.counts), [], "|" * len(rows), left, right, {}
    )


def graph_for(session: Session, question: protocol.GetGraph) -> drawing.Graph:
    if question.opened == "modules":
        return modules.build(session.snapshot(question.after).listing, _original(session.base), question.flipped)
    found = session.alignment(question.before, question.after)
    return drawing.build(found, question.focus, question.opened, question.flipped)


def _original(compilation: Compilation) -> Listing | None:
    """The program before any pass. It is unknown for final HLO, and where the explorer switches among programs."""
    if len(compilation.program.modules) > 1:
        return None
    first = compilation.stage(STABLEHLO if STABLEHLO in compilation.stages else HLO).initial
    return first.listing if first else None


def laid_out(session: Session, built: drawing.Graph) -> protocol.Drawing:
    limits = Limits(session.base.options.isolate, _LAYOUT_SECONDS)
    return protocol.Drawing(client.MLIR.call(limits, layout.svg, built.dot), built.note, built.interest)
