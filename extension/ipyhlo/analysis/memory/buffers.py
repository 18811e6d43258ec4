"""A buffer is an array in a compiled program's memory. This works out its role, and the line that it comes from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from ipyhlo.analysis.attribution import origins
from ipyhlo.analysis.attribution.lineage import Lineage
from ipyhlo.analysis.attribution.names import Names
from ipyhlo.ir.hlo import hlo_types
from ipyhlo.ir.hlo.buffer_assignment import Allocation
from ipyhlo.ir.hlo.dataflow import Flow, Held
from ipyhlo.ir.hlo.liveness import Life, Lifetimes
from ipyhlo.ir.model import Source
from ipyhlo.ir.scopes import Scope

Kind = Literal["argument", "output", "constant", "temporary", "loop state", "saved for the backward pass"]
_MOST_LOOKED_AT = 20
SAVED: Kind = "saved for the backward pass"


@dataclass(frozen=True)
class Buffer:
    """An array that is live at the peak of memory.

    `bytes`: its size on one device, with any padding.
    `type`: its dtype and shape, as in "f32[8,128]".
    `kind`: "argument", "output", "constant", "temporary", "loop state" or "saved for the backward pass".
    `source`: the line that computes it; for an argument or a constant, the first that reads it.
    `name`: the pytree path of an argument or an output.
    `instruction`: the name of its instruction in the final HLO.
    `is_donated`: whether it is a donated argument whose place an output takes.
    `scope`: the modules and named scopes around the op that computes it, outermost first.
    """

    bytes: int
    type: str
    kind: Kind
    source: Source | None
    name: str = ""
    instruction: str = field(default="", repr=False)
    is_donated: bool = field(default=False, repr=False)
    scope: Scope = field(default=(), repr=False)

    @property
    def role(self) -> str:
        """Its kind and name together, as in "argument params['w']" or "temporary" alone."""
        return f"{self.kind} {self.name}".rstrip()


class Describer:
    def __init__(self, flow: Flow, lifetimes: Lifetimes, names: Names, lineage: Lineage) -> None:
        self._flow, self._lives, self._names, self._lineage = flow, lifetimes.lives, names, lineage
        arrays = sorted(lifetimes.outputs.items(), key=lambda item: item[0])
        arrays = [(path, life) for path, life in arrays if not life.slot.type.startswith("(")]
        self._outputs = {life: names.of_output(at, len(arrays)) for at, (_, life) in enumerate(arrays)}

    def reserved(self, allocation: Allocation) -> Buffer | None:
        """An output's allocation is its own from the start, even while XLA lends it to temporaries."""
        lives = [self._lives[slot] for slot in allocation.slots if slot in self._lives]
        if allocation.kind == "output":
            life = next((life for life in lives if life in self._outputs), None)
            return self._buffer(life, "output", self._outputs[life]) if life else None
        if allocation.parameter is None:
            return self._buffer(lives[0], "constant") if lives else None
        life = min(lives, key=lambda life: life.start)
        name = self._names.of_parameter(allocation.parameter) + "".join(f"[{index}]" for index in life.slot.path)
        kind: Kind = "constant" if self._names.is_constant(allocation.parameter) else "argument"
        return self._buffer(life, kind, name, allocation.is_returned)

    def temporary(self, life: Life) -> Buffer:
        if self._is_saved(life):
            return self._buffer(life, SAVED)
        return self._buffer(life, "loop state" if life.is_loop_state else "temporary")

    def _buffer(self, life: Life, kind: Kind, name: str = "", is_donated: bool = False) -> Buffer:
        flow, slot, writer = self._flow, life.slot, self._writer(life)
        instruction = slot.instruction if kind == "argument" else flow.ops[writer[0]].label
        scope = () if kind == "argument" else flow.scope(origins.past_copies(flow, *writer)[0]) or flow.scope(writer[0])
        if kind in ("argument", "constant"):
            source = origins.read_at(flow, life.op, slot.path)
        elif kind == SAVED and (value := self._stacked_from(writer)) is not None:
            source, scope = flow.source(value), flow.scope(value)
        else:
            source = self._lineage.made_at(*writer)
        type_ = hlo_types.without_layouts(slot.type)
        return Buffer(slot.bytes, type_, kind, source, name, instruction, is_donated, scope)

    def _writer(self, life: Life) -> Held:
        """The last op to write an array. A loop or a branch makes one array of several values."""
        flow = self._flow
        for each in reversed(life.kin):
            op = flow.ops[each.op]
            if op.name == "while":
                # An asynchronous op that updates the state in place has no value of its own among them.
                last = flow.unpacked(flow.root(op.callees[1]), each.slot.path)
                if flow.ops[last[0]].name.endswith("-done"):
                    return last
            elif op.name not in ("parameter", "conditional"):
                return each.op, each.slot.path
        return life.op, life.slot.path

    def _is_saved(self, life: Life) -> bool:
        """Whether the forward pass writes it and the backward pass reads it. JAX marks backward ops as transposes."""
        flow, writer = self._flow, self._writer(life)
        made_by, _ = origins.past_copies(flow, *writer)
        if not flow.op_name(made_by) or flow.is_backward(made_by) or flow.is_backward(writer[0]):
            return False
        return any(flow.is_backward(reader) for each in life.kin for reader in each.readers)

    def _stacked_from(self, writer: Held) -> int | None:
        """The op that makes a value which a scan stacks. Its line says more than the scan's does."""
        flow = self._flow
        update, _ = flow.producer(*writer)
        if flow.ops[update].name != "dynamic-update-slice":
            return None
        scans, waiting = (None, flow.source(update)), [flow.producer(*flow.inputs(update)[1])[0]]
        for at in waiting:
            name = flow.ops[at].name
            if name not in (*origins.COPIES, "broadcast", "constant", "parameter") and flow.source(at) not in scans:
                return at
            if len(waiting) < _MOST_LOOKED_AT:
                waiting += [flow.producer(*held)[0] for held in flow.inputs(at)]
        return None
