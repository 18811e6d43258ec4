"""The CUDA plugin that this install has, as far as that can be told without importing JAX."""

from __future__ import annotations

import functools
import itertools
import logging
import os
import sys
from importlib import metadata

from ipyhlo.targets import cuda_tools

NOT_INSTALLED = (
    'It needs XLA\'s GPU compiler: run `pip install ".[cuda]"` in your clone of ipyhlo, which installs the '
    "ipyhlo[cuda] extra (about 0.7 GB, Linux only), and restart the kernel."
)
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_PARTS = [f"jax-cuda{version}-{part}" for version in (12, 13) for part in ("plugin", "pjrt")]
_GPU_FILES = ("/dev/nvidiactl", "/dev/dxg")  # the latter under WSL


def installed() -> dict[str, str]:
    """Versions from the installer's records, since `pip uninstall` can leave a folder that still imports."""
    return {name: found.version for name in _PARTS for found in itertools.islice(metadata.distributions(name=name), 1)}


def has_compiler() -> bool:
    return any(name.endswith("-plugin") for name in installed())


def mismatch() -> str:
    jaxlib = metadata.version("jaxlib")
    for name, version in installed().items():
        if version.partition("+")[0] != jaxlib.partition("+")[0]:  # a local build's label changes no interface
            return (
                f"{name} {version} does not match jaxlib {jaxlib}. Such a pair can crash the kernel, or compile "
                f'another program. Run `pip install "jax[{name.split("-")[1]}-local]=={version}"`, and restart the '
                "kernel."
            )
    return ""


@functools.cache
def prepare() -> None:
    """Set the environment up for the plugin. Call it before JAX starts its backends."""
    if not installed():
        return
    if problem := mismatch():
        if not os.environ.get("JAX_PLATFORMS"):
            os.environ["JAX_PLATFORMS"] = "cpu"
            if jax := sys.modules.get("jax"):
                jax.config.update("jax_platforms", "cpu")
            problem += " Until then, JAX is kept to the CPU."
        print(problem, file=sys.stderr)
    _name_the_toolkit()
    if not any(map(os.path.exists, _GPU_FILES)):
        logging.getLogger("jax._src.xla_bridge").addFilter(_is_not_about_the_plugin)
    else:
        _leave_room_for_the_worker()


def _leave_room_for_the_worker() -> None:
    """JAX would reserve three quarters of each GPU at once, and XLA's autotuning and every run need memory there."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    if PREALLOCATE not in os.environ and not (bridge and bridge.backends_are_initialized()):
        os.environ[PREALLOCATE] = "false"
        print(f"ipyhlo has set {PREALLOCATE}=false, so that its compiler can share the GPU.", file=sys.stderr)


def _name_the_toolkit() -> None:
    """JAX takes the disassembler's folder for a whole toolkit, finds no ptxas there, and looks no further."""
    if "CUDA_ROOT" in os.environ:
        return
    ptxas = cuda_tools.in_a_package("ptxas")
    if ptxas and cuda_tools.in_a_package("nvdisasm"):
        os.environ["CUDA_ROOT"] = str(ptxas.parent.parent)
        if "jax" in sys.modules:
            from ipyhlo.jax_private import config

            config.set_cuda_root(os.environ["CUDA_ROOT"])


def _is_not_about_the_plugin(record: logging.LogRecord) -> bool:
    """With no GPU, JAX logs a traceback when the plugin fails to start, and then rightly uses the CPU."""
    return not (record.exc_info and "xla_cuda" in record.getMessage())
