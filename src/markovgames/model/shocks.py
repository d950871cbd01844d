"""Private payoff shocks, as in empirical models of dynamic oligopoly."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from markovgames.errors import GameError
from markovgames.model.space import Space


@dataclass(frozen=True)
class _Shocks:
    scale: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.scale, Real) and 0 < float(self.scale) < math.inf):
            raise GameError(f"The shocks' scale must be a positive number, not {self.scale!r}.")

    @property
    def name(self) -> str:
        """Its key in `SHOCKS_BY_NAME`.

        :meta private:
        """
        return type(self).__name__.lower()

    def __str__(self) -> str:
        return f"{self.name} shocks of scale {float(self.scale):g}"


class Logit(_Shocks):
    """Each action's reward gets an independent Gumbel shock, which only its player sees.

    The shocks have mean 0, so a player's value is `scale` times the log of the sum of
    exp(payoff / `scale`) over its actions. They are drawn anew at every step.

    Args:
        scale: The size of the shocks, in reward units. The standard Gumbel shock has scale 1.

    Example:
        >>> game = mg.TabularGame(np.array([[[0.0], [1.0]]]), np.ones((1, 2, 1)), horizon=1)
        >>> mg.solve(game, shocks=mg.Logit(1.0)).policy.marginal(0, 0, 0).round(3)
        array([0.269, 0.731])
    """

    def mean_shock(self, probabilities: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The mean shock of the action taken, for each run of `probabilities`.

        :meta private:
        """
        logs = np.log(np.where(probabilities > 0, probabilities, 1))
        return -self.scale * np.add.reduceat(probabilities * logs, starts[:-1])

    def response(self, payoffs: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The probability that each action is the best in its run of `payoffs`, once shocked.

        :meta private:
        """
        counts = np.diff(starts)
        best = np.repeat(np.maximum.reduceat(payoffs, starts[:-1]), counts)
        weights = np.exp((payoffs - best) / self.scale)
        return weights / np.repeat(np.add.reduceat(weights, starts[:-1]), counts)


class Probit(_Shocks):
    """One of a player's two actions gets a normal shock to its reward, which only it sees.

    The shock has mean 0, and is drawn anew at every step. Which action gets it makes no difference.

    Args:
        scale: The shock's standard deviation, in reward units.

    Example:
        >>> game = mg.TabularGame(np.array([[[0.0], [1.0]]]), np.ones((1, 2, 1)), horizon=1)
        >>> mg.solve(game, shocks=mg.Probit(1.0)).policy.marginal(0, 0, 0).round(3)
        array([0.159, 0.841])
    """

    def mean_shock(self, probabilities: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """As for `Logit`.

        :meta private:
        """
        from scipy.special import ndtri

        threshold = ndtri(np.minimum.reduceat(probabilities, starts[:-1]).clip(0, 1))
        return self.scale * np.exp(-(threshold**2) / 2) / math.sqrt(2 * math.pi)

    def response(self, payoffs: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """As for `Logit`.

        :meta private:
        """
        from scipy.special import ndtr

        first = starts[:-1][np.diff(starts) == 2]
        advantage = (payoffs[first] - payoffs[first + 1]) / self.scale
        probabilities = np.ones(len(payoffs))
        probabilities[first] = ndtr(advantage)
        probabilities[first + 1] = ndtr(-advantage)
        return probabilities


Shocks: TypeAlias = Logit | Probit
"""Private shocks to the rewards."""

SHOCKS_BY_NAME: dict[str, type[Shocks]] = {"logit": Logit, "probit": Probit}
"""As files and the command name them."""


def require_shocks_fit(shocks: object, space: Space) -> None:
    """Refuse anything but None, or shocks that suit the numbers of actions."""
    if not (shocks is None or isinstance(shocks, Logit | Probit)):
        raise GameError(f"`shocks` must be mg.Logit(scale) or mg.Probit(scale), not {shocks!r}.")
    if isinstance(shocks, Probit) and space.counts.max() > 2:
        state, player = np.argwhere(space.counts > 2)[0].tolist()
        raise GameError(
            f"Probit shocks are for at most two actions, but player {space.players[player]!r} has "
            f"{space.counts[state, player]} in state {space.states[state]!r}. Use logit shocks."
        )
