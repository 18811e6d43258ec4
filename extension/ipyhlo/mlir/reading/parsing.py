"""The parser of supplied MLIR, whichever version printed it. When it fails, it says exactly what stands in the way."""

from __future__ import annotations

import itertools
import re
from typing import Any, NamedTuple

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import surgery
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.queries import find_ops, ops_named
from ipyhlo.mlir.reading import spellings

BYTECODE = b"ML\xefR"
_UNKNOWN_DIALECT = re.compile(r"Dialect `(\w+)' not found|custom op '(\w+)\.[\w.]+' is unknown")
_OF_ENZYME = ("enzyme", "enzymexla", "impulse")
_MOST_REWRITES = 20


class _Refusal(NamedTuple):
    line: int
    column: int
    message: str

    @property
    def lacking(self) -> str:
        """The dialect that the parser does not know, or ""."""
        found = _UNKNOWN_DIALECT.search(self.message)
        return (found[1] or found[2]) if found else ""


def parse(raw: bytes, context: Any) -> tuple[Any, list[str]]:
    """The module, or Enzyme's text of it if only Enzyme can parse it, and the upgrades that it needed."""
    bindings.load_dialects_of(raw, context)
    if raw.startswith(BYTECODE):
        return _from_bytecode(raw, context), []
    text, upgrades = _with_distinct_elisions(raw.decode()), list[str]()
    if "enzyme" in text or "impulse" in text:
        text, upgrades = spellings.upgraded(text, spellings.FOR_ENZYME)
    module = _by_jaxlib(text)
    if not isinstance(module, _Refusal):
        return module, upgrades
    text, more = spellings.upgraded(text, spellings.FOR_JAXLIB)
    upgrades += more
    reported: list[_Refusal] = []
    for _ in range(_MOST_REWRITES):
        module = _by_jaxlib(text)
        if not isinstance(module, _Refusal):
            return module, upgrades
        refusals = [module]
        if enzyme_opt.is_installed() and (module.lacking or "enzyme" in text or "llvm." in text):
            printed = _by_enzyme(text)
            if not isinstance(printed, _Refusal):
                module = _by_jaxlib(printed)
                return (printed if isinstance(module, _Refusal) else module), upgrades
            refusals.append(printed)
        if reported and [each.line for each in refusals] == [each.line for each in reported]:
            break  # the last rewrite did not help
        reported = refusals
        rewrites = (spellings.with_properties(text, each.line, each.message) for each in reversed(refusals))
        new, op = next((each for each in rewrites if each[0] != text), (text, ""))
        if not op:
            break
        text = new
        upgrades.append(f"the attributes of {op} as properties")
    raise _explained(raw.decode(), reported)


def _with_distinct_elisions(text: str) -> str:
    """Number the elided constants, or a pass would take two constants whose values are unknown for equal."""
    numbers = itertools.chain([""], map(str, itertools.count(1)))
    return re.sub(r"(?<=dense_resource<__elided__)\d*", lambda _: next(numbers), text) if "__elided__" in text else text


def _from_bytecode(raw: bytes, context: Any) -> Any:
    try:
        is_portable = b"StableHLO_v" in raw[:32]
        return bindings.deserialize_artifact(raw, context) if is_portable else ir.Module.parse(raw)
    except (ir.MLIRError, RuntimeError, ValueError) as error:
        raise CompileError(
            f"the bytecode is truncated, damaged, or from a newer MLIR. Write it again. {str(error)[:500]}"
        ) from None


def _by_jaxlib(text: str) -> Any:
    try:
        return ir.Module.parse(text)
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        return _refusal(str(first.location), first.message)


def _by_enzyme(text: str) -> str | _Refusal:
    printed, _, said = enzyme_opt.tried(text)
    place, _, message = said.partition("\n")[0].partition(": error: ")
    return printed or _refusal(place, message or said)


def _refusal(location: str, message: str) -> _Refusal:
    position = re.search(r'"-":(\d+):(\d+)', location)
    line, column = map(int, position.groups()) if position else (0, 0)
    return _Refusal(line, column, message.strip())


def _explained(text: str, refusals: list[_Refusal]) -> CompileError:
    """The error of the parser that knows the dialect, or else of the one that got further."""
    if refusals[0].lacking in _OF_ENZYME:
        line, column, message = refusals[-1]
        if len(refusals) > 1:
            return error_at(text, line, column, f"Enzyme's parser says: {message}")
        message = f"only Enzyme can read the {refusals[0].lacking} dialect. {enzyme_opt.NOT_INSTALLED}"
        return error_at(text, line, column, message)
    line, column, message = refusal = max(refusals, key=lambda each: (not each.lacking, each.line))
    if "Dialect `" in message:
        message = (
            f"the MLIR here lacks the {refusal.lacking} dialect. Print the module with --mlir-print-op-generic, "
            "which needs none"
        )
    return error_at(text, line, column, message)


def error_at(text: str, line: int, column: int, message: str) -> CompileError:
    code = re.sub(r'"(?:[^"\\\n]++|\\.)*+"?|//.*', "", text)
    cut = " The text is truncated: it ends before a closing brace." if code.count("{") > code.count("}") else ""
    message = message[:500].rstrip(". ")
    if not line:
        return CompileError(f"{message}.{cut}")
    shown = [*text.split("\n"), ""][min(line - 1, text.count("\n") + 1)]
    start = max(0, column - 80)
    caret = " " * (column - 1 - start) + "^"
    return CompileError(f"line {line}, column {column}: {message}.{cut}\n{shown[start : start + 160]}\n{caret}")


def in_stablehlo(module: Any) -> tuple[Any, list[str]]:
    """The module in StableHLO, with no tuples in main's type. MHLO stays if it has ops that StableHLO lacks."""
    main = ir.SymbolTable(module.operation)["main"]
    steps = []
    if any(isinstance(type_, ir.TupleType) for type_ in (*main.type.inputs, *main.type.results)):
        steps.append(("expand-hlo-tuples{entry-function=main}", "main's tuples as separate arrays"))
    if find_ops(module, lambda op: op.name.startswith("mhlo.")):
        steps.append(("hlo-legalize-to-stablehlo{allow-xla-features=true}", "MHLO as StableHLO"))
    upgrades = []
    for pipeline, said in steps:
        before = bindings.printed(module)
        try:
            surgery.run_passes(module, pipeline)
        except ir.MLIRError:
            module = ir.Module.parse(before)
        if bindings.printed(module) != before:
            upgrades.append(said)
    for unused in reversed(ops_named(module, "stablehlo.tuple") if upgrades else ()):
        if not list(unused.result.uses):
            unused.erase()
    return module, upgrades
