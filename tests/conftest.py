import gc
import os

os.environ["JAX_PLATFORMS"] = os.environ.get("IPYHLO_TEST_PLATFORMS", "cpu")
os.environ["KERAS_BACKEND"] = "jax"

import jax
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

import lab

jax.config.update("jax_num_cpu_devices", 8)


@pytest.fixture(autouse=True, scope="session")
def reproducers_stay_out_of_the_home_folder(tmp_path_factory):
    os.environ["IPYHLO_REPRODUCERS"] = str(tmp_path_factory.mktemp("reproducers"))


@pytest.fixture(autouse=True, scope="module")
def imported_libraries_are_not_scanned_again():
    """Every reset of IPython collects garbage, and that took a quarter of the tests' time."""
    gc.freeze()


class Shell:
    """A real IPython shell with the extension loaded."""

    def __init__(self):
        self.ipython = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))
        self.ipython.reset()
        self.ipython.colors = "nocolor"
        self.variables = self.ipython.user_ns
        self.run("%reload_ext ipyhlo\nimport ipyhlo, jax, jax.numpy as jnp, numpy as np\nx = jnp.arange(4.0)")

    def attempt(self, cell):
        with capture_output() as self.captured:
            return self.ipython.run_cell(cell, store_history=True)

    def run(self, cell):
        """Run a cell that must succeed, and return the variable `run`."""
        assert self.attempt(cell).success, self.captured.stdout + self.captured.stderr
        return self.variables.get("run")

    def error(self, cell):
        """Run a cell that must fail, and return what the user sees."""
        assert not self.attempt(cell).success
        return self.captured.stdout + self.captured.stderr


@pytest.fixture
def shell():
    return Shell()


@pytest.fixture(scope="session")
def chromium_path():
    path = lab.find_chromium()
    if not path and os.environ.get("CI"):
        pytest.fail("CI must run the browser tests, but there is no Chromium.")
    return path or pytest.skip("no Chromium")


@pytest.fixture(scope="session")
def browser(chromium_path):
    """Playwright can run only once in a process, so every test shares this one."""
    with lab.chromium(chromium_path) as running:
        yield running


# Files and tests that would take `make test` past its time limit. `make test-more` runs them.
MORE = (
    *("test_explorer", "test_in_sight", "test_answers_first", "test_capture_list", "test_traces_in_a_browser"),
    *("test_planning", "test_curing", "test_an_hlo_pass", "test_figures", "test_wrong_numbers", "test_inside_kernels"),
    *("test_firefox", "test_marimo", "test_other_hosts", "test_packaging", "test_structure", "test_a_guarded_project"),
    *("test_export", "test_figures_are_legible", "test_exercises_of_real_jobs", "test_real_models"),
    *("test_failures", "test_command"),
)
# Those of `make test-more` that would take `.ci/run` past its time limit. `.ci/run all` runs them.
WEEKLY = (
    *(
        "test_in_sight",
        "test_answers_first",
        "test_planning",
        "test_an_hlo_pass",
        "test_inside_kernels",
        "test_firefox",
    ),
    *("test_a_guarded_project", "test_real_models", "test_traces_in_a_browser", "test_capture_list"),
    "test_questions_are_answered_by_one_click",
    "test_the_recipe_that_plans_a_job_prints_what_is_quoted",
    "test_a_real_fault_of_enzymes_is_dug_out_of_a_larger_program",
    "test_every_kind_of_control_works_by_keyboard",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem in MORE and "new_user" not in item.name:
            item.add_marker(pytest.mark.more)
        if item.path.stem in WEEKLY or item.name in WEEKLY:
            item.add_marker(pytest.mark.weekly)


LOUD_SKIPS = {
    "no Chromium": ("THE BROWSER TESTS WERE SKIPPED", "Install Chromium, or set IPYHLO_CHROMIUM to its path."),
    "no GPU": ("NOTHING RAN ON A GPU", "nvidia-smi finds none, so these tests show nothing."),
}


def pytest_terminal_summary(terminalreporter):
    for reason, (title, advice) in LOUD_SKIPS.items():
        if any(f"Skipped: {reason}" in str(report.longrepr) for report in terminalreporter.stats.get("skipped", ())):
            terminalreporter.write_sep("!", title, red=True, bold=True)
            terminalreporter.write_line(advice)
