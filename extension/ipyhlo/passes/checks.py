"""The check of the names in excluded_passes. The compilers themselves would ignore one that they do not know."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator

from ipyhlo.errors import OptionError, did_you_mean
from ipyhlo.mlir.pipeline import Pass, pattern_name
from ipyhlo.options.exclusions import MLIR, XLA, Exclusion
from ipyhlo.options.table import Options
from ipyhlo.passes import plan
from ipyhlo.passes.plan import Plan
from ipyhlo.passes.registry import UserPasses
from ipyhlo.runtime.job import steady_name

# Gives ever costlier sets of XLA's names. It is told the name wanted, and may stop early if that is surely a typo.
XlaNames = Callable[[str], Iterable[Iterable[str]]]


def exact(exclusion: Exclusion, planned: Plan, xla_names: XlaNames, options: Options) -> Exclusion:
    """The exclusion with its name as its compiler spells it."""
    name = steady_name(exclusion.name.lower())

    def candidates() -> Iterator[Iterable[str]]:
        if exclusion.applies_to(MLIR):
            yield planned.names
        in_xla = iter(xla_names(name) if exclusion.applies_to(XLA) else ())
        yield next(in_xla, ())
        if exclusion.applies_to(MLIR):
            yield mlir_names(options)
        yield from in_xla

    known: dict[str, str] = {}
    for names in candidates():
        known |= {each.lower(): each for each in names}
        if name in known:
            return dataclasses.replace(exclusion, name=known[name])
    where = {"": "pass or pattern", XLA: "XLA pass", MLIR: "MLIR pass or Enzyme pattern"}[exclusion.stage]
    raise OptionError(f"excluded_passes: there is no {where} {exclusion.name!r}.{did_you_mean(name, known.values())}")


def mlir_names(options: Options) -> set[str]:
    shardy = plan.resolve(Pass("sdy-propagation-pipeline"), options, UserPasses())
    return {*plan.catalog(options), *(step.name for step in shardy), *map(pattern_name, plan.all_patterns(options))}
