"""The arithmetic and the memory traffic of each HLO op, counted by the rules of XLA's own cost analysis.

XLA gives only one sum for a module, in which a loop's body counts once, and none for a GPU that is not there.
"""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from ipyhlo.ir import hlo
from ipyhlo.ir.hlo_flow import Flow
from ipyhlo.ir.model import Op

_TRANSCENDENTAL = """acos acosh asin asinh atan2 atanh cbrt cosh cosine erf exponential exponential-minus-one log
    log-plus-one logistic power rsqrt sine sinh sqrt tan tanh"""
_PLAIN = """abs add and bitcast-convert ceil clamp compare complex convert count-leading-zeros divide floor fma imag
    is-finite maximum minimum multiply negate not or popcnt real reduce-precision remainder round-nearest-afz
    round-nearest-even select shift-left shift-right-arithmetic shift-right-logical sign subtract xor"""
_IDLE = "add-dependency after-all bitcast constant domain get-tuple-element opt-barrier parameter tuple"
TRANSCENDENTAL = frozenset(_TRANSCENDENTAL.split())
ELEMENTWISE = TRANSCENDENTAL | frozenset(_PLAIN.split())
IDLE = frozenset(_IDLE.split())  # these run no code
_SLICES = ("slice", "dynamic-slice")
_UPDATE = "dynamic-update-slice"


class Work(NamedTuple):
    """Of one run of an op. As in XLA's figures, a transcendental function is not among the `flops`."""

    flops: float = 0.0
    bytes: float = 0.0
    transcendentals: float = 0.0
    matrix_flops: float = 0.0  # those of the `flops` that are in products and convolutions
    matrix_bits: int = 0  # the width of their operands

    def plus(self, other: Work, times: float = 1) -> Work:
        flops, bytes_, transcendentals, matrix = (ours + times * theirs for ours, theirs in zip(self[:4], other))
        return Work(flops, bytes_, transcendentals, matrix, max(self.matrix_bits, other.matrix_bits))


_NONE = Work()


