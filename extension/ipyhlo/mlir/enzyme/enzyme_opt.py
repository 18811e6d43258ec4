"""The bridge to Enzyme's passes, in the worker. Enzyme holds a separate, older MLIR, so modules cross as text."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxlib.mlir import ir

from ipyhlo.errors import CompileError
from ipyhlo.jaxlib_private import bindings
from ipyhlo.mlir import opaque
from ipyhlo.mlir.enzyme import guards, masks
from ipyhlo.mlir.pipeline import Pass, pattern_name
from ipyhlo.mlir.queries import find_ops, named_functions, ops_named

NOT_INSTALLED = (
    "Enzyme is not installed. With Python 3.11 to 3.13, on Linux x86-64 or (untried) macOS arm64, run "
    "`pip install enzyme-ad==0.0.16 --ignore-requires-python`, and restart the kernel."
)
_DROPPED_BY_REACTANT = ("associative_binary_op_reordering", "convert_mul_convert")
_EMPTY = "func.func @main() { return }"
_MOST_TURNS = 4  # each costs two runs of Enzyme
_redirecting = threading.Lock()  # with isolate=false, two threads may be here
_unknown_ops: set[str] = set()  # learned from Enzyme's parser


def is_installed() -> bool:
    return _library_path() is not None


def _library_path() -> str | None:
    """A folder of the package's name proves nothing: `pip uninstall` leaves one, and Python can still import it."""
    package = importlib.util.find_spec("enzyme_ad")
    folders = (package and package.submodule_search_locations) or ()
    return next(filter(os.path.isfile, (os.path.join(folder, "jax", "enzyme_call.so") for folder in folders)), None)


@functools.cache
def library() -> Any:
    """Enzyme's extension module. Its package's own import registers JAX primitives that we do not want."""
    if loaded := sys.modules.get("enzyme_ad.jax.enzyme_call"):
        return loaded
    path = _library_path()
    if path is None:
        raise CompileError(NOT_INSTALLED)
    spec = importlib.util.spec_from_file_location("enzyme_ad.jax.enzyme_call", path)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise CompileError(
            f"Enzyme is installed, but does not load: {error}. Use optimize=basic, or reinstall or uninstall enzyme-ad."
        ) from None
    sys.modules[spec.name] = module
    return module


def patterns(no_nan: bool, all_finite: bool, transpose: str, reshape: str) -> tuple[str, ...]:
    """The patterns of one round of Enzyme's optimizer, as Reactant chooses them."""
    offered = _offered(no_nan, all_finite, transpose, reshape)
    return tuple(pattern for pattern in offered if pattern_name(pattern) not in _DROPPED_BY_REACTANT)


def _offered(no_nan: bool, all_finite: bool, transpose: str, reshape: str, aggressive: bool = False) -> tuple[str, ...]:
    """Enzyme's function takes its arguments by position only."""
    direction = {"none": 0, "up": 1, "down": 2}
    settings = {
        "max_constant_threshold": 1024,
        "while_unroll_threshold": 4,
        "reshape_propagate": direction[reshape],
        "transpose_propagate": direction[transpose],
        "no_nan": no_nan,
        "all_finite": all_finite,
        "dus_to_concat": False,
        "dus_slice_simplify": True,
        "sum_to_reducewindow": False,
        "sum_to_conv": False,
        "aggressive_sum_to_conv": False,
        "while_concat": False,
        "aggressive_propagation": aggressive,
        "is_sharded": False,
        "raise_shlo_to_blas_lapack": False,
        "recognize_comms": False,
        "lower_comms": False,
        "structured_tensors_detection": False,  # these two make BLAS ops that only Reactant's XLA runs
        "structured_tensors": False,
        "scatter_gather": True,
        "slice_to_batch": False,
        "reduce_slice_fusion": True,
        "concat_to_batch": True,
        "loop_raising": True,
        "licm": True,
        "loop_unswitch_threshold": 10,
        "pad": True,
        "self_to_convolution": False,
        "dot_formation": True,
        "max_reused_const_prop_size": 1024,
        "excluded_passes": [],
    }
    return tuple(dict.fromkeys(library().get_transform_passes_list(*settings.values())[0].split(";")))


def all_patterns() -> tuple[str, ...]:
    rounds = (_offered(on, on, way, way, on) for on, way in itertools.product((True, False), ("down", "up")))
    return tuple(dict.fromkeys(itertools.chain.from_iterable(rounds)))


def has_pattern(name: str) -> bool:
    return "couldn't find a pattern" not in tried(_EMPTY, applying((name,))).raised


def refusal(pipeline: str) -> str:
    """Why Enzyme cannot parse a pipeline, or "" if it can."""
    raised = tried(_EMPTY, pipeline).raised
    return raised if "INVALID_ARGUMENT" in raised else ""


class Outcome(NamedTuple):
    printed: str  # the module with its locations, or "" if Enzyme failed
    raised: str
    said: str  # what its parser wrote to stderr, since the parser's exception says nothing


