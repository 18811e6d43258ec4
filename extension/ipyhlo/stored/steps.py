"""Conversion between a StageResult and its stored record."""

from __future__ import annotations

import functools

import msgspec
from msgspec.structs import asdict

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

    return schema.Stage(
        list(map(step, result.nodes)),
        text(result.initial) if result.initial else None,
        text(result.final) if result.final else None,
        msgspec.convert(result.failure, schema.Failure | None, from_attributes=True),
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

    return StageResult(
        snapshot(stage.initial) if stage.initial else None,
        tuple(map(node, stage.steps)),
        snapshot(stage.final) if stage.final else None,
        Failure(**asdict(stage.failure)) if stage.failure else None,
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
