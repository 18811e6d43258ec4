"""What a panel is, and the pieces that several of them show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ipyhlo.compilation import Compilation
from ipyhlo.ir.model import Source
from ipyhlo.options.spelling import spelling, spelt_out
from ipyhlo.steps.step import Step
from ipyhlo_widgets import places
from ipyhlo_widgets.protocol import (
    Block,
    Content,
    GetPanel,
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


@dataclass(frozen=True)
class Panel:
    name: str
    content: Callable[[Compilation, GetPanel], Content]
    button: str = ""  # one that runs the program waits for this to be pressed, and is in no report
    is_counted: bool = False
    is_notable: bool = False
    obstacle: Callable[[Compilation], str] = lambda _: ""  # why it cannot be answered, and so is not offered

    @property
    def tab(self) -> PanelTab:
        return PanelTab(self.name, self.button, self.is_counted, self.is_notable)


def link_to(step: Step | None) -> Piece:
    return Link(step.name, "Go to this step", places.of_step(step.id)) if step else ""


def remedy(options: Mapping[str, Any]) -> Piece:
    """An XLA flag that is to be taken away has its own chip, with a cross."""
    options = {name: value for name, value in options.items() if value is not None}
    edits = [SetOption(name, spelling(value)) for name, value in options.items()]
    return Remedy(f"Try {' '.join(spelt_out(options))}", edits) if edits else ""


def source_line(source: Source) -> SourceLine:
    return SourceLine(str(source), key_of(source.file), source.line)


def line_of(source: Source | None) -> Piece:
    return source_line(source) if source else ""


def table(
    headings: list[str],
    entries: Sequence[T],
    cells: Callable[[T], list[Piece]],
    note: Callable[[T], str] = lambda _: "",
) -> list[Block]:
    shown = Table(headings, list(map(cells, entries[:_MOST_ROWS])), list(map(note, entries[:_MOST_ROWS])))
    return [shown, Note(f"… and {len(entries) - _MOST_ROWS:,} more.")] if len(entries) > _MOST_ROWS else [shown]
