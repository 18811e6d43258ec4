"""The handover to XLA: it legalizes a module, since XLA accepts less than MLIR's passes do."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.ir.mlir import count_ops
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import attributes, surgery
from ipyhlo.mlir.queries import find_ops, named_functions, ops_named
from ipyhlo.mlir.reading import reading
from ipyhlo.steps.blob import Blob

MOST_MADE_UP_BYTES = 1 << 30
_XLAS_DIALECTS = ("stablehlo", "chlo", "mhlo", "sdy", "func", "builtin")
_UNREGISTERED = re.compile(rf'\n +(?:%\S+ = )?"((?!(?:{"|".join(_XLAS_DIALECTS)})\.)\w+\.[\w.]+)"\('.encode())


def for_xla(source: Blob) -> Any:
    text = source.skeleton
    try:
        module = surgery.parse(source.raw)
    except CompileError:
        _refuse([op for op in count_ops(source.abridged) if op.partition(".")[0] not in _XLAS_DIALECTS])
        raise
    with module.context, ir.Location.unknown():
        if "main" not in ir.SymbolTable(module.operation):
            raise CompileError("XLA compiles a func.func @main, and this module has none.")
        text = _keep_main_alone(module, text)
        _refuse(list(dict.fromkeys(op.decode() for op in _UNREGISTERED.findall(text))))
        if b"enzyme" in text:
            _drop_enzymes_attributes(module)
        if b"reshard" in text:
            _reshards_to_constraints(module)
        if b"__elided__" in text:
            _make_up_constants(module)
    return module


def _refuse(ops: list[str]) -> None:
    """XLA can crash on an op that it does not know."""
    if ops:
        cure = " optimize=true replaces Enzyme's usual ops." if any(op.startswith("enzyme") for op in ops) else ""
        raise CompileError(f"XLA has no {', '.join(ops[:5])}, so a pass must lower that first.{cure}")


def _drop_enzymes_attributes(module: Any) -> None:
    """Reactant prints Enzyme's cached analyses, which stock XLA cannot parse."""
    for op in find_ops(module):
        attributes.drop(op, ("enzymexla.", "enzyme.", "reactant."))


def _reshards_to_constraints(module: Any) -> None:
    """XLA expects to run Shardy itself, so it accepts a sharding constraint but not the reshard that one becomes."""
    for op in ops_named(module, "sdy.reshard"):
        surgery.replace(
            op, "sdy.sharding_constraint", op.operands, {name: op.attributes[name] for name in op.attributes}
        )


def _keep_main_alone(module: Any, text: bytes) -> bytes:
    """XLA would convert a test file's other functions too, and could fail on them. Returns the text that is left."""
    if len(re.findall(rb"\n  func\.func (?:public )?@", text)) > 1:
        for name, op in named_functions(module).items():
            if name != "main":
                op.sym_visibility = ir.StringAttr.get("private")
        with surgery.diagnosed():
            surgery.run_passes(module, "symbol-dce")
        return bindings.printed(module, located=False)
    return text


def _make_up_constants(module: Any) -> None:
    """XLA needs values for elided ones. These are such that no rewrite for a special value applies."""

    def is_elided(op: Any) -> bool:
        return op.name.endswith(".constant") and not isinstance(op.attributes["value"], ir.DenseElementsAttr)

    elided = [op for op in find_ops(module, is_elided) if "__elided__" in str(op.attributes["value"])]
    types = [reading.type_of(op.result.type) for op in elided]
    if (total := sum(math.prod(shape) * dtype.itemsize for shape, dtype in types)) > MOST_MADE_UP_BYTES:
        raise CompileError(
            f"Its elided constants take {total:,} bytes, and values are made up for at most {MOST_MADE_UP_BYTES:,}. "
            "Pass the weights as arguments."
        )
    random = np.random.default_rng(0)
    for op, (shape, dtype) in zip(elided, types):
        if dtype == np.bool_:
            op.attributes["value"] = ir.DenseElementsAttr.get(random.integers(0, 2, shape, np.uint8).astype(dtype))
        else:
            numbers = random.integers(2, 7, shape, np.uint8).astype(dtype)
            op.attributes["value"] = ir.DenseElementsAttr.get(numbers.tobytes(), type=op.result.type)
