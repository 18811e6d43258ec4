"""Limits on a program's ops, bytes and devices. They are checked before the work that it would take."""

from __future__ import annotations

import functools
from typing import Any

from ipyhlo.errors import CompileError
from ipyhlo.jax_private import jaxprs
from ipyhlo.mlir import sizes
from ipyhlo.options.table import Options
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.cache import Cache
from ipyhlo.worker import client
from ipyhlo.worker.process import Stopped

_BYTES_PER_OP = 1_000
MOST_DEVICES = 16_384
_counts: Cache[tuple[str, float], int] = Cache(limit=256)


def check_ops(ops: int, options: Options) -> None:
    if ops > options.max_ops:
        raise CompileError(sizes.refusal(ops, options.max_ops))


def most_file_bytes(options: Options) -> int:
    return options.max_ops * _BYTES_PER_OP


def check_file_size(name: str, size: int, options: Options) -> None:
    if size > most_file_bytes(options):
        raise CompileError(
            f"{name} is too large: it has over {most_file_bytes(options):,} bytes, which is {_BYTES_PER_OP:,} for each "
            f"of max_ops={options.max_ops}. Cut the module out of it, or raise max_ops."
        )


def check_devices(devices: int) -> None:
    if not 1 <= devices <= MOST_DEVICES:
        raise CompileError(
            f"The program asks for {devices:,} devices, and the limit is {MOST_DEVICES:,}. "
            "Lower its num_partitions or num_replicas, or use a smaller mesh."
        )


def ops_of_module(module: Blob, options: Options, unrolled_trips: float) -> int:
    count = functools.partial(client.MLIR.call, options.limits.unhurried, sizes.of_text, module, unrolled_trips)
    try:
        return _counts.fetch((module.digest, unrolled_trips), count)
    except Stopped:
        return 0  # no pass will get further with a module that cannot be read, and that failure is reported


def ops_of_jaxpr(jaxpr: Any) -> int:
    """A jitted function counts once for each call, and a scan's body once for each copy that `unroll` asks for."""
    counts: dict[int, int] = {}

    def count(inner: Any) -> int:
        if id(inner) not in counts:
            counts[id(inner)] = sum(max(1, _copies(e) * sum(map(count, jaxprs.inside(e)))) for e in inner.eqns)
        return counts[id(inner)]

    return count(jaxpr)


def _copies(equation: Any) -> int:
    if equation.primitive.name != "scan":
        return 1
    length, unroll = equation.params["length"], equation.params["unroll"]
    if not isinstance(length, int):  # symbolic
        return unroll or 1
    return unroll + length % unroll if 0 < unroll < length else max(length, 1)
