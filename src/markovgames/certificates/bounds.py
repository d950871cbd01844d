"""A bound on a mean that adapts to the variance, and that dynamic programming can compute.

Let G lie in a range of length R, and let M be the mean of exp(theta G) over n independent draws, or
any average of such means. With lambda = (1 - exp(-theta R)) / R, and with chance 1 - delta,

    E G <= (log M - log(1 - theta log(1 / delta) / (lambda n))) / theta.
"""

import math

import numpy as np

RATIO = 3
"""Between one theta and the next."""


def thetas(draws: int, delta: float) -> np.ndarray:
    """Values of theta R, from the best one for the largest variance up to the best one for none."""
    lowest = min(1.0, 3 * math.sqrt(2 * math.log(4 / delta) / draws))
    return lowest * float(RATIO) ** np.arange(max(1, math.ceil(math.log(4 / lowest, RATIO))))


def upper_bound(means: np.ndarray, theta: np.ndarray, draws: int, delta: float) -> np.ndarray:
    """A bound on E G / R, from the means (…, J) of exp(theta G / R). `delta` is shared over J."""
    room = 1 - theta * math.log(len(theta) / delta) / (-np.expm1(-theta) * draws)
    with np.errstate(divide="ignore"):
        return ((np.log(means) - np.log(np.maximum(room, 0))) / theta).min(axis=-1)
