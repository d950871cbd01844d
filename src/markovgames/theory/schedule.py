"""The learning rates and step sizes of weighted FTRL."""

import math
from typing import Any, Self

import numpy as np

from markovgames._numba import in_python
from markovgames.errors import GameError
from markovgames.learners.qftrl.update import learning_rate
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.theory.checks import positive


class Schedule:
    """Rates for n rounds that meet the conditions of Theorem 3.

    Args:
        alphas: alpha_1 to alpha_n, the weight of each round's loss in the running average.
        etas: eta_2 to eta_{n+1}, the step size used after each round. The theorem fixes eta_1.

    Attributes:
        eta_hats: The effective step sizes of (35), for rounds 1 to n.
    """

    def __init__(self, alphas: Any, etas: Any) -> None:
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
        _require(etas <= self.eta_hats * (1 + 1e-12), 1, "eta_{k+1} (1 - alpha_k) <= eta_k")

    @classmethod
    def paper(cls, rounds: int, horizon: int, c_alpha: float = 24.0) -> Self:
        """The rates (22) and (23) that `QFTRL.paper()` uses for K `rounds`."""
        rounds = limits.whole_number(rounds, "`rounds`", limits.MAX_SAMPLES, least=2)
        horizon = limits.whole_number(horizon, "The horizon", limits.MAX_HORIZON)
        limits.require_memory(48.0 * rounds, f"A schedule of {rounds:,} rounds")
        alphas = paper_alphas(rounds, positive(c_alpha, "c_alpha"))
        return cls(alphas, np.sqrt(math.log(rounds) / (alphas * horizon)))

    def __len__(self) -> int:
        return len(self.alphas)

    def weights(self, rounds: int | None = None) -> np.ndarray:
        """The weight (5) of each round so far, after `rounds` of them; by default after all."""
        rounds = len(self) if rounds is None else limits.whole_number(rounds, "`rounds`", len(self))
        return weights_of(self.alphas[:rounds])


def paper_alphas(rounds: int, c_alpha: float) -> np.ndarray:
    rate: Any = in_python(learning_rate)
    return rate(np.arange(1, rounds + 1), c_alpha * math.log(rounds))


def weights_of(alphas: np.ndarray) -> np.ndarray:
    return alphas * np.append(np.cumprod(1 - alphas[:0:-1])[::-1], 1.0)


def _require(holds: np.ndarray, first_round: int, condition: str) -> None:
    if not holds.all():
        raise GameError(
            f"Theorem 3 needs {condition}, which this schedule breaks at "
            f"k = {first_round + int(holds.argmin())}. Change it there, or use `Schedule.paper`."
        )
