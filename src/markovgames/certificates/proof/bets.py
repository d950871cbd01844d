"""The inequality behind every bound: a bet against a mean cannot win much.

Let x have mean y, and fix a `centre` and a `rate` such that rate * (x - centre) < 1. Then
(1 - rate * (x - centre)) * exp(rate * (y - centre)) has a mean of at most 1. Over n samples, these
factors multiply to exp(n * rate * (y - f)), where f is the samples' *cautious mean*

    f = centre - mean(log(1 - rate * (x - centre))) / rate.

It is about their mean plus rate * variance / 2. See "One inequality" in docs/proof.md.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline

MOST_STAKE = 0.9
"""A bet that is fixed in advance loses at most this share on the worst sample. A judgement."""


class Spread(NamedTuple):
    """A summary of some samples. `rise` is positive, and none exceeds `mean + rise`."""

    calls: float
    mean: float
    variance: float
    rise: float


@inline
def cautious_mean(spread: Spread, centre: float, rate: float) -> float:
    """The largest cautious mean that samples with this spread can have.

    They then take two values, of which one is the largest allowed (as in Bennett's inequality).
    """
    fall = spread.variance / spread.rise
    high_share = fall / (fall + spread.rise)
    high = rate * (spread.mean + spread.rise - centre)
    low = rate * (spread.mean - fall - centre)
    if high >= 1:
        return math.inf
    return centre - (high_share * math.log1p(-high) + (1 - high_share) * math.log1p(-low)) / rate


@inline
def best_centre(spread: Spread, rate: float) -> float:
    """The centre at which `cautious_mean` is least. It solves a quadratic equation."""
    slope = 1 + rate * (spread.variance / spread.rise - spread.rise)
    root = math.sqrt(slope**2 + 4 * rate**2 * spread.variance)
    if slope > 0:
        return spread.mean + 2 * rate * spread.variance / (root + slope)
    return spread.mean + (root - slope) / (2 * rate)


class Mean:
    """Upper bounds on the means of several columns of independent samples, valid at all times.

    Each batch is bet on with a centre and a rate that come from the batches before it.
    """

    def __init__(self, bottoms: np.ndarray, tops: np.ndarray, delta: float) -> None:
        self.count = 0
        self._tops = tops
        self._odds = math.log(1 / delta)
        self._stakes = np.zeros(tops.shape)  # The sum of the samples' rates
        self._staked_means = np.zeros(tops.shape)  # and that of rate * cautious mean.
        # One imagined sample in the middle of the range guides the first bets.
        self._guess = (bottoms + tops) / 2
        self._shifts = np.zeros(tops.shape)
        self._squares = ((tops - bottoms) / 4) ** 2

    def add(self, samples: np.ndarray, final_count: float) -> None:
        """Take (n, …) samples, with bets that suit about `final_count` samples in all."""
        shift = self._shifts / (self.count + 1)
        centre = self._guess + shift
        variance = np.maximum(self._squares / (self.count + 1) - shift**2, 0)
        with np.errstate(divide="ignore"):
            best_rate = np.sqrt(2 * self._odds / (final_count * variance))
        rate = np.minimum(best_rate, MOST_STAKE / (self._tops - centre))
        self._stakes += len(samples) * rate
        self._staked_means += len(samples) * rate * centre
        self._staked_means -= np.log1p(-rate * (samples - centre)).sum(axis=0)
        self.count += len(samples)
        self._shifts += (samples - self._guess).sum(axis=0)
        self._squares += ((samples - self._guess) ** 2).sum(axis=0)

    @property
    def estimate(self) -> np.ndarray:
        return self._guess + self._shifts / max(self.count, 1)

    def upper(self, odds: float | None = None) -> np.ndarray:
        """Each column's bound, which fails with probability `delta`, or else exp(-`odds`)."""
        if not self.count:
            return self._tops
        odds = self._odds if odds is None else odds
        return np.minimum((self._staked_means + odds) / self._stakes, self._tops)
