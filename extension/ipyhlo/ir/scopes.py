"""The scopes of an op: the modules and jax.named_scopes around it, read from its name, without JAX's own frames.

In jit(step)/transpose(jvp(Model))/while/body/block/dot_general, they are Model and block.
"""

from __future__ import annotations

import functools
import re

Scope = tuple[str, ...]  # outermost first

_OF_JAX = re.compile(
    r"\bp?jit\([^()]*\)|(?<![^/(])(?:while/(?:body_pred|body|cond)|cond/branch_\d+_fun|closed_call|shard_map)(?![^/)])"
)
_TRANSFORMED = re.compile(r"(?:transpose|jvp|vmap|pmap)\((.*)\)")


@functools.lru_cache(10_000)
def of(op_name: str) -> Scope:
    found: list[str] = []
    around = op_name.partition(";")[0].rpartition("/")[0]  # XLA joins the names of ops that it has merged
    for part in re.split(r"/(?![^(]*\))", _OF_JAX.sub("", around)):
        while wrapped := _TRANSFORMED.fullmatch(part):
            part = wrapped[1]
        if part == "checkpoint":
            found = _without_echo(found) if "transpose(" in around else found
        elif part != "rematted_computation" and "->" not in part:  # einsum names a scope after its formula
            found += filter(None, part.split("/"))
    return tuple(found)


def _without_echo(scopes: list[str]) -> list[str]:
    """In the backward pass, JAX writes the scopes around a checkpoint twice."""
    for length in range(len(scopes) // 2, 0, -1):
        if scopes[-length:] == scopes[-2 * length : -length]:
            return scopes[:-length]
    return scopes