def tried(text: str, pipeline: str = "") -> Outcome:
    printed = raised = ""
    with _redirecting, tempfile.TemporaryFile() as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        try:
            printed = library().run_pass_pipeline([], text, pipeline)[1]
        except ValueError as error:
            raised = str(error)
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        file.seek(0)
        return Outcome(printed, raised, file.read(8_000).decode(errors="replace"))


class _Unparsed(CompileError):
    pass


class OnlyForEnzyme(Exception):
    """A pass succeeded, but jaxlib cannot parse what it left. The message is that text."""


def applied(step: Pass, text: str) -> str:
    if step.engine == "patterns" and not step.patterns:
        return text
    # Patterns cache their analyses in enzymexla attributes, which would show as changes and which XLA rejects.
    passes = applying(step.patterns) if step.engine == "patterns" else str(step)
    try:
        return library().run_pass_pipeline([], text, f"{passes},drop-unsupported-attributes")[1]
    except ValueError as error:
        if "Failed to parse module" in str(error):
            raise _Unparsed("Enzyme cannot read this module.") from None
        # Enzyme heads every error in a pass with "Failed to parse pipeline".
        said = str(error).rpartition("Pipeline failed:")[2].strip()[:8_000]
        raise CompileError(f"{said}\nThe pass is Enzyme's. Switch it off, or use optimize=basic.") from None


def applying(chosen: tuple[str, ...]) -> str:
    return f"enzyme-hlo-generate-td{{patterns={';'.join(chosen)}}},transform-interpreter,enzyme-hlo-remove-transform"


class Input:
    """A module in a form that Enzyme can parse. It takes the module over."""

    def __init__(self, step: Pass, module: Any, unseen: Callable[[Any], bool] | None = None) -> None:
        """Enzyme's passes leave alone the ops that `unseen` picks, and the masks that `step` spares."""
        self._module = module
        main = named_functions(module).get("main")
        self._visibility = main.sym_visibility if main else None
        self._hidden = opaque.Hidden(module)
        self._hidden.hide(_unknown_ops)
        spared = masks.in_products(module) if step.spares_masks else set()
        if spared or unseen:
            self._hidden.hide_where(lambda op: not spared.isdisjoint(op.results) or bool(unseen and unseen(op)))
        self._text = bindings.printed(module).decode()

    def run(self, step: Pass) -> tuple[Any, float]:
        """Guarded patterns take turns with the others, which fold what the guards read."""
        start = time.perf_counter()
        others = step.without(step.guarded)
        module = self.after(others)
        for group in guards.groups(step):
            module = _in_turns(module, group, others)
        return module, time.perf_counter() - start

    def after(self, step: Pass) -> Any:
        while True:
            try:
                return self._restored(applied(step, self._text))
            except _Unparsed:
                self._hide_unreadable_op()

    def _restored(self, text: str) -> Any:
        """Enzyme's output as a module, with hidden ops back and its entry public again, as Enzyme leaves it private."""
        try:
            module = ir.Module.parse(bindings.readable(text.encode()), self._module.context)
        except ir.MLIRError:
            if self._hidden.holds_any:
                raise
            raise OnlyForEnzyme(text) from None
        self._hidden.restore(module)
        if main := named_functions(module).get("main"):
            main.sym_visibility = self._visibility
        return module

    def _hide_unreadable_op(self) -> None:
        said = tried(self._text).said
        if unknown := re.search(r"custom op '([\w.]+)' is unknown|unregistered operation '([\w.]+)'", said):
            name = unknown[1] or unknown[2]
            _unknown_ops.add(name)
        else:  # an op that it knows, in a newer form
            at = re.search(r'loc\("-":(\d+):', said)
            line = self._text.splitlines()[int(at[1]) - 1] if at else ""
            found = re.search(r"'(\w+\.[\w.]+)' op", said) or re.search(r'(?:= |^ *)"?(\w+\.[\w.]+)', line)
            name = found[1] if found else ""
        if not self._hidden.hide({name}):
            raise CompileError(f"Enzyme cannot read this module; optimize=basic avoids it. {said}")
        self._text = bindings.printed(self._module).decode()


def _in_turns(module: Any, guarded: Pass, others: Pass) -> Any:
    is_right_on = dict(guards.GUARDS[name] for name in guarded.pattern_names)

    def is_refused(op: Any) -> bool:
        return op.name in is_right_on and not is_right_on[op.name](op)

    def sizes(module: Any) -> list[int]:
        """The number of ops in each op that the guards admit."""
        return [len(find_ops(op)) for op in ops_named(module, *is_right_on) if not is_refused(op)]

    for _ in range(_MOST_TURNS):
        if not (admitted := sizes(module)):
            break
        module = Input(guarded, module, is_refused).after(guarded)
        if sizes(module) == admitted:
            break
        module = Input(others, module).after(others)
    return module
