"""What a panel is, and the pieces that several of them show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ipyhlo.analysis.answer import METHOD, Telling
from ipyhlo.analysis.communication.collectives import collectives
from ipyhlo.compilation import Compilation
from ipyhlo.ir.hlo import forms
from ipyhlo.ir.model import Source
from ipyhlo.options.spelling import spelling, spelt_out
from ipyhlo.programs.capabilities import Has
from ipyhlo.stages.hlo import HLO
from ipyhlo.steps.step import Step
from ipyhlo_widgets import places
from ipyhlo_widgets.protocol import (
    Advice,
    Block,
    Content,
    Figure,
    Fold,
    GetFigure,
    GetPanel,
    Headline,
    Link,
    Note,
    PanelTab,
    Piece,
    Remedy,
    SetOption,
    SourceLine,
    Table,
)
from ipyhlo_widgets.sources import key_of

T = TypeVar("T")
_MOST_ROWS = 300
PERFORMANCE, NUMBERS = "Performance", "Numbers"


@dataclass(frozen=True)
class Panel:
    name: str
    content: Callable[[Compilation, GetPanel], Content]
    view: str = PERFORMANCE
    button: str = ""  # one that runs the program waits for this to be pressed, and is in no report
    is_offered: Callable[[Compilation], bool] = lambda _: True  # only if the run can answer it
    figure: tuple[str, Callable[[Compilation, GetFigure], Figure]] | None = None  # in the strip, with its label

    @property
    def tab(self) -> PanelTab:
        return PanelTab(self.name, self.view, self.button, self.figure[0] if self.figure else "")


def told(
    words: Telling, beside: Sequence[Piece] = (), shown: Sequence[Block] = (), cures: Sequence[Piece] = ()
) -> list[Block]:
    """An answer in its one shape: the sentence, its pictures and tables, what to do, and the method, folded."""
    facts = [Table([], [list(each) for each in words.facts])] if words.facts else []
    return [Headline(words.headline, list(beside)), *shown, *facts, *closing(words, cures)]


def closing(words: Telling, cures: Sequence[Piece] = ()) -> list[Block]:
    advice = [Advice(words.advice, list(cures))] if words.advice or any(cures) else []
    return [*advice, Fold(METHOD, [Note(words.folded)])] if words.folded else [*advice]


def link_to(step: Step | None) -> Piece:
    return Link(step.name, "Go to this step", places.of_step(step.id)) if step else ""


def remedy(options: Mapping[str, Any]) -> Piece:
    """An XLA flag that is to be taken away has its own chip, with a cross."""
    options = {name: value for name, value in options.items() if value is not None}
    edits = [SetOption(name, spelling(value)) for name, value in options.items()]
    return Remedy(f"Try {' '.join(spelt_out(options))}", edits) if edits else ""


def source_line(source: Source) -> SourceLine:
    return SourceLine(str(source), key_of(source), source.line)


def line_of(source: Source | None) -> SourceLine | Literal[""]:
    return source_line(source) if source else ""


def table(
    headings: list[str],
    entries: Sequence[T],
    cells: Callable[[T], list[Piece]],
    note: Callable[[T], str] = lambda _: "",
) -> list[Block]:
    shown = Table(headings, list(map(cells, entries[:_MOST_ROWS])), list(map(note, entries[:_MOST_ROWS])))
    return [shown, Note(f"… and {len(entries) - _MOST_ROWS:,} more.")] if len(entries) > _MOST_ROWS else [shown]


def has_several_devices(compilation: Compilation) -> bool:
    if Has.MODULE in compilation.program.has:
        settings = compilation.lowering.settings
        return settings.partitions * settings.replicas > 1
    final = compilation.stage(HLO).final
    header = forms.header(final.abridged) if final else ""
    return "num_partitions=" in header or "replica_count=" in header or bool(final and collectives(compilation))
