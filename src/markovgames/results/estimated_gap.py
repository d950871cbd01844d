"""How exploitable a policy is likely to be, judged from samples and without a proof."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np


@dataclass(frozen=True, repr=False)
class EstimatedGap:
    """An estimate of a policy's gap, in reward units. Unlike a `Certificate`, it proves nothing.

    It cannot see an outcome that never occurred in the samples.

    Attributes:
        value: The likeliest gap. That of a correlated policy can be negative. It is NaN if the
            samples say nothing.
        error: By about how much the true gap may exceed `value`, like a standard error.
        uniform: The same estimate for uniformly random play, which gives a scale.
        confidence: How often the true gap should be at most `high`.
    """

    value: float
    error: float
    uniform: float
    confidence: float = 0.95

    @classmethod
    def of_draws(cls, gaps: np.ndarray, uniform: float, margin: float) -> "EstimatedGap":
        """Sum up the gaps of several games that fit the samples.

        `margin` is the error of the method itself, as a share of the gap.

        :meta private:
        """
        value = float(np.median(gaps))
        size = np.abs(gaps).max() or 1.0  # Squares of rewards may overflow.
        spread = size * math.sqrt(np.mean(((gaps - value) / size) ** 2))
        # A few draws lie closer to their own median than a further one would, such as the truth.
        spread *= math.sqrt(1 + 2 / len(gaps))
        return cls(value, float(spread + margin * abs(value)), float(uniform))

    @property
    def high(self) -> float:
        """A gap that the true one is unlikely to exceed, at `confidence`."""
        if math.isnan(self.value):
            return math.inf
        return self.value + self.error * max(NormalDist().inv_cdf(self.confidence), 0)

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "unknown, as the samples are too few to estimate it"
        scale = (
            ""
            if math.isnan(self.uniform)
            else f"; the uniform policy's is about {self.uniform:.3g}"
        )
        return f"about {self.value:.3g}, and likely under {self.high:.3g}{scale}"

    def __repr__(self) -> str:
        return f"Estimated gap: {self} (not a proof)"


UNKNOWN_GAP = EstimatedGap(math.nan, math.nan, math.nan)
