"""Run a lesson in a kernel that records its explorers. ipyhlo_widgets/reports/recording.py is the other end."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode
from traitlets.config import Config

import machine_paths

_CELL_SECONDS = 600
_WRITE_REPORTS = (
    "import ipyhlo_widgets.reports.recording\nipyhlo_widgets.reports.recording.write({folder!r}, {replacements!r})"
)


class LessonFailed(Exception):
    """A cell raised, ran out of time, or killed its kernel."""


def run(lesson: NotebookNode, path: Path, reports: Path, afterwards: Sequence[NotebookNode] = ()) -> None:
    """Fill in the lesson's outputs, and write a file in `reports` for each explorer among them.

    The cells of `afterwards` run last, in the same kernel, so that no report shows their work.
    """
    for stale in reports.glob("*.html"):
        stale.unlink()
    if not any(cell.cell_type == "code" for cell in lesson.cells):
        return
    with tempfile.TemporaryDirectory() as scratch:
        reproducers = Path(scratch, "reproducers")
        replacements = machine_paths.replacements(path.parent, reproducers)
        source = _WRITE_REPORTS.format(folder=str(reports), replacements=replacements)
        own_cells = lesson.cells
        lesson.cells = [*own_cells, nbformat.v4.new_code_cell(source), *afterwards]
        # Over TCP, two kernels that start together may choose the same port.
        sockets = Config({"KernelManager": {"transport": "ipc", "ip": str(Path(scratch, "kernel"))}})
        client = NotebookClient(
            lesson, config=sockets, timeout=_CELL_SECONDS, store_widget_state=False, coalesce_streams=True
        )
        environment = os.environ | {"IPYHLO_RECORDING": "1", "IPYHLO_REPRODUCERS": str(reproducers)}
        try:
            client.execute(cwd=path.parent, env=environment)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            raise LessonFailed(f"{path.name} failed. {strip_ansi(str(error))}") from None
        lesson.cells = own_cells
    for cell in lesson.cells:
        for output in cell.get("outputs", ()):
            machine_paths.replace_in(output, replacements)
