"""See what a step touches besides its arguments: generators, variables and the state itself."""

import enum
import random
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_ATOMS = int, float, complex, str, bytes, type(None), np.generic, enum.Enum, type, ModuleType


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own fields, without the values that it only caches."""
    kind = type(thing)
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    fields = {name: getattr(thing, name, None) for name in slots if not name.startswith("__")}
    fields.update(getattr(thing, "__dict__", {}))
    return {k: v for k, v in fields.items() if not isinstance(getattr(kind, k, 0), cached_property)}


def contents(thing: Any, depth: int = 5) -> Any:
    """A copy of what `thing` holds now, to compare with a later one."""
    if isinstance(thing, _ATOMS):
        return thing if thing == thing else "nan"
    if isinstance(thing, np.ndarray):
        return thing.shape, thing.tobytes()
    if not depth:
        return None
    if isinstance(thing, set | frozenset):
        return frozenset(thing)
    if isinstance(thing, Mapping):
        return [(key, contents(value, depth - 1)) for key, value in thing.items()]
    if isinstance(thing, tuple | list | bytearray):
        return [contents(part, depth - 1) for part in thing]
    # Where a class says what makes two objects equal, its private fields may be mere caches.
    compared = type(thing).__eq__ is not object.__eq__ and type(thing).__hash__ is not None
    fields = {k: v for k, v in attributes(thing).items() if not (compared and k.startswith("_"))}
    return hash(thing) if compared else None, contents(fields, depth)


def captured(step: Any, depth: int = 2) -> dict[str, Any]:
    """The variables that a function can reach by name, also through the functions that it calls."""
    if isinstance(step, partial):
        given = {f"argument {k}": value for k, value in enumerate(step.args)} | step.keywords
        return captured(step.func, depth) | given
    if isinstance(step, MethodType):
        return captured(step.__func__, depth) | _fields("self", step.__self__)
    if not isinstance(step, FunctionType):
        return _fields("self", step)
    code = step.__code__
    found = {name: step.__globals__[name] for name in code.co_names if name in step.__globals__}
    for name, cell in zip(code.co_freevars, step.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    defaults = reversed(step.__defaults__ or ())
    found.update(zip(reversed(code.co_varnames[: code.co_argcount]), defaults, strict=False))
    for name, value in list(found.items()):
        if isinstance(value, FunctionType | MethodType) and depth:
            found = captured(value, depth - 1) | found
        elif not isinstance(value, _ATOMS):
            found = _fields(name, value) | found
    return found


def _fields(owner: str, thing: Any) -> dict[str, Any]:
    return {f"{owner}.{name}": value for name, value in attributes(thing).items()}


def _position(generator: Any) -> Any:
    """How far a generator, or the module `random` or `np.random`, has got."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    legacy = hasattr(generator, "get_state")
    return contents(generator.get_state(legacy=False) if legacy else generator.bit_generator.state)


def global_generators() -> dict[str, Callable[[], Any]]:
    """For each generator that any code can draw from, a function that reads its position."""
    return {"`random`": partial(_position, random), "`np.random`": partial(_position, np.random)}


def other_generators(step: Any) -> dict[str, Callable[[], Any]]:
    """`global_generators`, those of compiled code, and those that the step holds."""
    from numba import _helperlib as helpers

    compiled = {"random": helpers.rnd_get_py_state_ptr, "np.random": helpers.rnd_get_np_state_ptr}
    readers = global_generators()
    for name, pointer in compiled.items():
        readers[f"`{name}`, in compiled code"] = partial(helpers.rnd_get_state, pointer())
    for name, value in captured(step).items():
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            readers[f"the generator `{name}`"] = partial(_position, value)
    return readers
