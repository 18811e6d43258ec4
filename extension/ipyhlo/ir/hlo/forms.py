"""The forms that HLO text comes in, and how far through the compiler a module has been."""

from __future__ import annotations

import math
import re
from typing import Literal

from ipyhlo.ir.hlo import attributes, hlo_types, parser
from ipyhlo.ir.model import Listing, Op

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_PLAIN_LINE = re.compile(r"  (?:ROOT )?%[^ ]++ = (?:\(.*?\)|[^ ]++) [a-z][a-z0-9_-]*+\((?![a-z]\w*\[|\()")
_ELEMENT = re.compile(rf"{_STRING}|(%[\w.-]++)((?:#\d++)++)")
_DEFINED = re.compile(r" +(?:ROOT )?(%[^ ]+) = (\(.*?\)) [a-z]")
_ELIDED = re.compile(rf"{_STRING}|//.*|= *(\w++\[[\d,]*+\])\S*+ +constant\( *\{{\.\.\.\}}")
_COLLECTIVES = ("all-gather", "all-reduce", "all-to-all", "collective-", "ragged-all-to-all", "reduce-scatter")
_MANUAL = re.compile(r"SPMDFullToShardShape|xla\.sdy\.(?:ManualComputation|GlobalToLocal)|sharding=\{[^\n]*?\bmanual\b")
_LIBRARY = re.compile(r'custom_call_target="(__(?:cublas|cudnn|cub|hip|onednn|triton|gpu)[^"]*)"')
_OF_A_TPU = re.compile(rf"({_STRING})|\{{([\d,]*):T\([^{{}}]*\}}")  # a layout's tiles, and the memory space behind them
_FOR_A_GPU = re.compile(r"__cublas|__cudnn|__triton|__hip|kind=kInput|operation_queue_id|fingerprint_before_lhs")


def header(text: str) -> str:
    return text.partition("\n")[0]


def count(text: str, setting: str) -> int | None:
    """A number that the header sets, such as num_partitions."""
    found = re.search(rf", {setting}=(\d+)", header(text))
    return int(found[1]) if found else None


def devices(text: str) -> tuple[int, int]:
    """The header's numbers of replicas and of partitions."""
    return count(text, "replica_count") or 1, count(text, "num_partitions") or 1


def propagates_to(text: str, side: Literal["parameters", "output"]) -> tuple[bool, ...]:
    """Whether XLA may choose the shardings on that side: a flag for each array, one for all, or none if unsaid."""
    found = re.search(rf"allow_spmd_sharding_propagation_to_{side}=\{{(.*?)\}}", header(text))
    return tuple(flag == "true" for flag in found[1].split(",")) if found else ()


def signature(text: str) -> tuple[str, str] | None:
    """The header's types of all parameters, as a tuple, and of the result."""
    found = re.search(r"entry_computation_layout=\{(\(.*?\))->(.*?)\}(?:, \w+=|$)", header(text))
    return (found[1], found[2]) if found else None


def is_whole(text: str) -> bool:
    """Whether a printed module has its end. XLA prints the entry last."""
    entry = text.rfind("\nENTRY ")
    return text.startswith("HloModule") and entry >= 0 and "\n}" in text[entry:]


def is_plain(text: str) -> bool:
    """Whether it is as today's XLA prints it by default, which is what `parser.parse` reads."""
    instructions = [line for line in text.split("\n") if line.startswith(" ") and " = " in line]
    return is_whole(text) and "\nENTRY %" in text and bool(instructions) and all(map(_PLAIN_LINE.match, instructions))


def elided_bytes(text: str) -> int | None:
    """The size of the constants that were printed without their values, or None if there are none."""
    types = list(filter(None, _ELIDED.findall(text))) if "{...}" in text else []
    return sum(map(hlo_types.size_in_bytes, types)) if types else None


def with_elements_spelt_out(text: str) -> str:
    """In a dump, XLA writes %tuple#1 for the get-tuple-element that is in the module."""
    if not re.search(r"\w#\d+[,)#]", text):
        return text
    lines: list[str] = []
    types: dict[str, str] = {}

    def element(found: re.Match[str]) -> str:
        if found[1] not in types:
            return found[0]
        name = found[1]
        for index in found[2].split("#")[1:]:
            whole, name, members = name, f"{name}.element.{index}", hlo_types.members(types[name])
            if int(index) >= len(members):
                return found[0]
            if name not in types:
                types[name] = members[int(index)]
                lines.append(f"  {name} = {types[name]} get-tuple-element({whole}), index={index}")
        return name

    for line in text.split("\n"):
        spelt = _ELEMENT.sub(element, line) if "#" in line else line
        lines.append(spelt)
        if defined := _DEFINED.match(line):
            types[defined[1]] = defined[2]
        elif line.startswith("}"):
            types.clear()
    return "\n".join(lines)


def why_finished(text: str) -> str:
    """The sign that XLA has already optimized or partitioned it, to follow "It", or ""."""
    if "is_scheduled=true" in header(text):
        return "is already optimized and scheduled"
    ops = parser.count_ops(text.encode())
    if made := next((op for op in ops if op in ("fusion", "bitcast")), ""):
        return f"is already optimized, with a {made} such as XLA's passes make"
    if library := _LIBRARY.search(text):
        return f"is already optimized, with a call of {library[1]} such as XLA's passes make"
    return "is already partitioned, as one device's share" if is_partitioned(text) else ""


