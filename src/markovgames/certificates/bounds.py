"""A bound on a mean that adapts to the variance, and that dynamic programming can compute.

Let G lie in a range of length R, and let M be the mean of exp(theta G) over n independent draws, or
any average of such means. With lambda = (1 - exp(-theta R)) / R, and with chance 1 - delta,

    E G <= (log M - log(1 - theta log(1 / delta) / (lambda n))) / theta.

Many draws call for a tiny theta, and then all that M says lies in digits that a float near 1 lacks.
So the code carries the *excess* M - 1 in its place, and adds up long sums with compensation.
"""

import math

import numpy as np

RATIO = 3
"""Between one theta and the next."""

PLAIN_TERMS = 1 << 14
"""The most terms that are added up without compensation."""

ROUNDING_PER_STEP = 4e-11
"""The most that such a sum can move a bound, as a share of R: `PLAIN_TERMS` rounding errors,
magnified by up to exp(theta R) / (theta R), where theta R is at most 4."""


def thetas(draws: int, delta: float) -> np.ndarray:
    """Values of theta R, from the best one for the largest variance up to the best one for none."""
    lowest = min(1.0, 3 * math.sqrt(2 * math.log(4 / delta) / draws))
    return lowest * float(RATIO) ** np.arange(max(1, math.ceil(math.log(4 / lowest, RATIO))))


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
