"""The inliner. jaxlib builds MLIR without the func dialect's own, so its `inline` pass alone leaves every call."""

from __future__ import annotations

from typing import Any

from jaxlib.mlir import ir

from ipyhlo.mlir.queries import find_ops, named_functions, ops_named


def inline_calls(module: Any) -> None:
    functions = named_functions(module)
    is_flat: dict[str, bool] = {}  # false while a function is being worked on, so recursive calls stay
    for name in functions:
        _flatten(name, functions, is_flat)


def _flatten(name: str, functions: dict[str, Any], is_flat: dict[str, bool]) -> bool:
    """As a recursive closure this would be a cycle, and hold a megabyte of MLIR context until Python's rare full GC."""
    if name not in is_flat:
        is_flat[name] = False
        for call in ops_named(functions[name], "func.call"):
            callee = call.attributes["callee"].value
            # Any other attribute, such as a sharding or no_inline, would be lost with the call.
            if len(call.attributes) == 1 and _flatten(callee, functions, is_flat) and _is_inlinable(functions[callee]):
                _replace(call, functions[callee])
        is_flat[name] = True
    return is_flat[name]


def _is_inlinable(function: Any) -> bool:
    return len(function.body.blocks) == 1 and "no_inline" not in function.attributes


def _called_at(own: Any, call: Any) -> Any:
    """An op's name holds its scope and phase. The XLA of jax 0.10 would leave out the part that is the call's."""
    location, names = ir.Location.callsite(own, [call]), [_name(call), _name(own)]
    return ir.Location.name("/".join(names), location) if all(names) else location


def _name(location: Any) -> str:
    """JAX may put the op's type, as in "add:", around its name."""
    if not isinstance(location, ir.NameLoc):
        return ""
    return _name(location.child_loc) if location.name_str.endswith(":") else location.name_str


def _replace(call: Any, function: Any) -> None:
    copy = function.operation.clone(ip=False)
    block = copy.regions[0].blocks[0]
    for argument, operand in zip(block.arguments, call.operands):
        argument.replace_all_uses_with(operand)
    for op in find_ops(copy)[1:]:
        op.location = _called_at(op.location, call.location)
    *ops, returned = block.operations
    for op in ops:
        op.move_before(call)
    for result, value in zip(call.results, returned.operands):
        result.replace_all_uses_with(value)
    call.erase()
    copy.erase()
