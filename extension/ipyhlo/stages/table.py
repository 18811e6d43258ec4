"""The stages in order. They are found by looking in this package's modules, so a new one is just a file."""

from __future__ import annotations

import importlib
import pkgutil

from ipyhlo import stages
from ipyhlo.errors import OptionError, did_you_mean
from ipyhlo.programs.program import Program
from ipyhlo.stages.stage import Stage


def _found() -> set[Stage]:
    names = (module.name for module in pkgutil.iter_modules(stages.__path__, f"{stages.__name__}."))
    modules = (importlib.import_module(name) for name in names if name != __name__)
    return {value for module in modules for value in vars(module).values() if isinstance(value, Stage)}


def _following(name: str | None, found: set[Stage]) -> tuple[Stage, ...]:
    """Of two that follow the same stage, the shorter branch comes first, so that it stands beside that stage."""
    branches = [(stage, *_following(stage.name, found)) for stage in found if stage.after == name]
    return tuple(stage for branch in sorted(branches, key=lambda b: (len(b), b[0].name)) for stage in branch)


STAGES = _following(None, _found())


def named(name: str) -> Stage:
    spelt, names = str(name).lower(), [stage.name for stage in STAGES]
    for stage in STAGES:
        if spelt in (stage.name, *stage.aliases):
            return stage
    raise OptionError(f"There is no stage {name!r}.{did_you_mean(spelt, names)} They are {', '.join(names)}.")


def of(program: Program) -> tuple[Stage, ...]:
    return tuple(stage for stage in STAGES if stage.needs in program.has)
