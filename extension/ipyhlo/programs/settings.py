"""Settings are what XLA needs besides the module. Reproducers and stored runs hold them as JSON."""

from __future__ import annotations

import ast
import dataclasses
import enum
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ipyhlo.jax_private import config


@dataclass(frozen=True)
class Settings:
    """Reproducers and stored runs hold these fields by name."""

    partitions: int = 1
    replicas: int = 1
    tuple_args: bool = False
    propagate_to_inputs: tuple[bool, ...] = (False,)
    propagate_to_outputs: tuple[bool, ...] = (True,)
    compiler_options: tuple[tuple[str, Any], ...] = ()
    jax_config: tuple[tuple[str, Any], ...] = ()


def as_json(settings: Settings) -> dict[str, Any]:
    options = [(name, plain(value)) for name, value in settings.compiler_options]
    jax_config = {name: plain(value) for name, value in settings.jax_config}
    return vars(settings) | {"compiler_options": options, "jax_config": jax_config}


def from_json(fields: Mapping[str, Any]) -> Settings:
    """Raises one of MALFORMED."""
    settings = Settings(**{name: _tuples(value) for name, value in fields.items()})
    return dataclasses.replace(
        settings,
        compiler_options=tuple((name, _option(name, value)) for name, value in settings.compiler_options),
        jax_config=config.for_xla(fields.get("jax_config", {})),
    )


MALFORMED = (AttributeError, KeyError, SyntaxError, TypeError, ValueError)


def plain(value: object) -> object:
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value, str) else value.name
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value if isinstance(value, bool | int | float | str | list | tuple | None) else str(value)


def _option(name: str, value: Any) -> Any:
    """JSON has no bytes, so a profile is stored as Python prints it."""
    if name == "fdo_profile" and value is not None:
        return ast.literal_eval(value)
    return value.rpartition(".")[2] if name.endswith("_level") and isinstance(value, str) else value


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def widened(old: Settings, inputs: int, more_inputs: int, outputs: int, more_outputs: int) -> Settings:
    """For a module that takes and returns more values, after its own."""
    return dataclasses.replace(
        old,
        propagate_to_inputs=_extended(old.propagate_to_inputs, inputs, [False] * more_inputs),
        propagate_to_outputs=_extended(old.propagate_to_outputs, outputs, [True] * more_outputs),
    )


def _extended(flags: tuple[bool, ...], count: int, more: list[bool]) -> tuple[bool, ...]:
    """XLA takes a single flag for all."""
    return (*(flags * count if len(flags) == 1 else flags), *more) or (False,)
