"""NVIDIA's assembler and disassembler, which the cuda extra brings. They say what becomes of a kernel's PTX."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ipyhlo.errors import CompileError

_PACKAGES = {"ptxas": ("nvidia-cuda-nvcc", "nvidia-cuda-nvcc-cu12"), "nvdisasm": ("nvidia-cuda-nvdisasm",)}
_BOILERPLATE = re.compile(r"\s*(?:\.[a-z].*|//.*)?$")


@dataclass(frozen=True)
class Usage:
    registers: int  # of each thread
    spilled_bytes: int  # that each thread stores
    shared_bytes: int  # of each block, without what the launch adds


def in_a_package(tool: str) -> Path | None:
    packages = (each for name in _PACKAGES[tool] for each in metadata.distributions(name=name))
    return next((Path(file.locate()) for each in packages for file in each.files or () if file.name == tool), None)


def found(tool: str) -> str | Path | None:
    """Look first where XLA does, since an older ptxas may not read the PTX that was written for a newer."""
    root = os.environ.get("CUDA_ROOT")
    return (root and shutil.which(tool, path=Path(root, "bin"))) or in_a_package(tool) or shutil.which(tool)


def usage(ptx: str, kernel: str, seconds: float) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        said = _assembled(ptx, kernel, Path(folder), seconds)
    figures = (r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes smem")
    return Usage(*(max(map(int, re.findall(figure, said)), default=0) for figure in figures))


def sass(ptx: str, kernel: str, seconds: float) -> str:
    """A kernel's SASS, without addresses, so that one added instruction does not change every line of a diff."""
    with tempfile.TemporaryDirectory() as folder:
        _assembled(ptx, kernel, Path(folder), seconds)
        listed = _run("nvdisasm", ["-c", "kernel.cubin"], Path(folder), seconds).stdout
    lines = (re.sub(r"^\s+/\*[0-9a-f]+\*/\s+", "    ", line) for line in listed.splitlines())
    return "\n".join(line for line in lines if not _BOILERPLATE.match(line)) + "\n"


def _assembled(ptx: str, kernel: str, folder: Path, seconds: float) -> str:
    if not (target := re.search(r"^\.target (sm_\w+)", ptx, re.MULTILINE)):
        raise CompileError("XLA dumped no PTX for it.")
    (folder / "kernel.ptx").write_text(ptx)
    arguments = ["-v", f"-arch={target[1]}", f"--entry={kernel}", "-o", "kernel.cubin", "kernel.ptx"]
    return _run("ptxas", arguments, folder, seconds).stderr


def _run(tool: str, arguments: list[str], folder: Path, seconds: float) -> subprocess.CompletedProcess[str]:
    if not (path := found(tool)):
        raise CompileError(f'It needs {tool}: run `pip install ".[cuda]"` in your clone of ipyhlo.')
    try:
        return subprocess.run(
            [path, *arguments], cwd=folder, capture_output=True, text=True, timeout=min(seconds, 1e6), check=True
        )
    except subprocess.TimeoutExpired:
        raise CompileError(f"{tool} was still running at the timeout. Raise it with timeout=.") from None
    except subprocess.CalledProcessError as error:
        raise CompileError(f"{tool} failed: {error.stderr.strip()[:500]}") from None
