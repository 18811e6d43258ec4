"""The reader of a supplied module. It runs in the worker, because parsers can crash on a damaged file."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.ir import device_counts
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import attributes, sizes
from ipyhlo.mlir.enzyme import enzyme_only
from ipyhlo.mlir.queries import named_functions, ops_named
from ipyhlo.mlir.reading import parsing
from ipyhlo.steps.blob import Blob

_DONATIONS = ("tf.aliasing_output", "jax.buffer_donor")
_DONATION = re.compile(r"(?:tf\.aliasing_output = \d+ : i\d+|jax\.buffer_donor = true)(?:, )?")
_MESH = re.compile(r"sdy\.mesh (@\S+) = .*")
_DTYPES = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"}
_SUMS_AND_GATHERS = ("stablehlo.all_gather", "stablehlo.all_reduce", "stablehlo.reduce_scatter")
_EXCHANGES = ("stablehlo.all_to_all", "stablehlo.collective_broadcast", "stablehlo.collective_permute")
Type = tuple[tuple[int, ...], Any]


@dataclass(frozen=True)
class Read:
    module: Blob
    ops: int  # once calls are inlined
    has_loops: bool = False
    inputs: tuple[Type, ...] = ()
    outputs: tuple[Type, ...] = ()
    donated: frozenset[int] = frozenset()
    partitions: int | None = None  # None if nothing in the module says
    replicas: int = 1
    unrunnable: str = "it has no public function @main."
    is_elided: bool = False  # it was printed without its large constants
    is_for_shardy: bool | None = None  # rather than for GSPMD, which came before it; None without shardings
    notes: tuple[str, ...] = ()


def read(source: Blob, function: str = "", verbatim: bool = False) -> Read:
    """`function` is to be its main. `verbatim` takes a module as it is, even with none that XLA could compile."""
    with bindings.mlir_context() as context, ir.Location.unknown():
        module, upgrades = parsing.parse(source.raw, context)
        if isinstance(module, str):
            held = enzyme_only.snapshot(enzyme_only.with_main(module, function))
            whole = Read(held.with_locations().blob, sum(held.op_counts.values()))
            found = _described(whole, ir.Module.parse(enzyme_only.outline(held.abridged)), held.abridged)
        else:
            if not verbatim and _make_main(module, function):
                module, more = parsing.in_stablehlo(module)
                upgrades += more
            whole = Read(Blob.of(bindings.printed(module)), sizes.of_module(module))
            found = _described(whole, module, module.operation.get_asm(large_elements_limit=16, assume_verified=True))
    said = (f"It was upgraded for this MLIR, which writes {'; '.join(upgrades)}.",) if upgrades else ()
    return dataclasses.replace(found, notes=(*said, *found.notes))


def undonated(source: Blob) -> Blob:
    """A module that has been read, without its donations."""
    raw = source.raw
    with bindings.mlir_context() as context, ir.Location.unknown():
        module, _ = parsing.parse(raw, context)
        if isinstance(module, str):
            return Blob.of(_DONATION.sub("", raw.decode()).replace(", }", "}"))
        attributes.drop(module.operation, ("mhlo.input_output_alias",))
        if main := _main(module):
            attributes.drop(main, _DONATIONS)
        return Blob.of(bindings.printed(module))


def _described(whole: Read, module: Any, text: str) -> Read:
    """`text` has no comments, no locations, and no large constants."""
    main, is_elided = _main(module), b"dense_resource<__elided__" in whole.module.skeleton
    whole = dataclasses.replace(whole, has_loops="stablehlo.while" in text, is_elided=is_elided)
    if main is None:
        return whole
    partitions, replicas, notes = _devices(module, text)
    has_shardy, has_gspmd = bool(re.search(r"\bsdy\.|\{mesh\[", text)), "mhlo.sharding" in text
    return dataclasses.replace(
        whole,
        inputs=tuple(map(type_of, main.type.inputs)),
        outputs=tuple(map(type_of, flattened(main.type.results))),
        donated=frozenset(at for at, each in enumerate(attributes.listed(main)) if each.keys() & set(_DONATIONS)),
        partitions=partitions,
        replicas=replicas,
        unrunnable=_unrunnable(text, main, is_elided, replicas),
        is_for_shardy=has_shardy if has_shardy or has_gspmd else None,
        notes=notes,
    )


def _devices(module: Any, text: str) -> tuple[int | None, int, tuple[str, ...]]:
    """The partitions and the replicas, and what is to be said of them."""
    own, notes = module.operation.attributes, []
    partitions, replicas = (
        own[name].value if name in own else None for name in ("mhlo.num_partitions", "mhlo.num_replicas")
    )
    used = _MESH.sub(lambda mesh: mesh[0] if re.search(rf"{re.escape(mesh[1])}(?![\w$.]| = <)", text) else "", text)
    sharded = device_counts.in_shardings(used) or device_counts.in_shardings(text)
    if sharded and partitions in (None, 1) and sharded != partitions:
        if sharded > 1 and (partitions or "sdy.mesh @" not in text):
            notes.append(f"Its shardings are for {sharded} devices, so it is compiled with num_partitions={sharded}.")
        partitions = sharded
    if replicas in (None, 1) and partitions in (None, 1) and (named := _replicas_named(module)) > 1:
        notes.append(f"Its collectives name {named} replicas, so it is compiled for that many.")
        replicas = named
    return partitions, replicas or 1, tuple(notes)


def _replicas_named(module: Any) -> int:
    """How many replicas its collectives name. With a channel, an exchange names partitions instead."""
    count = 1
    for op in ops_named(module, *_SUMS_AND_GATHERS, *_EXCHANGES):
        if op.name in _SUMS_AND_GATHERS or "channel_handle" not in op.attributes:
            for name in ("replica_groups", "source_target_pairs"):
                if name in op.attributes and isinstance(op.attributes[name], ir.DenseIntElementsAttr):
                    count = max(count, max(op.attributes[name], default=0) + 1)
    return count


def _unrunnable(text: str, main: Any, is_elided: bool, replicas: int) -> str:
    if is_elided:
        return (
            "its large constants were elided as {...} when it was printed, so their values are unknown. Print it again "
            "in full; for a dump, add --xla_dump_large_constants."
        )
    if re.search(r"xla_(ffi_)?(partitioned_)?python_\w+_callback", text):
        return "it has host callbacks, which belong to the process that printed it."
    if replicas > 1:
        return "it runs as several replicas. Use shard_map or jit's shardings instead."
    if not all(isinstance(type_, ir.RankedTensorType) for type_ in main.type.inputs):
        return "it takes something other than arrays, such as a token."
    return ""


def _functions(module: Any) -> dict[str, Any]:
    return {name: op for name, op in named_functions(module).items() if len(op.body.blocks)}


def _main(module: Any) -> Any:
    main = _functions(module).get("main")
    return main if main is not None and "private" not in str(main.sym_visibility) else None


def _make_main(module: Any, wanted: str) -> bool:
    """Give the function that XLA will compile that name. Returns whether there is one."""
    functions = _functions(module)
    if not functions:
        if all(op.operation.name.startswith(("stablehlo.", "mhlo.", "chlo.")) for op in module.body.operations):
            raise CompileError("it has no function. Put the ops inside one func.func @main(...), in one module.")
        return False
    public = [name for name, op in functions.items() if "private" not in str(op.sym_visibility)]
    chosen = next(name for name in (wanted, "main", *public, *functions) if name in functions)
    symbols = ir.SymbolTable(module.operation)
    for old, new in (("main", "main.other"), (chosen, "main")) if chosen != "main" else ():
        if old in symbols:
            ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
            ir.SymbolTable.set_symbol_name(symbols[old].operation, new)
    if chosen not in public:
        functions[chosen].sym_visibility = ir.StringAttr.get("public")
    return True


def flattened(types: Any) -> list[Any]:
    def parts(type_: Any) -> list[Any]:
        is_tuple = isinstance(type_, ir.TupleType)
        return flattened(type_.get_type(at) for at in range(type_.num_types)) if is_tuple else [type_]

    return [part for type_ in types for part in parts(type_)]


def type_of(type_: Any) -> Type:
    if not isinstance(type_, ir.RankedTensorType):
        return (), np.dtype("void")
    name = str(type_.element_type)
    small_float = re.sub(r"^f(\d)E", r"float\1_e", name).lower()
    name = _DTYPES.get(name) or re.sub(r"^f(?=\d+$)", "float", re.sub(r"^(u?)s?i(?=\d)", r"\1int", small_float))
    dtype = getattr(ml_dtypes, name, None) or getattr(np, name, "void")
    return tuple(max(size, -1) for size in type_.shape), np.dtype(dtype)
