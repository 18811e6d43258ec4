"""The reader of supplied HLO. It runs in the worker, and converts to StableHLO, which is all that jaxlib compiles."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.ir.hlo import forms, hlo_types
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import attributes, surgery
from ipyhlo.mlir.queries import ops_named
from ipyhlo.mlir.reading import parsing
from ipyhlo.steps.blob import Blob

# XLA's parser would allocate an elided constant, and make its values up.
_ELIDED = re.compile(r"(?<=[ \t])constant\( *\{\.\.\.\} *\)")
_STAND_IN_TARGET = "ipyhlo.elided"
_STAND_IN = f'custom-call(), custom_call_target="{_STAND_IN_TARGET}"'
_Path = tuple[int, ...]


def _parsed(source: Blob) -> Any:
    text = source.text
    try:
        return bindings.hlo_from_text(_ELIDED.sub(_STAND_IN, text))
    except RuntimeError as error:
        if position := re.search(r"was parsing (\d+):(\d+): error: (.*)", str(error)):
            raise parsing.error_at(text, int(position[1]), int(position[2]), position[3]) from None
        raise CompileError(str(error)[:500]) from None


def plain(source: Blob) -> Blob:
    """The module as XLA prints it."""
    return Blob.of(bindings.hlo_in_full(_parsed(source)).replace(_STAND_IN, "constant({...})"))


def work(source: Blob) -> tuple[float | None, float | None]:
    """XLA's count of FLOPs and of bytes accessed, as for its CPU backend."""
    figures = bindings.hlo_costs(bindings.hlo_from_text(source.text))
    return max(figures.get("flops", 0.0), 0.0), figures.get("bytes accessed")


def converted(source: Blob) -> Blob:
    """`source` is plain. The conversion drops most of its header, so that is put back as JAX would write it."""
    header = forms.header(source.abridged)
    with bindings.mlir_context(), ir.Location.unknown():
        try:
            module = ir.Module.parse(bindings.hlo_to_stablehlo(_parsed(source)))
        except ir.MLIRError as error:
            raise CompileError(error.error_diagnostics[0].message) from None
        except RuntimeError as error:
            raise CompileError(_reason(str(error))) from None
        main = ir.SymbolTable(module.operation)["main"]
        attributes.drop(module.operation, ("mhlo.input_output_alias", "mhlo.xla_entry_computation_"))
        for ours, theirs in (("mhlo.num_partitions", "num_partitions"), ("mhlo.num_replicas", "replica_count")):
            if count := forms.count(header, theirs):
                module.operation.attributes[ours] = _integer(count)
        _restore_signature(main, header)
        _restore_elisions(module)
        return Blob.of(bindings.printed(module))


def _reason(error: str) -> str:
    """The error without its location, which can be a whole call stack."""
    return re.sub(r"^.*?error: (?:.*?\)+: )?", "", error.strip().partition("\n")[0])


def _integer(number: int) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(32), number)


def _leaves(type_: str, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    if not type_.startswith("("):
        yield path, type_
    elif type_ != "()":
        for at, member in enumerate(hlo_types.members(type_)):
            yield from _leaves(member, (*path, at))


def _restore_signature(main: Any, header: str) -> None:
    """Give main the layouts and donations in the header. The conversion has flattened its tuples."""
    if not (signature := forms.signature(header)):
        return
    inputs, outputs = (dict(_leaves(side)) for side in signature)
    if (len(inputs), len(outputs)) != (len(main.type.inputs), len(main.type.results)):
        raise CompileError("its parameters and results do not match entry_computation_layout")
    for kind, types in ((attributes.ARGUMENTS, inputs), (attributes.RESULTS, outputs)):
        orders = {at: found[1] for at, type_ in enumerate(types.values()) if (found := re.search(r"\{([\d,]+)", type_))}
        unusual = {at: order for at, order in orders.items() if _path(order) != tuple(sorted(_path(order)))[::-1]}
        attributes.add(main, kind, "mhlo.layout_mode", {at: ir.StringAttr.get(f"{{{o}}}") for at, o in unusual.items()})
    places, results = ({path: at for at, path in enumerate(side)} for side in (inputs, outputs))
    aliases = {
        places[_path(parameter)]: _integer(results[_path(output)])
        for output, parameter in re.findall(r"\{([\d,]*)\}: \((\d+, \{[\d,]*\})", header)
    }
    donors = re.findall(r"\((\d+, \{[\d,]*\})\)", header.partition("buffer_donor=")[2].partition(" }")[0])
    attributes.add(main, attributes.ARGUMENTS, "tf.aliasing_output", aliases)
    donated = {places[_path(donor)]: ir.BoolAttr.get(True) for donor in donors}
    attributes.add(main, attributes.ARGUMENTS, "jax.buffer_donor", donated)


def _path(text: str) -> _Path:
    return tuple(map(int, re.findall(r"\d+", text)))


def _restore_elisions(module: Any) -> None:
    for op in ops_named(module, "stablehlo.custom_call"):
        if op.attributes["call_target_name"].value == _STAND_IN_TARGET:
            value = ir.Attribute.parse(f"dense_resource<__elided__> : {op.result.type}")
            surgery.replace(op, "stablehlo.constant", [], {"value": value})
