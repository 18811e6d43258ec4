"""Where an op stands in a model, read from its name: the modules and named scopes around it, and its phase.

In jit(step)/transpose(jvp(Model))/while/body/block/dot_general, the scope is (Model, block) and the phase is backward.
`frameworks/module_paths.py` writes a module as name<Class>, and one that no other module holds as ~name<Class>.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from more_itertools import map_reduce

from ipyhlo.ir.model import Source

Scope = tuple[str, ...]  # outermost first
Phase = Literal["forward", "backward", "recomputed", "other"]
OPTIMIZER, ROOT_MARK = "optimizer", "~"

_OF_JAX = re.compile(
    r"\bp?jit\([^()]*\)|(?<![^/(])(?:while/(?:body_pred|body|cond)|cond/branch_\d+_fun|closed_call|shard_map)(?![^/)])"
)
_TRANSFORMS = re.compile(r"(?<![^/(])(?:transpose|jvp|vmap|pmap)\(")
_PARAMETERS = re.compile(r"\[\w+=.*")  # an older JAX prints them behind the primitive
_MODULE = re.compile(r"(~?)(.*)<(\w+)>")
_ROOT = re.compile(r'op_name="jit\([^"<~]*~(\w+)<')
_OPTIMIZERS = re.compile(r"/optax/(?!losses/|_src/loss)|/nnx/training/optimizer|/equinox/_update")


class Site(NamedTuple):
    """Where an op comes from, in the user's terms."""

    source: Source | None = None
    scope: Scope = ()
    phase: Phase = "other"


class Module(str):
    """A name in a scope, which also knows the class of its module."""

    kind = ""


def _module(name: str, kind: str) -> Module:
    made = Module(name)
    made.kind = kind
    return made


class Reading(NamedTuple):
    """What a whole program says about how to read the name of one op."""

    is_differentiated: bool = False  # if not, all of it is a forward pass
    has_several_models: bool = False  # so that each goes by its variable's name

    @classmethod
    def of(cls, lines: Iterable[str]) -> Reading:
        text = "\n".join(lines)
        return cls("jvp(" in text, len(set(_ROOT.findall(text))) > 1 if ROOT_MARK in text else False)

    def site(self, op_name: str, source: Source | None) -> Site:
        scope, phase = of(op_name, self.has_several_models), phase_of(op_name)
        if phase == "other" and source and any(_is_optimizers(frame.file) for frame in (*source.library, source)):
            return Site(source, (*scope, OPTIMIZER), phase)
        return Site(source, scope, "forward" if op_name and not self.is_differentiated else phase)


@functools.lru_cache(2_048)
def _is_optimizers(file: str) -> bool:
    return bool(_OPTIMIZERS.search(file))


def phase_of(op_name: str) -> Phase:
    own = _first(op_name)
    if "rematted_computation" in own:
        return "recomputed"
    return "backward" if "transpose(" in own else "forward" if "jvp(" in own else "other"


@functools.lru_cache(50_000)
def of(op_name: str, names_roots: bool = False) -> Scope:
    return _read(_PARAMETERS.sub("", _first(op_name)).rpartition("/")[0], names_roots)


def _first(op_name: str) -> str:
    """XLA joins the names of ops that it has merged as a;b, and those of combined collectives as start/(a:b)."""
    own = op_name.partition(";")[0]
    start, is_combined, rest = own.partition("/(")
    return f"{start}/{rest.partition(':')[0]}" if is_combined and ":" in rest else own


def _parts(path: str) -> Iterator[str]:
    for part in _TRANSFORMS.sub("", _OF_JAX.sub("", path)).split("/"):
        while part.count(")") > part.count("(") and part.endswith(")"):
            part = part[:-1]
        if part not in ("", "rematted_computation", "while") and "->" not in part:  # einsum names one after its formula
            yield part


@functools.lru_cache(20_000)
def _read(around: str, names_roots: bool) -> Scope:
    """JAX writes the scopes around a checkpoint or a custom derivative twice: in the backward pass, and in a loop."""
    is_backward, parts = "transpose(" in around, list[str]()
    for piece in re.split(r"/(?=jvp\()", around) if is_backward else [around]:
        own = list(_parts(piece))
        echoed = next((length for length in range(len(own), 0, -1) if parts[-length:] == own[:length]), 0)
        for part in own[echoed:]:
            if part == "checkpoint":
                parts = _without_echo(parts) if is_backward else parts
            elif not (parts and part.startswith(f"{parts[-1]}.")):  # Linen names one after each method of a module
                parts.append(part)
    if "jvp(" in around and "while/body/" in around:
        outside = max(len(parts) - len(list(_parts(around.rpartition("while/body/")[2]))), 0)
        parts[outside:] = _without_echo(parts[outside:])
    return _named(parts, names_roots)


def _without_echo(parts: list[str]) -> list[str]:
    for length in range(len(parts) // 2, 0, -1):
        if parts[-length:] == parts[-2 * length : -length]:
            return parts[:-length]
    return parts


def _named(parts: list[str], names_roots: bool) -> Scope:
    """Inside a jit, a scan or a checkpoint, a module is a copy that nothing holds. It follows its own name."""
    found: list[str] = []
    around = ""  # the class of the innermost module
    for part in parts:
        if not (module := _MODULE.fullmatch(part)):
            if not (around and part.startswith("eqx.nn.")):  # Equinox's own scope repeats the class
                found.append(part)
            continue
        is_root, name, kind = module.groups()
        if not is_root or (names_roots and not around):
            found.append(_module(name, kind))
        elif around not in ("", kind):
            found.append(_module(kind, kind))
        around = kind
    return tuple(found)


def shared(a: Scope, b: Scope) -> int:
    """How many names two scopes start with in common."""
    return next((at for at, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))


def folded(siblings: Iterable[str]) -> dict[str, str]:
    """For each of several like layers, the name that they share, as in "12 × Block".

    Names such as linear1 and linear2 are more often chosen by hand than counted, so it takes more of those.
    """
    found: dict[str, str] = {}
    for family, alike in map_reduce(siblings, _family).items():
        if family and len(alike) >= (2 if re.search(r"(?:^|_)\d+$", alike[0]) else 4):
            found |= dict.fromkeys(alike, f"{len(alike):,} × {family}")
    return found


def _family(name: str) -> str:
    """Block for Block_3, or for a 3 whose class that is. It is "" for a name with no number."""
    numbered = re.fullmatch(r"(.*?)[_.-]?\d+", name)
    return (numbered[1] or getattr(name, "kind", "") or "layer") if numbered else ""
