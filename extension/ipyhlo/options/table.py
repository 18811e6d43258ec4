"""The one table of options. The magics, functions, completion, explorer and reference page all derive from it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ipyhlo.errors import OptionError, did_you_mean
from ipyhlo.options import values

# What an option can change: the MLIR passes, the lowering, XLA's compile, whether the run fails, or none of these.
Effect = Literal["passes", "lowering", "xla", "outcome", "none"]


@dataclass(frozen=True)
class Option:
    read: Callable[[object], Any]
    choices: tuple[str, ...]  # offered by completion and the explorer
    accepts: str
    help: str
    enzyme: bool  # has an effect only through Enzyme
    live: bool  # can change without tracing again
    effect: Effect


def _option(
    default: Any,
    read: Callable[[object], Any],
    help: str,
    choices: tuple[str, ...] = (),
    accepts: str = "",
    enzyme: bool = False,
    live: bool = True,
    effect: Effect = "passes",
) -> Any:
    option = Option(read, choices, accepts or ", ".join(choices), help, enzyme, live, effect)
    return dataclasses.field(default=default, metadata={"option": option})


def _flag(default: bool, help: str, **more: Any) -> Any:
    return _option(default, values.flag, help, ("true", "false"), **more)


def _choice(*choices: str, help: str, **more: Any) -> Any:
    return _option(choices[0], values.one_of(*choices), help, choices, **more)


@dataclass(frozen=True)
class Options:
    optimize: bool | str = _option(
        False,
        values.optimizer,
        "The MLIR passes to run. basic is inline, canonicalize, cse and symbol-dce. "
        "true is enzyme where that is installed, and otherwise basic.",
        ("true", "false", "basic", "enzyme"),
        "true, false, basic, enzyme, a pipeline string",
    )
    legalize_chlo_to_stablehlo: bool = _flag(False, "Expand CHLO ops, such as chlo.sinh, into StableHLO.")
    inline: bool = _flag(True, "Inline calls when optimize is true, basic or enzyme.")
    excluded_passes: tuple[str, ...] = _option(
        (),
        values.names,
        "Switch off MLIR passes, Enzyme patterns or XLA passes. "
        "A bare name means every pass of that name; hlo:cse and stablehlo:cse pick a stage.",
        accepts="names",
        effect="xla",
    )
    safe_patterns: bool = _flag(
        True,
        "Leave out Enzyme's patterns that change results. false gives Reactant's own set. "
        "A pipeline that names its patterns is never filtered.",
        enzyme=True,
    )
    no_nan: bool = _flag(False, "Let Enzyme assume that no value is NaN.", enzyme=True)
    all_finite: bool = _flag(False, "Let Enzyme assume that every value is finite.", enzyme=True)
    transpose_propagate: str = _choice("up", "down", "none", help="Which way Enzyme moves transposes.", enzyme=True)
    reshape_propagate: str = _choice("up", "down", "none", help="Which way Enzyme moves reshapes.", enzyme=True)
    shardy_passes: str = _choice(
        "auto",
        "none",
        "post_sdy_propagation",
        help="How far sharding is resolved before XLA. auto propagates when communications are optimized.",
    )
    optimize_communications: bool | None = _option(
        None,
        values.flag_or_auto,
        "Run Enzyme's rewrites that avoid collectives. auto does so when Enzyme is the optimizer.",
        ("auto", "true", "false"),
        enzyme=True,
    )
    devices: int | None = _option(
        None,
        values.or_auto(values.count(1024)),
        "Virtual devices in the worker, where the program does not say how many it needs.",
        accepts="auto, 1 to 1024",
        effect="xla",
    )
    fastmath: bool = _flag(False, "Use the backend's fast-math settings.", effect="xla")
    target: str = _choice(
        "auto",
        "cpu",
        "a100",
        "h100",
        help="What to compile for. auto is the kernel's backend. A GPU need not exist.",
        effect="xla",
    )
    before_xla_optimizations: bool = _flag(False, "Make str(run) the HLO as XLA received it.", effect="none")
    donated_args: str = _choice("auto", "none", help="none ignores the function's donations.", effect="lowering")
    assert_nonallocating: bool = _flag(
        False, "Fail, naming the output, if one does not reuse a donated input.", effect="outcome"
    )
    debug: bool = _flag(False, "Print source locations in the jaxpr and in MLIR.", effect="none")
    trace: str = _choice(
        "auto", "call", "cell", help="Trace the cell's last call, or all of the cell.", live=False, effect="none"
    )
    timeout: float = _option(
        600.0,
        values.seconds,
        "The limit for one MLIR pass, XLA compile or execution.",
        accepts="seconds",
        effect="none",
    )
    isolate: bool = _flag(
        True, "Compile in a worker process. With false, a compiler crash kills the kernel.", live=False, effect="none"
    )
    max_ops: int = _option(
        500_000,
        values.count(10**12),
        "Refuse a program with more ops than this, counting what inlining and unrolling would make.",
        accepts="a number",
        live=False,
        effect="none",
    )
    module: str = _option(
        "",
        values.unquoted,
        "Which module of a dump folder to open. The default is the largest.",
        accepts="a name",
        effect="none",
    )
    xla_flags: tuple[tuple[str, bool | int | float | str], ...] = ()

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
            disabled = (f"hlo:{name}" for name in values.names(str(flags.pop("xla_disable_hlo_passes"))))
            changes["excluded_passes"] = (*changes.get("excluded_passes", self.excluded_passes), *disabled)
        return dataclasses.replace(self, **changes, xla_flags=tuple(sorted(flags.items())))

    def differences(self, base: Options) -> dict[str, Any]:
        """The options, by name, whose values are not those of `base`."""
        changed = {name: getattr(self, name) for name in TABLE if getattr(self, name) != getattr(base, name)}
        return changed | {name: value for name, value in self.xla_flags if (name, value) not in base.xla_flags}


TABLE: dict[str, Option] = {f.name: f.metadata["option"] for f in dataclasses.fields(Options) if f.metadata}

REFUSED = {
    "raise": "it raises Julia GPU kernels to StableHLO, and JAX emits StableHLO to begin with.",
    "raise_first": "it orders the raising of Julia GPU kernels, and JAX emits StableHLO to begin with.",
    "optimize_then_pad": "JAX requires a sharded axis to divide evenly, so there is no padding to order.",
    "cudnn_hlo_optimize": "it needs passes and a runtime that only Reactant's own build of XLA has.",
}
REFUSED_VALUES = {
    ("shardy_passes", "to_mhlo_shardings"): "jaxlib does not expose xla-sdy-stablehlo-export-pipeline. Use "
    "post_sdy_propagation; XLA's shardy-xla step then shows the exported shardings.",
}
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
    raise OptionError(f"There is no option {spelt!r}.{did_you_mean(name, TABLE)}")


def effect_of(name: str) -> Effect:
    return TABLE[name].effect if name in TABLE else "xla"


def _read(name: str, value: object) -> Any:
    option = TABLE[name]
    try:
        return option.read(value)
    except ValueError as expected:
        hint = did_you_mean(values.word(value), option.choices) if len(option.choices) > 2 else ""
        raise OptionError(f"{name} takes {expected}, not {values.unquoted(value)[:80]!r}.{hint}") from None


def spelling(value: object) -> str:
    """A value as it is typed on a magic's line."""
    if value is None:
        return "auto"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) and value.is_integer() else str(value)


