"""A seeded generator of small JAX programs, as Python source.

A program is a chain of a few statements, each written by one of the `forms`. It avoids only what has no single right
answer: updates at repeated indices, and results that hang on the sign of a zero.
"""

import contextlib
import math
import random
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from fuzz import forms

GLOBALS = {"jax": jax, "jnp": jnp, "lax": lax, "np": np, "nan": math.nan, "inf": math.inf}
_LARGEST = 400


@dataclass(frozen=True)
class Program:
    source: str
    arguments: dict

    @property
    def function(self):
        namespace = dict(GLOBALS)
        exec(self.source, namespace)
        return namespace["f"]

    def __str__(self):
        values = (f"{name} = np.array({a.tolist()}, {str(a.dtype)!r})" for name, a in self.arguments.items())
        return "\n".join([self.source, *values])


@dataclass(frozen=True)
class Value:
    """It prints as its name, so that a form can be an f-string."""

    name: str
    shape: tuple
    dtype: str

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return "float" in self.dtype


class Writer(random.Random):
    """Each statement is traced as it is written, which gives its type, or shows that JAX refuses it."""

    def __init__(self, seed):
        super().__init__(seed)
        self.lines, self.values, self.arguments, self.namespace = [], [], {}, dict(GLOBALS)
        self.has_specials = self.chance(0.3)
        self.run_time_share = self.pick(0, 0, 0.2, 0.5)  # most patterns wait for constant indices

    def chance(self, probability):
        return self.random() < probability

    def pick(self, *choices):
        return self.choice(choices)

    def data(self, shape, dtype):
        """Eighths add and multiply exactly, so most results are the same in any order."""
        numbers = [self.randint(-9, 9) for _ in range(math.prod(shape))]
        if dtype == "bool":
            numbers = [n > 0 for n in numbers]
        elif "float" in dtype:
            numbers = [n + self.pick(0, 0, 0.125, 0.375, 0.5) for n in numbers]
            if self.has_specials:
                numbers = [self.pick(math.nan, math.inf, -math.inf) if self.chance(0.15) else n for n in numbers]
        return np.array(numbers).reshape(shape).astype(jnp.dtype(dtype))

    def argument(self, array):
        name = f"a{len(self.arguments)}"
        self.arguments[name] = array
        self.namespace[name] = jnp.copy(array)
        return Value(name, array.shape, str(array.dtype))

    def scalar(self, dtype):
        if dtype == "bool":
            return self.pick(True, False)
        if "float" not in dtype:
            return self.pick(0, 0, 1, 2, 3, 4, 7 if "uint" in dtype else -1)
        if self.has_specials and self.chance(0.15):
            return self.pick("nan", "inf", "(-inf)")
        return self.pick(0.0, 0.0, 1.0, 2.0, 0.5, 3.0, "(-1.0)", "(-2.5)")

    def array(self, shape, dtype):
        """An operand of this type: an earlier value, a new argument, or one of the kinds of constant."""
        shape = tuple(shape)
        earlier = [v for v in self.values if (v.shape, v.dtype) == (shape, dtype)]
        if earlier and self.chance(0.4):
            return self.choice(earlier)
        kind = self.pick("argument", "argument", "argument", "literal", "full", "full", "iota", "broadcast")
        if kind == "literal" and math.prod(shape) <= 24:
            return f"jnp.array({self.data(shape, dtype).tolist()}, {dtype!r}).reshape({shape})"
        if kind == "full":
            return f"jnp.full({shape}, {self.scalar(dtype)}, {dtype!r})"
        if kind == "iota" and shape and dtype != "bool":
            return f"lax.broadcasted_iota({dtype!r}, {shape}, {self.randrange(len(shape))})"
        if kind == "broadcast":
            smaller = tuple(self.pick(1, n) for n in shape[self.randint(0, len(shape)) :])
            return f"jnp.broadcast_to({self.argument(self.data(smaller, dtype))}, {shape})"
        return self.argument(self.data(shape, dtype))

    def like(self, value):
        return self.array(value.shape, value.dtype)

    def integer(self, number):
        """Known while tracing, or only at run time."""
        return self.argument(np.array(number, "int32")) if self.chance(self.run_time_share) else number

    def let(self, expression):
        result = eval(expression, self.namespace)
        if result.size > _LARGEST or result.ndim > 4 or (not result.size and self.chance(0.9)):
            raise ValueError("too large, or empty")
        value = Value(f"v{len(self.lines)}", result.shape, str(result.dtype))
        self.namespace[value.name] = result
        self.lines.append(f"{value} = {expression}")
        self.values.append(value)
        return value

    def write(self):
        rank = self.pick(1, 1, 1, 2, 2, 2, 3)
        shape = (self.randint(4, 9),) if rank == 1 else tuple(self.pick(1, 2, 3, 3, 4, 4, 5, 6) for _ in range(rank))
        dtype = self.pick(*["float32"] * 9, "int32", "int32", "int32", "uint8", "int8", "bool")
        self.values.append(self.argument(self.data(shape, dtype)))
        if self.chance(0.12):
            self.let(str(self.array(shape, dtype)))
        # Faults lie where two forms meet, so each program keeps to a few of them.
        chosen = self.choices(list(forms.WEIGHTS), list(forms.WEIGHTS.values()), k=self.randint(2, 4))
        wanted = self.randint(2, 5)
        for _ in range(40):
            operand = self.values[-1] if self.chance(0.85) else self.choice(self.values)
            with contextlib.suppress(TypeError, ValueError, IndexError, ZeroDivisionError, NotImplementedError):
                self.let(self.choice(chosen)(self, operand))
                wanted -= 1
            if not wanted:
                break

    def source(self):
        body = "".join(f"    {line}\n" for line in self.lines)
        results = [v for v in self.values[1:-1] if self.chance(0.1)] + self.values[-1:]
        names = ", ".join(self.arguments)
        returned = f"{body}    return {', '.join(map(str, results))},\n"
        floats = tuple(at for at, array in enumerate(self.arguments.values()) if array.dtype == "float32")
        has_derivative = "while_loop" not in body and ".multiply(" not in body
        if floats and results[-1].dtype == "float32" and has_derivative and self.chance(0.25):
            weights = self.argument(self.data(results[-1].shape, "float32"))
            loss = f"lambda *a: (g(*a)[-1] * {weights}).sum()"
            outer = f"def f({names}, {weights}):\n    return jax.value_and_grad({loss}, {floats})({names})\n"
            return f"def g({names}):\n{returned}{outer}"
        if self.chance(0.12):
            axes = (0, *(self.pick(0, 0, None) for _ in range(len(self.arguments) - 1)))
            for (name, array), axis in zip(list(self.arguments.items()), axes):
                if axis == 0:  # reversing or shifting keeps an array of indices free of repeats
                    self.arguments[name] = np.stack([array, np.flip(array) if array.ndim else array + array])
            return f"def g({names}):\n{returned}def f({names}):\n    return jax.vmap(g, {axes})({names})\n"
        return f"def f({names}):\n{returned}"


def program(seed):
    writer = Writer(seed)
    jax.eval_shape(lambda: writer.write())
    source = writer.source()
    return Program(source, writer.arguments)
