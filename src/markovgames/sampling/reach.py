"""The code and the data that a step can reach, and digests that are the same in every process."""

import enum
import hashlib
import importlib.util
import inspect
import io
import logging
import pickle
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial, reduce
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from markovgames.sampling.bytecode import Import, global_names, imports, instructions, uses
from markovgames.sampling.watch import GENERATORS, attributes

MOST_VARIABLES = 5_000
"""Past this many names, an object is no longer split into its fields. It is digested whole. The
number is a judgement, which bounds the time that a large web of objects takes."""

MOST_NAMED_KEYS = 64
"""A dictionary with up to this many keys, all text, is taken for settings, and each entry gets a
name. The number is a judgement."""

MOST_DEPTH = 60
"""How far to follow a chain of objects, well within Python's limit on recursion."""

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_SCALARS = frozenset([bool, int, float, complex, str, bytes, range, type(None)])
_CONTAINERS = Mapping, Set, tuple, list, deque, np.ndarray
_NOT_THE_MODEL = *GENERATORS, np.random.BitGenerator, io.IOBase, logging.Logger, ModuleType
_EMPTY_KINDS = bool, int, float, str, list, tuple, set, dict
_BUILDERS = "collections", "defaultdict", "Counter", "np", "numpy", "zeros", "ones", "full"
_HARMLESS_NAMES = {*_BUILDERS, *(kind.__name__ for kind in _EMPTY_KINDS)}


def variables(*roots: tuple[str, Any]) -> dict[str, Any]:
    """All that named functions or objects lead to, by name: code, globals, closures and fields.

    A library's code is not followed, but the data in its objects is.
    """
    found: dict[str, Any] = {}
    opened: dict[int, Any] = {}
    waiting = deque(roots)
    while waiting:
        name, thing = waiting.popleft()
        if id(thing) in opened:
            continue
        parts = None
        with suppress(Exception):  # A user's object may refuse to be looked into.
            parts = _parts(name, thing) if len(found) < MOST_VARIABLES else None
        if parts is None:
            # Two functions may each have a variable of one name.
            while name in found and found[name] is not thing:
                name += "'"
            found[name] = thing
        else:
            opened[id(thing)] = thing
            waiting.extend(parts)
    return found


