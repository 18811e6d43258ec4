"""Capability flags: what a program has, and so which questions it can answer.

No code asks what kind a program is. A question names what it needs, and `refusal` words the answer if that is missing.
"""

from __future__ import annotations

import enum


class Has(enum.Flag):
    FUNCTION = enum.auto()  # Python that was traced here, which can be evaluated op by op
    JAXPR = enum.auto()
    CALL = enum.auto()  # its module is the one that the user's own call compiles
    MODULE = enum.auto()  # StableHLO, which can be compiled here. Without that, a program is read-only.
    VALUES = enum.auto()  # it is not a mere record of a call, so it may be run without being given arguments
    STEPS = enum.auto()  # XLA's passes, buffers and kernels: from a compile here, or from its dumps


NOTHING = Has(0)
COMPILABLE = Has.MODULE | Has.STEPS

# What each is called, and how to come by it.
_WORDS = {
    Has.MODULE: (
        "a module to compile",
        "Open the HLO from before optimization, such as a dump folder's *before_optimizations.txt.",
    ),
    Has.STEPS: ("XLA's passes and buffers", "Open a dump folder, or the HLO from before optimization."),
    Has.FUNCTION: ("the jaxpr of a call that was traced here", "Trace the call, as in code_xla(f)(x)."),
    Has.JAXPR: ("a jaxpr", "Trace the call, as in code_jaxpr(f)(x)."),
    Has.VALUES: ("the values of the arguments", "Trace the call itself, with real arrays."),
}


def refusal(question: str, lacking: Has, name: str, kind: str) -> str:
    """Why the question cannot be answered, or "" if nothing is lacking."""
    for each, (what, cure) in _WORDS.items():
        if each in lacking:
            return f"{question} needs {what}, which {name} lacks: it is {kind}. {cure}"
    return ""
