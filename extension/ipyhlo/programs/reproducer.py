"""Reproducers: the IR that went into a failing pass, with the options and versions. See docs/reference/formats.md."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ipyhlo import files
from ipyhlo.errors import CompileError
from ipyhlo.ir.source_files import PATH_IN_PROSE
from ipyhlo.options.table import canonical
from ipyhlo.programs.settings import MALFORMED, Settings, as_json, from_json, plain
from ipyhlo.steps.result import Failure
from ipyhlo.stored.versions import versions

VERSION = 1
MOST_BYTES = 256 << 20  # of all in the folder
_OWNER_ONLY = 0o600  # a reproducer holds the program's constants, and may hold its arguments
_DIGITS = 10  # of the digest in a file's name
_START = "// ipyhlo reproducer, version "
_KIND = files.Kind("a reproducer", (), _START.encode())
_USED = ("stage", "options", "settings", "jax_config", "inputs")
_FIRST_LINE = re.compile(r"\s*+// ipyhlo reproducer, version (\d+)[ \t]*$", re.MULTILINE)
_FIELD = re.compile(r"^// (\w+): (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Stored:
    stage: str
    options: dict[str, Any]
    settings: Settings
    inputs: list[bytes]


def folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("IPYHLO_REPRODUCERS") or Path(cache, "ipyhlo", "reproducers")).expanduser()


def without_paths(message: str) -> str:
    """The message without paths, and without a traceback's frames, which quote their lines."""
    message = re.sub(r'^(Traceback \(most.*| +File ".*(\n {4}.*)*)\n?', "", message, flags=re.MULTILINE)
    return PATH_IN_PROSE.sub("(a path)", message)


def write(
    failure: Failure,
    module: str,
    options: dict[str, Any],
    settings: Settings,
    inputs: Sequence[np.ndarray] = (),
    is_private: bool = False,
) -> Path:
    shown = without_paths if is_private else str
    stored = as_json(settings)
    jax_config = stored.pop("jax_config")
    fields = {
        "stage": failure.stage,
        "pass": failure.pass_name,
        "options": options,
        "settings": stored,
        "jax_config": jax_config,
        "versions": versions(),
        "xla_flags": shown(os.environ.get("XLA_FLAGS", "")),
    }
    if inputs:
        fields["inputs"] = [base64.b64encode(array.tobytes()).decode() for array in inputs]
    header = "".join(f"// {name}: {json.dumps(value, default=plain)}\n" for name, value in fields.items())
    # The message holds times and thread ids, so it stays out of the name: the same failure is one file.
    # A private one has another, or opening it would write the paths back in.
    digest = hashlib.sha256((header + module + ("private" if is_private else "")).encode()).hexdigest()[:_DIGITS]
    path = folder() / f"{re.sub(r'[^A-Za-z0-9_-]+', '-', failure.pass_name)[:60]}-{digest}.mlir"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    message = f"// message: {json.dumps(shown(failure.message))}\n"
    files.write(path, f"{_START}{VERSION}\n{header}{message}\n{module}".encode(), _OWNER_ONLY)
    _tidy(path)
    return path


def _tidy(newest: Path) -> None:
    """Delete the oldest beyond MOST_BYTES, and close the rest to others. The folder may hold other files too."""
    total = 0
    for path, status in sorted(_written_in(newest.parent), key=lambda each: (each[0] != newest, -each[1].st_mtime_ns)):
        total += status.st_size
        with contextlib.suppress(OSError):
            if total > MOST_BYTES and path != newest:
                path.unlink()
            else:
                path.chmod(_OWNER_ONLY)


def _written_in(place: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for path in place.glob(f"*-{'[0-9a-f]' * _DIGITS}.mlir"):
        with contextlib.suppress(OSError):  # another kernel may be tidying too
            if path.is_file() and not path.is_symlink() and _KIND.holds(path):
                yield path, path.stat()


def read(text: str) -> Stored | None:
    """None if the text is not a reproducer."""
    first = _FIRST_LINE.match(text)
    if not first:
        return None
    if int(first[1]) > VERSION:
        raise CompileError(f"This reproducer has version {first[1]}, and this ipyhlo reads {VERSION}. Upgrade ipyhlo.")
    try:
        fields = {name: json.loads(value) for name, value in _FIELD.findall(text) if name in _USED}
        settings = from_json(fields["settings"] | {"jax_config": fields.get("jax_config", {})})
        # A file from someone else must not move the compiler into the kernel.
        options = {name: value for name, value in fields["options"].items() if canonical(name) != "isolate"}
        inputs = [base64.b64decode(text, validate=True) for text in fields.get("inputs", ())]
        return Stored(fields["stage"].lower(), options, settings, inputs)
    except MALFORMED as error:
        raise CompileError(
            f"The reproducer's header is truncated or damaged ({error}). Delete its first line to open the IR alone."
        ) from None
