"""Of all that a step can reach, the part that its answers may depend on.

A field is left out only if the code takes other fields from its object and does nothing else with
that. An object that is passed on, compared or printed counts whole, since any field may matter.
"""

import inspect
from argparse import Namespace
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from markovgames.sampling.bytecode import Use, global_names, uses
from markovgames.sampling.reach import held_by, is_library, through_modules, variables
from markovgames.sampling.watch import attributes

_SEE_ALL = frozenset(["super", "locals", "globals", "vars", "eval", "exec"])
"""These can reach a variable without naming it."""
_TALLIES = int, float, list, set, deque, dict, defaultdict, Counter, np.ndarray
_ADDING = [("append",), ("extend",), ("add",)]


def inputs(*roots: tuple[str, Any]) -> dict[str, Any]:
    """The `variables`, without fields that are never read and tallies that are only written."""
    whole = []
    opened: dict[tuple[int, int], Any] = {}
    waiting = deque((name, _as_called(thing)) for name, thing in roots)
    while waiting:
        name, thing = waiting.popleft()
        is_method = isinstance(thing, MethodType)
        function = thing.__func__ if is_method else thing
        # A method that takes only `*args` has no name for its object.
        if not _is_legible(function) or (is_method and not function.__code__.co_argcount):
            whole.append((name, thing))
            continue
        whole.append((name, function.__code__))
        key = id(function), id(getattr(thing, "__self__", None))
        if key not in opened:
            opened[key] = thing
            waiting.extend(_read_by(name, function, thing))
    return variables(*whole)


def _as_called(thing: Any) -> Any:
    """An object's `__call__` method, if it is written in Python, and else the object itself."""
    call = inspect.getattr_static(type(thing), "__call__", None)
    return MethodType(call, thing) if isinstance(call, FunctionType) else thing


def _is_legible(function: Any) -> bool:
    """Whether it is the user's own function, and its bytecode names all that it reads."""
    if not isinstance(function, FunctionType) or is_library(function):
        return False
    return not global_names(function.__code__) & _SEE_ALL


def _read_by(name: str, function: FunctionType, called: Any) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    held = held_by(function)
    if isinstance(called, MethodType):
        held.append((code.co_varnames[0], called.__self__))
    yield from ((f"{name}.{key}", value) for key, value in vars(function).items())
    for use in uses(code):
        for variable, value in held:
            if variable == use.path[0]:
                yield from _follow(use, value)


def _follow(use: Use, thing: Any) -> Iterator[tuple[str, Any]]:
    """What a use of a variable that holds `thing` reads, if anything."""
    name, thing, rest = through_modules(use.path, thing)
    while rest and _has_plain_field(thing, rest[0]):
        name = f"{name}.{rest[0]}"
        thing = _field(thing, rest[0])
        rest = rest[1:]
    if use.is_target and not rest and _is_record(thing) and not _has_setters(type(thing)):
        return  # As in `self.count += 1`.
    is_written = use.is_target or rest in _ADDING
    if not (is_written and type(thing) in _TALLIES):
        yield name, thing


def _is_record(thing: Any) -> bool:
    """Whether an object's fields are looked up as usual, and by no library's methods."""
    if type(thing) in (Namespace, SimpleNamespace):
        return True
    kinds = type(thing).__mro__[:-1]
    hooks = {"__getattr__", "__getattribute__", "__setitem__"}
    return bool(kinds) and not any(is_library(kind) or hooks & vars(kind).keys() for kind in kinds)


def _has_setters(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    has_property = any(isinstance(member, property) and member.fset for member in members)
    return has_property or inspect.isfunction(kind.__setattr__)


def _has_plain_field(thing: Any, key: str) -> bool:
    if key.startswith("__") or not _is_record(thing):
        return False
    shared = inspect.getattr_static(type(thing), key, None)
    is_known = isinstance(shared, FunctionType | property) or inspect.ismemberdescriptor(shared)
    return is_known or not hasattr(type(shared), "__get__")


def _field(thing: Any, key: str) -> Any:
    """Found without running the user's code: a property stands for its value."""
    shared = inspect.getattr_static(type(thing), key, None)
    if isinstance(shared, property) and shared.fget:
        return MethodType(shared.fget, thing)
    default = MethodType(shared, thing) if isinstance(shared, FunctionType) else shared
    return attributes(thing).get(key, default)
