"""The reasons for a miss in jit's cache: how two calls differ, and what usually cures each difference."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from ipyhlo.analysis import units
from ipyhlo.stored.call_facts import Array, Container, Facts, Static, spelt

_MOST_OF_A_KIND = 3
_LONGEST_VALUE = 160


@dataclass(frozen=True)
class Kind:
    subject: str  # with a place for the paths
    cure: str
    of_one: str = ""  # the sentence where there is no old and new value to show


SHAPE = Kind(
    "The shape of {}", "Pad the data to one shape, or to a few, and mask the padding; or drop a short last batch."
)
DTYPE = Kind("The dtype of {}", "Cast it to one dtype before the call.")
WEAK = Kind(
    "The weak type of {}",
    "A Python number is weak, and an array with a stated type is not. Pass one kind, as in jnp.float32(0).",
)
STATIC = Kind(
    "The static value of {}",
    "If it takes many values, pass it as an array, and branch with jnp.where or lax.cond.",
    "The static value of {} changed.",
)
NO_NUMBER = Kind(
    "The static value of {}",
    "Each value compiles once. If no op depends on it, keep it out of the arguments.",
    "The static value of {} changed.",
)
IDENTITY = Kind(
    "The static value of {}",
    "jit compares such a value by identity. Make it once and use it again, or give its class __eq__ and __hash__.",
    "The static value of {} is another object.",
)
REF = Kind("The kind of {}", "Pass a Ref in every call, or an array in every call.")
STRUCTURE = Kind("The tree structure of {}", "Pass the same containers, keys and keywords in every call.")
COMMITMENT = Kind(
    "The placement of {}",
    "Outputs are committed once any input is. Place the first arguments with jax.device_put, as later ones will be.",
)
SHARDING = Kind(
    "The sharding of {}", "Give it one sharding with jax.device_put, and keep it with out_shardings if it comes back."
)
LAYOUT = Kind("The layout of {}", "Give it one layout with jax.device_put and a Format.")
DONATION = Kind("The donation of {}", "Use one jitted function, with one set of donations.")
SETTING = Kind("The JAX setting {}", "Set it once at the start, or make every call inside the same context.")
IMPORT = Kind(
    "",
    "Import jax.extend, Pallas, and the libraries that use them, before the first call of any jitted function.",
    "An import has added a setting to the key of JAX's caches, so every function compiles again.",
)
PROFILE = Kind(
    "",
    "That happens once for each program, and is meant to. JAX's persistent cache spares later processes both compiles.",
    "JAX has profiled its first runs, and compiled it with that profile, as jax_enable_pgle asks.",
)
OPTION = Kind("The jit option {}", "Make one jitted function, and use it again.")
FUNCTION = Kind(
    "",
    "Define and jit it once, outside the loop or the function that calls it, and pass what varies as arguments.",
    "It is a new function object, made from the same code, and jit knows a function by its identity.",
)
BODY = Kind(
    "",
    "Put the loop or branch inside a jitted function, or define its body once.",
    "The function that it was given is a new function object, or was traced again, outside any jit.",
)


@dataclass(frozen=True)
class Change:
    kind: Kind
    path: str = ""
    old: str = ""
    new: str = ""


def between(a: Facts, b: Facts) -> list[Change]:
    a, b = _with_defaults(a, b), _with_defaults(b, a)
    found = [*_of_structure(a, b), *_of_arrays(a, b), *_of_statics(a, b)]
    found += _of_values(SETTING, a.settings, b.settings)
    found += _of_values(OPTION, a.options, b.options)
    if a.process != b.process:
        return found
    if a.settings.keys() != b.settings.keys():
        found.append(Change(IMPORT))
    if b.is_profile_guided and not a.is_profile_guided:
        found.append(Change(PROFILE))
    if a.function and b.function and a.function != b.function:
        found.append(Change(FUNCTION))
    return found or ([Change(BODY)] if a.bodies != b.bodies else [])  # any other change has the body traced again


def _with_defaults(own: Facts, other: Facts) -> Facts:
    """As if it had passed the static arguments that only the other does, where that gives them other values."""
    given = {
        name: default
        for name, default in own.defaults.items()
        if name in other.statics and other.statics[name].shown != default.shown
    }
    if not given:
        return own
    ours, theirs = own.containers[""].keys, other.containers[""].keys
    is_the_rest_alike = [key for key in theirs if key.removesuffix("=") not in given] == list(ours)
    containers = own.containers | ({"": other.containers[""]} if is_the_rest_alike else {})
    return msgspec.structs.replace(own, statics=own.statics | given, containers=containers)


def distance(a: Facts, b: Facts) -> int:
    """One change of structure may hide many others, so each leaf that only one call has counts too."""
    return len(between(a, b)) + len((a.arrays.keys() | a.statics.keys()) ^ (b.arrays.keys() | b.statics.keys()))


def sentences(changes: Sequence[Change], wording: str = "{} changed from {} to {}.") -> list[str]:
    """Like changes share a sentence. `wording` takes the subject, the old value and the new."""
    alike: dict[tuple[Kind, str, str], list[str]] = collections.defaultdict(list)
    for change in changes:
        alike[change.kind, change.old, change.new].append(
            units.clipped(spelt(change.path), _LONGEST_VALUE) or "the arguments"
        )
    said: list[str] = []
    count: collections.Counter[Kind] = collections.Counter()
    left_out = 0
    for (kind, old, new), paths in alike.items():
        count[kind] += 1
        named = units.listed(paths, most=3)
        if count[kind] > _MOST_OF_A_KIND:
            left_out += len(paths)
        elif old == new:
            said.append(kind.of_one.format(named))
        else:
            said.append(
                wording.format(
                    kind.subject.format(named), units.clipped(old, _LONGEST_VALUE), units.clipped(new, _LONGEST_VALUE)
                )
            )
    return [*said, f"There {'is' if left_out == 1 else 'are'} {left_out:,} more of these."] if left_out else said


def cures(changes: Sequence[Change]) -> list[str]:
    return list(dict.fromkeys(change.kind.cure for change in changes))


def _of_values(kind: Kind, a: Mapping[str, str], b: Mapping[str, str]) -> list[Change]:
    return [] if a == b else [Change(kind, name, a[name], b[name]) for name in a if name in b and a[name] != b[name]]


def _of_structure(a: Facts, b: Facts) -> Iterator[Change]:
    for path in a.containers | a.arrays | a.statics:
        old, new = _at(a, path), _at(b, path)
        if isinstance(old, Container) and isinstance(new, Container):
            is_same = old == new if path else a.lacks_statics != b.lacks_statics or _form(old) == _form(new)
            if not is_same:
                yield Change(STRUCTURE, path, _container(old, new), _container(new, old))
        elif new is not None and type(old) is not type(new):
            yield Change(STRUCTURE, path, _what(old), _what(new))


def _form(arguments: Container) -> list[str]:
    """jit does not care what a positional argument is called."""
    return [key if key.endswith("=") else "" for key in arguments.keys]


def _at(facts: Facts, path: str) -> Container | Array | Static | None:
    return facts.containers.get(path) or facts.arrays.get(path) or facts.statics.get(path)


def _what(node: Container | Array | Static | None) -> str:
    if isinstance(node, Container):
        return _container(node, node)
    if isinstance(node, Array):
        return f"an array {node.type}"
    return f"the static value {node.shown}" if node else "nothing"


def _container(own: Container, other: Container) -> str:
    if own.kind in ("", "None"):
        return own.kind or f"({', '.join(own.keys)})"
    if own.kind in ("list", "tuple"):
        return f"a {own.kind} of {len(own.keys)}"
    named = f"a {own.kind}" if own.kind == "dict" else own.kind
    if own.kind != other.kind or own == other:
        return named
    ours, theirs = set(own.keys), set(other.keys)
    if ours - theirs:
        return f"{named} with {units.listed(key for key in own.keys if key not in theirs)}"
    if theirs - ours:
        return f"{named} without {units.listed(key for key in other.keys if key not in ours)}"
    return f"{named} in the order {units.listed(own.keys)}"


def _of_arrays(a: Facts, b: Facts) -> Iterator[Change]:
    for path, old in a.arrays.items():
        if (new := b.arrays.get(path)) is None:
            continue
        if old != new:
            yield from _of_array(path, old, new)
        if (spelt(path) in a.donated) != (spelt(path) in b.donated):
            states = ("donated" if spelt(path) in each.donated else "not donated" for each in (a, b))
            yield Change(DONATION, path, *states)


def _of_array(path: str, old: Array, new: Array) -> Iterator[Change]:
    if old.type.partition("[")[2] != new.type.partition("[")[2]:
        yield Change(SHAPE, path, old.type, new.type)
    if old.is_ref != new.is_ref:
        yield Change(REF, path, *("a Ref" if each.is_ref else "an array" for each in (old, new)))
    if old.dtype != new.dtype:
        yield Change(DTYPE, path, old.dtype, new.dtype)
    if old.is_weak != new.is_weak:
        yield Change(WEAK, path, *("weak" if each.is_weak else "not weak" for each in (old, new)))
    if bool(old.sharding) != bool(new.sharding):
        placed = (f"committed to {each.sharding}" if each.sharding else "uncommitted" for each in (old, new))
        yield Change(COMMITMENT, path, *placed)
    elif old.sharding != new.sharding:
        yield Change(SHARDING, path, old.sharding, new.sharding)
    if old.layout != new.layout:
        yield Change(LAYOUT, path, old.layout or "row-major", new.layout or "row-major")


def _of_statics(a: Facts, b: Facts) -> Iterator[Change]:
    """Where a value differs, only its innermost parts that differ are named. An owner comes before its parts."""
    differing: dict[str, tuple[Static, Static]] = {}
    has_tokens = a.process == b.process
    for path, old in a.statics.items():
        new = b.statics.get(path)
        if new is None or new == old or (has_tokens and old.owner is not None and old.owner not in differing):
            continue
        if has_tokens and (old.token or new.token):
            is_other = old.token != new.token
        else:  # a pytree node is shown for want of its static data, and its parts have paths of their own
            is_other = old.shown != new.shown and path not in a.containers
        if is_other:
            differing[path] = old, new
    owners = {old.owner for old, _ in differing.values()}
    for path, (old, new) in differing.items():
        if path not in owners and a.containers.get(path) == b.containers.get(path):
            is_remade = old.is_by_identity and new.is_by_identity and old.shown == new.shown
            kind = IDENTITY if is_remade else STATIC if old.is_number and new.is_number else NO_NUMBER
            yield Change(kind, path, old.shown, new.shown)
