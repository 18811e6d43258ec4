"""The install holds still, and says what is wrong with it."""

import re
import subprocess
import sys
import tomllib

from programs import ROOT, needs_cuda, python


def test_the_constraints_pin_every_dependency_and_name_no_host():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert all(re.fullmatch(r"[\w.-]+==[\w.+!]+( ; [^/]+)?", line) for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [
        *project["dependencies"],
        *(part for extra in project["optional-dependencies"].values() for part in extra),
    ]
    names = {re.match(r"[\w-]+", requirement)[0].replace("_", "-") for requirement in wanted}
    assert names - {line.partition("==")[0] for line in lines} == {"ipyhlo"}

    def pins(name):
        return [line.removeprefix(name) for line in lines if line.startswith(f"{name}==")]

    assert pins("jaxlib") == pins("jax-cuda12-plugin") == pins("jax-cuda12-pjrt")


SHELL = """
import IPython, sys
sys.stderr = sys.stdout
shell = IPython.InteractiveShell.instance()
shell.run_cell("%load_ext ipyhlo\\nimport jax.numpy as jnp\\nx = jnp.ones(2)").raise_error()
"""


def test_a_cuda_plugin_that_does_not_match_jaxlib_is_named(tmp_path):
    record = tmp_path / "jax_cuda13_plugin-0.9.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: jax-cuda13-plugin\nVersion: 0.9.0\n")
    kernel = python(
        SHELL + "shell.run_cell('%code_xla -q target=h100 x + 1')", PYTHONPATH=str(tmp_path), JAX_PLATFORMS=""
    )
    said = kernel.communicate()[0]
    assert said.count("jax-cuda13-plugin 0.9.0 does not match jaxlib") == 2
    assert "kept to the CPU" in said and 'pip install "jax[cuda13-local]==0.9.0"' in said


@needs_cuda
def test_the_cuda_extra_prints_no_traceback_where_there_is_no_gpu(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS")
    script = SHELL + "shell.run_cell('%code_xla -q x + 1').raise_error()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout + done.stderr == ""


def test_a_missing_enzyme_is_mentioned_once_with_the_command(tmp_path):
    (tmp_path / "enzyme_ad").mkdir()
    (tmp_path / "enzyme_ad/__init__.py").touch()  # so that it hides a real install
    cells = "for magic in ('jaxpr', 'hlo', 'hlo'): print(magic); shell.run_cell(f'%code_{magic} -q x + 1')"
    lines = python(SHELL + cells, PYTHONPATH=str(tmp_path)).communicate()[0].splitlines()
    assert lines[:2] + lines[3:] == ["jaxpr", "hlo", "hlo"] and "pip install enzyme-ad==0.0.16" in lines[2]
