"""Passes that users write in Python."""

from __future__ import annotations

import contextlib
import io
import linecache
import marshal
import pickle
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ipyhlo.errors import OptionError
from ipyhlo.ir.source_files import is_library

F = TypeVar("F", bound=Callable[..., Any])
REGISTERED: dict[str, Callable[..., Any]] = {}


def register_pass(name: str) -> Callable[[F], F]:
    """Make a function usable as the pass `name` in any pipeline string.

    The function takes a `jaxlib.mlir.ir.Module` and changes it in place. It runs in the worker, on a copy of the
    variables that it refers to. Registering a name again replaces the pass.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise OptionError('A pass needs a name of letters, digits, "-" and "_", as in @register_pass("my-pass").')
    if name.lower() in ("true", "false", "basic", "enzyme", "all", "none", "on", "off", "yes", "no"):
        raise OptionError(f"optimize={name} already has a meaning. Choose another name for the pass.")

    def register(function: F) -> F:
        if not callable(function):
            raise OptionError(f"The pass {name!r} must be a function of an MLIR module.")
        REGISTERED[name.lower()] = function
        return function

    return register


class UserPasses:
    """The registered passes as they were at one moment, for a run and for all that are made from it by toggles."""

    def __init__(self) -> None:
        self._functions = dict(REGISTERED)
        self._pickled: dict[str, bytes] = {}

    def pickled(self, name: str) -> bytes:
        """A pass, pickled for the worker. One that was registered later is taken as it is when first used."""
        if name not in self._pickled:
            self._pickled[name] = _pickled(name, self._functions.get(name, REGISTERED[name]))
        return self._pickled[name]


def _pickled(name: str, function: Callable[..., Any]) -> bytes:
    """The function as it is now, with the source that its tracebacks need. It is the pass's key in the cache too."""
    import cloudpickle

    sources: dict[str, list[str]] = {}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, types.CodeType):  # cloudpickle would drop the file's name
                sources[value.co_filename] = linecache.getlines(value.co_filename)
                return marshal.loads, (marshal.dumps(value, 2),)
            return super().reducer_override(value)

    try:
        code = io.BytesIO()
        with by_value(function):
            Pickler(code).dump(function)
        return pickle.dumps((code.getvalue(), sources, sys.path))
    except Exception as error:
        raise OptionError(
            f"The pass {name!r} cannot be sent to the worker: {error}. Create such objects inside the function."
        ) from None


@contextlib.contextmanager
def by_value(function: Callable[..., Any]) -> Iterator[None]:
    """Have cloudpickle copy what is in the function's module, if that is the user's: a worker may not find it."""
    import cloudpickle

    module = sys.modules.get(getattr(function, "__module__", None) or "__main__")
    if module is None or module.__name__ == "__main__" or is_library(getattr(module, "__file__", None) or ""):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)
