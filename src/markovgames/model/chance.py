"""Find the sources of random numbers that a user's function can reach."""

import itertools
import pickle
import random
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

DEPTH = 8
"""How many references to follow: enough for a method of an agent's part to reach its generator."""
MEMBERS = 16
"""How many of a container's members to look at. A table of thousands has one kind of member."""

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_WRAPPED = {"__call__", "__wrapped__", "forward", "fget"}
_UNWATCHED_NAMES = {
    *("default_rng", "Generator", "RandomState", "Random", "SystemRandom"),
    *("secrets", "urandom", "uuid4", "time_ns", "torch", "jax", "tf"),
}
"""Code that uses one of these may draw from a generator that nothing holds between calls."""
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Sources:
    """The generators that a function may draw from. Nothing here proves that draws matter.

    Attributes:
        unwatched: Whether it may also draw where no generator shows it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        things, names = _reachable(function)
        held = [thing for thing in things if isinstance(thing, _GENERATORS)]
        watched = [one for one in held if not isinstance(one, random.SystemRandom)]
        is_compiled = any(type(thing).__module__.startswith("numba.") for thing in things)
        self.unwatched = (
            len(watched) < len(held)
            or not names.isdisjoint(_UNWATCHED_NAMES)
            or (is_compiled and "random" in names)
        )
        self._readers: list[Callable[[], Any]] = [random.getstate, np.random.get_state]
        self._readers += [partial(_position, generator) for generator in watched]

    def positions(self) -> bytes:
        """How far the generators have got. Any draw from them changes this."""
        return pickle.dumps([read() for read in self._readers])


def _position(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.__getstate__()


def _reachable(function: Callable[..., Any]) -> tuple[list[Any], set[str]]:
    """The objects that the function's code can get at, and the names that this code uses."""
    found: dict[int, Any] = {id(function): function}
    names = set(_WRAPPED)
    for _ in range(DEPTH):
        before = len(found), len(names)
        for thing in list(found.values()):
            if isinstance(thing, FunctionType) and _is_users(thing):
                names.update(_names_in(thing.__code__))
            found.update((id(part), part) for part in _held_by(thing, names))
        if before == (len(found), len(names)):
            break
    return list(found.values()), names


def _is_users(function: FunctionType) -> bool:
    """An installed library's code leads everywhere, so only what it closes over is followed."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return not (getattr(module, "__file__", None) or "").startswith(_LIBRARIES)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _held_by(thing: Any, names: set[str]) -> list[Any]:
    if isinstance(thing, (int, float, str, type(None), np.ndarray, *_GENERATORS)):
        return []
    if isinstance(thing, FunctionType):
        used = _names_in(thing.__code__) if _is_users(thing) else ()
        variables = [thing.__globals__.get(name) for name in used]
        return [*variables, *_closed_over(thing), *(thing.__defaults__ or ()), thing.__kwdefaults__]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType | BuiltinMethodType):
        return [thing.__self__, getattr(thing, "__func__", None)]
    if isinstance(thing, dict | list | tuple):
        members = thing.values() if isinstance(thing, dict) else thing
        return list(itertools.islice(members, MEMBERS))
    # Looking in the namespaces runs none of the object's properties.
    scopes = [getattr(thing, "__dict__", {}), *map(vars, type(thing).__mro__)]
    fields = [scope[name] for scope in scopes for name in names if name in scope]
    slots = [field.__name__ for field in fields if isinstance(field, MemberDescriptorType)]
    return fields + [getattr(thing, name, None) for name in slots]


def _closed_over(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
