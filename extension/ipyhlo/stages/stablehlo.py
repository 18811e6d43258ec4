"""The stablehlo stage: MLIR passes, one step each."""

from __future__ import annotations

import dataclasses
import functools

from ipyhlo import activity
from ipyhlo.errors import CompileError
from ipyhlo.mlir import pass_manager, pattern_search
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.options.exclusions import MLIR
from ipyhlo.options.limits import Limits
from ipyhlo.options.table import Options
from ipyhlo.passes.plan import Plan, Planned
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages import failures
from ipyhlo.stages.jaxpr import JAXPR
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import Failure, StageResult, remembered, results
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.worker import client
from ipyhlo.worker.process import Stopped


def _run(context: Context) -> StageResult:
    try:
        module = context.lowering.module
    except Exception as error:
        return StageResult(failure=Failure("lowering", f"{type(error).__name__}: {error}", site="input"))
    limits = context.options.limits.unhurried
    try:
        initial = results.fetch(
            module, lambda: StageResult(final=client.MLIR.call(limits, pass_manager.load, module))
        ).final
    except Stopped as error:
        return StageResult(failure=Failure("reading the module", str(error), site="input"))
    assert initial
    result = _passes(initial, context.plan, context.options)
    if not result.failure or context.is_trial:
        return result
    return failures.in_mlir(result, context)


def _passes(initial: Snapshot, plan: Plan, options: Options) -> StageResult:
    nodes: list[Node] = []
    current = initial
    for planned in plan.runs:
        if planned.is_off:
            nodes.append(Node(planned.id, "off", current, current, pipeline=planned.step.group))
            continue
        try:
            node = apply(planned.id, planned.step, current, options)
        except Stopped as error:
            failure = Failure(planned.id.name, str(error), timed_out=error.timed_out)
            return StageResult(initial, tuple(nodes)).ending_in(failure, planned.id)
        if planned.patterns and (node.changed or planned.patterns_off):
            node = dataclasses.replace(node, children=functools.partial(_rewrites, planned, node, options.limits))
        nodes.append(node)
        current = node.after
    return StageResult(initial, tuple(nodes), current, seconds=sum(node.seconds for node in nodes))


def apply(id_: PassId, step: Pass, before: Snapshot, options: Options) -> Node:
    """Run one pass in a worker, or find its result in the cache. Raises Stopped."""
    key = (step, before, options.max_ops)
    if not (done := remembered(key, options.timeout)):
        activity.report(f"MLIR: {step.name}")
        after, seconds = client.MLIR.call(options.limits, pass_manager.run, step, before, options.max_ops)
        # Reusing the equal snapshot keeps the op counts that it has worked out.
        done = results.put(key, StageResult(before, final=before if after == before else after, seconds=seconds))
    assert done.final
    return Node(id_, "pass", before, done.final, done.seconds, pipeline=step.group)


def _rewrites(planned: Planned, outer: Node, limits: Limits) -> list[Node]:
    def search() -> StageResult:
        try:
            found, _ = client.MLIR.call(limits.unhurried, pattern_search.find, planned.step, outer.before)
        except Stopped as error:
            raise CompileError(
                f"The rewrites of this pass cannot be told apart, as rerunning it fails: {error}"
            ) from None
        nodes: list[Node] = []
        for rewrite in found:
            before = nodes[-1].after if nodes else outer.before
            if rewrite.pattern:
                nodes.append(Node(planned.patterns[rewrite.pattern], "pass", before, rewrite.after, rewrite.seconds))
            else:
                folding = PassId(MLIR, "(folding)", within=outer.id)
                nodes.append(Node(folding, "between", before, rewrite.after, rewrite.seconds))
        return StageResult(nodes=tuple(nodes))

    key = (planned.step, outer.before, tuple(planned.patterns.values()))
    applied = results.fetch(key, search).nodes if outer.changed else ()
    return [*applied, *(Node(planned.patterns[name], "off", outer.after, outer.after) for name in planned.patterns_off)]


STABLEHLO = Stage(
    MLIR,
    "StableHLO",
    after=JAXPR.name,
    run=_run,
    has_passes=True,
    has_graph=True,
    needs_xla=False,
    needs=Has.MODULE,
    aliases=("mlir",),
    input_help="The module as JAX lowered it, or as you gave it.",
)
