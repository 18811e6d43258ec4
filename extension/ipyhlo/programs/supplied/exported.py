"""Programs from a jax.export.Exported. Example shapes refine a shape-polymorphic one."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ipyhlo.errors import OptionError
from ipyhlo.options.table import Options
from ipyhlo.programs import staged
from ipyhlo.programs.program import Lowering, Program
from ipyhlo.programs.supplied import module
from ipyhlo.programs.supplied.module import SuppliedProgram
from ipyhlo.programs.values import Value
from ipyhlo.steps.blob import Blob
from ipyhlo.targets import TARGETS


def load(exported: Any, first: Options) -> Program | None:
    def make(options: Options) -> Program:
        return _called(exported, options.example_shapes) if options.shapes else _Exported(exported, options)

    return module.chosen_by_shapes("An Exported", make, first) if isinstance(exported, jax.export.Exported) else None


def _sizes(aval: Any) -> tuple[int, ...]:
    """With -1 for each that is symbolic."""
    return tuple(size if isinstance(size, int) else -1 for size in aval.shape)


def _called(exported: Any, shapes: tuple[tuple[int, ...], ...]) -> Program:
    """As jit would, which checks the sizes against the export's constraints."""
    avals = exported.in_avals
    symbolic = [at for at, aval in enumerate(avals) if -1 in _sizes(aval)]
    if len(shapes) not in (len(symbolic), len(avals)):
        wanted = ", ".join(avals[at].str_short() for at in symbolic[:10])
        raise OptionError(
            f"shapes= has {len(shapes)} shapes, and this Exported takes one for each of {wanted}."
            if symbolic
            else "The sizes of this Exported are all known. Leave shapes= out."
        )
    given = dict(zip(symbolic if len(shapes) == len(symbolic) else range(len(avals)), shapes))
    examples = [jax.ShapeDtypeStruct(given.get(at, aval.shape), aval.dtype) for at, aval in enumerate(avals)]
    args, kwargs = exported.in_tree.unflatten(examples)
    try:
        called = staged.Traced(jax.jit(exported.call).trace(*args, **kwargs))
    except (TypeError, ValueError) as error:
        raise OptionError(f"The shapes do not fit this Exported. {error}") from None
    called.name = exported.fun_name
    return called


class _Exported(SuppliedProgram):
    is_for_any_platform = False

    def __init__(self, exported: Any, options: Options) -> None:
        found = module.read(exported.fun_name, Blob.of(exported.mlir_module_serialized), options)
        super().__init__(exported.fun_name, found, options)
        self._exported, self._inputs = exported, self.parameters
        avals = enumerate(exported.in_avals)
        self.parameters = tuple(Value(f"arg{at}", _sizes(aval), aval.dtype) for at, aval in avals)

    def _lower(self, platform: str | None, donate: bool, options: Options) -> Lowering:
        lowering = super()._lower(platform, donate, options)
        platforms = list(self._exported.platforms)
        if lowering.platform not in platforms:
            fitting = [f"target={name}" for name, target in TARGETS.items() if target.platform in platforms]
            cure = " or ".join(fitting) or "jax.export.export(..., platforms=...)"
            raise OptionError(
                f"This program was exported for {', '.join(platforms)}, not {lowering.platform}. Use {cure}."
            )
        inputs = [self.parameters[at] for at in self._exported.module_kept_var_idx]
        if len(platforms) > 1:
            index = np.asarray(platforms.index(lowering.platform))
            inputs.insert(0, dataclasses.replace(self._inputs[0], name="the platform's index", array=index))
        return dataclasses.replace(lowering, inputs=tuple(inputs))

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Value, Any]:
        self.check_sizes()
        return staged.bound(self, self._exported.in_tree, args, kwargs)

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        arrays = super().result(outputs)
        return self._exported.out_tree.unflatten([arrays] if len(outputs) == 1 else arrays)
