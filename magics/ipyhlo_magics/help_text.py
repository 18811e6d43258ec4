"""What `%code_hlo?` and `--help` print, from the option table."""

from __future__ import annotations

import textwrap

from ipyhlo.options.entries import Entry
from ipyhlo.options.spelling import spelling
from ipyhlo.options.table import TABLE


def of(entry: Entry) -> str:
    operand = "PATH" if entry.takes_ir else "EXPRESSION"
    python = [f"%%{entry.name}", "def f(x):", "    return jnp.sinh(x) / 3", "f(jnp.ones(4))"]
    lines = [
        f"{entry.help} For example:",
        "",
        *(f"    {line}" for line in ([f"%{entry.name} model.mlir"] if entry.takes_ir else python)),
        "",
        "In general:",
        "",
        f"    %%{entry.name} [-o NAME] [-q] [option=value ...]",
        f"    %{entry.name} [-o NAME] [-q] [option=value ...] {operand}",
        f"    NAME = %{entry.name} [-q] [option=value ...] {operand}",
        "",
        "-o NAME stores the Run in a variable, and -q shows nothing. --at STAGE[:PASS[:N]] opens the explorer there.",
        "The options, with their defaults:",
        "",
    ]
    for name, option in TABLE.items():
        lines.append(f"{name}={spelling(getattr(entry.defaults, name))}  ({option.accepts})")
        lines.append(textwrap.fill(option.help, 96, initial_indent="    ", subsequent_indent="    "))
    return "\n".join([*lines, "xla_*=...", "    Passed to XLA."])
