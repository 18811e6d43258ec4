"""Trials: experiments on a compilation, with other options or a changed module.

Every question that experiments makes its trials here. A trial may crash or never halt, so it runs in a worker wherever
it can, under a limit on its time, and it leaves no reproducer.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ipyhlo import targets
from ipyhlo.compilation import Compilation
from ipyhlo.options.entries import Entry
from ipyhlo.options.table import Options
from ipyhlo.programs.program import Program
from ipyhlo.worker import client

T = TypeVar("T")


def patience(usual_seconds: float) -> float:
    """How long to wait for a trial, since a program that lacks a pass may never halt."""
    return 10 + 10 * usual_seconds


def compile_seconds(compilation: Compilation) -> float:
    """The time taken by the stages that have passes."""
    return sum(compilation.stage(stage).seconds for stage in compilation.stages if stage.has_passes)


def trial(
    compilation: Compilation,
    options: Options | None = None,
    program: Program | None = None,
    entry: Entry | None = None,
    **changes: Any,
) -> Compilation:
    """What is left out is the compilation's own. `changes` are fields of the options, which are taken to be good."""
    options, program = options or compilation.options, program or compilation.program
    can_isolate = program.target(options) == targets.CPU and not program.lowering(options).plugins.unportable
    options = dataclasses.replace(options, isolate=options.isolate or can_isolate, assert_nonallocating=False)
    options = dataclasses.replace(options, **changes)
    return Compilation(program, options, entry or compilation.entry, compilation.user_passes, is_trial=True)


def with_remedy(compilation: Compilation, remedy: Mapping[str, Any], **changes: Any) -> Compilation:
    """`remedy` is spelt as a user gives options. Raises OptionError."""
    return trial(compilation, compilation.options.updated(remedy), **changes)


def in_mlir(compilation: Compilation, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in the MLIR worker. The user's timeout is for their compile, so it does not apply."""
    return client.MLIR.call(compilation.options.limits.unhurried, function, *arguments)