def is_partitioned(text: str) -> bool:
    """XLA's partitioner renames the entry. Before it, only a shard_map has collectives between partitions."""
    if re.search(r"^ENTRY %\S*_spmd\b", text, re.MULTILINE):
        return True
    if "channel_id=" not in text or _MANUAL.search(text):
        return False
    return any(op.name.startswith(_COLLECTIVES) and attributes.channel(op) is not None for op in parser.parse(text).ops)


def is_connected(text: str) -> bool:
    """Whether each line is an instruction whose operands are there, and each computation has its result."""
    listing = parser.parse(text)
    computations = (listing.ops[at] for at in listing.children.get(-1, ()) if listing.ops[at].label.startswith("%"))
    return listing.entry >= 0 and not listing.irregular and all(op.operands for op in computations)


def platform(text: str) -> str:
    """What it was optimized for, if it shows that: cuda, tpu or ""."""
    if re.search(r"\{[\d,]*:T\(\d", text):
        return "tpu"
    return "cuda" if _FOR_A_GPU.search(text) else ""


def unfinished(text: str) -> str:
    """A module that computes the same with no schedule, fusion or bitcast, none of which StableHLO has.

    Raises ValueError if there is none.
    """
    listing = parser.parse(text)
    lines = list(listing.lines)
    for op in listing.ops:
        head = lines[op.line].partition(" = ")[0]
        metadata = found[0] if (found := parser.METADATA.search(lines[op.line])) else ""
        if op.name == "fusion":
            names = lines[op.line].partition(" fusion(")[2].partition("), kind=")[0]
            callee = listing.ops[op.callees[0]].label
            lines[op.line] = f"{head} = {op.type} call({names}), to_apply={callee}{metadata}"
        elif op.name == "bitcast" and (moves := _as_moves(op, listing.ops[op.operands[0][0]], head, metadata)):
            lines[op.line] = moves
    lines[0] = lines[0].replace(", is_scheduled=true", "")
    return _OF_A_TPU.sub(lambda found: found[1] or (found[2] and f"{{{found[2]}}}"), "\n".join(lines)) + "\n"


def _as_moves(bitcast: Op, operand: Op, head: str, metadata: str) -> str:
    """A bitcast as transposes and a reshape, which keep the order in memory that its layouts give."""
    (dtype, old), (new_dtype, new) = hlo_types.array(operand.type), hlo_types.array(bitcast.type)
    orders = [_major_to_minor(type_, len(dims)) for type_, dims in ((operand.type, old), (bitcast.type, new))]
    if hlo_types.bits(dtype) != hlo_types.bits(new_dtype) or math.prod(old) != math.prod(new):
        return ""
    stored, reshaped = ([dims[at] for at in order] for dims, order in zip((old, new), orders))
    if _shuffle(operand.type, stored) != _shuffle(bitcast.type, reshaped):
        raise ValueError(f"the bitcast {bitcast.label} takes a TPU's tiles apart, which no op of StableHLO does.")
    back = ",".join(str(orders[1].index(at)) for at in range(len(new)))
    name, there = bitcast.label, ",".join(map(str, orders[0]))
    return (
        f"  {name}.stored = {dtype}{stored} transpose({operand.label}), dimensions={{{there}}}\n"
        f"  {name}.reshaped = {dtype}{reshaped} reshape({name}.stored)\n"
        f"  {name}.cast = {new_dtype}{reshaped} bitcast-convert({name}.reshaped)\n"
        f"{head} = {bitcast.type} transpose({name}.cast), dimensions={{{back}}}{metadata}"
    )


def _shuffle(type_: str, stored: list[int]) -> tuple[object, ...]:
    """Equal for two arrays whose elements a TPU's tiles reorder alike, and empty if they keep their order."""
    tiles = re.search(r"T((?:\([\d,]+\))+)", type_)
    if not tiles or math.prod(stored[:-1]) == 1:
        return ()
    (*rows, columns), *inner = ([int(size) for size in tile.split(",")] for tile in re.findall(r"[\d,]+", tiles[1]))
    return () if not inner and (math.prod(rows) == 1 or stored[-1] <= columns) else (tiles[1], stored[-1])


def _major_to_minor(type_: str, rank: int) -> list[int]:
    layout = re.search(r"\{([\d,]+)", type_)
    return [int(at) for at in reversed(layout[1].split(","))] if layout else list(range(rank))


def fingerprint(listing: Listing) -> int:
    """Equal for two modules that differ only in names, order, dead ops and repeats of one op."""
    hashes: dict[int, int] = {}
    for scope in listing.children[-1]:
        for at in (*listing.children.get(scope, ()), scope):
            op = listing.ops[at]
            inputs = [hashes.get(each, 0) for each in (*(source for source, _ in op.operands), *op.callees)]
            hashes[at] = hash((op.key if op.name else "", *inputs))
    return hashes.get(listing.entry, 0)
