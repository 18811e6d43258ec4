"""The programs that docs/reference/patterns.md gives, one for each pattern that safe_patterns leaves out or guards."""

import re
from pathlib import Path

from fuzz.generator import GLOBALS

_PAGE = (Path(__file__).parents[2] / "docs/reference/patterns.md").read_text()
_ROW = re.compile(r"^\| `(\w+)`( \*)? \|.*\| `(.*)` \|$", re.MULTILINE)
PROGRAMS = {name: eval(f"lambda x, s, n, u, i: ({body})", dict(GLOBALS)) for name, _, body in _ROW.findall(_PAGE)}
STARRED = {name for name, star, _ in _ROW.findall(_PAGE) if star}


def arguments():
    variables = dict(GLOBALS)
    exec("\n".join(re.findall(r"^[xsnui] = .*", _PAGE, re.MULTILINE)), variables)
    return [variables[name] for name in "xsnui"]


def options(name):
    """Those under which the pattern runs."""
    return {"reshape_propagate": "down"} if "slice_reshape_" in name else {}
