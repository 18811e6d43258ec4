"""Learn about XLA by compiling a tiny program. Its passes depend on the target and the flags, hardly on the program."""

from __future__ import annotations

import dataclasses

from ipyhlo import targets
from ipyhlo.options.table import Options
from ipyhlo.programs.program import Lowering, default_platform
from ipyhlo.programs.settings import Settings
from ipyhlo.steps.blob import Blob
from ipyhlo.steps.result import StageResult
from ipyhlo.xla import compiling, jobs

_TINY = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }"


def compiled(options: Options, sharded: bool = False, without: tuple[str, ...] = ()) -> StageResult:
    plain = Options(
        target=options.target, xla_flags=options.xla_flags, isolate=options.isolate, excluded_passes=without
    )
    platform = targets.resolve(options.target, default_platform()).platform
    lowering = Lowering(Blob.of(_TINY), platform, Settings(2 if sharded else 1), ())
    return compiling.run(jobs.make(lowering, plain), plain.limits)


def can_skip_one_run(options: Options) -> bool:
    """An older XLA takes `dce:0` for the name of a pass, and ignores it in silence."""
    options = dataclasses.replace(options, xla_flags=())
    return len(compiled(options, without=("dce:0",)).steps) < len(compiled(options).steps)
