"""How accurate an equilibrium of a game without a horizon must be."""

from dataclasses import dataclass

import numpy as np

from markovgames.evaluation.chain_values import ROUNDING
from markovgames.evaluation.rounding import EPSILON
from markovgames.matrix_games.digits import UNDERFLOW

PRECISION = 1e-9
"""By default, values and gaps are right to this share of the payoffs that are played.

It is a judgement: far finer than any use needs, and still above rounding at usual discounts."""

_GAP_PER_CHANGE = 2.5
"""If one more step moves the values by c, the gap is at most 2c / (1 - discount). The further 0.5
is a judgement, which leaves room for the rounding that `is_proved_by` adds."""


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The gap allowed from each state: `tolerance`, or else `precision` times its stakes.

    Stakes count as at most `most_stakes`, so that a constant added to all rewards costs nothing.

    Attributes:
        precision: The gap allowed, as a share of the stakes.
        tolerance: The gap allowed, in reward units. If it is given, it replaces `precision`.
        most_stakes: One number, or one per player.
    """

    precision: float = PRECISION
    tolerance: float | None = None
    most_stakes: float | np.ndarray = np.inf

    def allowed_gap(self, stakes: float | np.ndarray) -> float | np.ndarray:
        if self.tolerance is not None:
            return self.tolerance
        return self.precision * np.minimum(stakes, self.most_stakes)

    def allowed_change(
        self, stakes: float | np.ndarray, discount: float | np.ndarray
    ) -> np.ndarray:
        """How far one more step may still move a value: little enough, or by rounding alone."""
        small_enough = self.allowed_gap(stakes) * (1 - discount) / _GAP_PER_CHANGE
        return np.maximum(small_enough, ROUNDING * stakes + UNDERFLOW)

    def is_proved_by(
        self, change: np.ndarray, stakes: np.ndarray, discount: float | np.ndarray
    ) -> bool:
        """Whether the gap is small enough, if one more step moves the values by `change`."""
        gaps = 2 * (change + EPSILON * stakes) / (1 - discount)
        return bool((gaps <= self.allowed_gap(stakes) + UNDERFLOW / EPSILON).all())

    def __str__(self) -> str:
        if self.tolerance is None:
            return f"{self.precision:g} of the payoffs played"
        return f"{self.tolerance:.2g}"
