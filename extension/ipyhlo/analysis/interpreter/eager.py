"""Eager evaluation: what a traced function gives when it is called without jit."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from ipyhlo.analysis.interpreter import tape, tape_lowering
from ipyhlo.analysis.interpreter.tape_lowering import Tape
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.ir.source_files import is_users
from ipyhlo.jax_private import jaxprs

_SECONDS_TAKEN_APART = 20.0


class Eager:
    """As in a plain call, each function that is jitted in its turn, each loop and each branch is compiled whole."""

    def __init__(self, compilation: Compilation) -> None:
        program = tape_lowering.traced_program(compilation, "Op-by-op evaluation")
        kept = program.with_calls_kept()
        self._compilation, self._jaxpr = compilation, kept or program.traced.jaxpr
        self.is_exact = kept is not None  # or JAX's own small jits, such as jnp.mean, are taken apart

    def outputs(self, excluded: tuple[str, ...] = ()) -> list[np.ndarray]:
        return Tape(self._compilation, self._jaxpr, _is_plain_call, excluded).run(tape.evaluate)

    def digests(self) -> set[bytes]:
        return Tape(self._compilation, self._jaxpr, _is_plain_call).run(tape.digests)

    def outputs_taken_apart(self) -> list[np.ndarray] | None:
        """With the user's own jits, loops and branches run op by op too. None if there are none, or if that fails."""
        with contextlib.suppress(CompileError):
            if any(_is_users(each) and not _is_plain_call(each) for each in jaxprs.equations(self._jaxpr)):
                return Tape(self._compilation, self._jaxpr, _is_users).run(tape.evaluate, seconds=_SECONDS_TAKEN_APART)
        return None


def _is_plain_call(equation: Any) -> bool:
    return equation.primitive.name in tape_lowering.PLAIN_CALLS


def _is_users(equation: Any) -> bool:
    if equation.primitive.name not in tape_lowering.JITS:
        return equation.primitive.name in (*tape_lowering.PLAIN_CALLS, "cond", "while", "scan")
    inner = (jaxprs.frames(each.source_info.traceback) for each in equation.params["jaxpr"].eqns)
    return any(is_users(frame[0]) for frames in inner for frame in frames)
