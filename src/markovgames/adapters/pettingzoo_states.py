"""States that carry their action masks from one process to another."""

import copy
import dataclasses
from functools import cache
from typing import Any

import numpy as np

from markovgames.errors import GameError

Turn = tuple[tuple[int, ...] | None, ...]
"""For each possible agent its legal actions, or None if it is not in play."""


@cache
def _carrier_of(kind: Any) -> type:
    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return carrying, (self._plain, self._turn)

    return type(kind.__name__, (kind,), {"__reduce_ex__": reduce})


def carrying(state: Any, turn: Turn) -> Any:
    """An equal state that also holds its masks, which another process could not ask for."""
    plain = state.item() if isinstance(state, np.generic) else state
    if isinstance(plain, tuple):
        carrier: Any = tuple.__new__(_carrier_of(type(plain)), plain)
    elif type(plain) in (bool, int, float, str, bytes, frozenset):
        kind: Any = int if type(plain) is bool else type(plain)
        carrier = _carrier_of(kind)(plain)
    elif dataclasses.is_dataclass(plain) and hasattr(plain, "__dict__"):
        carrier = copy.copy(plain)
    else:
        raise GameError(f"`get_state` returned a {type(state).__name__}. Wrap it in a tuple.")
    vars(carrier).update(_plain=state, _turn=turn)
    return carrier
