"""Programs and conditions that several test files share."""

import os
import re
import runpy
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ipyhlo.compilation import Compilation
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.options.entries import ENTRIES
from ipyhlo.programs.tracing import cell
from ipyhlo.run import Run, compilation_of
from ipyhlo.stages import table
from ipyhlo.targets import cuda_plugin

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
IR = ROOT / "tests" / "data" / "ir"
needs_enzyme = pytest.mark.skipif(not enzyme_opt.is_installed(), reason="no Enzyme")
XLA_SKIPS_ONE_RUN = jax.__version_info__ >= (0, 12)
needs_one_run = pytest.mark.skipif(not XLA_SKIPS_ONE_RUN, reason="this XLA cannot skip one run of a pass")
needs_cuda = pytest.mark.skipif(not cuda_plugin.has_compiler(), reason="no cuda extra")


def case(name, entry="code_xla", replace=("", ""), **options):
    """A file of tests/cases, traced as a cell is."""
    path = CASES / f"{name}.py"
    chosen = ENTRIES[entry].defaults.updated(options)
    program = cell.trace(path.read_text().replace(*replace), str(path), {}, chosen)
    return Run(Compilation(program, chosen, ENTRIES[entry]))


def nodes(run, stage=None):
    """With those that are off, or that failed."""
    compilation = compilation_of(run)
    return compilation.stage(table.named(stage) if stage else compilation.opening_stage).nodes


def flax_nnx():
    try:
        from flax import nnx
    except (ImportError, AttributeError) as error:
        pytest.skip(f"this Flax cannot import nnx with jax {jax.__version__}: {error}")
    return nnx


def doubling(while_partitioning=lambda: None):
    """A function whose custom partitioner calls back, inside XLA's spmd-partitioning: our way to stop or stall XLA."""

    def partition(mesh, operands, _):
        while_partitioning()
        return mesh, lambda shard: shard * 2, operands[0].sharding, (operands[0].sharding,)

    twice = custom_partitioning(lambda x: x * 2)
    twice.def_partition(partition=partition, sharding_rule="i -> i")
    return lambda x: twice(x / 3)


def python(script, before=(), **environment):
    command = [*before, sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)


def wait_until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("what was waited for never happened")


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


def renamed(text, rng):
    """Shuffle the names of values, and in HLO of computations too."""
    names = sorted(set(re.findall(r"%[\w.-]+", text)))
    shuffled = dict(zip(names, rng.sample(names, len(names))))
    return re.sub(r'"(?:[^"\\]|\\.)*"|%[\w.-]+', lambda name: shuffled.get(name[0], name[0]), text)
