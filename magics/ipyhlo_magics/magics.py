"""Register the magics, and run one."""

from __future__ import annotations

import contextlib
import dis
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand

from ipyhlo import display
from ipyhlo.errors import INTERRUPTED, CompileError, OptionError, user_frames
from ipyhlo.options.entries import ENTRIES, Entry
from ipyhlo.options.table import Options
from ipyhlo.options.values import unquoted
from ipyhlo.targets import cuda_plugin
from ipyhlo.worker import client
from ipyhlo_magics import capturing, cells, completion, help_text, line, slips

if TYPE_CHECKING:
    from ipyhlo import Compiles, Run

T = TypeVar("T")
_has_spoken_of_enzyme = False


def register(shell: Any) -> None:
    for entry in ENTRIES.values():
        shell.register_magic_function(_magic(shell, entry), "line_cell", entry.name)
    shell.register_magic_function(_capturing_magic(shell), "line_cell", capturing.NAME)
    for name in (*ENTRIES, capturing.NAME):
        shell.register_magic_function(slips.below_the_first_line(name), "line", f"%{name}")
    completion.register(shell)
    cuda_plugin.prepare()
    client.warm_up()


def _showing_user_frames(shell: Any, work: Callable[[str, str | None], T]) -> Callable[..., T]:
    """This must be the magic's outermost frame: any other would join the traceback after it has been trimmed."""

    @no_var_expand  # braces belong to the pipeline
    def magic(text: str, cell: str | None = None) -> T:
        try:
            return work(text, cell)
        except UsageError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            _show_only_user_frames(shell, error)
            raise

    return magic


@contextlib.contextmanager
def _ours_as_usage_errors() -> Iterator[None]:
    try:
        yield
    except (OptionError, CompileError) as error:
        raise UsageError(str(error)) from None


def _magic(shell: Any, entry: Entry) -> Callable[..., Run | Compiles | None]:
    def work(text: str, cell: str | None) -> Run | Compiles | None:
        with _ours_as_usage_errors():
            parsed = line.parse(text, expects_rest=cell is None)
            if parsed.help:
                print(magic.__doc__)
                return None
            run = _open(shell, parsed, cell) if entry.takes_ir else _trace(shell, entry, parsed, text, cell)
            _present(shell, run, parsed, f" {parsed.rest}" if cell is None else f"\n{cell.rstrip()}")
        return run if _is_assigned() else None

    magic = _showing_user_frames(shell, work)
    magic.__name__, magic.__doc__ = entry.name, help_text.of(entry)
    return magic


def _capturing_magic(shell: Any) -> Callable[..., Any]:
    def work(text: str, cell: str | None) -> Any:
        with _ours_as_usage_errors():  # whatever the cell raises is its own
            parsed = capturing.parse(text, cell)
        if parsed.help:
            return print(capturing.HELP)
        with slips.options_after_the_code(capturing.NAME, text, cell, parsed.rest):
            return capturing.run(shell, parsed, text, cell)

    magic = _showing_user_frames(shell, work)
    # What IPython's output_can_be_silenced sets. Colab's IPython 7 lacks that decorator.
    vars(magic)["_ipython_magic_output_can_be_silenced"] = True
    magic.__name__, magic.__doc__ = capturing.NAME, capturing.HELP
    return magic


def _is_assigned() -> bool:
    """As in `run = %code_hlo f(x)`. If a magic returned the run always, IPython would show it twice, and keep it."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))  # noqa: SLF001
    dispatch = next((frame for frame in frames if re.fullmatch("run_(line|cell)_magic", frame.f_code.co_name)), None)
    if not dispatch or not (caller := dispatch.f_back):
        return False
    following = (op.opname for op in dis.get_instructions(caller.f_code) if op.offset > caller.f_lasti)
    return next((name for name in following if name != "EXTENDED_ARG"), "").startswith("STORE_")


def _present(shell: Any, run: Run | Compiles, parsed: line.Line, code: str) -> None:
    from ipyhlo.run import Run, compilation_of

    if parsed.output:
        shell.user_ns[parsed.output] = run
    if not isinstance(run, Run):
        if not parsed.quiet:
            display.front_end().show_list(run)
        return
    compilation = compilation_of(run)
    if not compilation.is_stored:
        _say_once_if_enzyme_is_missing(compilation.options)
    if parsed.quiet:
        compilation.open()
    else:
        display.front_end().show(compilation, output=parsed.output or "", at=parsed.at, code=code)


def _say_once_if_enzyme_is_missing(options: Options) -> None:
    global _has_spoken_of_enzyme
    from ipyhlo.mlir.enzyme import enzyme_opt

    if options.optimize is True and not _has_spoken_of_enzyme and not enzyme_opt.is_installed():
        _has_spoken_of_enzyme = True
        print(f"optimize=true runs only the basic passes here. {enzyme_opt.NOT_INSTALLED}", file=sys.stderr)


def _trace(shell: Any, entry: Entry, parsed: line.Line, text: str, cell: str | None) -> Run:
    options = entry.defaults.updated(parsed.options)
    if cell is None and not parsed.rest:
        raise slips.no_code(entry.name)

    from ipyhlo.compilation import Compilation
    from ipyhlo.programs.tracing import cell as tracing
    from ipyhlo.programs.tracing import needs_device
    from ipyhlo.run import Run

    source, filename = cells.cached(shell, entry.name, text, cell, parsed.rest)
    with slips.options_after_the_code(entry.name, text, cell, parsed.rest), needs_device.stood_in(options.target):
        program = tracing.trace(source, filename, shell.user_ns, options)
    if program.slip and parsed.quiet:  # otherwise the explorer says it
        print(program.slip, file=sys.stderr)
    return Run(Compilation(program, options, entry))


def _open(shell: Any, parsed: line.Line, cell: str | None) -> Run | Compiles:
    from ipyhlo.api import code_ir

    if cell is not None:
        try:
            return code_ir("\n" + cell, **parsed.options)  # the magic is line 1
        except OSError as error:  # one line that is not IR is taken for a path
            raise OptionError(f"This text is neither IR nor a file: {error} For Python, use %%code_hlo.") from None
    path, options = parsed.rest, parsed.options
    trailing = re.search(r"\s(-[oq]\b|--\w|\w+\s*=)", path)
    if trailing and not os.path.exists(os.path.expanduser(unquoted(path))):  # options may follow the path too
        more = line.parse(path[trailing.start() :], expects_rest=False)
        path, options = path[: trailing.start()], options | more.options
        parsed.output, parsed.quiet = more.output or parsed.output, more.quiet or parsed.quiet
        parsed.at = more.at or parsed.at
    if not path:
        raise OptionError("%code_ir needs a path, as in %code_ir model.mlir. To paste IR, use %%code_ir.")
    file = Path(unquoted(path).replace("\\ ", " ")).expanduser()
    variable = path.strip("{}$")
    try:
        return code_ir(shell.user_ns[variable] if not file.exists() and variable in shell.user_ns else file, **options)
    except OSError as error:
        raise OptionError(str(error)) from None


def _show_only_user_frames(shell: Any, error: BaseException) -> None:
    frames = user_frames(error.__traceback__)
    if isinstance(error, SyntaxError):
        frames = None
    error.__traceback__ = frames
    if isinstance(error, KeyboardInterrupt):
        error._render_traceback_ = lambda: [INTERRUPTED]  # type: ignore[attr-defined]
    elif frames:
        # IPython would add the frames that dispatch the magic.
        rendered = shell.InteractiveTB.structured_traceback(type(error), error, frames, tb_offset=0)
        error._render_traceback_ = lambda: rendered  # type: ignore[attr-defined]
