"""The fields of the option table: what it says about each option, and how one is declared."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ipyhlo.options import values

# What an option can change: the MLIR passes, the lowering, XLA's compile, whether the run fails, or none of these.
Effect = Literal["passes", "lowering", "xla", "outcome", "none"]


@dataclass(frozen=True)
class Option:
    read: Callable[[object], Any]
    choices: tuple[str, ...]  # offered by completion and the explorer
    accepts: str
    help: str
    enzyme: bool = False  # has an effect only through Enzyme
    live: bool = True  # can change without tracing again
    effect: Effect = "passes"


def option(
    default: Any,
    read: Callable[[object], Any],
    help: str,
    choices: tuple[str, ...] = (),
    accepts: str = "",
    **more: Any,
) -> Any:
    described = Option(read, choices, accepts or ", ".join(choices), help, **more)
    return dataclasses.field(default=default, metadata={"option": described})


def flag(default: bool, help: str, **more: Any) -> Any:
    return option(default, values.flag, help, ("true", "false"), **more)


def choice(*choices: str, help: str, **more: Any) -> Any:
    return option(choices[0], values.one_of(*choices), help, choices, **more)
