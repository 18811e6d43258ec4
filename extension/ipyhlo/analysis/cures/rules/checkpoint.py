"""Put a checkpoint on the body of a loop or on each layer, and take away one that is around them all."""

from __future__ import annotations

import ast
import inspect
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ipyhlo.analysis.cures import wrappers
from ipyhlo.analysis.cures.code import Code, argument, called
from ipyhlo.analysis.cures.patch import Patch, traced
from ipyhlo.analysis.memory.buffers import Buffer
from ipyhlo.compilation import Compilation
from ipyhlo.ir.model import Source
from ipyhlo.programs.revising import redirecting
from ipyhlo.programs.revising.revision import INNER, Edit, Rewrapping

_NAMES = ("checkpoint", "remat")
_BODIES = {"scan": ("f", 0), "map": ("f", 0), "fori_loop": ("body_fun", 2)}
_RECOMPUTES = "The backward pass computes these values again, instead of keeping them."
_OF_LIBRARIES = {"flax/linen": "nn.remat", "flax/nnx": "nnx.remat", "equinox/nn": "eqx.filter_checkpoint"}


def _made_in(folder: str, buffers: Sequence[Buffer]) -> bool:
    return any(folder in frame.file for each in buffers if each.source for frame in each.source.library)


def spelling(buffers: Sequence[Buffer]) -> str:
    """The checkpoint that takes the layers which made these. jax.checkpoint takes no library's module."""
    return next((name for folder, name in _OF_LIBRARIES.items() if _made_in(folder, buffers)), "jax.checkpoint")


def patches(saved: Sequence[Buffer], compilation: Compilation) -> Iterator[Patch]:
    if _made_in("flax/linen", saved):  # jax.checkpoint breaks its init, and nn.remat renames its parameters
        return
    amounts = Counter[Source]()
    for buffer in saved:
        amounts.update(dict.fromkeys(buffer.stack, buffer.bytes))
    frames = [frame for frame, amount in amounts.most_common(50) if amount >= amounts.most_common(1)[0][1] / 20]
    for frame in frames:
        yield from _on_a_body(frame, traced(compilation).origin)
    yield from _on_layers(frames, {frame for buffer in saved for frame in buffer.stack[:-1]})


def _on_a_body(frame: Source, origin: Any) -> Iterator[Patch]:
    for code, loop in Code.calls_at(frame, *_BODIES):
        body = argument(loop, *_BODIES[called(loop)])
        if not body or called(body) in _NAMES or code[loop.func].endswith("tree.map"):
            continue
        edits = code.wrapped(body, "jax.checkpoint(", ")")
        for removal, rewrappings in _outer_checkpoints(code, loop, origin):
            revision = code.revised([removal, *edits], rewrappings=rewrappings)
            yield Patch("Moving the checkpoint to the loop's body", revision, "peak", _RECOMPUTES)
        yield Patch("A checkpoint on the loop's body", code.revised(edits), "peak", _RECOMPUTES)


def _outer_checkpoints(code: Code, node: ast.AST, origin: Any) -> Iterator[tuple[Edit, tuple[Rewrapping, ...]]]:
    """The only decorator of the function around it, if that is a plain checkpoint."""
    function = next((each for each in code.around(node) if isinstance(each, ast.FunctionDef)), None)
    if not function or len(function.decorator_list) != 1 or isinstance(only := function.decorator_list[0], ast.Call):
        return
    if wrappers.wraps_with(only, *_NAMES):
        start, end = code.span(only)
        wrapping = ((old, vars(old).get("__wrapped__")) for old in redirecting.live_functions(origin))
        made = [
            Rewrapping(old, inner, INNER, {})
            for old, inner in wrapping
            if inspect.isfunction(inner) and inner.__code__.co_filename == code.file
            if redirecting.definition_of(inner, code.spans) is function
        ]
        yield Edit(code.text.rfind("\n", 0, start) + 1, code.text.index("\n", end) + 1, ""), tuple(made)


def _on_layers(frames: list[Source], callers: set[Source]) -> Iterator[Patch]:
    """Within the Python loop that saves most, or else within the function that makes most such calls."""
    groups: dict[ast.AST, tuple[Code, dict[ast.expr, bool]]] = {}
    for frame in frames:
        for code, node in Code.at(frame):
            around = list(code.around(node))
            holder = next((each for each in around if isinstance(each, ast.For | ast.FunctionDef | ast.Lambda)), None)
            statement = next(each for each in around if isinstance(each, ast.stmt))
            is_a_layer = frame in callers and isinstance(node, ast.Call) and not isinstance(node.func, ast.Call)
            if holder and is_a_layer and called(node) not in _BODIES:
                groups.setdefault(holder, (code, {}))[1][node] = True
            elif isinstance(holder, ast.For) and isinstance(statement, ast.Assign | ast.AugAssign):
                groups.setdefault(holder, (code, {}))[1].setdefault(statement.value, False)
    for place, (code, nodes) in sorted(groups.items(), key=lambda group: not isinstance(group[0], ast.For)):
        outermost = [node for node in nodes if not any(each in nodes for each in code.around(node))]
        if isinstance(place, ast.For) or len(outermost) > 1:
            # A closure also works where an argument is no array.
            for closes in (False, True) if any(nodes[node] for node in outermost) else (True,):
                edits = [edit for node in outermost for edit in _around(code, node, closes or not nodes[node])]
                yield Patch("A checkpoint on each layer", code.revised(edits), "peak", _RECOMPUTES)


def _around(code: Code, node: ast.expr, closes: bool) -> list[Edit]:
    if isinstance(node, ast.Call) and not closes:
        return code.wrapped(node.func, "jax.checkpoint(", ")")
    return code.wrapped(
        node,
        *(("jax.checkpoint(lambda: (", "))()") if isinstance(node, ast.Tuple) else ("jax.checkpoint(lambda: ", ")()")),
    )
