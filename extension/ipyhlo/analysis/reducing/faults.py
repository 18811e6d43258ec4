"""A fault is what a reduction must keep: a failure, a wrong result, or whatever the user's own test accepts."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ipyhlo import execution
from ipyhlo.analysis import trials
from ipyhlo.analysis.blame import blame
from ipyhlo.analysis.findings.result_check import Judge
from ipyhlo.analysis.numerics import distances, noise
from ipyhlo.compilation import Compilation
from ipyhlo.errors import CompileError
from ipyhlo.stages import table
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.steps.result import Failure

_ALARM = re.compile(r"^(?:F\d{4} [^\]]*\]|.*(?=Check failed|LLVM ERROR|Assertion `))(.*)", re.MULTILINE)
_PARTICULARS = re.compile(
    r"""[%@][\w.#-]+ | \w*<[^<>]*>+ | \w+\[[^\]]*\] | \{[^}]*\} | \([^()]*,\ line\ \d+\) | \S*\d\S*""", re.VERBOSE
)
_TELLING_WORDS = 12


@dataclass(frozen=True)
class Fault:
    kind: Literal["failure", "mlir result", "xla result", "kept"]
    is_in: Callable[[Compilation], object]  # may raise CompileError, or if it is the user's test, anything
    claim: str  # as in "it still …"
    failure: Failure | None = None
    remedy: dict[str, Any] = field(default_factory=dict)  # for a result of XLA's, the options that give the right one


def gist(message: str) -> tuple[str, ...]:
    """What two failures of one kind have in common: their first words, without names, types and numbers."""
    signals, lines = re.findall(r"\bSIG[A-Z]+\b", message), message.strip().splitlines() or [""]
    if alarm := _ALARM.search(message):
        telling = alarm[1]
    else:
        telling = "" if signals else lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return (*re.findall(r"[A-Za-z][\w.-]*\w", _PARTICULARS.sub(" ", telling))[:_TELLING_WORDS], *signals[-1:])


def of_failure(compilation: Compilation, failure: Failure) -> Fault:
    """A trial does not look for the MLIR pass behind a module that XLA refuses, so it is held against another trial."""
    stage = table.named(failure.stage)

    def signature(tried: Compilation) -> object:
        found = tried.stage(stage).failure
        return found and (found.stage, found.pass_name, found.timed_out or gist(found.message))

    usual = signature(trials.trial(compilation))
    return Fault("failure", lambda tried: usual and signature(tried) == usual, f"fails in {failure.pass_name}", failure)


def of_result(compilation: Compilation) -> Fault:
    """Raises CompileError if the result is right."""
    if compilation.plan.active and (usual := _by_mlir(compilation)):
        return Fault("mlir result", lambda tried: _by_mlir(tried) == usual, "gets a wrong result from the MLIR passes")
    blamed = blame.blame(compilation)
    if not blamed.remedy:
        raise CompileError(
            f"There is nothing to reduce {compilation.program.name} to: no pass fails, and none is known to change its "
            f"result. Say what must stay true, as in reduce(keep=lambda run: 'all-gather' in run.text('hlo')). "
            f"{blamed.summary}"
        )
    verdicts = {"different", _by_xla(compilation, blamed.remedy)} - {"identical"}
    cause = " and ".join(blamed.passes[:1] or blamed.together) or "your options"
    claim = f"gets another result because of {cause}"
    return Fault("xla result", lambda tried: _by_xla(tried, blamed.remedy) in verdicts, claim, remedy=blamed.remedy)


def _by_mlir(compilation: Compilation) -> str:
    distance = Judge(compilation).distance(compilation.final(STABLEHLO))
    return distance.mismatch or "numbers" if distance.verdict == "different" else ""


def _by_xla(compilation: Compilation, remedy: dict[str, Any]) -> str:
    inputs = execution.inputs(compilation)
    right, rounding = noise.baseline(trials.with_remedy(compilation, remedy), inputs)
    return distances.distance(right.outputs, execution.execute(compilation, inputs).outputs, rounding).verdict
