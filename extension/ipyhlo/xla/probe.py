"""Feature detection: what this XLA supports, found by compiling a tiny program.

That shows which flags it takes, and its passes, which depend on the target and the flags but hardly on the program.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import subprocess
import sys

from ipyhlo import targets
from ipyhlo.errors import OptionError, did_you_mean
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


def with_typed_flags(options: Options) -> Options:
    """Check the user's XLA flags, and give each value the type that XLA wants. Raises OptionError."""
    while options.xla_flags and (failure := compiled(options).failure):
        flags = dict(options.xla_flags)
        if unknown := re.search(r"No such compile option: '(\w+)'", failure.message):
            raise OptionError(
                f"XLA has no option {unknown[1]!r}.{did_you_mean(unknown[1], _flag_names() - {unknown[1]})}"
            )
        wrong = re.search(r"While setting option (\w+), .*", failure.message)
        if not wrong or wrong[1] not in flags:
            break  # the user's own compile will fail too, and say how
        value = flags[wrong[1]]
        if "valid bool" in wrong[0] and str(value).lower() in ("0", "1", "yes", "no", "on", "off"):
            flags[wrong[1]] = str(value).lower() in ("1", "yes", "on")
        elif "valid string" in wrong[0] and not isinstance(value, str):
            flags[wrong[1]] = str(value)
        elif re.search("valid (float|double)", wrong[0]) and type(value) is int:
            flags[wrong[1]] = float(value)
        else:
            raise OptionError(f"XLA refuses {wrong[1]}={value}. {wrong[0]}")
        options = dataclasses.replace(options, xla_flags=tuple(flags.items()))
    return options


@functools.cache
def _flag_names() -> set[str]:
    """XLA lists its flags only in its usage message, and then exits."""
    script = (
        "import resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); import jaxlib.xla_client as x; x.CompileOptions()"
    )
    usage = subprocess.run(
        [sys.executable, "-P", "-c", script], env=os.environ | {"XLA_FLAGS": "--help"}, capture_output=True, timeout=120
    )
    return set(re.findall(r"--(xla_\w+)=", usage.stderr.decode(errors="replace")))
