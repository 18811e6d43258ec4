"""`comparison.first_difference()`: the first line at which two runs of one program part by more than rounding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from more_itertools import first_true

from ipyhlo import activity, execution
from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Answer, Fact, Telling
from ipyhlo.analysis.numerics import distances
from ipyhlo.analysis.numerics.distances import Distance
from ipyhlo.analysis.numerics.divergence import MAIN, Parting, Search
from ipyhlo.analysis.numerics.instrumentation import Tappable
from ipyhlo.analysis.numerics.pairing import Lone, Pairing
from ipyhlo.analysis.numerics.taps import ARGUMENT, Spot
from ipyhlo.compilation import Compilation
from ipyhlo.ir.model import Source
from ipyhlo.programs.values import type_text

_EFFECTS = {
    "none": "With the values taken out, both programs still gave their own results, bit for bit.",
    "rounding": "Taking the values out changed a program's result, but only by rounding.",
    "changed": "Taking the values out changed a program's result, so this may not be what happens without that.",
}


@dataclass(frozen=True, repr=False)
class Difference(Answer):
    """What `comparison.first_difference()` returns: the first op at which two runs' values part by more than rounding.

    `source`, `op`: the line, and the StableHLO op. Where the programs differ there, the first op that only one has.
    `distance`: how far apart that op's two values are.
    `index`, `values`: the element that is furthest apart, and its value in a and in b.
    `iterations`: those of the loops around it, outermost first, counted from 0.
    `is_faithful`: whether both programs kept their results, to within rounding, while they returned inner values.
    """

    source: Source | None
    distance: Distance
    _told: Telling
    op: str = ""
    index: tuple[int, ...] = ()
    values: tuple[object, ...] = ()
    iterations: tuple[int, ...] = ()
    is_faithful: bool = False


def first_difference(
    a: Compilation, b: Compilation, revalued: Sequence[str], judged: Callable[[], Distance]
) -> Difference | None:
    """`revalued` are the arguments that hold other numbers in the two. `judged` gives the verdict on their results."""
    activity.report("Running both programs")
    sides = [Tappable(each, execution.inputs(each)) for each in (a, b)]
    in_the_end = distances.distance(sides[0].results, sides[1].results)
    if in_the_end.verdict == "identical":
        return None
    search = Search(sides[0], sides[1], bitwise=False)
    lasting = search.first()
    parting = lasting or (search.healed if in_the_end.verdict == "different" else None)
    if not parting and not search.unseen and in_the_end.beyond_rounding and judged().beyond_rounding:
        search.forgives_steps = False
        parting = lasting = search.first()
    unseen = units.lines(sources) if (sources := [spot.source for spot in search.unseen if spot.source]) else "a value"
    if not parting and not search.unseen:
        shapes = [[each.shape for each in side.results] for side in sides]
        is_different = shapes[0] != shapes[1] or (in_the_end.beyond_rounding and judged().beyond_rounding)
        return _unpaired(search.pairing(MAIN), in_the_end) if is_different else None
    if not parting:
        said = f"No first difference could be found, because taking out {unseen} changes a program's result."
        return Difference(None, in_the_end, Telling(said))
    index, values = _furthest(parting)
    facts, method = [Fact("Values", _how_far(parting, index, *values))], [_EFFECTS[parting.effect]]
    if not parting.lone and search.pairing(parting.place).reads_others(parting.spots):
        facts.insert(0, Fact("Operands", "Each program has such an op there, but on other operands."))
    if not search.forgives_steps:
        said = "Rounding in earlier values may be all that tips it: nudging the arguments does as much."
        facts.append(Fact("Doubt", said))
    if parting.effect == "changed":
        facts.append(Fact("Doubt", method.pop()))
    if not lasting:
        facts.append(Fact("Later", "That does not last: further on, the two agree again to within rounding."))
    elif search.healed and search.healed.spots[0].source not in (None, parting.spots[0].source):
        facts.append(Fact("Earlier", f"An earlier difference, {where(search.healed)}, does not last."))
    if search.unseen:
        facts.append(Fact("Earlier", f"Before that, {unseen} could not be taken out without changing a result."))
    if revalued:
        facts.append(Fact("Arguments", f"The runs were given other values for {units.listed(revalued)}."))
    if search.pairing(parting.place).is_by_order:
        method.append("The two come from other lines, so their ops were paired by kind and order.")
    advice = "Look at what each run does on that line, since all before it agree."
    spot = first_true(parting.lone or ()) or parting.spots[0]
    return Difference(
        spot.source,
        parting.distance,
        Telling(
            f"The values first part {where(parting)}.",
            tuple(facts),
            advice if lasting and not search.unseen else "",
            tuple(method),
        ),
        spot.name,
        index,
        values,
        tuple(iteration for _, iteration in parting.place.loops),
        parting.effect != "changed",
    )


def _unpaired(pairing: Pairing, distance: Distance) -> Difference:
    said = f"The results differ, but not at any two ops that can be paired: {distances.extent(distance)}."
    lone = pairing.first_lone
    if not (spot := first_true(lone)):
        return Difference(None, distance, Telling(said))
    return Difference(
        spot.source, distance, Telling(said, (Fact("Line", f"They first part {_of_lone(lone)}."),)), spot.name
    )


def _furthest(parting: Parting) -> tuple[tuple[int, ...], tuple[object, object]]:
    a, b = parting.values
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(a.astype(np.complex128) - b.astype(np.complex128)), nan=np.inf, posinf=np.inf)
    at = np.unravel_index(np.where(distances.differs(a, b), gaps, -1).argmax(), a.shape)
    return tuple(map(int, at)), (a[at], b[at])


def where(parting: Parting) -> str:
    """As in "in the divide on line 3 (`y = x / 49`), in iteration 7 of the loop on line 2"."""
    if not parting.lone:
        place = f"in {_op(parting.spots[0])}"
    elif any(parting.lone):
        place = _of_lone(parting.lone)
    else:
        place = f"where a takes {_op(parting.spots[0])}, and b takes {_op(parting.spots[1])}"
    return place + units.iterations((loop.source, iteration) for loop, iteration in parting.place.loops)


def _of_lone(lone: Lone) -> str:
    a, b = (spot and _op(spot) for spot in lone)
    return f"where a has {a}, and b has {b}" if a and b else f"in {a or b}, which only {'a' if a else 'b'} has"


def _op(spot: Spot) -> str:
    if spot.op == ARGUMENT:
        return f"input {spot.result}"
    op = spot.name.rpartition(".")[2]
    derivative = " of the derivative" if "transpose(" in spot.scope else ""
    return f"the {op}{derivative} on {units.quoted(spot.source)}" if spot.source else f"a {op} that has no line"


def _how_far(parting: Parting, index: tuple[int, ...], x: object, y: object) -> str:
    types = list(dict.fromkeys(type_text(spot.shape, spot.dtype) for spot in parting.spots))
    if parting.distance.total == 1:
        return f"That {' or '.join(types)} is {x!s} in a and {y!s} in b."
    return (
        f"In that {' or '.join(types)}, {parting.distance.beyond_rounding:,} of {parting.distance.total:,} elements "
        f"differ by more than rounding. The furthest apart is {list(index)}: {x!s} in a and {y!s} in b."
    )
