"""Name the rows of the pass list, in a way that outlasts a toggle."""

from __future__ import annotations

import re

from ipyhlo.errors import CompileError
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.node import Node, PassId
from ipyhlo.steps.result import StageResult
from ipyhlo_widgets.protocol import Place

INPUT, RESULT = "Input#0", "Result#0"


def key(id_: PassId) -> str:
    own = f"{id_.name}#{id_.occurrence}" + (f".{id_.part}" if id_.part else "")
    return f"{key(id_.within)}/{own}" if id_.within else own


def address(stage: str, key_: str) -> str:
    """As `--at` takes it, such as hlo:algsimp:2. A step inside another follows that one, after a slash."""
    return stage + {INPUT: ":input", RESULT: ""}.get(key_, ":" + key_.replace("#", ":"))


def within(outer: str, inner: str) -> str:
    """The key of a step inside another, from the part of its address after the slash."""
    numbered = re.fullmatch(r"(.*):([\d.]+)", inner)
    return f"{outer}/{numbered[1]}#{numbered[2]}" if numbered else f"{outer}/{inner}"


def inside(result: StageResult, key_: str) -> list[Node]:
    outer = next((node for node in result.nodes if key(node.id) == key_), None)
    if outer is None:
        raise CompileError(f"This stage has no step {key_}.")
    return outer.children() if outer.children else []


def of_step(id_: PassId) -> Place:
    return Place(id_.stage, key(id_), key(id_.within) if id_.within else None)


def of_instruction(label: str) -> Place:
    """In the final HLO."""
    return Place(HLO.name, RESULT, seek=f"{label} = ")
