"""The sample sizes of Theorems 1, 2 and 4.

The paper gives no value for their constants, so these show how the cost scales, and promise
nothing at the default of 1. `epsilon` is in the game's own units.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames.errors import GameError
from markovgames.model.game import Game
from markovgames.theory.checks import horizon_of, positive


class SampleSize(NamedTuple):
    rounds: int  # K
    samples: int  # K H S sum_i A_i


def cce_samples(game: Game, epsilon: float, delta: float = 0.05, c_k: float = 1.0) -> SampleSize:
    """Theorem 2: enough for `QFTRL.paper()` to find an `epsilon`-CCE, with chance 1 - `delta`."""
    return _enough(game, _scaled(game, epsilon, 1.0), delta, c_k)


def nash_samples(game: Game, epsilon: float, delta: float = 0.05, c_k: float = 1.0) -> SampleSize:
    """Theorem 1: the same for a Nash equilibrium, as the marginals of a CCE of half the gap."""
    accuracy = _scaled(game, epsilon, 1.0)
    if not game.zero_sum:
        raise GameError("Theorem 1 is for two-player zero-sum games. Use `cce_samples`.")
    return _enough(game, accuracy / 2, delta, c_k)


def lower_bound(game: Game, epsilon: float, c_1: float = 1.0, c_2: float = 1.0) -> int:
    """Theorem 4: with this many calls or fewer, any method fails on some game of these sizes.

    To fail is to leave a gap above `epsilon` with chance 1/4 or more. `epsilon` may be up to
    `c_1` H, and `c_2` is the factor in (99).
    """
    accuracy = _scaled(game, epsilon, positive(c_1, "c_1"))
    widest = int(game.space.counts.max(axis=1).sum())  # S max_i A_i
    return math.floor(positive(c_2, "c_2") * horizon_of(game) ** 4 * widest / accuracy**2)


def _scaled(game: Game, epsilon: float, share: float) -> float:
    """`epsilon` for rewards in [0, 1]. The theorems allow up to a share of the horizon."""
    horizon, span = horizon_of(game), float(np.ptp(game.reward_bounds(), axis=1).max()) or 1.0
    accuracy = positive(epsilon, "epsilon") / span
    if not 1e-100 <= accuracy <= share * horizon:
        raise GameError(
            f"`epsilon` must be from {1e-100 * span:g} to {share * horizon * span:g} for this "
            f"theorem and game, not {epsilon!r}."
        )
    return accuracy


def _enough(game: Game, accuracy: float, delta: float, c_k: float) -> SampleSize:
    """The least K that meets (27). K is on both sides, so climb to the fixed point."""
    horizon, slots = horizon_of(game), game.space.slots
    factor = positive(c_k, "c_k", 1e50) * horizon**3 / accuracy**2
    events, rounds = slots / positive(delta, "delta", 1), 2
    while rounds < (needed := factor * (math.log(rounds) + math.log(events)) ** 4):
        rounds = math.ceil(needed)
    return SampleSize(rounds, rounds * horizon * slots)
