"""A SuppliedProgram is an MLIR module with no Python function behind it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ipyhlo.errors import CompileError, OptionError
from ipyhlo.mlir import shape_refinement
from ipyhlo.mlir.reading import reading
from ipyhlo.mlir.reading.reading import Read
from ipyhlo.options.table import Options
from ipyhlo.programs import limits
from ipyhlo.programs.program import Lowering, Program, default_platform, undonated
from ipyhlo.programs.settings import Settings
from ipyhlo.programs.values import Value
from ipyhlo.steps.blob import Blob
from ipyhlo.worker import client
from ipyhlo.worker.process import Stopped

T = TypeVar("T")
PASTED = "the IR"
_MADE_UP = (
    "Its large constants were elided when it was printed. XLA gets made-up values for them, so whatever depends on "
    "their values may differ from the original, and it cannot be executed."
)
GIVE_SHAPES = "Give example arguments, as in code_ir(source, x), or their shapes, as in shapes=3x2."


def in_worker(name: str, options: Options, function: Callable[..., T], *arguments: Any) -> T:
    try:
        return client.MLIR.call(options.limits, function, *arguments)
    except Stopped as error:
        crashed = "the parser crashed on it. " if error.how == "crash" else ""
        raise CompileError(f"Cannot read {name}: {crashed}{error}") from None


def read(name: str, source: Blob, options: Options, function: str = "") -> Read:
    """Parse a module in the worker, and refine it to any shapes that the options give."""
    found = in_worker(name, options, reading.read, source, function)
    if not options.shapes:
        return found
    sized = in_worker(name, options, shape_refinement.refined, found.module, options.example_shapes)
    return dataclasses.replace(in_worker(name, options, reading.read, sized), notes=found.notes)


def chosen_by_shapes(what: str, make: Callable[[Options], Program], first: Options) -> Program:
    """For a source of one module. `make` is called once for each value of `shapes`."""

    @functools.cache
    def with_shapes(spelt: tuple[str, ...]) -> Program:
        program = make(dataclasses.replace(first, shapes=spelt))
        program.chooser = chooser
        return program

    def chooser(options: Options) -> Program:
        if options.module:
            raise OptionError(f"{what} is one module. Leave module= out.")
        return with_shapes(options.shapes)

    return chooser(first)


class SuppliedProgram(Program):
    is_for_any_platform = True

    def __init__(self, name: str, found: Read, options: Options, settings: Settings | None = None) -> None:
        """`settings` are those of a reproducer, or of the program that it was made from."""
        limits.check_ops(found.ops, options)
        limits.check_devices((found.partitions or 1) * found.replicas)
        self._read = found
        self.settings = settings or Settings(found.partitions or 1, found.replicas)
        self._names_its_devices = bool(settings or found.partitions or found.replicas > 1)
        parameters = tuple(
            Value(f"arg{at}", *type_, donated=at in found.donated) for at, type_ in enumerate(found.inputs)
        )
        outputs = tuple(Value(f"result[{at}]", *type_) for at, type_ in enumerate(found.outputs))
        super().__init__("main" if name == PASTED else name, parameters, outputs, may_lack_constants=found.is_elided)
        if settings is None:
            self.says_its_notes = True
            self.notes += found.notes
            if found.is_elided:
                self.notes.append(_MADE_UP)
            if self._lacks_sizes:
                self.notes.append(f"The sizes of some arguments are unknown. {GIVE_SHAPES}")
            if found.is_for_shardy is not None:
                self.config = {**self.config, "jax_use_shardy_partitioner": found.is_for_shardy}

    def take(self, arrays: Sequence[np.ndarray]) -> None:
        """Set the values of its parameters. Call this before it is lowered."""
        self.parameters = tuple(dataclasses.replace(p, array=array) for p, array in zip(self.parameters, arrays))

    def lowering(self, options: Options) -> Lowering:
        lowering = super().lowering(options)
        if self._names_its_devices or not options.devices:
            return lowering
        settings = dataclasses.replace(lowering.settings, partitions=options.devices, replicas=1)
        return dataclasses.replace(lowering, settings=settings)

    def ops(self, options: Options, unrolled_trips: float) -> int:
        if unrolled_trips and self._read.has_loops:
            return limits.ops_of_module(self._read.module, options, unrolled_trips)
        return self._read.ops

    @property
    def _lacks_sizes(self) -> bool:
        return any(size < 0 for value in self.parameters for size in value.shape)

    def check_sizes(self) -> None:
        if self._lacks_sizes:
            raise CompileError(f"Cannot execute {self.title}: it takes an array of unknown size. {GIVE_SHAPES}")

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Value, Any]:
        self.check_sizes()
        return super().bind(args, kwargs)

    def _lower(self, platform: str | None, donate: bool, options: Options) -> Lowering:
        unrunnable = self._read.unrunnable
        if self._lacks_sizes:
            unrunnable = f"it takes an array of unknown size. {GIVE_SHAPES}"
        platform = platform or default_platform()
        lowering = Lowering(self._read.module, platform, self.settings, self.parameters, unrunnable)
        return lowering if donate else undonated(lowering, options)


def verbatim(name: str, module: Blob, options: Options, settings: Settings) -> SuppliedProgram:
    """A program whose module is not upgraded or changed as it is read."""
    return SuppliedProgram(name, in_worker(name, options, reading.read, module, "", True), options, settings)


def derived(original: Program, module: Blob, options: Options, settings: Settings) -> SuppliedProgram:
    """A program of a module that we have made from another program's. The options that chose that one have no say."""
    program = verbatim(original.name, module, options, settings)
    program.config, program.hlo_passes, program.chooser = original.config, original.hlo_passes, lambda _: program
    program.edition, program.lowered_by = original.edition, original.lowered_by
    return program
