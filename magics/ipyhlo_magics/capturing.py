"""%%code_capture: run a cell as usual, and list what it compiled."""

from __future__ import annotations

import ast
from typing import Any

from ipyhlo import display
from ipyhlo.errors import OptionError
from ipyhlo_magics import cells, line, slips

NAME = "code_capture"
HELP = """Run the cell as usual, and list every compile in it, with why each function compiled again. For example:

    %%code_capture -o compiles
    model.fit(x, y)

-o NAME stores the list in a variable, and -q shows nothing. `%code_capture STATEMENT` takes one line.
--profile also times each program on its device, and lists them by that time.
A click on a compile opens the explorer, and so does compiles[0].run, whose with_options takes the usual options."""


def parse(text: str, cell: str | None) -> line.Line:
    parsed = line.parse(text, expects_rest=True, takes_options=False)
    if parsed.at or (cell is not None and parsed.rest):
        raise OptionError(
            f"%%{NAME} takes only -o NAME, -q and --profile, since the code runs as it is. To change how a compile "
            "is shown, open it, or use compiles[0].run.with_options(...)."
        )
    if cell is None and not (parsed.rest or parsed.help):
        raise slips.no_code(NAME)
    return parsed


def run(shell: Any, parsed: line.Line, text: str, cell: str | None) -> Any:
    """Returns the value of the cell's last expression."""
    source, filename = cells.cached(shell, NAME, text, cell, shell.transform_cell(parsed.rest))
    module = shell.transform_ast(shell.compile.ast_parse(source, filename))
    last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
    statements = shell.compile(module, filename, "exec")
    expression = shell.compile(ast.Expression(last.value), filename, "eval") if last else None

    from ipyhlo.capturing.compiles import capture

    compiles = capture(parsed.profile)
    if parsed.output:
        shell.user_ns[parsed.output] = compiles
    try:
        with compiles:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return eval(expression, shell.user_global_ns, shell.user_ns) if expression else None
    finally:
        if not parsed.quiet:
            display.front_end().show_list(compiles)
