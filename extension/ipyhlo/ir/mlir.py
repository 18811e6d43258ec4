"""Parse MLIR as its printer writes it: one op to a line, with regions indented.

Everything that reaches this parser has been through that printer. Reading the text is several times quicker than
walking the module through the Python bindings, and it gives the lines that the explorer needs.
"""

from __future__ import annotations

import functools
import math
import re
from collections import Counter
from collections.abc import Callable

from ipyhlo.ir.model import FIRST_ARGUMENT, Listing, Op, Source, innermost_user_frame
from ipyhlo.ir.strings import IN_MLIR, QUOTED, unescaped

_HEAD = re.compile(r'((?:%[\w$.-]+(?::\d+)?(?:, )?)+ = )?"?([a-z_][\w$]*\.[\w$.]+|return|call|module)\b"?')
_COUNTED = re.compile(r'^ *(?:%[^=\n]+= )?"?([a-z_][\w$]*\.[\w$.]+|return|call)\b', re.MULTILINE)
# A value, its result number, and the mark that follows a block argument where it is defined.
_VALUE = re.compile(r"(%[\w$.-]+)(?:#(\d+))?(: | = )?")
_STRING = re.compile(QUOTED)
_SYMBOL = re.compile(rf"@({QUOTED}|[\w$.-]+)")
_LOCATION = re.compile(rf" loc\((?:#loc\d*|unknown|{QUOTED}[\d: to]*(?:\((?:#loc\d*|{QUOTED}[\d: to]*)\))?)\)")
_LOCATION_PART = re.compile(rf"({QUOTED})(?::(\d+):(\d+)(?: to (\d*):(\d+))?)?|(#loc\d*)")
_OPS_LOCATION = re.compile(r"^ .* loc\((#loc\d*|\".*)\)$", re.MULTILINE)
_ELIDED = re.compile(rb"dense_resource<__elided__> : tensor<((?:\d+x)+)\D+(\d+)")
_PLACE = re.compile(rf"loc\({QUOTED}:\d")
_ALIAS = re.compile(r"#loc\d* = ")
_FULL_NAME = {"return": "func.return", "call": "func.call", "module": "", "builtin.module": ""}


def count_ops(text: str) -> dict[str, int]:
    names = (_FULL_NAME.get(name, name) for name in _COUNTED.findall(text))
    return dict(Counter(filter(None, names)))


def parse(text: str, located: Callable[[], str] | None = None) -> Listing:
    """`located` returns the same module printed with its locations, if `text` is printed without."""
    lines = text.splitlines()
    has_locations = " loc(" in text
    ops: list[Op] = []
    tables: list[tuple[int, int]] = []
    owners: list[int] = []  # the latest op at each depth
    values: dict[str, tuple[int, int]] = {}  # sibling regions reuse names, and the latest definition is the live one
    defined: dict[int, int] = {}
    for number, line in enumerate(lines):
        body = line.lstrip(" ")
        if not body:
            continue
        if has_locations and _ALIAS.match(line):
            start = tables.pop()[0] if tables and tables[-1][1] == number else number
            tables.append((start, number + 1))
            continue
        depth = (len(line) - len(body)) // 2
        if has_locations:
            body = _LOCATION.sub("", body)
        head = _HEAD.match(body)
        index = len(ops)
        if head or depth >= len(owners) or body[0] in "#!":
            results, name = head.groups() if head else (None, "")
            del owners[depth:]
            op = Op(_FULL_NAME.get(name, name), "", "", number, owners[-1] if owners else -1)
            ops.append(op)
            owners.append(index)
        else:
            results, index = None, owners[depth]
            op = ops[index]
            op.more_lines += (number,)
        if results:
            body = body[len(results) :]
        if '"' in body:
            body = _STRING.sub(lambda string: string[0].replace("%", "\\25"), body)
        parts = _VALUE.split(body)
        if len(parts) > 1:
            operands = []
            for at in range(1, len(parts), 4):
                if parts[at + 2]:
                    slot = defined[index] = defined.get(index, FIRST_ARGUMENT + 1) - 1
                    values[parts[at]] = (index, slot)
                elif value := values.get(parts[at]):
                    operands.append((value[0], int(parts[at + 1])) if parts[at + 1] else value)
            op.operands += tuple(operands)
        op.key += "%".join(parts[::4])
        if results:
            op.label = results[:-3]
            for slot, result in enumerate(op.label.split(", ")):
                values[result.partition(":")[0]] = (index, slot)
        if " : " in body:
            op.type = body.rpartition(" : ")[2].rpartition("-> ")[2]

    listing = Listing("mlir", lines, ops, _sources, tables, located=located or (lambda: text))
    _link_functions(listing)
    return listing


