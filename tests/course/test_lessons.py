"""Run each lesson as it is, then each solution, then the assertions in claims/ that back its prose."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest
from nbconvert import HTMLExporter

from programs import ROOT

LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
VOCABULARY = """
def names(steps): return [s.name for s in steps]
def changed(run): return names(s for s in run.steps() if s.changed)
def step(run, name, stage=None): return next(s for s in run.steps(stage) if s.name == name and s.changed)
def counts(run, stage=None): return run.steps(stage)[-1].op_counts
"""


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def solved(exercise, solution):
    [code] = re.findall(r"```python\n(.*?)```", solution.source, re.DOTALL)
    source, blanks = re.subn(r"^\w+ = \.\.\..*\n", lambda _: code, exercise.source, flags=re.MULTILINE)
    assert blanks == 1
    return nbformat.v4.new_code_cell(source)


def printed(cell):
    return "".join(output.get("text", "") for output in cell.get("outputs", ()))


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_its_solutions_are_right_and_its_claims_hold(path, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS")  # as a student has it
    notebook = nbformat.read(path, 4)
    assert path.stat().st_size < 20_000 and not any(cell.get("outputs") for cell in notebook.cells)
    exercises = tagged(notebook, "exercise")
    solutions = [solved(*pair) for pair in zip(exercises, tagged(notebook, "solution"), strict=True)]
    claims = (Path(__file__).parent / "claims" / f"{path.stem}.py").read_text()
    notebook.cells += [*solutions, nbformat.v4.new_code_cell(VOCABULARY + claims)]
    nbclient.execute(notebook, cwd=path.parent, timeout=600, store_widget_state=False)

    assert not any("Traceback" in printed(cell) and "cuda" in printed(cell) for cell in notebook.cells)
    assert 2 <= len(exercises) <= 3 and "assert" in claims
    assert all("Replace the ..." in printed(cell) for cell in exercises)
    assert [printed(cell).strip() for cell in solutions] == ["Correct."] * len(solutions)
    page, _ = HTMLExporter().from_notebook_node(notebook)
    assert 'class="ipyhlo-static' in page
