"""Which of Enzyme's patterns `safe_patterns` leaves out. docs/patterns.md has a program for each."""

from __future__ import annotations

import dataclasses

from ipyhlo.options.table import Options
from ipyhlo.passes.pipeline import Pass, pattern_name
from ipyhlo.worker.guards import GUARDS

_WRONG = """
"""
_FAILING = """
"""
# These are wrong only on values that an option promises never occur.
_ALLOWED_BY = {}
LEFT_OUT = frozenset([*_WRONG.split(), *_FAILING.split(), *_ALLOWED_BY])


def applied(step: Pass, options: Options) -> Pass:
    allowed = {name for name, promises in _ALLOWED_BY.items() if any(getattr(options, option) for option in promises)}
    left_out = LEFT_OUT - allowed
    kept = tuple(pattern for pattern in step.patterns if pattern_name(pattern) not in left_out)
    return dataclasses.replace(step, patterns=kept, guarded=frozenset(map(pattern_name, kept)) & frozenset(GUARDS))