def _link_functions(listing: Listing) -> None:
    """Resolve calls, and take function names out of keys: a renamed function is no change."""
    functions = {}
    for index, op in enumerate(listing.ops):
        if op.name == "func.func" and (symbol := _SYMBOL.search(op.key)):
            op.label, op.key, op.type = symbol[0], op.key.replace(symbol[0], "@", 1), ""
            functions[symbol[0]] = index
    listing.entry = functions.get("@main", next(iter(functions.values()), -1))
    for op in listing.ops:
        if op.name == "func.call" and (symbol := _SYMBOL.search(op.key)) and symbol[0] in functions:
            op.callees, op.key = (functions[symbol[0]],), op.key.replace(symbol[0], "@", 1)


def _locations(listing: Listing, everything: list[str]) -> list[str]:
    """Each op's location, as it is printed. `everything` is the lines of the text that has them."""
    lines = [line for line in everything if line.strip() and not _ALIAS.match(line)]
    numbers = [n for n, line in enumerate(listing.lines) if line.strip() and not _ALIAS.match(line)]
    if len(numbers) != len(lines):
        return [""] * len(listing.ops)
    line_at, found = dict(zip(numbers, lines)), []
    for op in listing.ops:
        _, has_one, location = line_at[op.more_lines[-1] if op.more_lines else op.line].rpartition(" loc(")
        found.append(location if has_one and op.name not in ("", "func.func", "func.return") else "")
    return found


def _sources(listing: Listing) -> list[Source | None]:
    everything = listing.located().splitlines()
    locations, stacks = _locations(listing, everything), _stacks(everything)
    chosen = {location: innermost_user_frame(_frames(location, stacks)) for location in set(locations)}
    return [chosen[location] for location in locations]


def names(listing: Listing) -> list[str]:
    """JAX's name for each op, such as jit(f)/block/dot_general. An inlined op has that of its call in front."""
    everything, aliases = listing.located().splitlines(), dict[str, str]()

    places: set[str] = set()

    def name(location: str) -> str:
        parts = _LOCATION_PART.findall(location)
        if location.removeprefix("loc(").startswith("callsite"):
            return "/".join(filter(None, [aliases.get(alias, "") for *_, alias in reversed(parts)]))
        own = next((string for string, line, *_ in parts if string and not line and not string.endswith(':"')), "")
        inner = next((alias for *_, alias in parts if alias), "")
        if own:  # a frame of the stack has its function's name, around a place in a file
            return "" if inner in places and "/" not in own else unescaped(own[1:-1], IN_MLIR)
        return aliases.get(inner, "")

    for alias, _, location in (line.partition(" = ") for line in everything if _ALIAS.match(line)):
        if _PLACE.match(location):
            places.add(alias)
        aliases[alias] = name(location)
    return list(map(functools.cache(name), _locations(listing, everything)))


def _stacks(lines: list[str]) -> dict[str, list[Source]]:
    """The call stack of each location alias. MLIR prints an alias after those that it uses."""
    stacks: dict[str, list[Source]] = {}
    for alias, _, location in (line.partition(" = ") for line in lines if _ALIAS.match(line)):
        stacks[alias] = _frames(location, stacks)
    return stacks


def source_at(location: str) -> Source | None:
    """The source of a location that is printed in full, without aliases."""
    return innermost_user_frame(_frames(location, {}))


def _frames(location: str, aliases: dict[str, list[Source]]) -> list[Source]:
    """A callsite prints its callee first, so reading left to right goes outwards."""
    found: list[Source] = []
    for string, line, column, end_line, end_column, alias in _LOCATION_PART.findall(location):
        if alias:
            found += aliases.get(alias, ())
        elif line:
            end = int(end_line or line) if end_column else 0
            found.append(Source(unescaped(string[1:-1], IN_MLIR), int(line), int(column), end, int(end_column or 0)))
    return found[:64]


def sources_named(located: str) -> list[Source]:
    """The sources of a module's ops, found without parsing the ops."""
    stacks = _stacks(located.splitlines())
    found = (innermost_user_frame(_frames(location, stacks)) for location in set(_OPS_LOCATION.findall(located)))
    return list(filter(None, found))


def elided_bytes(text: bytes) -> int:
    """The size of the constants that were printed without their values."""
    found = _ELIDED.findall(text)
    return sum(math.prod(map(int, dims.split(b"x")[:-1])) * -(-int(bits) // 8) for dims, bits in found)
