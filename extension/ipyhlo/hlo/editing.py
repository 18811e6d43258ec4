"""Edits of an HloModule. Each prints it, changes the text, and has XLA parse that."""

from __future__ import annotations

import itertools
import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from more_itertools import always_iterable

from ipyhlo.ir.hlo import parser
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.model import Listing, Op
from ipyhlo.ir.schedule import runner_of
from ipyhlo.ir.strings import QUOTED
from ipyhlo.ir.traversal import breadth_first
from ipyhlo.jaxlib_private import bindings
from ipyhlo.runtime import hlo_modules

HloModule = Any  # jaxlib has no public name for these
HloInstruction = Any
Instructions = Any  # one, or any number
_MARKS = re.compile(rf"{QUOTED}|[(\[{{,}}\])]")
_DEFINED = re.compile(r"(%[\w.-]+) *=")
_OF_ITS_PLACE = ("metadata", "control-predecessors")  # whatever takes that place keeps these


def find(module: HloModule, opcode: str) -> list[HloInstruction]:
    """The instructions with an opcode as HLO prints it, such as "dot" or "all-gather", also those inside fusions."""
    names = {op.label[1:] for op in parser.parse(hlo_modules.text(module)).ops if op.name == opcode.lower()}
    return [each for computation in module.computations() for each in computation.instructions() if each.name in names]


def replace(module: HloModule, instructions: Instructions, text: str) -> HloModule:
    """Put some lines of HLO in the place of each instruction. Write the last line with no name and no type.

    The last line is the instruction's new value. `$a`, `$b` and so on stand for its operands, and `$a_type` and
    `$b_type` for their types. `$type` is its own type, and `$attributes` is what follows its operands. For example:

        hlo.replace(module, hlo.find(module, "sqrt"), '''
            %inverse = $type rsqrt($a)
            multiply($a, %inverse)
        ''')
    """
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines or _DEFINED.match(lines[-1]) or not all(map(_DEFINED.match, lines[:-1])):
        raise ValueError(
            "Each line but the last must define a value, as in `%half = $type negate($a)`. The last has only the new "
            "op, as in `add(%half, $b)`."
        )

    def replaced(listing: Listing, op: Op, old: _Line) -> Iterator[str]:
        own = (f"{key}={value}" for key, value in old.attributes.items() if key not in _OF_ITS_PLACE)
        values = {"type": op.type, "attributes": ", ".join(own)}
        for letter, (at, _) in zip(string.ascii_lowercase, op.operands):
            values |= {letter: listing.ops[at].label, f"{letter}_type": listing.ops[at].type}
        unique = {name: _unique_name(listing, op, name) for name in _DEFINED.findall("\n".join(lines[:-1]))}
        place = "".join(f", {key}={old.attributes[key]}" for key in _OF_ITS_PLACE if key in old.attributes)
        for line, head in zip(lines, [*["  "] * len(lines[:-1]), old.head]):
            template = string.Template(re.sub(r"%[\w.-]+", lambda name: unique.get(name[0], name[0]), line))
            if unknown := set(template.get_identifiers()) - values.keys():
                raise ValueError(f"{op.label} has no ${min(unknown)}. It has ${', $'.join(values)}.")
            yield head + template.substitute(values).rstrip(", ") + place

    edited = _edited(module, instructions, replaced)
    return module if edited is module else _without_dead_code_in_fusions(edited)


def set_attributes(module: HloModule, instructions: Instructions, **attributes: object) -> HloModule:
    """Give each instruction these attributes, as HLO prints them. None takes one away.

    For example, this keeps a GPU from rounding the operands of a float32 product to TF32:

        hlo.set_attributes(module, hlo.find(module, "dot"), operand_precision="{highest,highest}")
    """

    def with_them(_: Listing, __: Op, old: _Line) -> Iterator[str]:
        kept = (f"{key}={value}" for key, value in (old.attributes | attributes).items() if value is not None)
        yield ", ".join([old.head + old.call, *kept])

    return _edited(module, instructions, with_them)


