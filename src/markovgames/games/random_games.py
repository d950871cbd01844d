"""Seeded random games."""

import math
from collections.abc import Sequence

import numpy as np

from markovgames.errors import GameError
from markovgames.games.classics import duration, opposed
from markovgames.model import limits
from markovgames.model.arrays import TOO_LARGE_TO_STORE
from markovgames.model.space import Space
from markovgames.model.tabular import TabularGame


def random(
    states: int = 20,
    actions: Sequence[int] = (5, 5),
    horizon: int | None = None,
    discount: float | None = None,
    *,
    zero_sum: bool | None = None,
    successors: int = 3,
    stationary: bool = True,
    seed: int = 0,
) -> TabularGame:
    """Uniform rewards in [0, 1], and a few random successors for each joint action.

    With two players it is zero-sum, unless `zero_sum=False`: the second gets minus the first's.
    """
    space, length = Space.of(states, actions), duration(horizon, discount, 10)
    players, width = len(space.players), limits.whole_number(successors, "`successors`", 1e8)
    if zero_sum and players != 2:
        raise GameError(f"`zero_sum` is for two players, and this game has {players}.")
    steps = (
        ()
        if stationary
        else (limits.whole_number(length["horizon"], "The horizon", limits.MAX_HORIZON),)
    )
    shape = (*steps, len(space.states), *space.shape)
    size = math.prod(shape) * (16.0 * players + 32 * width)
    limits.require_memory(size, f"A table for {space}", TOO_LARGE_TO_STORE)
    rng = np.random.default_rng(limits.whole_number(seed, "The seed", 2**128, least=0))
    opposite = players == 2 and zero_sum is not False
    rewards = opposed(rng.random(shape)) if opposite else rng.random((*shape, players))
    targets = rng.integers(len(space.states), size=(*shape, width), dtype=np.int32)
    chances = rng.standard_exponential((*shape, width))
    chances /= chances.sum(axis=-1, keepdims=True)
    return TabularGame(rewards, (targets, chances), **length)
