"""The usual cure for each well-known kind of NaN or infinity. Each needs evidence that it fits, or none is given."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ipyhlo.analysis.interpreter.tape_lowering import JITS
from ipyhlo.jax_private import jaxprs

_DOUBLE_WHERE = (
    "Masking the result does not keep this out of a derivative, which multiplies the unused side by 0. Guard the input "
    "as well, with the double where: `jnp.where(ok, f(jnp.where(ok, x, 1.0)), 0.0)`."
)
_AT_ZERO = (
    "A norm or a square root has no derivative at zero. Use `jnp.sqrt((x**2).sum(axis) + eps)`, or keep the zeros out "
    "with the double where: `jnp.where(ok, f(jnp.where(ok, x, 1.0)), 0.0)`."
)
_AT_ONE = "Its slope is infinite at 1 and -1. Stop short of them: `jnp.clip(x, -1 + eps, 1 - eps)`."
_OVERFLOWN_EXP = (
    "exp overflows. Subtract the maximum first, or use `jax.nn.softmax`, `logsumexp`, `softplus` or `sigmoid`, which "
    "are safe from that."
)
_LOG_OF_ZERO = (
    "Keep the logarithm from zero: use `jax.nn.log_softmax` or `log_sigmoid` in place of the log of a probability, "
    "`jax.scipy.special.xlogy` for `x * log(y)`, or add an epsilon."
)
_BY_ZERO = "Add an epsilon to the divisor, or replace its zeros: `x / jnp.where(y == 0, 1, y)`."
_MASKED_ROW = (
    "A mask of -inf makes a NaN where a whole row is masked, or where it meets a 0. Mask with a finite number, such as "
    "`jnp.finfo(dtype).min`, or pass the mask as `where=`."
)
_NEGATIVE = "The operand is so near zero that rounding may have made it negative. Clamp it: `jnp.maximum(x, eps)`."
_BEYOND_ONE = "The operand is so near 1 or -1 that rounding may have taken it past. Clamp it: `jnp.clip(x, -1, 1)`."
_NO_REAL_POWER = (
    "A negative number has no real power but a whole one. Use `jnp.sign(x) * jnp.abs(x) ** p`, or an int for p."
)
_OF_PRIMITIVE = {
    "cholesky": "The matrix is not positive definite. If rounding did that, add `eps * jnp.eye(n)`.",
    **dict.fromkeys(
        ("custom_linear_solve", "triangular_solve"), "The matrix may be singular. Add `eps * jnp.eye(n)`, or use lstsq."
    ),
    "gather": 'An index is out of range, and such an element is a NaN. Check the indices, or use mode="clip".',
}
_CASTS = frozenset({"broadcast_in_dim", "convert_element_type", "reshape", "squeeze"})
_OF_SIMPLE_RULES = _CASTS | {"add_any", "div", "integer_pow", "mul", "neg"}  # what comes with one op, or its derivative
_GROWING = re.compile(r"add|sub|mul|div|exp|square|(integer_)?pow|reduce_(sum|prod)|cumsum|dot_general|conv.*")
_MASKS = frozenset({"select_n", "_where", "where", "tril", "triu"})
_NEARBY = 5  # ops downstream


@dataclass(frozen=True)
class Facts:
    primitive: str
    operands: tuple[Any, ...]
    value: Any
    beside: frozenset[str]  # the primitives that the same expression made in the forward pass
    calls: frozenset[str]  # the names of the jitted functions around it
    onward: frozenset[str]  # the primitives and jitted functions that soon read the expression's value
    is_array: bool
    cause: Facts | None

    @property
    def divides_by_zero(self) -> bool:
        if self.primitive in ("div", "rem"):
            return 0 in self.operands[1:]
        return self.primitive in ("rsqrt", "integer_pow", "pow") and 0 in self.operands[:1]

    @property
    def is_masked(self) -> bool:
        return not self.onward.isdisjoint(_MASKS)

    def is_just(self, primitive: str) -> bool:
        """Whether the user wrote that op, and not a function with one inside, such as arctan2 or mean."""
        return primitive in self.beside and self.beside <= _OF_SIMPLE_RULES | {primitive}

    def is_near(self, edge: float) -> bool:
        slack = float(jnp.finfo(self.value.dtype).eps) ** 0.5
        return bool(self.operands) and 0 < abs(abs(complex(self.operands[0])) - edge) <= slack


def name_of(equation: Any) -> str:
    return equation.params["name"] if equation.primitive.name in JITS else equation.primitive.name


def readers(jaxpr: Any, start: Iterable[Any]) -> set[str]:
    """The names of the forward pass's ops that the values of these equations soon reach."""
    distances, found = {var: 0 for equation in start for var in equation.outvars}, set()
    for equation in jaxpr.eqns:
        name = name_of(equation)
        read = equation.invars[1:] if name in ("select_n", "_where") else equation.invars  # not the condition
        near = [distances[atom] for atom in read if not jaxprs.is_literal(atom) and atom in distances]
        is_own = any(var in distances for var in equation.outvars)
        if near and min(near) < _NEARBY and not is_own and jaxprs.TRANSPOSE not in jaxprs.transforms(equation):
            found.add(name)
            distances |= dict.fromkeys(equation.outvars, min(near) + (name not in _CASTS))
    return found


def cure(facts: Facts, is_in_derivative: bool) -> str:
    """The advice, or "" if the NaN is of no well-known kind."""
    root = facts.cause or facts
    if not is_in_derivative or root.primitive == "convert_element_type":
        return _of_a_value(root, is_cause=root is facts.cause)
    double_where = _DOUBLE_WHERE if root.is_masked and np.isnan(facts.value) else ""
    if root.primitive == "exp":
        return f"{_of_a_value(root, is_cause=False)} {double_where}".strip()
    is_root = root.is_just("sqrt") or (root.primitive == "pow" and root.operands[1:] == (-0.5,))
    if root.divides_by_zero and (is_root or not root.calls.isdisjoint(["hypot", "norm", "_std"])):
        return _AT_ZERO
    return double_where or (_AT_ONE if root.divides_by_zero and not root.beside.isdisjoint(["acos", "asin"]) else "")


def _of_a_value(root: Facts, is_cause: bool) -> str:
    name = root.primitive
    if name == "exp" and not root.onward.isdisjoint(["div", "log", "log1p"]):
        return _OVERFLOWN_EXP
    if name == "log" and root.operands == (0,):
        return _LOG_OF_ZERO
    if root.divides_by_zero:
        return _BY_ZERO if root.is_just(name) else ""
    if name == "constant":
        return _MASKED_ROW if is_cause and root.value == -np.inf and (root.is_masked or root.is_array) else ""
    if name in ("sqrt", "rsqrt", "log") and root.is_near(0):
        return _NEGATIVE
    if name in ("acos", "asin", "atanh") and root.is_near(1):
        return _BEYOND_ONE
    if name == "pow" and np.isnan(root.value) and np.isrealobj(root.value):
        return _NO_REAL_POWER
    if _GROWING.fullmatch(name) and np.isinf(root.value) and (most := float(jnp.finfo(root.value.dtype).max)) < 1e5:
        return f"{root.value.dtype} ends at {most:,.0f}. Compute this in float32 or bfloat16, or scale it down."
    return _OF_PRIMITIVE.get(name, "")