def move(module: HloModule, instructions: Instructions, to: Literal["earliest", "latest"]) -> HloModule:
    """Move each instruction to its "earliest" or "latest" place in the schedule that the data allows.

    An instruction inside a fusion moves with that fusion. For an asynchronous collective, only its start moves.
    """
    if to not in ("earliest", "latest"):
        raise ValueError(f'move goes to "earliest" or "latest", not to {to!r}.')
    if module.schedule() is None:
        raise ValueError("This module has no schedule yet. Register the pass with after_scheduling=True.")
    flow = Flow(parser.parse(hlo_modules.text(module, in_full=True)))
    orders = {scope: list(flow.body(scope)) for scope in flow.body(-1)}
    for at in _places(flow.listing, instructions):
        at = runner_of(flow, at)
        callers = flow.callers.get(flow.ops[at].parent, ())
        at = next((each for each in callers if flow.ops[each].name == "async-start"), at)
        order = orders[flow.ops[at].parent]
        order.remove(at)
        if to == "earliest":
            needed = _needs(flow.ops[at])
            place = max((after for after, each in enumerate(order, 1) if each in needed), default=0)
        else:
            place = next((before for before, each in enumerate(order) if at in _needs(flow.ops[each])), len(order))
        order.insert(place, at)
    lines = list(flow.listing.lines)
    for scope, order in orders.items():
        for was, now in zip(flow.body(scope), order):
            lines[flow.ops[was].line] = flow.listing.lines[flow.ops[now].line]
    return _parsed(lines) if lines != flow.listing.lines else module


def for_jax(function: Callable[[HloModule], HloModule | None]) -> Callable[[bytes], bytes | None]:
    """Wrap a pass for `jax.extend.xla.register_hlo_module_transformation`, which works on serialized modules."""
    return lambda data: hlo_modules.transformed(data, function)


class _Line(NamedTuple):
    head: str  # up to the opcode
    call: str  # the opcode and the operands
    attributes: dict[str, str]


def _split(op: Op, line: str) -> _Line:
    start = line.index(f"{op.type} {op.name}(") + len(op.type) + 1
    depth, commas = 0, [start - 1]
    for mark in _MARKS.finditer(line, start):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if mark[0] == "," and not depth:
            commas.append(mark.start())
    call, *rest = (line[first + 1 : end].strip() for first, end in itertools.pairwise([*commas, len(line)]))
    return _Line(line[:start], call, {key: value for key, _, value in (each.partition("=") for each in rest)})


def _edited(
    module: HloModule, instructions: Instructions, edit: Callable[[Listing, Op, _Line], Iterable[str]]
) -> HloModule:
    listing = parser.parse(hlo_modules.text(module, in_full=True))
    ops = [listing.ops[at] for at in _places(listing, instructions)]
    new = {op.line: "\n".join(edit(listing, op, _split(op, listing.lines[op.line]))) for op in ops}
    lines = [new.get(number, line) for number, line in enumerate(listing.lines)]
    return _parsed(lines) if lines != listing.lines else module


def _without_dead_code_in_fusions(module: HloModule) -> HloModule:
    """XLA refuses a fusion that holds an op which nothing reads, and an edit may leave an operand so."""
    listing = parser.parse(hlo_modules.text(module, in_full=True))
    flow, dead = Flow(listing), set[int]()
    for scope in (op.callees[0] for op in listing.ops if op.name == "fusion"):
        live = set(breadth_first([flow.root(scope)], lambda at: _needs(flow.ops[at])))
        dead |= {flow.ops[at].line for at in flow.body(scope) if at not in live and flow.ops[at].name != "parameter"}
    return _parsed([line for number, line in enumerate(listing.lines) if number not in dead]) if dead else module


def _parsed(lines: list[str]) -> HloModule:
    try:
        return bindings.hlo_from_text("\n".join(lines))
    except RuntimeError as error:
        raise ValueError(f"XLA cannot read the edited module. {error}") from None


def _places(listing: Listing, instructions: Instructions) -> list[int]:
    places = {op.label[1:]: at for at, op in enumerate(listing.ops) if op.parent >= 0}
    given = list(always_iterable(instructions))
    if any(isinstance(each, str) for each in given):
        raise TypeError('Give the instructions themselves, as in hlo.find(module, "dot"), and not a name.')
    if lost := [each.name for each in given if each.name not in places]:
        raise ValueError(f"This module has no instruction %{lost[0]}.")
    return [places[each.name] for each in given]


def _unique_name(listing: Listing, op: Op, name: str) -> str:
    taken, unique = {listing.ops[at].label for at in listing.children[op.parent]}, f"{name}_{op.label[1:]}"
    while unique in taken:
        unique += "_"
    return unique


def _needs(op: Op) -> set[int]:
    return {*(at for at, _ in op.operands), *op.predecessors}
