"""A snapshot of the state that a call can reach, which is rolled back if tracing leaks a tracer into it.

Code that was not written for jit stores what it computes in attributes, lists and globals. While it is traced, what it
stores is a tracer, which is useless afterwards.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np

from ipyhlo.errors import PACKAGES, CompileError
from ipyhlo.ir.source_files import is_library
from ipyhlo.jax_private import staging
from ipyhlo.programs.state import bulk

_MOST_OBJECTS = 200_000  # the nearest are noted first
_MOST_ENTRIES = 10_000  # a longer collection is taken for data, and is copied in bulk
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
# Their objects hold none of the user's arrays, and other threads write to some.
_FOREIGN = {*sys.stdlib_module_names, *PACKAGES, "IPython", "ipykernel", "traitlets", "zmq", "jax", "jaxlib", "numpy"}
_FOREIGN -= {"__main__", "collections", "functools", "types", "argparse", "queue"}
_CACHE = type(functools.cache(print))
_HEAP_TYPE = 1 << 9  # a class that Python code made
_Slots = dict[str, tuple[Any, object]]  # by name, the descriptor and the owner of each slot or closure cell


@dataclass
class _Holder:
    """Something that can be written to, and what it held."""

    path: str
    read: Callable[[], dict[Any, Any]]
    write: Callable[[dict[Any, Any]], None]
    held: dict[Any, Any]

    def fresh(self) -> dict[Any, Any]:
        return {key: value for key, value in self.read().items() if key not in self.held or self.held[key] is not value}

    def restore(self) -> None:
        if self.fresh() or len(self.read()) != len(self.held):
            self.write(self.held)


class _Barred:
    """Stands in for a generator. A tracer that got into its frame could never be taken out."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __iter__(self) -> _Barred:
        return self

    def __next__(self, *_: object) -> NoReturn:
        raise CompileError(
            f"Tracing would advance the generator {self._path}, which makes or holds JAX arrays, and leave it "
            "unusable. It is untouched. Draw the value before the call, and pass it as an argument."
        )

    send = __next__


def barred_if_at_risk(name: str, value: Any) -> Any:
    return _Barred(name) if _is_generator_of_arrays(value) else value


