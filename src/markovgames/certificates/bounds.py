"""A bound on a mean that adapts to the variance, and that dynamic programming can compute.

Let G lie in a range of length R, and let M be the mean of exp(theta G) over n independent draws, or
any average of such means. Let lambda = (1 - exp(-theta R)) / R. With probability 1 - delta,

    E G <= (log M - log(1 - theta log(1 / delta) / (lambda n))) / theta.

Many draws call for a tiny theta. M is then so close to 1 that a float would lose what matters. So
the code carries the *excess* M - 1 in its place, and adds up long sums with compensation.
"""

import math

import numpy as np

THETA_RATIO = 3
"""Each theta is this many times the one before. A judgement, on which `sweep._add` relies."""

LARGEST_THETA = 4
"""Every theta R is below this. By then lambda R is within 2% of its limit, which is 1."""

PLAIN_TERMS = 1 << 14
"""The most terms that are added up without compensation."""

ROUNDING_PER_STEP = 4e-11
"""The most that such a sum can move a bound, as a share of R: `PLAIN_TERMS` rounding errors,
magnified by up to exp(theta R) / (theta R), where theta R is at most `LARGEST_THETA`."""


def thetas(draws: int, delta: float) -> np.ndarray:
    """Values of theta R, from the best one for the largest variance up to the best one for none."""
    # This is the best one if G has a standard deviation of R / 3, and four thetas share delta.
    lowest = min(1.0, 3 * math.sqrt(2 * math.log(4 / delta) / draws))
    count = max(1, math.ceil(math.log(LARGEST_THETA / lowest, THETA_RATIO)))
    return lowest * float(THETA_RATIO) ** np.arange(count)


def upper_bound(excess: np.ndarray, theta: np.ndarray, draws: int, delta: float) -> np.ndarray:
    """A bound on E G / R, from the means (…, J) of exp(theta G / R) - 1, which share `delta`."""
    penalty = theta * math.log(len(theta) / delta) / (-np.expm1(-theta) * draws)
    with np.errstate(divide="ignore"):
        return ((np.log1p(excess) - np.log1p(-np.minimum(penalty, 1))) / theta).min(axis=-1)


def add_compensated(total: np.ndarray, lost: np.ndarray, terms: np.ndarray) -> None:
    """Kahan's sum, whose error does not grow with its length. `lost` is what rounding dropped."""
    owed = terms + lost
    rounded = total + owed
    lost[...] = owed - (rounded - total)
    total[...] = rounded
