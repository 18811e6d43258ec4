"""Causes of a difference that no pass's IR shows: the user's settings, and what code generation does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ipyhlo import activity
from ipyhlo.analysis.blame.pass_bisection import Off, Switchboard
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import hlo_types
from ipyhlo.ir.model import Source
from ipyhlo.options.spelling import spelt_out
from ipyhlo.stages.hlo import HLO
from ipyhlo.stages.native import NATIVE

_FMA = re.compile(r"vfn?m(add|sub)|fml[as]$|fn?m(add|sub)$|fma\.")
_OF_SINGLES, _OF_DOUBLES = re.compile(r"v.*[ps]s|.*\.f32"), re.compile(r"v.*[ps]d|.*\.f64")


@dataclass(frozen=True)
class Setting:
    options: dict[str, Any]  # for with_options; they restore the result
    sentence: str


def of_the_user(board: Switchboard) -> Setting | None:
    """One of the run's own options, without which the result is restored."""
    options = board.compilation.options
    undoings: list[dict[str, Any]] = [{name: None} for name, _ in options.xla_flags]
    undoings += [dict.fromkeys(dict(options.xla_flags))] if len(undoings) > 1 else []
    undoings += [{"fastmath": False}] if options.fastmath else []
    undoings += [{"excluded_passes": ()}] if options.excluded_passes else []
    for undoing in undoings:
        if _restores(board, undoing):
            given = options.differences(options.updated(undoing))
            said = f"The cause is your {' '.join(spelt_out(given))}: without that, the results agree."
            return Setting(undoing, " ".join([said, *_part_of_fastmath(board, undoing)]))
    return None


def _part_of_fastmath(board: Switchboard, undoing: dict[str, Any]) -> Iterator[str]:
    flags = board.compilation.target.flags(True) if "fastmath" in undoing else {}
    opposites = ({name: not value} for name, value in flags.items() if isinstance(value, bool))
    if enough := [word for each in opposites if _restores(board, each) for word in spelt_out(each)]:
        yield f"Of its flags, {' or '.join(enough)} is enough."


def of_code_generation(board: Switchboard, beside: Off) -> Setting | None:
    target = board.compilation.target
    candidates = [
        (target.backend.fewer_libraries, "which keeps XLA from handing ops to a library that adds in another order"),
        (target.backend.quick, "which keeps LLVM from merging and reordering arithmetic"),
    ]
    for flags, effect in candidates:
        if flags and _restores(board, dict(flags), beside):
            also = " With the others off, it is restored" if beside else " It is restored"
            return Setting(dict(flags), f"The cause lies after HLO.{also} by {' '.join(spelt_out(flags))}, {effect}.")
    return None


def _restores(board: Switchboard, given: dict[str, Any], beside: Off = ()) -> bool | None:
    changed = board.compilation.options.updated(given)
    with activity.prefixed(f"Trying another {next(iter(given))}"):
        return changed != board.compilation.options and board.restores(beside, changed)


def fused_multiply_add(compilation: Compilation, source: Source) -> tuple[str, str] | None:
    """The instruction, and its kernel, where one kernel has a line's sum together with a product."""
    listing = compilation.final(HLO).listing
    fusions = {op.label.lstrip("%"): at for at, op in enumerate(listing.ops) if op.name == "fusion"}
    for kernel in compilation.stage(NATIVE).steps:
        if (at := fusions.get(kernel.instruction.lstrip("%"))) is None:
            continue
        inner = [each for callee in listing.ops[at].callees for each in listing.children.get(callee, ())]
        sums = (each for each in inner if listing.ops[each].name in ("add", "subtract", "reduce"))
        dtypes = {
            hlo_types.array(listing.ops[each].type)[0]
            for each in sums
            if (own := listing.own_sources[each]) and own.whole_line == source.whole_line
        }
        if not dtypes or not any(listing.ops[each].name == "multiply" for each in inner):
            continue
        # A float32 kernel may work out a function such as sin in double precision.
        unlike = _OF_SINGLES if dtypes <= {"f64", "c128"} else _OF_DOUBLES
        for instruction in filter(_FMA.match, kernel.after.op_counts):
            if not unlike.fullmatch(instruction):
                return instruction, kernel.name
    return None
