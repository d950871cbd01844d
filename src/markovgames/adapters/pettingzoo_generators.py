"""Make an environment draw from our random numbers, wherever it keeps its generators."""

import random
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from markovgames.sampling.watch import GENERATORS

Path = tuple[Any, ...]
"""The attribute names, keys and indices that lead from an environment to one of its parts."""

MOST_PARTS = 100_000
"""Where the search ends. It is breadth first, so it has passed the wrappers and the world."""

_ABSENT = object()


class Generators:
    """The generators of an environment, held by path since `reset` may build them anew."""

    def __init__(self) -> None:
        self.kinds: dict[Path, type] = {}
        self.seeds_globals = False

    def find(self, env: Any) -> None:
        for path, generator in _generators_in(env):
            self.kinds[path] = next(kind for kind in GENERATORS if isinstance(generator, kind))

    def lend(self, env: Any, rng: np.random.Generator) -> list[tuple[Any, Any, Any]]:
        """Put `rng` in the place of each generator. Returns what `take_back` needs."""
        loans = []
        for path, kind in self.kinds.items():
            holder, key, own = _look_up(env, path)
            if isinstance(own, random.Random):
                own.seed(int(rng.random() * 2**53))
            elif holder is not None and kind is not random.Random:
                loans.append((holder, key, own))
                is_legacy = kind is np.random.RandomState
                holder[key] = np.random.RandomState(rng.bit_generator) if is_legacy else rng
        if self.seeds_globals:
            random.seed(int(rng.random() * 2**53))
            np.random.seed(int(rng.random() * 2**32))
        return loans

    @staticmethod
    def take_back(loans: list[tuple[Any, Any, Any]]) -> None:
        for holder, key, own in reversed(loans):
            if own is _ABSENT:
                del holder[key]
            else:
                holder[key] = own


def _parts(thing: Any) -> Any:
    """The dict or list that holds the parts of `thing`."""
    return thing if isinstance(thing, dict | list) else getattr(thing, "__dict__", None)


def _look_up(env: Any, path: Path) -> tuple[Any, Any, Any]:
    """The holder at the end of a path, or None if it is gone; the key; and what is there."""
    holder = None
    thing = env
    for key in path:
        holder = _parts(thing)
        if holder is None or (isinstance(holder, list) and key >= len(holder)):
            return None, key, _ABSENT
        thing = holder[key] if isinstance(holder, list) else holder.get(key, _ABSENT)
    return holder, key, thing


def _generators_in(env: Any) -> Iterator[tuple[Path, Any]]:
    waiting: deque[tuple[Path, Any]] = deque([((), env)])
    seen = {id(env)}
    while waiting and len(seen) < MOST_PARTS:
        path, thing = waiting.popleft()
        parts = _parts(thing)
        for key, part in enumerate(parts) if isinstance(parts, list) else parts.items():
            is_code = isinstance(part, type | ModuleType | FunctionType)
            if isinstance(part, GENERATORS):
                yield (*path, key), part
            elif not is_code and id(part) not in seen and _parts(part):
                seen.add(id(part))
                waiting.append(((*path, key), part))
