"""Which ops of HLO are collectives, and how many bytes each has one device send."""

from __future__ import annotations

from ipyhlo.ir.hlo import forms, hlo_types, sharding
from ipyhlo.ir.hlo.dataflow import Flow
from ipyhlo.ir.hlo.sharding import Groups
from ipyhlo.ir.model import Op

KINDS = (
    "all-gather",
    "all-reduce",
    "all-to-all",
    "collective-broadcast",
    "collective-permute",
    "ragged-all-to-all",
    "reduce-scatter",
    "send",  # which stands for its recv too
)


def kind_of(op: Op) -> str:
    """The kind of collective that it is or starts, or ""."""
    name = op.name.removesuffix("-start")
    return name if name in KINDS and "is_host_transfer=true" not in op.key else ""


def result_type(flow: Flow, at: int) -> str:
    """The type of what a collective yields. An asynchronous start's own type also holds its operands."""
    if flow.ops[at].name == "send":
        return hlo_types.members(flow.ops[at].type)[0]
    done = (flow.ops[user] for user in flow.listing.users(at) if flow.ops[user].name.endswith("-done"))
    return next(done, flow.ops[at]).type


def sent_for_each_byte(kind: str, groups: Groups) -> float:
    """What the busiest device sends for each byte of the result, on a ring. A ragged exchange counts as full."""
    if kind in ("collective-permute", "send"):
        return float(any(source != target for source, target in groups) or (kind == "send" and not groups))
    devices = max(map(len, groups), default=1)
    others = (devices - 1) / devices
    shares = {"all-reduce": 2 * others, "reduce-scatter": devices - 1, "collective-broadcast": min(devices - 1, 1)}
    return shares.get(kind, others)


def bytes_sent(flow: Flow, at: int) -> float:
    op = flow.ops[at]
    share = sent_for_each_byte(kind_of(op), sharding.groups(op, *forms.devices(flow.listing.lines[0])))
    return share * hlo_types.size_in_bytes(result_type(flow, at))
