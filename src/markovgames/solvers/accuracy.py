"""How accurate a plan without a horizon must be."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovgames.evaluation.chain_values import ROUNDING, UNDERFLOW
from markovgames.evaluation.rounding import EPSILON

PRECISION = 1e-9
"""The default share of the payoffs that are played to which values and gaps are right."""


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The gap allowed from each state: `tolerance`, or else `precision` times its stakes.

    Stakes count as at most `most_stakes`, so that a constant added to all rewards costs nothing.
    """

    precision: float = PRECISION
    tolerance: float | None = None
    most_stakes: Any = np.inf

    def allowed_gap(self, stakes: Any) -> Any:
        if self.tolerance is not None:
            return self.tolerance
        return self.precision * np.minimum(stakes, self.most_stakes)

    def allowed_change(self, stakes: Any, discount: Any) -> Any:
        """How far one more step may still move a value: little enough, or by rounding alone."""
        small_enough = self.allowed_gap(stakes) * (1 - discount) / 2.5
        return np.maximum(small_enough, ROUNDING * stakes + UNDERFLOW)

    def is_proved_by(self, change: np.ndarray, stakes: np.ndarray, discount: Any) -> bool:
        """Whether the gap is small enough, if one more step moves the values by `change`."""
        gaps = 2 * (change + EPSILON * stakes) / (1 - discount)
        return bool((gaps <= self.allowed_gap(stakes) + UNDERFLOW / EPSILON).all())

    def __str__(self) -> str:
        if self.tolerance is None:
            return f"{self.precision:g} of the payoffs played"
        return f"{self.tolerance:.2g}"
