"""A stage's result, as it is stored and back."""

from __future__ import annotations

import functools

from ipyhlo.errors import CompileError
from ipyhlo.steps.node import Node
from ipyhlo.steps.result import Failure, StageResult
from ipyhlo.steps.snapshot import Snapshot
from ipyhlo.stored import schema


def stored(result: StageResult) -> schema.Stage:
    def text(snapshot: Snapshot) -> schema.Snapshot:
        return schema.Snapshot(snapshot.language, snapshot.blob, snapshot.located, snapshot.stacks)  # type: ignore[arg-type]

    def step(node: Node) -> schema.Step:
        notes = node.pipeline, node.note, node.instruction
        return schema.Step(
            node.id, node.kind, text(node.before), text(node.after), node.seconds, *notes, node.children is not None
        )

    failure = result.failure
    return schema.Stage(
        list(map(step, result.nodes)),
        text(result.initial) if result.initial else None,
        text(result.final) if result.final else None,
        schema.Failure(failure.pass_name, failure.message, failure.stage, failure.site, failure.timed_out)
        if failure
        else None,
        result.seconds,
        result.warnings,
        tuple(sorted(result.names)),
        result.cost,
        result.buffers,
    )


def restored(stage: schema.Stage) -> StageResult:
    @functools.cache
    def snapshot(text: schema.Snapshot) -> Snapshot:
        return Snapshot(text.language, text.text, text.located, text.stacks)

    def node(step: schema.Step) -> Node:
        sides, inside = (snapshot(step.before), snapshot(step.after)), _no_rewrites if step.has_rewrites else None
        return Node(step.id, step.kind, *sides, step.seconds, inside, step.pipeline, step.note, step.instruction)

    failure = stage.failure
    return StageResult(
        snapshot(stage.initial) if stage.initial else None,
        tuple(map(node, stage.steps)),
        snapshot(stage.final) if stage.final else None,
        Failure(failure.pass_name, failure.message, None, failure.stage, failure.timed_out, failure.site)
        if failure
        else None,
        stage.seconds,
        stage.warnings,
        names=frozenset(stage.names),
        cost=stage.cost,
        buffers=stage.buffers,
    )


def _no_rewrites() -> list[Node]:
    raise CompileError(
        "A stored run holds neither a pass's rewrites nor a kernel's passes. run.with_options() compiles it again here."
    )
