"""The comparison of two runs of which one is a dump folder, or HLO as it is. They share only HLO, and not all of it."""

from __future__ import annotations

from collections.abc import Iterator

from ipyhlo.analysis import units
from ipyhlo.analysis.compare import across_targets, buffer_changes, constants, pipelines
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import forms, hlo_types
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.snapshot import Snapshot

_OF_THE_PROCESS = ("xla_dump_", "xla_detailed_logging", "xla_gpu_cuda_data_dir")


def _differ(a: Snapshot | None, b: Snapshot | None) -> bool:
    """A dump does not show how many get-tuple-elements stood for one element, or in which order."""
    if a is None or b is None or not pipelines.differ(a, b):
        return False
    has_elements = ".element." in a.abridged or ".element." in b.abridged
    return not (has_elements and _essence(a) == _essence(b))


def _essence(snapshot: Snapshot) -> tuple[str, int]:
    return forms.header(snapshot.abridged).partition(",")[2], forms.fingerprint(snapshot.listing)


def _inputs_differ(a: Compilation, b: Compilation) -> bool:
    return _differ(a.stage(HLO).initial, b.stage(HLO).initial)


def _results_differ(a: Compilation, b: Compilation) -> bool:
    return _differ(a.stage(HLO).final, b.stage(HLO).final)


def differ(a: Compilation, b: Compilation) -> bool:
    """One that lacks a result cannot be called the same."""
    return not (a.stage(HLO).final and b.stage(HLO).final) or _inputs_differ(a, b) or _results_differ(a, b)


def causes(a: Compilation, b: Compilation) -> Iterator[str]:
    labelled = ((a, "a"), (b, "b"))
    yield from _flags(a, b)
    failures = [
        f"{label} has no result: {failure.message}" for c, label in labelled if (failure := c.stage(HLO).failure)
    ]
    if _inputs_differ(a, b):
        yield "They differ before any pass, in the HLO that XLA received."
        yield from _parameters(a, b)
        if not failures and not _results_differ(a, b):
            yield "XLA's optimized instructions are identical."
    elif _results_differ(a, b):
        if lacking := [label for c, label in labelled if not c.stage(HLO).initial]:
            yield f"They differ. Since when is unknown, as there is only XLA's result for {units.listed(lacking)}."
            yield from _parameters(a, b)
        elif lacking := [label for c, label in labelled if not pipelines.has_every_pass(c)]:
            yield "XLA received the same HLO, and they part in its passes."
            yield f"The pass is unknown, as not all were dumped for {units.listed(lacking)}."
        else:
            where = pipelines.first_unshared_pass(a, b, HLO)
            yield f"XLA received the same HLO. They part in the hlo stage, at {where}."
    elif not failures:
        if any(constants.ELIDED in c.final(HLO).abridged for c in (a, b)):
            yield constants.HIDDEN
        else:
            yield "They are the same at every stage of HLO that both hold. Their kernels were not compared."
    yield from failures


def effects(a: Compilation, b: Compilation) -> Iterator[str]:
    if _results_differ(a, b):
        yield from across_targets.sentences(a, b)
        yield from pipelines.after_xla(a, b)
        yield from buffer_changes.temporaries(a, b)
        yield from buffer_changes.sentences(a, b)


def _flags(a: Compilation, b: Compilation) -> Iterator[str]:
    """The flags that differ. A dump has those that are not XLA's defaults, if it has any."""
    ours, theirs = a.program.xla_flags, b.program.xla_flags
    names = [name for name in sorted({*ours, *theirs}) if ours and theirs and not name.startswith(_OF_THE_PROCESS)]
    for name in [name for name in names if ours.get(name) != theirs.get(name)][:5]:
        yield f"{name} is {ours.get(name, 'the default')} in a and {theirs.get(name, 'the default')} in b."


def _parameters(a: Compilation, b: Compilation) -> Iterator[str]:
    """Those of XLA's input if both have that, since the result's are one device's share."""
    results = a.stage(HLO), b.stage(HLO)
    texts = [result.initial if all(each.initial for each in results) else result.final for result in results]
    flows = [Flow(text.listing) for text in texts if text and text.listing.entry >= 0]
    types = [
        [hlo_types.without_layouts(f.ops[at].type) for _, at in sorted(f.parameters(f.listing.entry).items())]
        for f in flows
    ]
    if len(types) == 2 and len(types[0]) != len(types[1]):
        yield f"The number of inputs is {len(types[0])} in a and {len(types[1])} in b."
    elif len(types) == 2:
        unlike = [(at, x, y) for at, (x, y) in enumerate(zip(*types)) if x != y]
        yield from (f"Parameter {at} is {x} in a and {y} in b." for at, x, y in unlike[:3])