class State:
    """What can be reached from some named values: their contents, attributes, closures and the globals they name."""

    def __init__(self, roots: Mapping[str, Any], known: Container[int] = ()) -> None:
        self.objects: list[Any] = []
        self.notes: list[str] = []  # for the user
        self._seen: set[int] = set()
        self._arrays: list[tuple[str, Any]] = []
        self._holders: list[_Holder] = []
        self._caches: list[tuple[str, Any, int]] = []
        waiting = collections.deque((name.strip(), value) for name, value in roots.items())
        self._copies: list[tuple[str, bulk.Copy]] = []
        self._later: collections.deque[tuple[str, Any]] = collections.deque()  # the objects in data
        while (waiting or self._later) and len(self.objects) < _MOST_OBJECTS:
            path, value = (waiting or self._later).popleft()
            if type(value) not in _ATOMS and id(value) not in self._seen and id(value) not in known:
                self._seen.add(id(value))
                self.objects.append(value)
                if issubclass(type(value), np.ndarray | jax.Array) and not _holds_objects(value):
                    self._arrays.append((path, value))
                else:
                    waiting += self._visit(path, value)
        if unseen := waiting or self._later:
            self.notes.append(
                f"The call can reach over {_MOST_OBJECTS:,} objects, and only the nearest are guarded. If it writes to "
                f"others, such as {unseen[0][0]}, they now hold tracers."
            )

    def names_of(self, captured: Sequence[Any]) -> list[str]:
        """The variable that holds each array of a jaxpr, or "". JAX makes views of NumPy's, or narrower copies."""
        exact = {id(array): path for path, array in self._arrays}
        alike = collections.defaultdict(list)
        for path, array in self._arrays:
            if type(array) is np.ndarray:
                alike[array.shape].append((path, array))

        def name(array: Any) -> str:
            if id(array) in exact or not isinstance(array, np.ndarray):
                return exact.get(id(array), "")
            same_shape = alike[array.shape]
            views = [path for path, other in same_shape if other.ctypes.data == array.ctypes.data]
            wider = (pair for pair in same_shape[:8] if pair[1].dtype.kind == array.dtype.kind and not views)
            found = views or [path for path, other in wider if np.array_equal(other.astype(array.dtype), array)]
            return found[0] if len(found) == 1 else ""

        return list(map(name, captured))

    @contextlib.contextmanager
    def guarded(self, always: bool = False) -> Iterator[None]:
        """Undo all that the block wrote if it raised or left a tracer anywhere, or `always`."""
        barred = self._bar_generators()
        try:
            yield
        except BaseException:
            always = True
            raise
        finally:
            for holder, originals in barred:
                holder.write({key: originals.get(id(value), value) for key, value in holder.read().items()})
            written = ((holder.path, *entry) for holder in self._holders for entry in holder.fresh().items())
            leaks = [_joined(path, key) for path, key, value in written if self._has_tracer([value])]
            leaks += [path for path, copy in self._copies if self._has_tracer(copy.fresh())]
            for path, cache, misses in self._caches:
                if cache.cache_info().misses != misses and self._has_tracer(gc.get_referents(cache)):
                    cache.cache_clear()
                    leaks.append(path)
            if always or leaks:
                for holder in self._holders:
                    holder.restore()
                for _, copy in self._copies:
                    copy.restore()
        if leaks:
            more = " and more" if len(leaks) > 3 else ""
            self.notes.append(
                f"The code stores traced values in {', '.join(leaks[:3])}{more}. That is "
                "undone, and is no part of the program: work that only they need is dropped. Return them to see it."
            )

    def _has_tracer(self, values: Iterable[Any]) -> bool:
        fresh = {str(at): value for at, value in enumerate(values) if type(value) not in _ATOMS}
        return bool(fresh) and any(isinstance(each, jax.core.Tracer) for each in State(fresh, self._seen).objects)

    def _bar_generators(self) -> list[tuple[_Holder, dict[int, Any]]]:
        at_risk = {id(value) for value in self.objects if _is_generator_of_arrays(value)}
        barred = []
        for holder in self._holders if at_risk else ():
            swaps = {k: _Barred(_joined(holder.path, k)) for k, value in holder.held.items() if id(value) in at_risk}
            if swaps:
                barred.append((holder, {id(stand_in): holder.held[key] for key, stand_in in swaps.items()}))
                holder.write(holder.held | swaps)
        return barred

    def _note(self, path: str, read: Callable[[], Any], write: Callable[[Any], None]) -> Iterator[tuple[str, Any]]:
        holder = _Holder(path, read, write, read())
        self._holders.append(holder)
        return ((_joined(path, key), value) for key, value in holder.held.items() if type(value) not in _ATOMS)

    def _visit(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        """Base classes do the reading and writing, since a subclass may be lazy, frozen or watchful."""
        kind = type(value)
        if (base := bulk.base_of(kind)) and base.__len__(value) > _MOST_ENTRIES:
            copy = bulk.Copy(value, self._seen)
            self._copies.append((path, copy))
            self._later += ((f"{path}[...]", each) for each in copy.others if type(each) not in _ATOMS)
        elif base in (dict, collections.OrderedDict):
            yield from self._note(path, lambda: dict(base.items(value)), functools.partial(_set_items, value))
        elif base in (list, collections.deque):
            yield from self._note(path, lambda: dict(enumerate(base.__iter__(value))), functools.partial(_fill, value))
        elif base is set:
            self._note(path, lambda: {id(item): item for item in set.__iter__(value)}, functools.partial(_fill, value))
        elif _holds_objects(value):
            yield from self._note(path, lambda: dict(enumerate(value.flat)), functools.partial(_set_elements, value))
        elif base is tuple:
            yield from ((_joined(path, at), item) for at, item in enumerate(tuple.__iter__(value)))
        elif issubclass(kind, functools.partial):
            yield from ((path, part) for part in (value.func, *value.args, *value.keywords.values()))
        elif kind in (types.MethodType, types.BuiltinMethodType):
            yield from ((path, getattr(value, name, None)) for name in ("__self__", "__func__"))
        elif kind in (staticmethod, classmethod, property):
            yield path, value.fget if kind is property else value.__func__
        elif kind is types.FunctionType:
            yield from self._visit_function(path, value)
        elif kind is _CACHE or staging.is_jitted(value):
            if kind is _CACHE:
                self._caches.append((path, value, value.cache_info().misses))
            yield path, getattr(value, "__wrapped__", None)
        elif issubclass(kind, type):
            if _is_users(sys.modules.get(value.__module__)) and value.__flags__ & _HEAP_TYPE:
                yield from ((path, parent) for parent in value.__bases__)
                yield from self._note(value.__name__, lambda: dict(vars(value)), functools.partial(_set_class, value))
            return
        if str(kind.__module__).partition(".")[0] not in _FOREIGN or _is_users_class(kind):
            yield path, kind
            yield from self._visit_attributes(path, value)

    def _visit_attributes(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, types.ModuleType):
            return
        with contextlib.suppress(AttributeError):
            yield path, object.__getattribute__(value, "__dict__")
        if slots := _slots(value):
            yield from self._note(path, lambda: _read_slots(slots), functools.partial(_set_slots, slots))

    def _visit_function(self, path: str, function: Any) -> Iterator[tuple[str, Any]]:
        yield from ((path, part) for part in (function.__defaults__, function.__kwdefaults__, vars(function)))
        if function.__closure__:
            closure = zip(function.__code__.co_freevars, function.__closure__)
            cells = {name: (types.CellType.cell_contents, cell) for name, cell in closure}
            yield from self._note("", lambda: _read_slots(cells), functools.partial(_set_slots, cells))
        if is_library(function.__code__.co_filename):
            return
        names = set(_names(function.__code__))
        scopes = [function.__globals__]
        for scope in scopes:
            modules = [v for name in names if isinstance(v := scope.get(name), types.ModuleType) and _is_users(v)]
            scopes += [vars(module) for module in modules if not any(vars(module) is known for known in scopes)]
            yield from self._note(
                "", functools.partial(_some, scope, names), functools.partial(_set_some, scope, names)
            )


def _joined(path: str, key: object) -> str:
    if isinstance(key, str) and key.isidentifier():
        return f"{path}.{key}".removeprefix(".")
    return f"{path}[{key if isinstance(key, int) else '...'}]"


def _is_users(module: object) -> bool:
    """A module with no file is a notebook's, unless it is built in."""
    name, file = getattr(module, "__name__", "__main__"), getattr(module, "__file__", None)
    return name == "__main__" or (name.partition(".")[0] not in _FOREIGN and not is_library(file or ""))


def _is_users_class(kind: type) -> bool:
    """A class made by exec() with bare globals claims to be built in."""
    return kind.__module__ == "builtins" and bool(kind.__flags__ & _HEAP_TYPE)


def _is_generator_of_arrays(value: object) -> bool:
    if type(value) is not types.GeneratorType or value.gi_frame is None:
        return False
    used = (value.gi_frame.f_globals.get(name) for name in value.gi_code.co_names)
    homes = (part.__name__ if inspect.ismodule(part) else getattr(part, "__module__", None) for part in used)
    held = State(inspect.getgeneratorlocals(value)).objects
    return any(str(home).partition(".")[0] == "jax" for home in homes) or any(isinstance(v, jax.Array) for v in held)


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _set_items(mapping: Any, held: dict[Any, Any]) -> None:
    bulk.refill(mapping, list(itertools.chain.from_iterable(held.items())))


def _fill(collection: Any, held: dict[Any, Any]) -> None:
    bulk.refill(collection, list(held.values()))


def _holds_objects(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype == object


def _set_elements(array: np.ndarray, held: dict[int, Any]) -> None:
    array.flat = np.fromiter(held.values(), object, len(held))


def _some(scope: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: scope[name] for name in names if name in scope}


def _set_some(scope: dict[str, Any], names: set[str], held: dict[str, Any]) -> None:
    for name in names - held.keys():
        scope.pop(name, None)
    scope.update(held)


def _set_class(kind: type, held: dict[str, Any]) -> None:
    for name in vars(kind).keys() - held.keys():
        type.__delattr__(kind, name)
    for name, value in held.items():
        if name not in vars(kind) or vars(kind)[name] is not value:
            type.__setattr__(kind, name, value)


def _slots(owner: object) -> _Slots:
    declared = (item for base in type(owner).__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: (member, owner) for name, member in declared if isinstance(member, types.MemberDescriptorType)}


def _read_slots(slots: _Slots) -> dict[str, Any]:
    held = {}
    for name, (descriptor, owner) in slots.items():
        with contextlib.suppress(AttributeError, ValueError):  # an empty slot, or an empty cell
            held[name] = descriptor.__get__(owner)
    return held


def _set_slots(slots: _Slots, held: dict[str, Any]) -> None:
    filled = _read_slots(slots)
    for name, (descriptor, owner) in slots.items():
        if name in held:
            descriptor.__set__(owner, held[name])
        elif name in filled:
            descriptor.__delete__(owner)
