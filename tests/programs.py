"""Programs and conditions that several test files share."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ipyhlo.compilation import Compilation
from ipyhlo.options.table import ENTRIES
from ipyhlo.run import Run
from ipyhlo.tracing import cell
from ipyhlo.worker import enzyme, gpus

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
needs_enzyme = pytest.mark.skipif(not enzyme.is_installed(), reason="no Enzyme")
needs_cuda = pytest.mark.skipif(not gpus.has_compiler(), reason="no cuda extra")


def case(name, entry="code_xla", replace=("", ""), **options):
    """A file of tests/cases, traced as a cell is."""
    path = CASES / f"{name}.py"
    chosen = ENTRIES[entry].defaults.updated(options)
    program = cell.trace(path.read_text().replace(*replace), str(path), {}, chosen)
    return Run(Compilation(program, chosen, ENTRIES[entry]))


def variables_of(name):
    return runpy.run_path(str(CASES / f"{name}.py"))


def sharded(array, *spec):
    mesh = Mesh(np.array(jax.devices()).reshape(2, 4), ("x", "y"))
    return jax.device_put(array, NamedSharding(mesh, PartitionSpec(*spec)))


def ramp(*shape, dtype=jnp.float32):
    return jnp.asarray(np.linspace(-1, 2, int(np.prod(shape))).reshape(shape), dtype)


def names(steps):
    return [step.name for step in steps]


def step_named(run, name, stage=None):
    return next(step for step in run.steps(stage) if step.name == name and step.changed)


def final_counts(run, stage=None):
    return run.steps(stage)[-1].op_counts


def assert_same(actual, expected, **tolerance):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected)):
        assert a.dtype == b.dtype
        if jax.dtypes.issubdtype(a.dtype, jax.dtypes.prng_key):
            a, b = jax.random.key_data(a), jax.random.key_data(b)
        (np.testing.assert_allclose if tolerance else np.testing.assert_array_equal)(a, b, **tolerance)
