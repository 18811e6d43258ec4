"""Put the explorer in a cell's output, with a static view for wherever widgets do not work."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from IPython import get_ipython
from IPython.display import DisplayHandle, display

from ipyhlo import activity
from ipyhlo.analysis.compare.comparison import Comparison
from ipyhlo.capturing.compiles import Compiles, listing_of
from ipyhlo.compilation import Compilation
from ipyhlo.stages import table
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.stages.stage import Stage
from ipyhlo.sweeping.table import Sweep, is_of_the_same_rows
from ipyhlo_widgets.answers import views
from ipyhlo_widgets.notebook import hosts
from ipyhlo_widgets.notebook.capture_list import CaptureList
from ipyhlo_widgets.notebook.explorer import Bundled, Explorer
from ipyhlo_widgets.notebook.serving import PROGRESS_SECONDS
from ipyhlo_widgets.notebook.sweep_table import SweepTable
from ipyhlo_widgets.protocol import GetView
from ipyhlo_widgets.reports import recording
from ipyhlo_widgets.session import Session

# Once its kernel is gone, JupyterLab shows an error for a widget and ignores the HTML beside it. So a spare copy of
# the HTML follows in an output of its own. It stays hidden, unless the widget's output holds no explorer.
_DEAD_WIDGET = ".jp-OutputArea-child:not(:has(.ipyhlo, .ipyhlo-static))"
_SPARE_STYLE = (
    f"{_DEAD_WIDGET} + .jp-OutputArea-child .ipyhlo-spare {{ display: block !important }} "
    f"{_DEAD_WIDGET}:has(+ .jp-OutputArea-child .ipyhlo-spare) {{ display: none !important }}"
)
_by_cell: dict[str, list[tuple[str, Bundled]]] = {}
_filled: list[tuple[str, SweepTable, Callable[[], None]]] = []  # the sweeps of the last cell that had any


def _in_kernel() -> bool:
    return hasattr(get_ipython(), "kernel")


def _execution() -> str:
    return get_ipython().get_parent().get("header", {}).get("msg_id", "") if _in_kernel() else ""


def _replace_earlier_run_of_this_cell(explorer: Bundled) -> None:
    """ipywidgets keeps a widget for ever, and with it the arrays that were traced, even once its output is gone."""
    metadata = get_ipython().get_parent().get("metadata", {})
    if cell := metadata.get("cellId") or metadata.get("colab", {}).get("cell_id"):
        execution = _execution()
        for earlier, old in _by_cell.setdefault(cell, []):
            if earlier != execution:
                old.close()
        _by_cell[cell] = [*(entry for entry in _by_cell[cell] if entry[0] == execution), (execution, explorer)]


def _has_a_reader() -> bool:
    """A notebook's front end offers to take input. nbconvert does not, and would never show a late failure."""
    return bool(get_ipython().get_parent().get("content", {}).get("allow_stdin"))


def _with_a_spare(bundle: dict[str, Any]) -> list[dict[str, Any]]:
    hidden = f'<style>{_SPARE_STYLE}</style><div class="ipyhlo-spare" style="display:none">{bundle["text/html"]}</div>'
    return [bundle, {"text/html": hidden, "text/plain": ""}]


def _outputs(
    explorer: Explorer, compilation: Compilation, stage: Stage, pinned: Comparison | None
) -> list[dict[str, Any]]:
    return _with_a_spare(hosts.bundle_of(explorer, compilation, stage, pinned))


