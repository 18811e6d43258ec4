"""`run.blame()`: find why the compiled result differs from that of the call without jit, and put that in words."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ipyhlo import activity, execution
from ipyhlo.analysis import units
from ipyhlo.analysis.answer import Answer, Fact, Table, Telling, telling_of
from ipyhlo.analysis.blame import after_hlo, rewritten
from ipyhlo.analysis.blame.pass_bisection import EXACTLY, TO_WITHIN_ROUNDING, Off, Switchboard, suspects_in
from ipyhlo.analysis.blame.rewritten import Rewrite
from ipyhlo.analysis.interpreter import tape
from ipyhlo.analysis.interpreter.eager import Eager
from ipyhlo.analysis.numerics import distances, first_difference, noise
from ipyhlo.analysis.numerics.distances import Distance
from ipyhlo.analysis.numerics.divergence import Parting, Search
from ipyhlo.analysis.numerics.instrumentation import Tappable
from ipyhlo.compilation import Compilation
from ipyhlo.delta_debugging import fewest
from ipyhlo.errors import CompileError
from ipyhlo.ir.model import Source
from ipyhlo.options.exclusions import Exclusion
from ipyhlo.options.spelling import spelt_out
from ipyhlo.options.table import Options
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.node import Node
from ipyhlo.steps.step import Step

_ALGSIMP, _FUSION = Exclusion(HLO.name, "algsimp"), Exclusion(HLO.name, "fusion")


@dataclass(frozen=True, repr=False)
class Blame(Answer):
    """What `run.blame()` returns: where and why the compiled result differs from a reference.

    The reference is the same call without jit, or for IR, a compile with the fewest passes.

    `distance`: how far the compiled result is from the reference's.
    `source`, `primitive`: the line and the op at which the values first part.
    `passes`: switching off any one of these restores the reference's result.
    `together`: if no single pass does, a small set that does.
    `steps`: for each pass named, the run of it that makes the difference.
    `runs`: single runs, spelt for excluded_passes, that together restore the result.
    `rewrites`: what those steps did at that line.
    `skipped`: the passes without which the compile or the run fails.
    `setting`: options that restore the result, where the cause is no pass's rewrite.
    `instruction`: the machine's instruction, if that is the cause.
    `remedy`: options for `with_options` that were seen to restore the result: the passes off, or else the setting.
    """

    distance: Distance
    _told: Telling
    passes: list[str] = field(default_factory=list)
    together: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    source: Source | None = None
    primitive: str = ""
    runs: list[str] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    setting: dict[str, Any] = field(default_factory=dict)
    instruction: str = ""
    remedy: dict[str, Any] = field(default_factory=dict)

    @property
    def differs(self) -> bool:
        """Whether any bit differs, with all NaNs equal. `distance.verdict` says if it is more than rounding."""
        return self.distance.verdict != "identical"

    def _tables(self) -> list[Table]:
        rows = [["" if at else each.title, line] for each in self.rewrites for at, line in enumerate(each.lines)]
        return [Table(["Run", "Op"], rows)]


def obstacle(compilation: Compilation) -> str:
    return execution.obstacle(compilation, may_make_up=True)


def blame(compilation: Compilation, arguments: Sequence[Any] = ()) -> Blame:
    """Without Python, the reference is a compile with the fewest passes, on the `arguments` or on made-up ones."""
    compilation.program.require("blame()", Has.MODULE)
    activity.report("Running the compiled program")
    if compilation.is_stored:  # its steps are another compiler's
        compilation = compilation.with_options(compilation.options)
    inputs, remark = execution.inputs_for_trials(compilation, arguments)
    compilation.final(HLO)
    ran, rounding = noise.baseline(compilation, inputs)
    eager = Eager(compilation) if Has.FUNCTION in compilation.program.has else None
    if eager and not eager.is_exact:
        remark = "The code no longer gives this trace, so JAX's own small jits, such as jnp.mean, were taken apart."
    reference = "the same call without jit" if eager else "a compile with the fewest passes that will run"
    board = Switchboard(compilation, inputs, ran.seconds, rounding)
    board.expected = eager.outputs() if eager else board.with_fewest_passes()
    distance = distances.distance(board.expected, ran.outputs, rounding)
    if distance.verdict != "identical":
        return _Inquiry(board, distance, reference, eager, remark).blame()
    same = f"Nothing differs: the compiled result equals that of {reference}, bit for bit."
    inner = eager.outputs_taken_apart() if eager else None
    if inner and (deeper := distances.distance(inner, ran.outputs, rounding)).verdict == "different":
        found = _Inquiry(replace(board, expected=inner), deeper, "running those op by op", None, remark).blame()
        told = telling_of(found).under(same)
        inside = Fact("Inside", "But that call compiles your loops, branches and inner jits too.")
        return replace(found, distance=distance, _told=replace(told, facts=(inside, *told.facts)))
    return Blame(distance, Telling(same, (Fact("Note", remark),) if remark else ()))


class _Inquiry:
    def __init__(
        self, board: Switchboard, distance: Distance, reference: str, eager: Eager | None, remark: str
    ) -> None:
        self._board, self._compilation, self._distance, self._eager = board, board.compilation, distance, eager
        how_far = "more than rounding" if distance.verdict == "different" else distance.verdict
        self._headline, self._remark = f"The compiled result differs from that of {reference} by {how_far}", remark
        extent = distances.extent(distance)
        self._facts = [Fact("Extent", f"{extent[:1].upper()}{extent[1:]}.")]
        self._alone: list[Exclusion] = []
        self._together: list[Exclusion] = []
        self._in_both: list[Exclusion] = []  # these restore it only if the plain call goes without them too
        self._runs: list[Exclusion] = []
        self._takeovers: list[str] = []

    def blame(self) -> Blame:
        board = self._board
        suspects = list(suspects_in(self._compilation))
        skipped = [suspect for suspect, restored in board.alone(suspects).items() if restored is None]
        setting = after_hlo.of_the_user(board)
        self._find_passes(suspects, skipped, has_cause=setting is not None)
        off = self._weightiest(self._alone[:1] or self._together or self._in_both)
        nodes = [node for suspect in self._named for node in self._nodes_of(suspect)]
        if not setting and (_FUSION in self._alone + self._together or not off):
            setting = after_hlo.of_code_generation(board, [each for each in self._together if each != _FUSION])
        if setting or not off:
            self._facts.append(Fact("Cause", setting.sentence if setting else self._excuse))

        restoring = self._compilation.options.updated(setting.options) if setting and not off else None
        parting, rewrites = self._located(off, restoring, nodes)
        source = parting.spots[0].source if parting else None
        if parting:
            doubt = ", though taking values out there changes the result" if parting.effect == "changed" else ""
            where = f"on {units.quoted(source)}" if source and self._in_both else first_difference.where(parting)
            self._facts.insert(1, Fact("Line", f"The values first part {where}{doubt}."))
        self._facts += [Fact("Rewrite", each.sentence) for each in rewrites]
        self._facts += [Fact("Runs", each) for each in self._takeovers]
        instruction = self._instruction(source) if _FUSION in self._alone + self._together else ""
        method = ["Passes were switched off, alone and in sets, until the result was restored."]
        if skipped:
            names = ", ".join(each.name for each in skipped)
            method.append(f"Skipped, because the compile or the run fails without them: {names}.")
        options = setting.options if setting else {}
        remedy = {"excluded_passes": [*board.without(off).options.excluded_passes]} if off else options
        facts = (*self._facts, *([Fact("Note", self._remark)] if self._remark else []))
        culprits = self._alone or self._together
        because = f", because of {_listed(culprits, 'and')}" if 0 < len(culprits) <= 3 and not setting else ""
        return Blame(
            self._distance,
            Telling(f"{self._headline}{because}.", facts, self._advice(remedy), tuple(method)),
            _names(self._alone),
            _names(self._together),
            list(map(self._compilation.step, nodes)),
            _names(skipped),
            source or next((each.source for each in rewrites if each.source), None),
            parting.spots[0].scope.rpartition("/")[2] if parting else "",
            list(map(str, self._runs)),
            rewrites,
            options,
            instruction,
            remedy,
        )

    def _advice(self, remedy: dict[str, Any]) -> str:
        spelt = " ".join(spelt_out({name: value for name, value in remedy.items() if value is not None}))
        if self._distance.verdict != "different":
            return "Nothing needs to change." + (f" If you need the same bits, compile with {spelt}." if spelt else "")
        return f"Rewrite that line so that it does not depend on this, or compile with {spelt}." if spelt else ""

    @property
    def _named(self) -> list[Exclusion]:
        return self._alone + self._together + self._in_both

    def _of_passes(self, sentence: str) -> None:
        self._facts.append(Fact("Passes", sentence))

    def _find_passes(self, suspects: Off, skipped: Off, has_cause: bool) -> None:
        """Where bit for bit is out of reach, what is beyond rounding may still have a cause."""
        board, usable = self._board, [each for each in suspects if each not in skipped]
        for accepted, how in ((EXACTLY, ""), (TO_WITHIN_ROUNDING, ", to within rounding")):
            if self._distance.verdict in accepted:
                break
            board.accepted = accepted
            self._alone = [each for each in usable if board.restores([each])]
            self._together = [] if self._alone or has_cause else board.small_set(usable, skipped)
            if self._alone:
                self._of_passes(f"Switching off {_listed(self._alone, 'or')} restores that result{how}.")
            elif self._together:
                together = _listed(self._together, "and")
                self._of_passes(f"No single pass explains it. Switching off {together} together does{how}.")
            if self._named or has_cause:
                return
        board.accepted = EXACTLY
        self._of_passes("No single pass explains it, nor any small set that was tried.")
        if self._eager:
            self._find_in_both(self._eager, [each for each in usable if each.stage != HLO.name])

    def _find_in_both(self, eager: Eager, of_mlir: Off) -> None:
        for suspects in ([_ALGSIMP], [_ALGSIMP, _FUSION]):
            with contextlib.suppress(CompileError):
                board = replace(self._board, expected=eager.outputs(tuple(map(str, suspects))))
                if board.restores([*of_mlir, *suspects]):
                    self._in_both = [*board.fewest(of_mlir, beside=suspects), *suspects]
                    self._of_passes(
                        f"XLA rewrites the plain call's ops too, though, and with {_listed(self._in_both, 'and')} off "
                        "for both, the results agree."
                    )
                    return

    def _weightiest(self, off: list[Exclusion]) -> list[Exclusion]:
        """The passes of a set that account for all that is beyond rounding."""
        if self._distance.verdict != "different" or len(self._together) < 2:
            return off
        enough = fewest(off, lambda part: self._board.verdict(part) in TO_WITHIN_ROUNDING)
        if len(enough) < len(off):
            self._of_passes(f"Without {_listed(enough, 'and')} alone, what is left is rounding.")
        return enough

    def _nodes_of(self, suspect: Exclusion) -> list[Node]:
        """The run of a pass that makes the difference, after the patterns in that run that do."""
        beside = [each for each in self._together + self._in_both if each != suspect]
        changing = suspects_in(self._board.without(beside)).get(suspect)
        if not changing:
            return []
        if self._in_both or not (found := self._board.runs(suspect, changing, beside)):
            node = rewritten.first_with_arithmetic(changing)
            if len(changing) > 1:
                self._facts.append(
                    Fact("Runs", f"The first run of {suspect.name} to change arithmetic is {node.id.occurrence}.")
                )
        else:
            node, runs = found
            self._runs += runs if suspect in self._together or not self._runs else []
            if len(runs) > 1:
                self._takeovers.append(
                    f"A later run of {suspect.name} takes over from run {runs[0].occurrence}, until all up to "
                    f"{runs[-1].occurrence} are off."
                )
        return [*self._patterns_in(node, suspect, beside), node]

    def _patterns_in(self, outer: Node, suspect: Exclusion, beside: Off) -> list[Node]:
        if not outer.children or self._in_both:
            return []
        alone, together = self._board.patterns(outer, beside)
        if alone or together:
            which = _listed(alone, "or") if alone else f"{_listed(together, 'and')} together"
            self._of_passes(f"Within {outer.name}, it is enough to switch off {which}.")
        if suspect in self._alone:
            at = self._alone.index(suspect)
            self._alone[at:at] = alone
        with contextlib.suppress(CompileError):
            return [node for node in outer.inner_steps if node.name in _names(alone + together)]
        return []

    def _located(self, off: Off, options: Options | None, nodes: list[Node]) -> tuple[Parting | None, list[Rewrite]]:
        """A wide difference is sought first. Where no pass rewrote its line, that only magnifies an earlier one."""
        outer = {node.id.within for node in nodes}
        found: tuple[Parting | None, list[Rewrite]] = None, []
        for bitwise in (False, True) if self._distance.verdict == "different" else (True,):
            parting = self._parting(off, options, bitwise) or found[0]
            source = parting.spots[0].source if parting else None
            steps = ((self._compilation.step(node), node) for node in nodes if node.id not in outer)
            found = parting, [each for step, node in steps if (each := rewritten.of(step, node, source))]
            if source and any(each.source and each.source.whole_line == source.whole_line for each in found[1]):
                break
        return found

    def _parting(self, off: Off, options: Options | None, bitwise: bool) -> Parting | None:
        """Where the values first part from those of the compile that restores the result."""
        board = self._board
        with contextlib.suppress(CompileError), activity.prefixed("Finding the line"):
            if off or options:
                a, b = (Tappable(each, board.inputs) for each in (self._compilation, board.without(off, options)))
                known = self._eager.digests() if self._eager and self._in_both else None
                return Search(a, b, bitwise, (lambda value: tape.digest(value) not in known) if known else None).first()
        return None

    def _instruction(self, source: Source | None) -> str:
        found = after_hlo.fused_multiply_add(self._compilation, source) if source else None
        said = (
            "fusion changes no arithmetic itself, but within one kernel LLVM may merge a multiply and an add into an "
            "FMA, which rounds once."
        )
        seen = f"The kernel {found[1]}, which computes that line, has one: {found[0]}." if found else ""
        self._facts += [Fact("Cause", said), Fact("Kernel", seen or "The native stage shows whether it did.")]
        return found[0] if found else ""

    @property
    def _excuse(self) -> str:
        if self._compilation.lowering.settings.partitions > 1 and self._eager:
            return "The program is sharded, and a sum over devices adds in another order than on one device."
        return "The cause may lie in code generation, or in a pass that cannot be switched off."


def _names(suspects: Off) -> list[str]:
    return list(dict.fromkeys(suspect.name for suspect in suspects))


def _listed(suspects: Off, conjunction: str) -> str:
    *first, last = _names(suspects)
    return f"{', '.join(first)} {conjunction} {last}" if first else last
