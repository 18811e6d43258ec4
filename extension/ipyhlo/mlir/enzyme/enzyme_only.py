"""Modules with ops that only Enzyme can parse, such as enzyme.autodiff. They stay text, and Enzyme runs each pass."""

from __future__ import annotations

import re
import time

from ipyhlo.errors import CompileError
from ipyhlo.mlir.enzyme import enzyme_opt
from ipyhlo.mlir.pipeline import Pass
from ipyhlo.steps.snapshot import Snapshot

_FUNCTION = re.compile(r'^  func\.func (private |public |nested )?@("[^"\n]*"|[\w$.-]+)(\(.*\{)$', re.MULTILINE)
_NO_LOCATION = re.compile(r" loc\((?:#loc|unknown)\)|^#loc = loc\(unknown\)\n", re.MULTILINE)


def with_main(text: str, wanted: str) -> str:
    """Make the function that XLA will compile public, and call it main."""
    functions = {found[2].strip('"'): found for found in _FUNCTION.finditer(text)}
    public = [name for name, found in functions.items() if found[1] != "private "]
    chosen = next((name for name in (wanted, "main", *public, *functions) if name in functions), "main")
    if chosen != "main":
        renamed = {"main": "main.other", functions[chosen][2]: "main"}
        text = re.sub(r'@("[^"\n]*"|[\w$.-]+)', lambda symbol: f"@{renamed.get(symbol[1], symbol[1])}", text)
    return text.replace("\n  func.func private @main(", "\n  func.func @main(", 1)


def outline(plain: str) -> str:
    """The module with nothing in it but main's signature, which jaxlib can parse."""
    kept = [line for line in plain.split("\n") if line.startswith(("#", "!", "module ", "  sdy.mesh "))]
    main = [found[0] + '\n"ipyhlo.body"() : () -> ()\n}' for found in _FUNCTION.finditer(plain) if found[2] == "main"]
    return "\n".join([*kept, *main, "}"])


def snapshot(located: str) -> Snapshot:
    plain = _NO_LOCATION.sub("", enzyme_opt.tried(located, "strip-debuginfo").printed)
    return Snapshot.of("mlir", with_main(plain, "main"), with_main(located, "main"))


def run(step: Pass, located: str) -> tuple[str, float]:
    """A guard reads ops through jaxlib, so the patterns that need one stay off."""
    if (
        step.engine in ("python", "halos")
        or step.name in step.guarded
        or (step.engine != "patterns" and enzyme_opt.refusal(str(step)))
    ):
        raise CompileError(
            "The module has ops that only Enzyme can parse, and this is not one of Enzyme's passes. "
            "Run it after those that remove them, as optimize=true does."
        )
    start = time.perf_counter()
    text = enzyme_opt.applied(step.without(step.guarded), located)
    return with_main(text, "main"), time.perf_counter() - start
