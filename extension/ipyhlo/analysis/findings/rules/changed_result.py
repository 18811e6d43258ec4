"""The MLIR passes change what the program computes."""

from __future__ import annotations

import dataclasses

from ipyhlo.analysis.findings import culprit, result_check
from ipyhlo.analysis.findings.finding import Finding
from ipyhlo.analysis.findings.result_check import ResultCheck
from ipyhlo.compilation import Compilation


def check(compilation: Compilation, asked: bool) -> ResultCheck:
    """The check of the result, with the finding if it differs."""
    checked = result_check.check(compilation, asked)
    if checked.verdict != "differs":
        return checked
    found = compilation.once(culprit.find, lambda: culprit.find(compilation))
    is_pattern = found.step.id.within is not None
    what = "Enzyme's pattern" if is_pattern else "The pass"
    promised = [name for name in ("no_nan", "all_finite") if getattr(compilation.options, name)]
    excuse = f" It may assume {promised[0]}, which you set." if promised and is_pattern else ""
    message = f"{what} {found.step.name} changes the result: {checked.reason}{excuse}"
    gain = "the result is that of jax.jit again" if found.remedy else ""
    finding = Finding("changed_result", message, compilation.step(found.step), found.source, found.remedy, gain)
    return dataclasses.replace(checked, finding=finding)
