"""Each lesson is executed once in a run of the tests, for its claims, its solutions and its exported page."""

import fcntl
import re
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest

import contents
import pages
import running
from lessons import LESSONS, read, tagged

VOCABULARY = """
def step(run, name): return next(s for s in run.steps() if s.name == name and s.changed)
def counts(run, stage=None): return run.steps(stage)[-1].op_counts
"""


@dataclass(frozen=True)
class Executed:
    path: Path
    page: Path
    notebook: nbformat.NotebookNode  # the lesson with its outputs, then the cells tagged `claims` and `solved`


def check(source, tag):
    """The kernel goes on if it raises, so that a false claim fails only the test of the claims."""
    return nbformat.v4.new_code_cell(source, metadata={"tags": [tag, "raises-exception"]})


def solved(exercise, solution):
    [code] = re.findall(r"```python\n(.*?)```", solution.source, re.DOTALL)
    source, blanks = re.subn(r"^\w+ = \.\.\..*\n", lambda _: code, exercise.source, flags=re.MULTILINE)
    assert blanks == 1
    return source


def execute(path, site):
    notebook = read(path)
    claims = (Path(__file__).parent / "claims" / f"{path.stem}.py").read_text()
    pairs = zip(tagged(notebook, "exercise"), tagged(notebook, "solution"), strict=True)
    checks = [check(VOCABULARY + claims, "claims"), *(check(solved(*pair), "solved") for pair in pairs)]
    with pytest.MonkeyPatch.context() as environment:
        environment.delenv("JAX_PLATFORMS")  # as a student has it
        environment.setenv("TPU_SKIP_MDS_QUERY", "1")
        running.run(notebook, path, site / pages.reports_folder(path), checks)
    pages.write(notebook, path, site)
    notebook.cells += checks
    return notebook


@pytest.fixture(scope="session", params=LESSONS, ids=lambda path: path.stem)
def executed(request, tmp_path_factory):
    """Pytest puts the tests of one lesson next to each other. If xdist parts them, its workers share the files."""
    path, folder = request.param, tmp_path_factory.getbasetemp()
    site = (folder.parent if hasattr(request.config, "workerinput") else folder) / "site"
    site.mkdir(exist_ok=True)
    with open(site / f"{path.stem}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (site / path.name).exists():
            nbformat.write(execute(path, site), site / path.name)
    return Executed(path, site / contents.page_name(path), read(site / path.name))
