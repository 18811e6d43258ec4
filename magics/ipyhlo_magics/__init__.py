"""The `code_*` magics: parse the line, call the core, and display the result."""

from ipyhlo_magics.magics import register

__all__ = ["register"]
