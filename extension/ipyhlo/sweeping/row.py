"""A row has one point's figures. It holds no program, so that a sweep's memory does not grow with its points."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ipyhlo.analysis import units
from ipyhlo.errors import CompileError
from ipyhlo.escaping import printable
from ipyhlo.jax_private import config
from ipyhlo.programs.capabilities import Has
from ipyhlo.programs.tracing import needs_device
from ipyhlo.run import Run, compilation_of
from ipyhlo.steps.cache import Cache

Point = dict[str, Any]
_FIGURES = ("peak_bytes", "fits", "seconds", "is_measured", "failure")
_OPS_AND_TYPES = re.compile(rb"stablehlo\.\w+|tensor<[^>]*>|#sdy\.\w+<[^>]*>")
_RUNS_KEPT = 2  # enough to compare


class Maker:
    """The user's `make`, under the settings that JAX had when the sweep began."""

    def __init__(self, make: Callable[[Point], Any]) -> None:
        self._make, self._config = make, config.current()
        self.recent: Cache[Row, Run] = Cache(_RUNS_KEPT)

    def __call__(self, point: Point) -> Any:
        with config.restored(self._config), needs_device.stood_in():
            return self._make(point)


def fingerprint(run: Run) -> str:
    """It leaves out source lines, which have the stack of whoever asks."""
    compilation = compilation_of(run)
    module = compilation.lowering.module.skeleton if Has.MODULE in compilation.program.has else b""
    return hashlib.sha256(b" ".join([repr(compilation.options).encode(), *_OPS_AND_TYPES.findall(module)])).hexdigest()


def label(value: object) -> str:
    name = getattr(value, "__name__", None)
    return units.clipped(" ".join((name if isinstance(name, str) else str(value)).split()), 60)


@dataclass(frozen=True, eq=False, repr=False)
class Row(Mapping[str, Any]):
    """One point of a sweep. It is also a mapping of its point and its figures, as pandas.DataFrame takes.

    `point`: what `make` was given, by name.
    `peak_bytes`, `limit_bytes`, `fits`: as `run.memory()` has them. `fits` is None if the limit is unknown, as on CPU.
    `seconds`: the time of one call, or None if that is unknown.
    `is_measured`: whether the program was run. If not, `seconds` is that of `run.estimate()`.
    `failure`: why it has no figures, or None.
    """

    point: Point
    _maker: Maker
    peak_bytes: int | None = None
    limit_bytes: int | None = None
    fits: bool | None = None
    seconds: float | None = None
    is_measured: bool = False
    failure: str | None = None
    _fingerprint: str = ""
    _argument_bytes: int = 0
    _method: tuple[str, ...] = field(default=())

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def run(self) -> Run | None:
        """The point's run, for which `make` is called again. None if `make` raised.

        A row keeps no program. So this raises if `make` gives another program than it did in the sweep.
        """
        return self._maker.recent.fetch(self, self._made_again) if self._fingerprint else None

    def _made_again(self) -> Run:
        if fingerprint(run := self._maker(self.point)) != self._fingerprint:
            raise CompileError(f"For {title(self)}, make now gives another program than it did. Run the sweep again.")
        return run

    def _columns(self) -> dict[str, Any]:
        named = {f"point.{name}" if name in _FIGURES else name: value for name, value in self.point.items()}
        return named | {name: getattr(self, name) for name in _FIGURES}

    def __getitem__(self, name: str) -> Any:
        return self._columns()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns())

    def __len__(self) -> int:
        return len(self._columns())

    @printable
    def __repr__(self) -> str:
        if self.failure or self.peak_bytes is None:
            return f"{title(self)} fails: {self.failure}" if self.failure else f"{title(self)} has no known peak."
        verdict = {True: "fits", False: "does not fit", None: "compiles"}[self.fits]
        limit = f", where JAX may allocate {units.size(self.limit_bytes)}" if self.limit_bytes else ""
        took = "" if self.seconds is None else f" A call takes {time_of(self)}."
        return f"{title(self)} {verdict}: its peak is {units.size(self.peak_bytes)}{limit}.{took}"


def title(row: Row) -> str:
    return ", ".join(f"{name}={label(value)}" for name, value in row.point.items())


def time_of(row: Row, per: float = 1) -> str:
    return "" if row.seconds is None else (units.duration if row.is_measured else units.about)(row.seconds / per)


def method_of(row: Row) -> tuple[str, ...]:
    return row._method  # noqa: SLF001


def argument_bytes(row: Row) -> int:
    return row._argument_bytes  # noqa: SLF001


def can_open(row: Row) -> bool:
    return bool(row._fingerprint)  # noqa: SLF001
