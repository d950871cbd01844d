"""See what a step touches besides its arguments: generators, variables and the state itself."""

import enum
import gc
import random
import secrets
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np

from markovgames._numba.internals import generator_addresses, generator_position, seed_generator

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_BIT_GENERATORS = frozenset(
    getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
)
_ATOMS = int, float, complex, str, bytes, type(None), np.generic, enum.Enum, type, ModuleType

_COPY_DEPTH = 5
"""How many levels of a state are copied. It is a judgement: few states are nested more deeply."""


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own fields, without the values that it only caches."""
    kind = type(thing)
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()))
    fields = {name: getattr(thing, name, None) for name in slots if not name.startswith("__")}
    fields.update(getattr(thing, "__dict__", {}))
    return {k: v for k, v in fields.items() if not isinstance(getattr(kind, k, 0), cached_property)}


def contents(thing: Any, depth: int = _COPY_DEPTH) -> Any:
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


def _position(generator: Any) -> Any:
    """How far a generator, or the module `random` or `np.random`, has got."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    legacy = hasattr(generator, "get_state")
    return contents(generator.get_state(legacy=False) if legacy else generator.bit_generator.state)


def global_generators() -> dict[str, Callable[[], Any]]:
    """For each generator that any code can draw from, a function that reads its position."""
    return {"`random`": partial(_position, random), "`np.random`": partial(_position, np.random)}


def compiled_generators() -> dict[str, Callable[[], Any]]:
    """The same for the generators of compiled code."""
    return {
        f"`{name}`, in compiled code": partial(generator_position, address)
        for name, address in generator_addresses().items()
    }


def held_generators(held: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """The same for the generators among a step's variables."""
    return {
        f"the generator `{name}`": partial(_position, value)
        for name, value in held.items()
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom)
    }


def other_generators(held: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """The same for every generator but `rng` that a step is known to be able to reach."""
    return global_generators() | compiled_generators() | held_generators(held)


def reseed_generators() -> None:
    """Seed every generator in this process afresh, however deep it is held.

    A worker's copy of a step starts with copies of its generators, which would repeat the draws
    of the original and of every other worker.
    """
    for address in generator_addresses().values():
        seed_generator(address, secrets.token_bytes(16))
    for thing in gc.get_objects():
        if issubclass(type(thing), random.Random):
            thing.seed()
        elif type(thing) in _BIT_GENERATORS:
            thing.state = type(thing)().state
