"""The pipeline strings that the options stand for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.halos import exchange
from ipyhlo.mlir.pipeline import PATTERN_PASS
from ipyhlo.options.table import Options
from ipyhlo.steps.blob import Blob

# Rolls and wraps are hidden from optimize-communication, because Enzyme's pads can add all-gathers to them. A slice
# update is turned back from a concatenate for the same reason.
PATTERN_SETS = {
    "enzyme-recognize-comms": "recognize_wrap;recognize_rotate;concat_to_onedim_dus;concat_to_onedim_dusslice",
    "enzyme-lower-comms": "lower_rotate;lower_wrap;lower_extend",
    "enzyme-lower-ops": "lower_multirotate;lower_multislice;lower_rotate;lower_wrap;lower_extend;"
    "lower_updatewithoutcorners",
}
# Only the rewrites to pads are on. Several of the others emit custom calls that stock XLA does not have.
COMMUNICATION = " ".join(
    ["dus_to_pad_comm=1 concat_to_pad_comm=1"]
    + [f"{name}_comm=0" for name in ("rotate", "rotate_to_pad", "wrap", "wrap_to_pad", "extend", "extend_to_pad")]
    + [f"{name}_custom_call=0" for name in ("multirotate", "multislice", "wrap")]
    + ["periodic_concat=0 dus_to_pad_manual_comp_comm=0 concat_two_operands_comm=0 concat_to_dus=0 rotate_spmd=0"]
    + ["extend_to_pad_comm2=0 multirotate_spmd=0 wrap_to_rotate=0 updatewithoutcorners_to_select=0"]
)
_RAISE = "arith-raise{stablehlo=true}"
_TIDY = "canonicalize,remove-unnecessary-enzyme-ops,enzyme-simplify-math"
# Each derivative is cleaned up before the next is taken of it.
_DIFFERENTIATE = f'enzyme{{postpasses="{_RAISE},canonicalize,cse,{_TIDY},canonicalize,cse,{_RAISE}"}},{_TIDY},{_RAISE}'
_LOWER = "lower-enzymexla-math,enzyme-lower-ops"
_OP = re.compile(rb'(?:= |\n +)"?(enzyme|enzymexla|chlo(?=\.top_k))\.\w')


@dataclass(frozen=True)
class Traits:
    """What a program has that calls for passes of its own."""

    is_sharded: bool = False
    needs_enzyme: bool = False  # to batch or to differentiate
    has_enzymes_ops: bool = False
    has_top_k: bool = False

    @staticmethod
    def of(module: Blob, partitions: int) -> Traits:
        text = module.skeleton
        found = set(_OP.findall(text)) if b"enzyme" in text or b"top_k" in text else set()
        return Traits(partitions > 1, b"enzyme" in found, b"enzymexla" in found, b"chlo" in found)


def optimizer(options: Options) -> str:
    """The kind of optimizer that the options choose: none, basic, enzyme or custom."""
    if isinstance(options.optimize, bool):
        return ("enzyme" if enzyme_opt.is_installed() else "basic") if options.optimize else "none"
    return options.optimize if options.optimize in ("basic", "enzyme") else "custom"


def optimizing(options: Options, traits: Callable[[], Traits]) -> str:
    """What `optimize` stands for."""
    tidy = "inline,canonicalize,cse" if options.inline else "canonicalize,cse"
    patterns = f"{tidy},{PATTERN_PASS},cse,symbol-dce"
    batched = f"{patterns},enzyme-batch,{patterns}"
    # Enzyme cannot differentiate a loop that the patterns have not seen.
    differentiated = f"{batched},{_DIFFERENTIATE},{patterns}"
    if optimizer(options) == "enzyme":
        chosen = differentiated if traits().needs_enzyme else patterns
        return f"{chosen},{_LOWER}" if traits().has_enzymes_ops else chosen
    if options.optimize is False:
        return ""
    if optimizer(options) == "basic":
        return f"{tidy},symbol-dce"
    of_reactant = {
        "just_batch": "enzyme-batch",
        "only_enzyme": f"enzyme-batch,{_DIFFERENTIATE}",
        "noopt": f"enzyme-batch,{_DIFFERENTIATE},{_LOWER}",
        "before_enzyme": f"{batched},{_DIFFERENTIATE},{_LOWER}",
        "after_enzyme": f"{tidy},enzyme-batch,{_DIFFERENTIATE},{patterns},{_LOWER}",
    } | dict.fromkeys(("no_enzyme", "before_kernel", "before_raise", "before_jit"), differentiated)
    return of_reactant.get(str(options.optimize), str(options.optimize))


def later(options: Options, traits: Callable[[], Traits], to_mhlo: bool) -> Iterator[str]:
    """What the other options add."""
    if options.legalize_chlo_to_stablehlo:
        if traits().has_top_k:  # which would otherwise become a whole sort
            yield "chlo-legalize-to-high-level-mhlo"
        yield "chlo-legalize-to-stablehlo"
    rewrites = options.optimize_communications
    rewrites = optimizer(options) == "enzyme" if rewrites is None else rewrites
    propagates = options.shardy_passes == "post_sdy_propagation" or (options.shardy_passes == "auto" and rewrites)
    if propagates and traits().is_sharded:
        yield "sdy-propagation-pipeline"
    if rewrites and traits().is_sharded:
        yield f"enzyme-recognize-comms,optimize-communication{{{COMMUNICATION}}},enzyme-lower-comms,{exchange.NAME}"
    if to_mhlo:
        if not options.legalize_chlo_to_stablehlo:
            yield "chlo-legalize-to-high-level-mhlo,chlo-legalize-to-stablehlo"
        yield "stablehlo-legalize-to-hlo"
