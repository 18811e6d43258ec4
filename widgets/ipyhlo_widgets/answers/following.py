"""Which lines of Python each step touched, so that the reader can follow one through the compiler."""

from __future__ import annotations

from collections.abc import Sequence

from ipyhlo import activity
from ipyhlo.compilation import Compilation
from ipyhlo.ir.model import Source
from ipyhlo.stages import table
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.node import Node
from ipyhlo_widgets import places, protocol
from ipyhlo_widgets.session import Session
from ipyhlo_widgets.sources import Sources


def touched(session: Session, question: protocol.GetTouched) -> protocol.Touched:
    compilation, stage = session.compilation(question.options), table.named(question.stage)
    result = compilation.stage(stage, or_draft=True)
    nodes = result.nodes if question.inside is None else places.inside(result, question.inside)
    sources, rows = Sources(session.calling_lines), {}
    of_kernels = sources_of_kernels(compilation, nodes)
    for at, node in enumerate(nodes, 1):
        activity.report(f"Following the line: step {at} of {len(nodes)}")
        if node.instruction:
            found = of_kernels[node.instruction]
        elif stage.has_passes and node.changed:
            before, after = (session.name(side.shown(compilation.options.debug)) for side in (node.before, node.after))
            found = session.touched(before, after)
        else:
            continue
        rows[places.key(node.id)] = sorted(set(sources.numbered(found)))
    return protocol.Touched(sources.for_the_browser(), rows)


def sources_of_kernels(compilation: Compilation, nodes: Sequence[Node]) -> dict[str, list[Source]]:
    """By instruction. Machine code has no locations, so a kernel has those of its fusion."""
    wanted = {node.instruction for node in nodes if node.instruction}
    if not wanted:
        return {}
    final = compilation.final(HLO).listing
    return {op.label: final.sources(at) for at, op in enumerate(final.ops) if op.label in wanted}
