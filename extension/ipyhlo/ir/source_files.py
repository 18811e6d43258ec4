"""The Python files that ops come from: whether each is a library's, its label, and its short path for saving."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import sysconfig
import zlib
from importlib import metadata
from pathlib import Path, PurePosixPath

from ipyhlo.errors import PACKAGE_FOLDER
from ipyhlo.ir import strings

_LIBRARY_MARK = "<library>/"  # in a short path, for the folder that a library is installed in
_INSTALLED = re.compile(
    rf"{re.escape(sysconfig.get_path('stdlib'))}/|{_LIBRARY_MARK}|.*[/\\]((site|dist)-packages|lib/python3\.\d+t?)[/\\]"
)
# A clone on PYTHONPATH has no installer's record, and nor has a path from another machine. These go by their layout.
_WELL_KNOWN = re.compile(
    r"""(?x) .*/(?=
      (jax|optax|chex|haiku|blackjax|distrax|rlax|jraph|jaxopt|orbax/checkpoint)/_src/ | jax/experimental/ | keras/src/
    | flax/(linen|nnx|core|training)/ | flax/(struct|jax_utils)\.py | equinox/(nn|internal)/
    | (equinox|diffrax|lineax|optimistix|jaxtyping)/_[a-z]
    )"""
)
_CELL = re.compile(r"<ipython-input-(\d+)|.*[/\\](?:ipykernel_\d+[/\\]|__marimo__cell_)([^\W_]{0,6})")
# In quotes or in a diagnostic's brackets, a path may have spaces.
PATH_IN_PROSE = re.compile(
    r"""(?<=["'(])~?/[^"'()\n]*?(?=["']|,\ line)|(?<![\w.<>/)-])(?<!https:)~?/[^\s"'():,]*/[^\s"'():,]+"""
)
_QUOTED = re.compile(r'"(/[^"\n]*)"')
_NAMES_A_FILE = re.compile(r"(?:(?:\A|\n)\d+ |source_file=|\.file\s+\d+ |(?:directory|filename): )\Z")
_IN_A_JAXPR = re.compile(r"(?<=# )/[^\n]*?(?=:\d+:\d+ )")


@functools.lru_cache(2_048)
def _library_folder(file: str) -> str:
    """The start of the path that holds a library's packages, or "" if the file is no library's."""
    if known := _INSTALLED.match(file) or _WELL_KNOWN.match(file):
        return known[0]
    if not os.path.isabs(file):
        return ""
    root = _import_root(Path(file))
    return os.path.join(root, "") if Path(file).relative_to(root).parts[0] in _installed_in(root) else ""


def _import_root(file: Path) -> Path:
    return next((folder for folder in file.parents if not os.path.isfile(folder / "__init__.py")), file.parent)


@functools.lru_cache(64)
def _installed_in(folder: Path) -> frozenset[str]:
    """As by `pip install --target`. An editable install leaves no RECORD beside its code, which is the user's own."""
    names: set[str] = set()
    with contextlib.suppress(OSError, ValueError):
        for each in metadata.distributions(path=[str(folder)]):
            names.update(re.findall(r"^[^/,\n]+", each.read_text("RECORD") or "", re.MULTILINE))
    return frozenset(names)


def is_library(file: str) -> bool:
    return file.startswith("<frozen") or bool(_library_folder(file))


def is_users(file: str) -> bool:
    """ipyhlo itself may be installed from a clone."""
    return not is_library(file) and not file.startswith(PACKAGE_FOLDER + os.sep)


def label(file: str) -> str:
    """A cell is called as IPython calls it, such as In[7]. Any other file goes by its base name."""
    if (plain := uncured(file)) != file:
        return f"{label(plain)} (cured)"
    if not (cell := _CELL.match(file)):
        return os.path.basename(file)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    has_names = shell and hasattr(shell.compile, "format_code_name")  # Colab's IPython 7 has none
    if shell and has_names and (named := shell.compile.format_code_name(file)):
        return named[1]
    return f"In[{cell[1]}]" if cell[1] else f"cell {cell[2]}"


def is_a_cell(file: str) -> bool:
    return bool(_CELL.match(file))


def cured(file: str, text: str) -> str:
    """The name of a patched copy, which only linecache holds."""
    return f"{uncured(file)} (cure {zlib.crc32(text.encode(errors='replace')):08x})"


def uncured(file: str) -> str:
    return re.sub(r" \(cure \w{8}\)$", "", file)


def under_home(path: Path) -> str:
    """With ~ for the home folder, whose name is the user's."""
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)


class ShortPaths:
    """Paths without the folders of this machine: a file from its package down, and a cell by its label.

    Two files never get one path. Any path that is short already stays as it is.
    """

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def of(self, file: str) -> str:
        if file not in self._given:
            short = wanted = _short(file)
            taken, count = set(self._given.values()), 1
            while short in taken:
                count += 1
                short = str(PurePosixPath(wanted).parent / str(count) / PurePosixPath(wanted).name)
            self._given[file] = short
        return self._given[file]

    def in_ir(self, text: str) -> str:
        """Only locations change. Any other string may be a part of the program."""

        def replaced(quoted: re.Match[str]) -> str:
            start, end = quoted.span()
            is_mlirs = text[end : end + 1] == ":" and text[end + 1 : end + 2].isdecimal()
            if not is_mlirs and not _NAMES_A_FILE.search(text[max(start - 24, 0) : start]):
                return quoted[0]
            return '"' + re.sub(r'["\\\n]', "_", self.of(strings.unescaped(quoted[1], strings.IN_EITHER))) + '"'

        return _QUOTED.sub(replaced, text)

    def in_jaxpr(self, text: str) -> str:
        return _IN_A_JAXPR.sub(lambda path: self.of(path[0]), text)

    def in_prose(self, text: str) -> str:
        return PATH_IN_PROSE.sub(lambda path: self.of(path[0]), text) if "/" in text else text


def _short(file: str) -> str:
    if not file.startswith(("/", "~/", "../")):
        return file
    if _CELL.match(file):
        return label(file)
    if folder := _library_folder(file):
        return _LIBRARY_MARK + file.removeprefix(folder)
    return str(Path(file).relative_to(_import_root(Path(file))))
