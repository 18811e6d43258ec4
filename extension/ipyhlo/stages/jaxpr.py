"""The jaxpr stage: what JAX traced."""

from __future__ import annotations

from ipyhlo.programs.capabilities import Has
from ipyhlo.stages.stage import Context, Stage
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import StageResult
from ipyhlo.steps.snapshot import Snapshot


def _run(context: Context) -> StageResult:
    jaxpr = context.program.jaxpr
    assert jaxpr
    return StageResult(None, (Node(PassId(JAXPR.name, "trace"), "between", Snapshot.of("jaxpr", ""), jaxpr),), jaxpr)


JAXPR: Stage = Stage(
    "jaxpr",
    "jaxpr",
    after=None,
    run=_run,
    has_before=False,
    needs_xla=False,
    needs=Has.JAXPR,
)
