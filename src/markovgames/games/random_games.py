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

    Args:
        states: The number of states.
        actions: The number of actions of each player. Its length is the number of players.
        horizon: The number of steps. It is 10 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.
        zero_sum: Whether the second player gets minus the first player's reward. By default, the
            game is zero-sum if it has two players.
        successors: How many next states are drawn for each move. A state may be drawn twice.
        stationary: If False, each step has rewards and transitions of its own. That needs a
            horizon.
        seed: The same seed gives the same game.

    Returns:
        A known model, in which play may start in any state.

    Raises:
        GameError: If an argument is out of range, or if `zero_sum` is True and the number of
            players is not two.
        TooLargeError: If the table would not fit in memory.

    Example:
        >>> game = mg.games.random(states=4, actions=(2, 3, 2), horizon=3)
        >>> len(game.players), game.zero_sum
        (3, False)
    """
    space = Space.of(states, actions)
    length = duration(horizon, discount)
    players = len(space.players)
    width = limits.whole_number(successors, "`successors`", 1e8)
    if zero_sum and players != 2:
        raise GameError(f"`zero_sum` is for two players, and this game has {players}.")
    shape = (len(space.states), *space.shape)
    if not stationary:
        steps = limits.whole_number(length["horizon"], "The horizon", limits.MAX_HORIZON)
        shape = (steps, *shape)
    peak_bytes = math.prod(shape) * (16.0 * players + 32 * width)
    limits.require_memory(peak_bytes, f"A table for {space}", TOO_LARGE_TO_STORE)
    rng = np.random.default_rng(limits.whole_number(seed, "The seed", 2**128, least=0))
    is_zero_sum = players == 2 and zero_sum is not False
    rewards = opposed(rng.random(shape)) if is_zero_sum else rng.random((*shape, players))
    next_states = rng.integers(len(space.states), size=(*shape, width), dtype=np.int32)
    probabilities = rng.standard_exponential((*shape, width))
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    return TabularGame(rewards, (next_states, probabilities), **length)
