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

LEAST_ACCURACY = 1e-100
"""With `MAX_CONSTANT`, it keeps the number of rounds within the range of a float."""

MAX_CONSTANT = 1e50


class SampleSize(NamedTuple):
    """The size of a run of `QFTRL.paper()` that a theorem says is enough.

    Attributes:
        rounds: K, the number of rounds at each step.
        samples: K H S ΣA, the number of calls to the simulator.
    """

    rounds: int
    samples: int


def cce_samples(game: Game, epsilon: float, delta: float = 0.05, c_k: float = 1.0) -> SampleSize:
    """Compute Theorem 2's budget for `QFTRL.paper()` to find a coarse correlated equilibrium.

    Args:
        game: A game with a horizon, no discount and a known number of states.
        epsilon: The target gap, in the units of the rewards. To get ε, it is divided by the width
            of the reward range, after that range is widened to include 0. ε may be at most H.
        delta: δ, the probability that the guarantee fails.
        c_k: The theorem's constant. The paper gives no value for it, so the default shows how the
            cost scales but guarantees nothing.

    Returns:
        The smallest K with K ≥ c_k H³ log⁴(K S ΣA / δ) / ε², and the calls that K rounds make.

    Raises:
        GameError: If the theorem does not cover the game, or if an argument is out of range.

    Example:
        >>> size = mg.theory.cce_samples(mg.games.intrusion(horizon=5), epsilon=0.5)
        >>> size.samples // size.rounds  # H S ΣA
        40
    """
    return _enough(game, _scaled(game, epsilon, 1.0), delta, c_k)


def nash_samples(game: Game, epsilon: float, delta: float = 0.05, c_k: float = 1.0) -> SampleSize:
    """Compute Theorem 1's budget for `QFTRL.paper()` to find a Nash equilibrium.

    In a zero-sum game, the marginals of a coarse correlated equilibrium with a gap of ε/2 have a
    Nash gap of at most ε. So this is `cce_samples` for half the gap.

    Args:
        game: A zero-sum game with a horizon, no discount and a known number of states.
        epsilon: The target gap, in the units of the rewards. To get ε, it is divided by the width
            of the reward range, after that range is widened to include 0. ε may be at most H.
        delta: δ, the probability that the guarantee fails.
        c_k: The theorem's constant. The paper gives no value for it, so the default shows how the
            cost scales but guarantees nothing.

    Returns:
        The number of rounds at each step, and the calls that they make.

    Raises:
        GameError: If the theorem does not cover the game, or if an argument is out of range.
    """
    accuracy = _scaled(game, epsilon, 1.0)
    if not game.zero_sum:
        raise GameError("Theorem 1 is for two-player zero-sum games. Use `cce_samples`.")
    return _enough(game, accuracy / 2, delta, c_k)


def lower_bound(game: Game, epsilon: float, c_1: float = 1.0, c_2: float = 1.0) -> int:
    """Compute Theorem 4's budget, with which any method fails on some game of these sizes.

    To fail is to leave a gap above `epsilon` with probability 1/4 or more. This is a statement
    about the hardest game of these sizes, not about `game` itself. The paper gives no values for
    the two constants, so the defaults show how the cost scales but guarantee nothing.

    Args:
        game: A game with a horizon, no discount and a known number of states.
        epsilon: The target gap, in the units of the rewards. To get ε, it is divided by the width
            of the reward range, after that range is widened to include 0.
        c_1: The theorem holds for ε up to `c_1` times H.
        c_2: The constant factor in (99).

    Returns:
        c_2 H⁴ S max A / ε², rounded down. That many calls, or fewer, are not enough.

    Raises:
        GameError: If the theorem does not cover the game, or if an argument is out of range.
    """
    accuracy = _scaled(game, epsilon, positive(c_1, "c_1"))
    widest = int(game.space.counts.max(axis=1).sum())  # S max_i A_i
    return math.floor(positive(c_2, "c_2") * horizon_of(game) ** 4 * widest / accuracy**2)


def _scaled(game: Game, epsilon: float, fraction: float) -> float:
    """`epsilon` for rewards in [0, 1]. The theorems allow up to a `fraction` of the horizon."""
    horizon = horizon_of(game)
    span = float(np.ptp(game.reward_bounds(), axis=1).max()) or 1.0
    accuracy = positive(epsilon, "epsilon") / span
    most = fraction * horizon
    if not LEAST_ACCURACY <= accuracy <= most:
        raise GameError(
            f"`epsilon` must be from {LEAST_ACCURACY * span:g} to {most * span:g} for this "
            f"theorem and game, not {epsilon!r}."
        )
    return accuracy


def _enough(game: Game, accuracy: float, delta: float, c_k: float) -> SampleSize:
    """The least K that meets (27). K is on both sides, so iterate to the fixed point."""
    horizon = horizon_of(game)
    slots = game.space.slots
    factor = positive(c_k, "c_k", MAX_CONSTANT) * horizon**3 / accuracy**2
    events = slots / positive(delta, "delta", 1)
    rounds = 2
    while rounds < (needed := factor * (math.log(rounds) + math.log(events)) ** 4):
        rounds = math.ceil(needed)
    return SampleSize(rounds, rounds * horizon * slots)
