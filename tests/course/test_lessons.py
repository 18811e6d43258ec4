"""Each lesson runs, the assertions in claims/ back the figures in its prose, and its solutions are right."""

import pytest

from lessons import tagged

pytestmark = pytest.mark.course


def printed(cell):
    """With the traceback, if the cell raised."""
    outputs = cell.get("outputs", ())
    return "".join(output.get("text", "\n".join(output.get("traceback", ()))) for output in outputs)


def test_a_lesson_prints_no_traceback(executed):
    assert [printed(cell) for cell in executed.notebook.cells if "Traceback" in printed(cell)] == []


def test_it_prints_no_raw_warning(executed):
    """A lesson that breaks a pass on purpose gets one line about it, and so does one that finds no Enzyme."""
    outputs = [output for cell in executed.notebook.cells for output in cell.get("outputs", ())]
    lines = [line for output in outputs if output.get("name") == "stderr" for line in output.text.splitlines()]
    ours = (" failed. A reproducer is in ", "Enzyme is not installed.")
    assert [line for line in lines if line and not any(each in line for each in ours)] == []


def test_its_claims_hold(executed):
    [claims] = tagged(executed.notebook, "claims")
    assert "assert" in claims.source
    assert "error" not in [output.output_type for output in claims.outputs], printed(claims)


def test_its_exercises_wait_for_an_answer(executed):
    assert all("Replace the ..." in printed(cell) for cell in tagged(executed.notebook, "exercise"))


def test_its_solutions_are_right(executed):
    assert {printed(cell).strip() for cell in tagged(executed.notebook, "solved")} == {"Correct."}
