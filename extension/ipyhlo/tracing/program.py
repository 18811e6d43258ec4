"""A program to compile, whatever it came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import numpy as np

from ipyhlo import jax_private
from ipyhlo.errors import CompileError
from ipyhlo.ir.snapshot import Blob, Snapshot
from ipyhlo.options.table import STAGES, Options


@dataclass(frozen=True, eq=False)
class Value:
    """A parameter, captured constant or output."""

    name: str
    shape: tuple[int, ...]
    dtype: Any
    weak: bool = False
    donated: bool = False
    array: Any = None  # None if abstract

    @property
    def type(self) -> str:
        name = str(self.dtype).replace("float", "f").replace("uint", "u").replace("int", "i").replace("complex", "c")
        return f"{name}[{','.join(map(str, self.shape))}]"

    @property
    def bytes(self) -> int:
        return int(np.prod(self.shape, dtype=object)) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.name}: {self.type}{' (weak)' if self.weak else ''}"

    def on_host(self, array: Any) -> np.ndarray:
        """`array` as the compiled program takes this value."""
        if jax.dtypes.issubdtype(getattr(array, "dtype", np.float32), jax.dtypes.prng_key):
            return np.asarray(jax.random.key_data(array))
        if np.shape(array) != self.shape:
            raise CompileError(f"{self.name} must have shape {self.shape}, not {np.shape(array)}.")
        return np.asarray(array, dtype=self.dtype)


@dataclass(frozen=True)
class Settings:
    """What XLA needs besides the module. A reproducer stores these fields by name."""

    partitions: int = 1
    replicas: int = 1
    tuple_args: bool = False
    propagate_to_inputs: tuple[bool, ...] = (False,)
    propagate_to_outputs: tuple[bool, ...] = (True,)
    compiler_options: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True, eq=False)
class Lowering:
    module: Blob  # MLIR text, with locations
    platform: str
    settings: Settings
    inputs: tuple[Value, ...]  # the module's own parameters: hoisted constants, then the arguments that are used
    unrunnable: str = ""  # why the worker cannot execute it


@dataclass(eq=False)
class Program:
    stages: ClassVar[tuple[str, ...]] = STAGES[1:]

    name: str
    parameters: tuple[Value, ...] = ()
    outputs: tuple[Value, ...] = ()
    stage: str = "stablehlo"  # the stage that it enters at
    _lowerings: dict[tuple[str | None, bool], Lowering] = field(default_factory=dict)

    @property
    def title(self) -> str:
        shown = [f"{p.name}: {p.type}" for p in self.parameters[:6]]
        more = [f"and {len(self.parameters) - 6} more"] if len(self.parameters) > 6 else []
        return f"{self.name}({', '.join(shown + more)})"

    @property
    def jaxpr(self) -> Snapshot | None:
        return None

    @property
    def constants(self) -> tuple[Value, ...]:
        return ()

    def lowering(self, options: Options) -> Lowering:
        key = ({"auto": None, "cpu": "cpu"}.get(options.target, "cuda"), options.donated_args == "auto")
        if key not in self._lowerings:
            self._lowerings[key] = self._lower(*key, options)
        return self._lowerings[key]

    def _lower(self, platform: str | None, donate: bool, options: Options) -> Lowering:
        raise NotImplementedError

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        """The program's outputs in the form that its author would expect."""
        with jax.enable_x64(True):
            arrays = tuple(jax.numpy.asarray(output) for output in outputs)
        return arrays[0] if len(arrays) == 1 else arrays


def default_platform() -> str:
    if jax.default_backend() != "gpu":
        return jax.default_backend()
    return "rocm" if "rocm" in jax.devices()[0].client.platform_version.lower() else "cuda"


def lowering_of(lowered: Any, parameters: Sequence[Value]) -> Lowering:
    parts = jax_private.lowered_parts(lowered)
    constants = [Value("a captured constant", np.shape(c), c.dtype, array=c) for c in parts.constants]
    values = [*constants, *parameters]
    unrunnable = ""
    if parts.has_callbacks:
        unrunnable = (
            "it has host callbacks, such as jax.debug.print or jax.pure_callback, and the worker cannot call back into "
            "the kernel. Remove them, or call the function itself."
        )
    elif parts.has_refs:
        unrunnable = "it writes to mutable array references. Pass arrays in and return the new ones."
    settings = Settings(
        parts.devices,
        1,
        parts.tuple_args,
        parts.propagate_to_inputs,
        parts.propagate_to_outputs,
        parts.compiler_options,
    )
    inputs = tuple(values[at] for at in parts.kept if at < len(values))
    return Lowering(Blob.of(parts.text), parts.platform, settings, inputs, unrunnable)


def refuse_if_large(ops: int, options: Options) -> None:
    if ops > options.max_ops:
        raise CompileError(
            f"The program has about {ops:,} ops, and the limit is {options.max_ops:,}. "
            f"Raise it with max_ops={2 * ops}, or look at one layer of the model."
        )
