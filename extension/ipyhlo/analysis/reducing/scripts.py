"""A script that shows a fault with nothing but the compiler that has it. It fails while the fault is there."""

from __future__ import annotations

import pickle
from dataclasses import dataclass

import numpy as np

from ipyhlo.analysis import trials
from ipyhlo.analysis.reducing.reduction import Reduction
from ipyhlo.compilation import Compilation
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.stages.stablehlo import STABLEHLO
from ipyhlo.xla import jobs

_JAXLIB = """\
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import mhlo, stablehlo

stablehlo.register_stablehlo_passes()
mhlo.register_mhlo_passes()

def mlir(text, passes):
    with make_ir_context():
        module = ir.Module.parse(text)
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return str(module)
"""
_PYTHON = """\
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir

PASSES = {}  # Put the functions of the passes that are written in Python here, by name.

def in_python(text, function):
    with make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        function(module)
        module.operation.verify()
        return str(module)
"""
_ENZYME = """\
import importlib.util as importing, pathlib

# Of the package, only the compiled library is needed.
folder = pathlib.Path(importing.find_spec("enzyme_ad").submodule_search_locations[0])
library = importing.module_from_spec(importing.spec_from_file_location("enzyme_call", folder / "jax/enzyme_call.so"))
library.__spec__.loader.exec_module(library)

def enzyme(text, passes):
    after = library.run_pass_pipeline([], text, f"{passes},drop-unsupported-attributes")[1]
    return after.replace("private @main", "@main")
"""
_XLA = """\
import jax, jax.extend.backend
{settings}

def xla(text, **flags):
    devices = jax.devices("{platform}")[:{devices}]
    options = jax.extend.backend.get_compile_options(
        {replicas}, {partitions}, [*range({devices})], env_options_overrides=flags
    )
    return devices[0].client.compile_and_load(text, devices, options)
"""
_RUN = """\
import ml_dtypes, numpy as np
from numpy import inf, nan

def run(executable):
    return [np.asarray(each) for each in executable.execute([jax.device_put(each) for each in arguments])]
"""
_RUN_SHARDED = '''\
import ml_dtypes, numpy as np
from jax._src.sharding_impls import GSPMDSharding
from numpy import inf, nan

def run(executable):
    """Each result is given as its shards, stacked."""
    splits = [GSPMDSharding(executable.local_devices(), each) for each in executable.get_parameter_shardings() or ()]
    results = executable.execute_sharded(jax.device_put(arguments, splits))
    return [np.stack(shards) for shards in results.disassemble_into_single_device_arrays()]
'''
_COMPARE = """\
print("expected:", *expected)
print("actual:  ", *actual)
assert all(np.array_equal(a, b, equal_nan=a.dtype.kind in "fcV") for a, b in zip(expected, actual)), "they differ"
"""


@dataclass(frozen=True)
class Script:
    text: str
    needs: str
    obstacle: str  # why it cannot be run here as it stands


def script(reduction: Reduction, module: str) -> Script:
    compilation, fault = reduction.compilation, reduction.fault
    steps = [run.step for run in compilation.plan.active]
    engines = {step.engine for step in steps}
    uses_enzyme = not engines.isdisjoint(["enzyme", "patterns"])
    uses_xla = not (fault.failure and fault.failure.stage == STABLEHLO.name)
    is_run = fault.kind in ("mlir result", "xla result")
    settings = reduction.case.settings

    parts = [f"IR = r'''\n{module.strip()}\n'''\n" if "'''" not in module else f"IR = {module!r}\n"]
    parts += [_JAXLIB] if "jaxlib" in engines else []
    parts += [_PYTHON] if "python" in engines else []
    parts += [_ENZYME] if uses_enzyme else []
    parts += [_xla(reduction, module, is_run)] if uses_xla else []
    parts += [_RUN_SHARDED if settings.partitions > 1 else _RUN] if is_run else []
    lines = ["text = IR", *map(_applying, steps)]
    if is_run:
        lines.append(f"arguments = [{', '.join(map(_literal, reduction.case.arrays))}]")
        mended = trials.with_remedy(compilation, fault.remedy)
        lines.append(f"expected = run(xla(IR{_flags(mended)}))")
        lines += [f"actual = run(xla(text{_flags(compilation)}))", _COMPARE.rstrip()]
    elif uses_xla:
        lines.append(f"print(xla(text{_flags(compilation)}).hlo_modules()[0].to_string())")
    else:
        lines.append("print(text)")

    needs = ["jax"] if uses_xla or not engines.isdisjoint(["jaxlib", "python"]) else []
    needs += ["enzyme-ad"] if uses_enzyme else []
    obstacle = ""
    if "python" in engines:
        obstacle = "it needs the pass that is written in Python"
    elif uses_xla and not compilation.target.can_execute:
        obstacle = f"it needs a real {compilation.target.name}"
    return Script("\n".join([*parts, *lines]), " and ".join(needs), obstacle)


def _xla(reduction: Reduction, module: str, is_run: bool) -> str:
    settings, platform = reduction.case.settings, reduction.compilation.lowering.platform
    devices = settings.partitions * settings.replicas
    config: dict[str, object] = {"jax_enable_x64": True} if is_run else {}
    config |= {"jax_num_cpu_devices": devices} if devices > 1 else {}
    lines = [f"jax.config.update({name!r}, {value!r})" for name, value in config.items()]
    lines += ["import jaxlib.cpu._lapack", "jaxlib.cpu._lapack.initialize()"] if "lapack_" in module else []
    return _XLA.format(
        settings="\n".join(lines),
        platform=platform,
        devices=devices,
        replicas=settings.replicas,
        partitions=settings.partitions,
    )


def _applying(step: Pass) -> str:
    if step.engine == "python":
        return f"text = in_python(text, PASSES[{step.name!r}])"
    if step.engine == "jaxlib":
        return f"text = mlir(text, {str(step)!r})"
    return f"text = enzyme(text, {enzyme_opt.applying(step.patterns) if step.engine == 'patterns' else str(step)!r})"


def _flags(compilation: Compilation) -> str:
    job = jobs.make(compilation.lowering, compilation.options)
    flags = dict(pickle.loads(job.options).env_option_overrides)
    flags |= {"xla_disable_hlo_passes": ",".join(sorted(job.disabled))} if job.disabled else {}
    return "".join(f", {name}={value!r}" for name, value in flags.items() if len(str(value)) < 1_000)


def _literal(array: np.ndarray) -> str:
    dtype = f"np.{array.dtype}" if hasattr(np, str(array.dtype)) else f"ml_dtypes.{array.dtype}"
    if array.dtype.kind == "c":
        return f"np.frombuffer(bytes.fromhex({array.tobytes().hex()!r}), {dtype}).reshape({array.shape})"
    numbers = [str(each if array.dtype.kind in "biuf" else each.item()) for each in array.flat]
    return f"np.array([{', '.join(numbers)}], {dtype}).reshape({array.shape})"