def _reporting(tell: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
    return activity.watching(activity.Watcher(tell, interval=PROGRESS_SECONDS))


def show(
    compilation: Compilation, compared_with: Compilation | None = None, output: str = "", at: str = "", code: str = ""
) -> None:
    """`output` is the variable that holds the run, `at` the address of a step to open at, and `code` the cell's."""
    for note in compilation.program.notes:
        compilation.leave_unsaid(note)
    stage, pinned = hosts.opening(compilation, compared_with)
    named, _, step = at.partition(":")
    stage = table.named(named) if at else stage
    session = Session(compilation, compared_with, output, code)
    if recording.is_on():
        display(recording.mark(session, stage, step), raw=True)
        return
    takes_a_compile = stage.needs_xla and not compilation.computed(stage) and not compilation.is_stored
    if _in_kernel() and takes_a_compile and STABLEHLO in compilation.stages:
        with views.compiling(session, stage):
            _show_as_it_comes(session, stage, step, pinned)
        return
    explorer = hosts.explorer_at(session, stage, step)
    _displayed(explorer, hosts.bundle_of(explorer, compilation, stage, pinned))


def _show_as_it_comes(session: Session, stage: Stage, step: str, pinned: Comparison | None) -> None:
    """StableHLO is shown at once. The cell ends with XLA's first passes, so that the kernel is free to open them."""
    compilation, explorer = session.base, Explorer(session, views.for_a_busy_kernel(session, STABLEHLO))
    _replace_earlier_run_of_this_cell(explorer)
    handles = [display(data, raw=True, display_id=True) for data in _outputs(explorer, compilation, STABLEHLO, pinned)]

    def update(first: int = 0) -> None:
        metadata = explorer.host_metadata()
        for handle, data in list(zip(handles, _outputs(explorer, compilation, stage, pinned)))[first:]:
            handle.update(data, raw=True, metadata=metadata)

    explorer.busy = "XLA: starting"
    try:
        with _reporting(lambda text: setattr(explorer, "busy", text)):
            if compilation.options.assert_nonallocating or not _has_a_reader():
                compilation.open()
            elif step or pinned:  # these need every pass
                compilation.stage(stage, or_draft=True)
            view = views.view(session, GetView(stage.name, {}, [], since=0))
        explorer.show(views.opened_at(view, step))
    finally:
        explorer.busy = ""
    if view.steps_so_far is not None:
        explorer.on_late_end = update
        return
    update()
    if view.is_draft:
        # Updating the widget's own output redraws it under the reader's hands. Only a failure is worth that.
        explorer.on_late_end = lambda: update(0 if compilation.failure else 1)


def show_list(compiles: Compiles) -> None:
    if recording.is_on():
        display({"text/html": listing_of(compiles).as_html()}, raw=True)
        return
    shown = CaptureList(compiles)
    _displayed(shown, hosts.list_bundle(compiles, shown))


def _displayed(shown: Bundled, bundle: dict[str, Any], can_update: bool = False) -> list[DisplayHandle]:
    if _in_kernel():
        _replace_earlier_run_of_this_cell(shown)
    outputs = _with_a_spare(bundle) if _in_kernel() else [bundle]
    return [display(data, raw=True, display_id=can_update or None) for data in outputs]


def show_sweep(table: Sweep) -> None:
    """A cell that ends in its own sweep has it on screen already, so that one is drawn anew."""
    if recording.is_on():
        display({"text/html": table.to_html()}, raw=True)
        return
    for execution, earlier, redraw in _filled:
        if execution == _execution() and is_of_the_same_rows(earlier.table, table):
            earlier.table = table
            _filled.remove((execution, earlier, redraw))
            redraw()
            return
    shown = SweepTable(table)
    _displayed(shown, hosts.sweep_bundle(table, shown))


@contextlib.contextmanager
def filling(table: Sweep) -> Iterator[Callable[[], None]]:
    if not _in_kernel() or recording.is_on():
        yield lambda: None
        return
    shown = SweepTable(table, is_running=True)
    handles = _displayed(shown, hosts.sweep_bundle(table, shown), can_update=True)

    def redraw() -> None:
        shown.refresh()
        for handle, data in zip(handles, _with_a_spare(hosts.sweep_bundle(shown.table, shown))):
            handle.update(data, raw=True)

    try:
        yield lambda: shown.refresh(is_running=True)
    finally:
        redraw()
        _filled[:] = [*(each for each in _filled if each[0] == _execution()), (_execution(), shown, redraw)]


@contextlib.contextmanager
def progress_line() -> Iterator[None]:
    """Show the progress of a long call on one line of the cell's output, and clear it at the end."""
    if not _in_kernel() or activity.is_watched():
        yield
        return
    handles: list[DisplayHandle] = []

    def write(text: str) -> None:
        if handles:
            handles[0].update({"text/plain": text}, raw=True)
        else:
            handles.append(display({"text/plain": text}, raw=True, display_id=True))

    try:
        with _reporting(write):
            yield
    finally:
        if handles:
            write("")
