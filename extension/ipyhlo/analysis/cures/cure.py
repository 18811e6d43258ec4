"""A cure is a change that was tried, and helped."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

import ipyhlo
from ipyhlo.analysis.answer import Answer, Telling
from ipyhlo.escaping import harmless, printable


@dataclass(frozen=True, repr=False)
class Cure(Answer):
    """What `cure()` and `run.tune()` return: a change that was tried, and helped.

    `patch`: a unified diff of your file or cell; "" if only options change.
    `text`: the whole of that file or cell, once it is patched; "" if only options change.
    `options`: for `run.with_options`.
    `compiler_options`: from `tune()`, the same for `jax.jit`.
    `run`: the cured program.
    `gain`: what was measured, with what got worse, as in "peak memory 109 MiB to 62.6 MiB".
    """

    patch: str
    options: dict[str, Any]
    run: ipyhlo.Run
    gain: str
    _told: Telling
    text: str = ""
    compiler_options: dict[str, Any] = field(default_factory=dict)
    _is_of_a_cell: bool = False

    @printable
    def __repr__(self) -> str:
        headline, _, rest = super().__repr__().partition("\n\n")
        return "\n\n".join(filter(None, [headline, self.patch.replace("\r", "").rstrip("\n"), rest]))

    @printable
    def to_html(self) -> str:
        """The cure and its patch as HTML, which is what a notebook shows."""
        headline, _, rest = super().to_html().partition("</b></div>")
        return f"{headline}</b></div>{f'<pre>{escape(self.patch)}</pre>' if self.patch else ''}{rest}"


def is_of_a_cell(cure: Cure) -> bool:
    return cure._is_of_a_cell  # noqa: SLF001


class Outcome(NamedTuple):
    cure: Cure | None
    why_none: tuple[str, ...] = ()  # a sentence for each thing that was tried, or on why nothing was


class Curable:
    """An answer that has `_trying`."""

    _trying: Callable[[], Outcome] | None

    def cure(self) -> Cure | None:
        """Patch a copy of your code, and try it. None if nothing that was tried helped. No file or cell is changed."""
        cure, why_none = outcome_of(self)
        if why_none:  # a notebook shows nothing for None
            print(harmless(" ".join(["No cure was found.", *why_none])), file=sys.stderr)
        return cure


def outcome_of(curable: Curable) -> Outcome:
    trying = curable._trying  # noqa: SLF001
    return trying() if trying else Outcome(None, ("No patch is known that is safe here.",))


def has_a_rule(curable: Curable) -> bool:
    return curable._trying is not None  # noqa: SLF001
