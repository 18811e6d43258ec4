"""Quoted strings in IR. HLO escapes a byte in octal, as C does, and MLIR in hexadecimal."""

from __future__ import annotations

import re

QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'  # possessive, or matching a long string would take a hundred times its size
IN_MLIR = re.compile(rb"\\(?:(?P<hex>[0-9A-F]{2})|(?P<plain>.))")
# Where the language is unknown, only the bytes beyond ASCII can be told apart.
IN_EITHER = re.compile(rb"\\(?:(?P<octal>[23][0-7]{2})|(?P<hex>[89A-F][0-9A-F])|(?P<plain>.))")


def unescaped(text: str, escapes: re.Pattern[bytes]) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return escape["plain"] or bytes([int(escape[0][1:], 16 if escape["hex"] else 8)])

    return escapes.sub(byte, text.encode()).decode(errors="replace") if "\\" in text else text