def spelt_out(options: Mapping[str, object]) -> list[str]:
    """Each option as `name=value`, quoted where the magic's line needs it."""
    words = []
    for name, value in options.items():
        text = spelling(value)
        if not text or any(mark in text for mark in " (){}'\"#"):
            text = f"'{text}'" if '"' in text else f'"{text}"'
        words.append(f"{name}={text}")
    return words


@dataclass(frozen=True)
class Entry:
    """A magic, and the function of the same name."""

    name: str
    stage: str
    optimize: bool
    help: str

    @property
    def defaults(self) -> Options:
        return Options(optimize=self.optimize)


ENTRIES = {
    entry.name: entry
    for entry in (
        Entry("code_jaxpr", "jaxpr", False, "Show the jaxpr that JAX traces."),
        Entry("code_hlo", "stablehlo", True, "Show the MLIR passes over StableHLO, CHLO and Shardy."),
        Entry("code_mhlo", "stablehlo", True, "Show the MLIR passes, ending with the export to MHLO."),
        Entry("code_xla", "hlo", False, "Show XLA's passes."),
        Entry("code_llvm", "llvm", False, "Show each kernel before and after LLVM's optimizer."),
        Entry("code_native", "native", False, "Show each kernel's assembly or PTX."),
        Entry("code_ir", "stablehlo", False, "Show the passes over StableHLO or HLO that you supply."),
    )
}
STAGES = ("jaxpr", "stablehlo", "hlo", "llvm", "native")
