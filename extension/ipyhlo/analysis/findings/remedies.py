"""A remedy is offered only after a compile with it has shown that it helps the whole program."""

from __future__ import annotations

import contextlib
import dataclasses

from ipyhlo import activity
from ipyhlo.analysis import trials, units
from ipyhlo.analysis.findings import gains
from ipyhlo.analysis.findings.finding import Finding, Proposal
from ipyhlo.analysis.findings.gains import Change
from ipyhlo.compilation import Compilation
from ipyhlo.errors import OptionError
from ipyhlo.options.spelling import spelt_out
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages.hlo import HLO

MOST_OPS = 20_000  # that XLA receives; a trial costs a compile


def obstacle(compilation: Compilation) -> str:
    """Why no remedy can be tried, or ""."""
    if refusal := compilation.program.refusal("trying one", Has.MODULE):
        return refusal
    if compilation.is_stored:
        return "its steps were stored, and a compile here may not be like them. run.with_options() makes one."
    if not trials.trial(compilation).options.isolate:
        return "it can be compiled only in the kernel, and trials run only in a worker."
    initial = compilation.stage(HLO).initial
    if (ops := sum(initial.op_counts.values()) if initial else 0) > MOST_OPS:
        return f"the program has {ops:,} ops, and the limit for trials is {MOST_OPS:,}."
    return ""


def tried(compilation: Compilation, proposal: Proposal) -> Finding:
    finding, spelt = proposal.finding, " ".join(spelt_out(proposal.options))
    with activity.prefixed(f"Trying {spelt}"):
        mended = compilation.once((tried, spelt), lambda: _compiled(compilation, proposal))
        if mended is None:
            return finding
        changes = compilation.once((gains.between, spelt), lambda: gains.between(compilation, mended))
    if gauge := proposal.gauge:
        changes = [Change(gauge.name, gauge.of(compilation), gauge.of(mended), gauge.spell), *changes]
    gained, lost = [each for each in changes if each.is_gain], [each for each in changes if each.is_loss]
    if not (changes[0].is_gain if gauge else gained):
        return finding
    gain = units.listed(map(str, gained), 4) + (f", but {units.listed(map(str, lost))}" if lost else "")
    return dataclasses.replace(
        finding, message=f"{finding.message} With {spelt}: {gain}.", remedy=proposal.options, gain=gain
    )


def _compiled(compilation: Compilation, proposal: Proposal) -> Compilation | None:
    options = compilation.options
    timeout = min(options.timeout, trials.patience(trials.compile_seconds(compilation)))
    with contextlib.suppress(OptionError):
        if options.updated(proposal.options) != options:
            mended = trials.with_remedy(compilation, proposal.options, timeout=timeout)
            return mended if mended.stage(HLO).final else None
    return None
