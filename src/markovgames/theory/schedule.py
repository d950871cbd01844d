"""The learning rates and step sizes of weighted FTRL."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovgames._numba import in_python
from markovgames.errors import GameError
from markovgames.learners.qftrl.update import learning_rate
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.theory.checks import positive

ROUNDING = 1e-12
"""The relative error that a schedule may have in a condition that it meets with equality."""


class Schedule:
    """The weights and the step sizes of `WeightedFTRL`, for n rounds. `len(schedule)` is n.

    They must meet the conditions of Theorem 3. The first is 0 < α_1 ≤ 1. From k = 2 on, the others
    are 0 < α_k < 1 and 0 < η_{k+1} (1 − α_k) ≤ η_k.

    Args:
        alphas: `(n,)`: α_1 to α_n, the weight with which each round's loss enters the running
            average.
        etas: `(n,)`: η_2 to η_{n+1}, the step size used after each round. The theorem fixes η_1.

    Attributes:
        eta_hats: `(n,)`: η̂_1 to η̂_n, the effective step sizes (35).

    Raises:
        GameError: If the shapes differ, or if a condition is broken. The message names the
            condition and the round.

    Example:
        >>> mg.theory.Schedule(alphas=[1, 0.5], etas=[1, 2]).weights()
        array([0.5, 0.5])
    """

    def __init__(self, alphas: ArrayLike, etas: ArrayLike) -> None:
        self.alphas = alphas = as_floats(alphas, "`alphas`").copy()
        self.etas = etas = as_floats(etas, "`etas`").copy()
        if alphas.ndim != 1 or alphas.shape != etas.shape or not len(alphas):
            raise GameError(
                "`alphas` and `etas` need one number for each round, "
                f"but have shapes {alphas.shape} and {etas.shape}."
            )
        _require((alphas[:1] > 0) & (alphas[:1] <= 1), 1, "0 < alpha_1 <= 1")
        _require((alphas[1:] > 0) & (alphas[1:] < 1), 2, "0 < alpha_k < 1")
        _require((etas > 0) & (etas < math.inf), 1, "0 < eta_{k+1} < inf")
        self.eta_hats = np.append(etas[0], etas[:-1] / (1 - alphas[1:]))
        # Useful schedules meet this one with equality, up to rounding.
        _require(etas <= self.eta_hats * (1 + ROUNDING), 1, "eta_{k+1} (1 - alpha_k) <= eta_k")

    @classmethod
    def paper(cls, rounds: int, horizon: int, c_alpha: float = 24.0) -> Self:
        """Make the schedule (22) and (23), which `QFTRL.paper()` uses.

        Args:
            rounds: K, the number of rounds, at least 2.
            horizon: H, the horizon of the game. The step sizes shrink with its square root.
            c_alpha: The constant in (22). The larger it is, the more weight late rounds get. The
                paper's proof needs 24 or more.

        Returns:
            A schedule for K rounds.

        Raises:
            GameError: If an argument is out of range.
            TooLargeError: If the schedule would not fit in memory.
        """
        rounds = limits.whole_number(rounds, "`rounds`", limits.MAX_SAMPLES, least=2)
        horizon = limits.whole_number(horizon, "The horizon", limits.MAX_HORIZON)
        limits.require_memory(48.0 * rounds, f"A schedule of {rounds:,} rounds")
        alphas = paper_alphas(rounds, positive(c_alpha, "c_alpha"))
        return cls(alphas, np.sqrt(math.log(rounds) / (alphas * horizon)))

    def __len__(self) -> int:
        return len(self.alphas)

    def weights(self, rounds: int | None = None) -> np.ndarray:
        """Compute the weight (5) that each round has in the running average.

        Args:
            rounds: The number of rounds played so far. By default, all of them.

        Returns:
            `(rounds,)` weights. They add up to 1 if α_1 is 1.

        Raises:
            GameError: If `rounds` is not from 1 to the length of the schedule.
        """
        rounds = len(self) if rounds is None else limits.whole_number(rounds, "`rounds`", len(self))
        return weights_of(self.alphas[:rounds])


def paper_alphas(rounds: int, c_alpha: float) -> np.ndarray:
    """(22): α_1 to α_K, by the function that Q-FTRL's kernel calls."""
    rate: Any = in_python(learning_rate)
    return rate(np.arange(1, rounds + 1), c_alpha * math.log(rounds))


def weights_of(alphas: np.ndarray) -> np.ndarray:
    """(5): each α_k, times 1 − α_j for every later round j."""
    return alphas * np.append(np.cumprod(1 - alphas[:0:-1])[::-1], 1.0)


def _require(holds: np.ndarray, first_round: int, condition: str) -> None:
    if not holds.all():
        raise GameError(
            f"Theorem 3 needs {condition}, which this schedule breaks at "
            f"k = {first_round + int(holds.argmin())}. Change it there, or use `Schedule.paper`."
        )
