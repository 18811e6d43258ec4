"""The one table of options. The magics, functions, completion, explorer and reference page all derive from it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ipyhlo import targets
from ipyhlo.errors import OptionError, did_you_mean
from ipyhlo.options import values
from ipyhlo.options.exclusions import XLA, Exclusion
from ipyhlo.options.fields import Effect, Option, choice, flag, option
from ipyhlo.options.limits import DEFAULT_SECONDS, Limits
from ipyhlo.options.refused import REFUSED, REFUSED_VALUES


@dataclass(frozen=True)
class Options:
    optimize: bool | str = option(
        False,
        values.optimizer,
        "The MLIR passes to run. basic is inline, canonicalize, cse and symbol-dce. "
        "true is enzyme where that is installed, and otherwise basic.",
        ("true", "false", "basic", "enzyme"),
        "true, false, basic, enzyme, a pipeline string, one of Reactant's stages",
    )
    legalize_chlo_to_stablehlo: bool = flag(False, "Expand CHLO ops, such as chlo.sinh, into StableHLO.")
    inline: bool = flag(True, "Inline calls when optimize is true, basic or enzyme.")
    excluded_passes: tuple[str, ...] = option(
        (),
        values.names,
        "Switch off MLIR passes, Enzyme patterns or XLA passes. "
        "A bare name means every run of that pass. hlo:cse and stablehlo:cse pick a stage, and algsimp:2 picks one "
        "run, counted from 0.",
        accepts="[stage:]name[:n], ...",
        effect="xla",
    )
    hlo_passes: tuple[str, ...] = option(
        (),
        values.lowercase_names,
        'Your own HLO passes to run, from @ipyhlo.register_pass(name, stage="hlo").',
        accepts="name, ...",
        effect="xla",
    )
    safe_patterns: bool = flag(
        True,
        "Leave out Enzyme's patterns that change results. false gives Reactant's own set. "
        "A pipeline that names its patterns is never filtered.",
        enzyme=True,
    )
    no_nan: bool = flag(False, "Let Enzyme assume that no value is NaN.", enzyme=True)
    all_finite: bool = flag(False, "Let Enzyme assume that every value is finite.", enzyme=True)
    transpose_propagate: str = choice("up", "down", "none", help="Which way Enzyme moves transposes.", enzyme=True)
    reshape_propagate: str = choice("up", "down", "none", help="Which way Enzyme moves reshapes.", enzyme=True)
    shardy_passes: str = choice(
        "auto",
        "none",
        "post_sdy_propagation",
        help="How far sharding is resolved before XLA. auto propagates when communications are optimized.",
    )
    optimize_communications: bool | None = option(
        None,
        values.flag_or_auto,
        "Run Enzyme's rewrites that avoid collectives. auto does so when Enzyme is the optimizer.",
        ("auto", "true", "false"),
        enzyme=True,
    )
    devices: int | None = option(
        None,
        values.or_auto(values.count(1024)),
        "Virtual devices in the worker, where the program does not say how many it needs.",
        accepts="auto, 1 to 1024",
        effect="xla",
    )
    devices_per_host: int = option(
        8,
        values.count(1024),
        "For an estimate, how many GPUs share a host's fast links. Collectives among more cross the network.",
        accepts="1 to 1024",
        effect="none",
    )
    fastmath: bool = flag(False, "Use the backend's fast-math settings.", effect="xla")
    target: str = choice(
        targets.AUTO,
        *targets.TARGETS,
        help="What to compile for. auto is the kernel's backend. A GPU need not exist.",
        effect="xla",
    )
    before_xla_optimizations: bool = flag(False, "Make str(run) the HLO as XLA received it.", effect="none")
    donated_args: str = choice("auto", "none", help="none ignores the function's donations.", effect="lowering")
    assert_nonallocating: bool = flag(
        False, "Fail, naming the output, if one does not reuse a donated input.", effect="outcome"
    )
    debug: bool = flag(False, "Print source locations in the jaxpr and in MLIR.", effect="none")
    trace: str = choice(
        "auto", "call", "cell", help="Trace the cell's last call, or all of the cell.", live=False, effect="none"
    )
    timeout: float = option(
        DEFAULT_SECONDS,
        values.seconds,
        "The limit for one MLIR pass, XLA compile or execution.",
        accepts="seconds",
        effect="none",
    )
    isolate: bool = flag(
        True, "Compile in a worker process. With false, a compiler crash kills the kernel.", live=False, effect="none"
    )
    max_ops: int = option(
        500_000,
        values.count(10**12),
        "Refuse a program with more ops than this, counting what inlining and unrolling would make.",
        accepts="a number",
        live=False,
        effect="none",
    )
    module: str = option(
        "",
        values.unquoted,
        "Which module or function of a text to open, by default the first; which module of a dump folder, by default "
        "the largest; or which compile of a stored capture.",
        accepts="a name or a number",
        effect="none",
    )
    shapes: tuple[str, ...] = option(
        (),
        values.shapes,
        "For shape-polymorphic IR, the shape of each argument, or of each whose sizes are unknown.",
        accepts="such as 3x2,4 or example arrays",
        live=False,
        effect="none",
    )
    xla_flags: tuple[tuple[str, bool | int | float | str], ...] = ()

    @property
    def limits(self) -> Limits:
        return Limits(self.isolate, self.timeout)

    @property
    def exclusions(self) -> tuple[Exclusion, ...]:
        return tuple(map(Exclusion.parse, self.excluded_passes))

    @property
    def example_shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(map(int, re.findall(r"\d+", shape))) for shape in self.shapes)

    def updated(self, given: Mapping[str, object]) -> Options:
        """These options with some changed, however the names and values are spelt."""
        changes: dict[str, Any] = {}
        flags = dict(self.xla_flags)
        for spelt, value in given.items():
            name = canonical(spelt)
            if name not in TABLE:
                flags[name] = values.xla_value(value)
                if value is None:
                    del flags[name]
            elif reason := REFUSED_VALUES.get((name, values.word(value))):
                raise OptionError(f"{name}={values.word(value)} is not supported: {reason}")
            else:
                changes[name] = _read(name, value)
        if "xla_disable_hlo_passes" in flags:
            disabled = (f"{XLA}:{name}" for name in values.names(str(flags.pop("xla_disable_hlo_passes"))))
            changes["excluded_passes"] = (*changes.get("excluded_passes", self.excluded_passes), *disabled)
        return dataclasses.replace(self, **changes, xla_flags=tuple(sorted(flags.items())))

    def differences(self, base: Options) -> dict[str, Any]:
        """The options, by name, whose values are not those of `base`."""
        changed = {name: getattr(self, name) for name in TABLE if getattr(self, name) != getattr(base, name)}
        return changed | {name: value for name, value in self.xla_flags if (name, value) not in base.xla_flags}


TABLE: dict[str, Option] = {f.name: f.metadata["option"] for f in dataclasses.fields(Options) if f.metadata}

# The pass list is built from XLA's dumps, so only the flags that change how the IR prints are the user's to set.
_PRINTING_FLAGS = ("xla_dump_large_constants", "xla_dump_disable_metadata")


def canonical(spelt: str) -> str:
    """The table's name for an option, or an XLA flag's."""
    name = spelt.strip().lstrip("-").replace("-", "_").lower()
    if name.startswith("xla_dump") and name not in _PRINTING_FLAGS:
        raise OptionError(f"{name} is set by ipyhlo, which collects the dumps. Use run.save() to keep them.")
    if name in TABLE or name.startswith("xla_"):
        return name
    if name in REFUSED:
        raise OptionError(f"The Reactant option {name} has no meaning here: {REFUSED[name]} Leave it out.")
    hint = did_you_mean(name, TABLE) or f" The options are {', '.join(TABLE)}, and XLA's flags."
    raise OptionError(f"There is no option {spelt!r}.{hint}")


def effect_of(name: str) -> Effect:
    return TABLE[name].effect if name in TABLE else "xla"


def _read(name: str, value: object) -> Any:
    choices = TABLE[name].choices
    try:
        return TABLE[name].read(value)
    except ValueError as expected:
        hint = did_you_mean(values.word(value), choices) if len(choices) > 2 else ""
        raise OptionError(f"{name} takes {expected}, not {values.unquoted(value)[:80]!r}.{hint}") from None
