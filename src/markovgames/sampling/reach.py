"""The code and the data that a step can reach, and digests that are the same in every process."""

import bisect
import dis
import enum
import hashlib
import inspect
import io
import logging
import pickle
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from markovgames.sampling.watch import GENERATORS, attributes

MOST_VARIABLES = 5_000
"""Past this many names, an object is no longer split into its fields. It is digested whole."""
MOST_NAMED_KEYS = 64
MOST_DEPTH = 60
"""How far to follow a chain of objects, well within Python's limit on recursion."""

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_PADDING = "NOP", "EXTENDED_ARG"
_SCALARS = frozenset([bool, int, float, complex, str, bytes, range, type(None)])
_CONTAINERS = Mapping, Set, tuple, list, deque, np.ndarray
_NOT_THE_MODEL = *GENERATORS, np.random.BitGenerator, io.IOBase, logging.Logger, ModuleType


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


def _is_library(thing: Any) -> bool:
    """Whether a function, class or module is part of Python, of a package or of this library."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    if str(module).partition(".")[0] in ("builtins", "markovgames"):
        return True
    if isinstance(thing, FunctionType):
        return thing.__code__.co_filename.startswith((*_LIBRARIES, "<frozen"))
    try:
        return inspect.getfile(thing).startswith(_LIBRARIES)
    except (TypeError, OSError):  # Built in, or else typed into a notebook.
        return module != "__main__"


def _parts(name: str, thing: Any) -> list[tuple[str, Any]] | None:
    """The named parts of a function or an object, or None for plain data."""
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
        if inner is not None and _is_library(type(thing)) and hasattr(thing, holder):
            return [(name, getattr(thing, holder))]
    is_settings = type(thing) is dict and len(thing) <= MOST_NAMED_KEYS
    if is_settings and thing and all(type(key) is str for key in thing):
        return [(f"{name}[{key!r}]", thing[key]) for key in sorted(thing)]
    if isinstance(thing, (*_CONTAINERS, enum.Enum)) or hasattr(type(thing), "to_numpy"):
        return None
    if not (fields := attributes(thing)) and _is_library(type(thing)):
        return None
    return [(f"{name}.{key}", fields[key]) for key in sorted(fields)] + [(name, type(thing))]


def _class_parts(kind: type) -> list[tuple[str, Any]] | None:
    if _is_library(kind):
        return None
    parts = [(base.__qualname__, base) for base in kind.__bases__]
    for key, value in vars(kind).items():
        if not key.startswith(("__", "_abc_")) or isinstance(value, FunctionType):
            parts.append((f"{kind.__qualname__}.{key}", value))
    return parts


def _function_parts(name: str, function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    own = {}
    for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            own[variable] = cell.cell_contents
    if _is_library(function):
        yield name, function.__qualname__
        yield from own.items()
        return
    yield name, code
    positional = reversed(code.co_varnames[: code.co_argcount])
    own.update(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    own.update(function.__kwdefaults__ or {})
    used = _names(code, "LOAD_GLOBAL", "LOAD_NAME") & function.__globals__.keys()
    own = {variable: function.__globals__[variable] for variable in sorted(used)} | own
    yield from own.items()
    yield from ((f"{name}.{key}", value) for key, value in vars(function).items())
    for variable, module in own.items():
        if isinstance(module, ModuleType) and not _is_library(module):
            fields = _names(code, "LOAD_ATTR", "LOAD_METHOD") & vars(module).keys()
            yield from ((f"{variable}.{key}", vars(module)[key]) for key in sorted(fields))


def _names(code: CodeType, *operations: str) -> set[str]:
    """What these operations are applied to, in a function and in the functions within it."""
    own = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    inner = (_names(part, *operations) for part in code.co_consts if isinstance(part, CodeType))
    return own.union(*inner)


def digests(*roots: tuple[str, Any]) -> dict[str, str]:
    """A digest of each of the `variables`."""
    return {name: _Digester().of(value) for name, value in variables(*roots).items()}


class _Digester:
    """Free of addresses, hash seeds, comments and line numbers."""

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
        if isinstance(thing, _NOT_THE_MODEL):
            return "generator, file or module"
        if isinstance(thing, CodeType):
            return [(operation, of(operand)) for operation, operand in _instructions(thing)]
        if isinstance(thing, enum.Enum):
            return thing.name, of(thing.value)
        if isinstance(thing, np.ndarray):
            data = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
            return thing.shape, str(thing.dtype), self.of(data, 0 if type(data) is bytes else depth)
        if hasattr(type(thing), "to_numpy"):
            axes = [axis.to_numpy() for axis in getattr(thing, "axes", ())]
            return of([thing.to_numpy(), *axes])
        if isinstance(thing, Mapping):
            return sorted((of(key), of(value)) for key, value in list(thing.items()))
        if isinstance(thing, Set):
            return sorted(map(of, thing))
        if isinstance(thing, _CONTAINERS):
            return list(map(of, list(thing)))
        if (parts := _parts("", thing)) is not None:
            return [(name, of(part)) for name, part in parts]
        return thing.__qualname__ if isinstance(thing, type) else pickle.dumps(thing)


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """The bytecode, without the padding that depends on where lines break."""
    kept = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
    offsets = [step.offset for step in kept]
    for step in kept:
        is_jump = step.opcode in dis.hasjrel or step.opcode in dis.hasjabs
        yield step.opname, bisect.bisect_left(offsets, step.argval) if is_jump else step.argval