class Meter:
    def __init__(self, flow: Flow) -> None:
        self._flow, self._ops = flow, flow.ops
        self._inside: dict[int, Work] = {}

    def of_op(self, at: int) -> Work:
        """A loop, call or branch has none of its own."""
        op = self._ops[at]
        if op.name in IDLE or op.name.endswith("-done") or self._flow.inner(at) or '"AllocateBuffer"' in op.key:
            return _NONE
        return self.arithmetic(at)._replace(bytes=self._traffic(at))

    def of_computation(self, scope: int, unroll: bool) -> Work | None:
        """With the costliest branch of each conditional. None if a loop that it would `unroll` has no known count."""
        total = _NONE
        for at in self._flow.body(scope):
            inner = [self.of_computation(callee, unroll) for callee in self._flow.inner(at)]
            parts = [part for part in inner if part is not None]
            trips = self._flow.trips(at) if unroll and self._ops[at].name == "while" else 1
            if len(parts) < len(inner) or trips is None:
                return None
            if self._ops[at].name == "while":
                total = total.plus(parts[0], trips + unroll).plus(parts[1], trips)
            else:
                total = total.plus(Work(*map(max, zip(*parts))) if parts else self.of_op(at))
        return total

    def arithmetic(self, at: int) -> Work:
        op = self._ops[at]
        name = op.name
        if name in TRANSCENDENTAL:
            return Work(transcendentals=hlo.elements(op.type))
        if name in ELEMENTWISE or name == "all-reduce":
            return Work(hlo.elements(op.type) * (2 if name == "fma" else 1))
        if name == "fusion":
            return self._within(op.callees[0])
        if name in ("dot", "convolution", "custom-call"):
            flops = self._matrix_flops(at)
            return Work(flops, 0, 0, flops, hlo.bits(hlo.array(self._types(at)[0])[0])) if flops else _NONE
        if name == "sort":
            length = hlo.elements(self._types(at)[0])
            return Work(length * max(length - 1, 0).bit_length())
        if name == "fft":
            stages = math.prod(length.bit_length() - 1 for length in hlo.numbers(op, "fft_length"))
            return Work(8 * stages * hlo.elements(self._types(at)[0]))
        return _NONE.plus(self._within(op.callees[-1]), self._applications(at)) if op.callees else _NONE

    def _within(self, scope: int) -> Work:
        if scope not in self._inside:
            parts = [self.arithmetic(at) for at in self._flow.body(scope) if self._ops[at].name not in IDLE]
            flops, _, transcendentals, matrix, bits = zip(_NONE, *parts)
            self._inside[scope] = Work(sum(flops), 0, sum(transcendentals), sum(matrix), max(bits))
        return self._inside[scope]

    def _types(self, at: int) -> list[str]:
        return [self._flow.type_of(*held) for held in self._flow.inputs(at)]

    def _applications(self, at: int) -> int:
        """How often an op applies its reducer."""
        op, types = self._ops[at], self._types(at)
        results = math.prod(hlo.array(op.type)[1])
        if op.name == "reduce":
            return max(hlo.elements(types[0]) - results, 0)
        if op.name in ("reduce-window", "select-and-scatter"):
            windows = results if op.name == "reduce-window" else hlo.elements(types[1])
            return windows * (math.prod(_window(op, "size")) - 1)
        return hlo.elements(types[-1]) if op.name == "scatter" else results

    def _matrix_flops(self, at: int) -> int:
        """Of the libraries' calls, only cuBLAS's and cuDNN's say what they compute."""
        op, types = self._ops[at], self._types(at)
        if "dim_labels=" in op.key:
            return _convolution_flops(op, types)
        contracted = re.search(r'lhs_contracting_dim\w+(?:=\{|":\[)([\d,"]*)', op.key)
        if not contracted and op.name != "dot":
            return 0
        lhs = hlo.array(types[0])[1]
        depth = math.prod(lhs[int(dim)] for dim in re.findall(r"\d+", contracted[1] if contracted else ""))
        return 2 * depth * math.prod(hlo.array(op.type)[1])

    def _traffic(self, at: int) -> int:
        op = self._ops[at]
        read, written = list(map(hlo.size_in_bytes, self._types(at))), hlo.size_in_bytes(op.type)
        if op.name == "fusion":
            scope = op.callees[0]
            return self._written_by(self._flow.root(scope)) + sum(
                map(self._read, self._flow.parameters(scope).values())
            )
        if op.name in (*_SLICES, "gather"):
            return 2 * written + sum(read[1:2])
        if op.name == _UPDATE:
            return 2 * read[1] + sum(read[2:3])
        if op.name == "scatter":
            return 3 * read[-1] + read[len(read) // 2]
        return sum(read) if op.name.endswith("-start") else sum(read) + written

    def _written_by(self, root: int) -> int:
        """An update in place writes only the update."""
        op = self._ops[root]
        if op.name == "tuple":
            return sum(self._written_by(source) for source, _ in op.operands)
        return hlo.size_in_bytes(self._ops[op.operands[1][0]].type if op.name == _UPDATE else op.type)

    def _read(self, parameter: int) -> int:
        """A fusion reads an operand once, or only the slices that it takes."""
        whole, sliced, is_read_whole = hlo.size_in_bytes(self._ops[parameter].type), 0, False
        for user in self._flow.listing.users(parameter):
            op = self._ops[user]
            if op.name not in (*_SLICES, _UPDATE) or op.operands[0][0] != parameter:
                is_read_whole = True
            elif op.name != _UPDATE:
                sliced += hlo.size_in_bytes(op.type)
        return sliced + (whole if is_read_whole else 0)


def _window(op: Op, field: str) -> list[int]:
    """For a padding, the amount before each dimension."""
    found = re.search(rf"window=\{{[^}}]*?\b{field}=([\dx_-]+)", op.key)
    return [int(part.partition("_")[0]) for part in found[1].split("x")] if found else []


def _convolution_flops(op: Op, types: list[str]) -> int:
    """Products with padding, or with the holes of a dilated input, do not count."""
    labels = re.search(r"dim_labels=(\w+)_(\w+)->(\w+)", op.key)
    assert labels
    shapes = [hlo.array(type_)[1] for type_ in (*types[:2], op.type)]
    if "convBackwardInput" in op.key:  # cuDNN labels these as the forward convolution
        shapes.reverse()
    elif "convBackwardFilter" in op.key:
        shapes[1:] = shapes[2], shapes[1]
    image, kernel, result = (dict(zip(names, shape)) for names, shape in zip(labels.groups(), shapes))
    products = result["b"] * result["f"] * kernel["i"]
    fields = {name: _window(op, name) for name in ("stride", "pad", "lhs_dilate", "rhs_dilate")}
    for dim in range(len(image) - 2):
        stride, pad, holes, spread = (values[dim] if values else int(name != "pad") for name, values in fields.items())
        starts = np.arange(result[str(dim)]) * stride - pad
        places = (starts + tap * spread for tap in range(kernel[str(dim)]))
        products *= sum(int(((at >= 0) & (at % holes == 0) & (at // holes < image[str(dim)])).sum()) for at in places)
    return 2 * products
