"""The interface of an observer of compiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from ipyhlo.stored import schema
    from ipyhlo.stored.call_facts import Facts


class Listener(Protocol):
    """It is called on the thread that compiles. The number is that of one compile."""

    def has_met(self, function: str, /) -> bool:
        """Whether it would have heard of any earlier compile of that function."""

    def begun(self, number: int, record: schema.Compile, /) -> None: ...

    def ended(self, number: int, record: schema.Compile, facts: Facts | None, /) -> None: ...
