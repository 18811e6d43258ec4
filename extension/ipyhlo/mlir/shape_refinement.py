"""Shape refinement: it gives a shape-polymorphic module its sizes, as jit does just before XLA."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import surgery
from ipyhlo.steps.blob import Blob

_OF_AN_EXPORT = (b"jax.uses_shape_polymorphism = true", b"call_exported_", b"@shape_assertion")
_UNKNOWN_SIZE = re.compile(rb"tensor<[\dx]*\?")


def awaits_refining(module: Blob) -> bool:
    text = module.skeleton
    return any(mark in text for mark in _OF_AN_EXPORT) and bool(_UNKNOWN_SIZE.search(text))


def refined(source: Blob, shapes: Sequence[tuple[int, ...]] = ()) -> Blob:
    """`shapes` are for all arguments, or for those that need one. A module that lacks them stays as it is."""
    module = surgery.parse(source.raw)
    types = list(ir.SymbolTable(module.operation)["main"].type.inputs)
    unknown = [at for at, type_ in enumerate(types) if isinstance(type_, ir.ShapedType) and not type_.has_static_shape]
    if unknown and not shapes:
        return source
    with module.context, ir.Location.unknown(), surgery.diagnosed():
        if shapes:
            given = ",".join(map(str, _with_shapes(types, unknown, shapes)))
            surgery.run_passes(module, f"stablehlo-refine-arguments{{types='{given}'}}")
        try:
            refined = bindings.refine_shapes(bindings.printed(module))
        except (RuntimeError, ValueError) as error:
            raise CompileError(f"its shapes cannot be refined: {str(error)[:1_000]}") from None
        return Blob.of(bindings.printed(ir.Module.parse(refined)))


def _with_shapes(types: list[Any], unknown: list[int], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    if not unknown:
        raise CompileError("the sizes of its arguments are all known. Leave shapes= out.")
    if len(shapes) not in (len(unknown), len(types)):
        listed = ", ".join(str(types[at]) for at in unknown[:10])
        raise CompileError(f"shapes= has {len(shapes)} shapes, and it takes one for each of {listed}.")
    sized = list(types)
    for at, shape in zip(unknown if len(shapes) == len(unknown) else range(len(types)), shapes):
        type_ = types[at]
        if isinstance(type_, ir.RankedTensorType) and (
            type_.rank != len(shape) or any(0 <= old != new for old, new in zip(type_.shape, shape))
        ):
            raise CompileError(f"arg{at} is a {type_}, so it cannot have the shape {shape}.")
        if at in unknown:
            sized[at] = ir.RankedTensorType.get(shape, type_.element_type)
    return sized
