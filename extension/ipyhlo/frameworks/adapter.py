"""The base class of adapters: the hooks that describe a library. Each default says that it has no such thing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from ipyhlo.jax_private import staging


class Inner(NamedTuple):
    """The call that a library makes, or would make, for the user."""

    function: Any
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = {}
    bound: int = 0  # how many of `args` are the library's own
    named: Sequence[tuple[str, Any]] = ()  # the user's names for what those hold


StandIn = Callable[[Inner], Any]  # it takes the place of the library's jitted function


class Adapter:
    jit_attribute = ""  # where the library's wrapper keeps its jax.jit
    traces_only_arrays = False  # any other leaf is static, even a ShapeDtypeStruct
    donates_wholesale = False  # its jit cannot pick arguments, so a donation that is of no use is no mistake

    # Its wrappers of jit.

    def wraps(self, function: Any) -> bool:
        return hasattr(type(function), "lower") and staging.is_jitted(getattr(function, self.jit_attribute, None))

    @contextlib.contextmanager
    def intercepting(self, wrapper: Any, stand_in: StandIn) -> Iterator[None]:
        """Within the block, a call of the wrapper reaches the stand-in."""
        jitted = getattr(wrapper, self.jit_attribute)

        def replacement(*args: Any, **kwargs: Any) -> Any:
            object.__setattr__(wrapper, self.jit_attribute, jitted)  # a recursive call is part of the program
            return stand_in(Inner(jitted, args, kwargs))

        object.__setattr__(wrapper, self.jit_attribute, replacement)
        try:
            yield
        finally:
            object.__setattr__(wrapper, self.jit_attribute, jitted)

    def disturbed_by(self, wrapper: Any) -> dict[str, Any]:
        """The objects that such a call changes before it reaches jit, by name. They are put back afterwards."""
        return {}

    def notes(self, wrapper: Any) -> list[str]:
        return []

    def parts_of(self, outputs: Any, call: Inner) -> list[tuple[str, Any]] | None:
        """The user's names for the parts of what jit returns. With None, the library shows where it puts each."""
        return None

    def peeled(self, function: Any) -> Inner | None:
        """What one of its partial functions or bound methods holds."""
        return None

    # For a capture, which sees only the call of jit.

    def called_in(self, frame: FrameType) -> Inner | None:
        """The user's call, if this is the frame from which a wrapper calls jit."""
        return None

    def with_names(self, function: Any, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """The arguments of one of its own jitted functions, with the user's names for their keys."""
        return None

    # Its modules, if it does not put their names into the scopes of ops.

    def module_classes(self) -> tuple[type, ...]:
        return ()

    def is_a_layer(self, subclass: type) -> bool:
        """False for a subclass of those that is only the library's own machinery."""
        return True

    # The variables that a call may write to.

    def variable_classes(self) -> tuple[type, ...]:
        """Of those that are nodes of a pytree."""
        return ()

    def read(self, variable: Any) -> Any:
        raise NotImplementedError

    def write(self, variable: Any, value: Any) -> None:
        raise NotImplementedError

    def is_stateful(self, value: object) -> bool:
        """Whether it is an object, such as a model, whose variables a call updates in place."""
        return False

    def detached(self, tree: Any) -> Any:
        """A copy of a call's arguments that the call cannot harm, or the tree itself."""
        return tree

    def owners(self, values: Iterable[Any]) -> list[Any]:
        """Those that hold variables which are no part of a pytree."""
        return []

    def variables(self, values: Iterable[Any]) -> list[Any]:
        """All that those hold. Each has a `path` and a `value`."""
        return []

    def scope(
        self, given: Sequence[tuple[Any, Any]], watched: Sequence[Any], written: dict[str, Any]
    ) -> contextlib.AbstractContextManager[None]:
        """Let variables read as `given`, and send what is assigned to the `watched` ones to `written`."""
        return contextlib.nullcontext()

    def after_tracing(self) -> None:
        """Called if there were owners."""


def is_frame_of(frame: FrameType, package: str, *functions: str) -> bool:
    return frame.f_code.co_qualname in functions and frame.f_globals.get("__name__", "").partition(".")[0] == package