def is_library(thing: Any) -> bool:
    """Whether a function, class or module is part of Python, of a package or of this library."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    if str(module).partition(".")[0] in ("builtins", "markovgames"):
        return True
    if isinstance(thing, FunctionType):
        return thing.__code__.co_filename.startswith((*_LIBRARIES, "<frozen"))
    if isinstance(thing, ModuleType) and (folders := list(vars(thing).get("__path__", ()))):
        return bool(folders[0].startswith(_LIBRARIES))  # A package need not have a file.
    try:
        return inspect.getfile(thing).startswith(_LIBRARIES)
    except (TypeError, OSError):  # Built in, or else typed into a notebook.
        return module != "__main__"


def _parts(name: str, thing: Any) -> list[tuple[str, Any]] | None:
    """The named parts of a function or an object, or None for plain data."""
    if _is_users_module(thing):
        fields = vars(thing)
        return [(f"{name}.{key}", fields[key]) for key in sorted(fields) if key[:2] != "__"]
    if type(thing) in _SCALARS or isinstance(thing, _NOT_THE_MODEL):
        return None
    if isinstance(thing, FunctionType):
        return list(_function_parts(name, thing))
    if isinstance(thing, MethodType):
        return [(name, thing.__func__), ("self", thing.__self__)]
    if isinstance(thing, BuiltinMethodType):
        return [(name, thing.__qualname__), (f"{name}.__self__", thing.__self__)]
    if isinstance(thing, partial):
        given = [(f"argument {k}", value) for k, value in enumerate(thing.args)]
        return [(name, thing.func), *given, *thing.keywords.items()]
    if isinstance(thing, type):
        return _class_parts(thing)
    if isinstance(thing, property):
        return [(name, thing.fget)]
    # Numba's functions, `lru_cache`, `staticmethod`, `np.vectorize` and `cached_property`.
    for holder in ("py_func", "__wrapped__", "pyfunc", "func"):
        inner = inspect.getattr_static(thing, holder, None)
        if inner is not None and is_library(type(thing)) and hasattr(thing, holder):
            return [(name, getattr(thing, holder))]
    if isinstance(thing, defaultdict):
        return _defaultdict_parts(name, thing)
    is_settings = type(thing) is dict and len(thing) <= MOST_NAMED_KEYS
    if is_settings and thing and all(type(key) is str for key in thing):
        return [(f"{name}[{key!r}]", thing[key]) for key in sorted(thing)]
    if isinstance(thing, (*_CONTAINERS, enum.Enum)) or hasattr(type(thing), "to_numpy"):
        return None
    if not (fields := attributes(thing)) and is_library(type(thing)):
        return None
    return [(f"{name}.{key}", fields[key]) for key in sorted(fields)] + [(name, type(thing))]


def _class_parts(kind: type) -> list[tuple[str, Any]] | None:
    if is_library(kind):
        return None
    parts = [(base.__qualname__, base) for base in kind.__bases__]
    for key, value in vars(kind).items():
        if not key.startswith(("__", "_abc_")) or isinstance(value, FunctionType):
            parts.append((f"{kind.__qualname__}.{key}", value))
    return parts


def _defaultdict_parts(name: str, table: defaultdict[Any, Any]) -> list[tuple[str, Any]]:
    """Reading adds keys, so what reading cannot change gets names of its own."""
    parts = [(name, dict(table)), (f"the default of {name}", table.default_factory)]
    return [*parts, (f"what was put in {name}", _without_defaults(table))]


def _without_defaults(table: Any) -> Any:
    if not isinstance(table, defaultdict) or not _is_harmless(table.default_factory):
        return table
    default = _Digester().of(_without_defaults(table.default_factory()))  # type: ignore[misc]
    entries = {key: _without_defaults(value) for key, value in table.items()}
    return {key: value for key, value in entries.items() if _Digester().of(value) != default}


def _is_harmless(factory: Any) -> bool:
    """Whether it only builds a value, so that one more call changes nothing for the step."""
    if not isinstance(factory, FunctionType):
        return factory in _EMPTY_KINDS
    constants = {name for name, value in held_by(factory) if type(value) in _SCALARS}
    names = {name for use in uses(factory.__code__) for name in use.path if not use.is_target}
    is_writing = any(use.is_target for use in uses(factory.__code__))
    return not is_writing and names <= constants | _HARMLESS_NAMES


def _function_parts(name: str, function: FunctionType) -> Iterator[tuple[str, Any]]:
    if is_library(function):
        yield name, function.__qualname__
        yield from _closure(function).items()
        return
    yield name, function.__code__
    for variable, value in held_by(function):
        if not isinstance(value, ModuleType):
            yield variable, value
            continue
        for use in uses(function.__code__):
            if use.path[0] == variable:
                yield through_modules(use.path, value)[:2]
    yield from ((f"{name}.{key}", value) for key, value in vars(function).items())


def _closure(function: FunctionType) -> dict[str, Any]:
    own = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            own[name] = cell.cell_contents
    return own


def held_by(function: FunctionType) -> list[tuple[str, Any]]:
    """A function's globals, closure and defaults, and what it imports from the user's modules."""
    code = function.__code__
    used = global_names(code) & function.__globals__.keys()
    held = [(variable, function.__globals__[variable]) for variable in sorted(used)]
    held += _closure(function).items()
    positional = reversed(code.co_varnames[: code.co_argcount])
    held += zip(positional, reversed(function.__defaults__ or ()), strict=False)
    held += (function.__kwdefaults__ or {}).items()
    for statement in imports(code):
        with suppress(Exception, SystemExit):  # The step meets that itself, if it gets there.
            if statement.level or _is_users_package(statement.module.partition(".")[0]):
                held.append((statement.variable, _imported(statement, function)))
    return held


def _is_users_package(name: str) -> bool:
    """Told without importing it, since a library may be slow to load and never be needed."""
    if name in sys.modules:
        return _is_users_module(sys.modules[name])
    spec = importlib.util.find_spec(name)
    if spec is None:
        return False
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return any(not str(place).startswith(_LIBRARIES) for place in places)


def _imported(statement: Import, function: FunctionType) -> Any:
    members = statement.members or ()
    module = __import__(statement.module, function.__globals__, None, members, statement.level)
    return reduce(getattr, statement.fields, module)


def _is_users_module(thing: Any) -> bool:
    return isinstance(thing, ModuleType) and not is_library(thing)


def through_modules(path: tuple[str, ...], thing: Any) -> tuple[str, Any, tuple[str, ...]]:
    """Follow a path such as `model.params.COST`, whose first name holds `thing`, out of modules.

    Returns:
        The name and the value that were reached, and the rest of the path.
    """
    taken = 1
    while taken < len(path) and _is_users_module(thing) and path[taken][:2] != "__":
        thing = getattr(thing, path[taken], None)
        taken += 1
    return ".".join(path[:taken]), thing, path[taken:]


def digests(*roots: tuple[str, Any]) -> dict[str, str]:
    """A digest of each of the `variables`."""
    return digests_of(variables(*roots))


def digests_of(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: _Digester().of(value) for name, value in values.items()}


def digests_of_entries(table: Mapping[Any, Any]) -> dict[str, str]:
    """A digest of each value, by a digest of its key."""
    return {_Digester().of(key, 1): _Digester().of(value, 1) for key, value in list(table.items())}


class _Digester:
    """Makes digests that depend on no address, hash seed, comment or line number."""

    def __init__(self) -> None:
        # Each object is kept, so that its id cannot pass to another.
        self.done: dict[int, tuple[Any, str]] = {}

    def of(self, thing: Any, depth: int = 0) -> str:
        if type(thing) in _SCALARS and depth:
            return repr(thing)
        if id(thing) not in self.done:
            self.done[id(thing)] = thing, "a cycle"
            data = b""
            with suppress(Exception):  # Such as a lock or a connection, which pickle refuses.
                content = self._content(thing, depth + 1) if depth < MOST_DEPTH else ""
                data = content if isinstance(content, bytes) else ascii(content).encode()
            self.done[id(thing)] = thing, hashlib.blake2b(data, digest_size=8).hexdigest()
        return self.done[id(thing)][1]

    def _content(self, thing: Any, depth: int) -> Any:
        of = partial(self.of, depth=depth)
        if type(thing) in _SCALARS or isinstance(thing, np.generic):
            return thing
        if isinstance(thing, _NOT_THE_MODEL) and not _is_users_module(thing):
            return "generator, file or module"
        if isinstance(thing, CodeType):
            return [(operation, of(operand)) for operation, operand in instructions(thing)]
        if isinstance(thing, enum.Enum):
            return thing.name, of(thing.value)
        if isinstance(thing, np.ndarray):
            data = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
            return thing.shape, str(thing.dtype), self.of(data, 0 if type(data) is bytes else depth)
        if hasattr(type(thing), "to_numpy"):
            axes = [axis.to_numpy() for axis in getattr(thing, "axes", ())]
            return of([thing.to_numpy(), *axes])
        if isinstance(thing, defaultdict):
            return [of(dict(_without_defaults(thing))), of(thing.default_factory)]
        if isinstance(thing, Mapping):
            return sorted((of(key), of(value)) for key, value in list(thing.items()))
        if isinstance(thing, Set):
            return sorted(map(of, thing))
        if isinstance(thing, _CONTAINERS):
            return list(map(of, list(thing)))
        if (parts := _parts("", thing)) is not None:
            return [(name, of(part)) for name, part in parts]
        return thing.__qualname__ if isinstance(thing, type) else pickle.dumps(thing)
