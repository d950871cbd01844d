"""Estimates with 95% intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
"""The size of a bootstrap. Chosen by judgement: it leaves 50 resamples in each tail."""


class Fit(NamedTuple):
    """A number that is computed, not estimated, has no interval. NaN means no result."""

    value: float
    low: float = math.nan
    high: float = math.nan


def exponent(x: Any, y: Any) -> Fit:
    """The least-squares slope of log y on log x. A missing or non-positive y gives no result."""
    if not (np.asarray(y) > 0).all():
        return Fit(math.nan)
    line = stats.linregress(np.log(np.asarray(x, float)), np.log(np.asarray(y, float)))
    return _around(line.slope, line.stderr, len(x) - 2)


def geometric_mean(values: Any) -> Fit:
    logs = np.log(np.asarray(values, float))
    return Fit(*np.exp(_around(logs.mean(), stats.sem(logs), len(logs) - 1)).tolist())


def crossing(x: Any, excess: Any) -> float:
    """The x from which `excess` stays below 0, by straight lines. Infinite if outside the range."""
    x = np.asarray(x, float)
    excess = np.asarray(excess, float)
    if np.isnan(excess).any():
        return math.nan
    if excess[-1] >= 0 or excess.max() < 0:
        return math.inf if excess[-1] >= 0 else -math.inf
    k = np.flatnonzero(excess >= 0)[-1]
    return float(x[k] + (x[k + 1] - x[k]) * excess[k] / (excess[k] - excess[k + 1]))


def mean_crossing(x: Any, excess: np.ndarray) -> Fit:
    """The `crossing` of the mean of (seeds, x) curves, with a bootstrap over seeds."""
    picks = np.random.default_rng(0).integers(len(excess), size=(RESAMPLES, len(excess)))
    resampled = np.sort([crossing(x, curve) for curve in excess[picks].mean(axis=1)])
    tail = RESAMPLES // 40  # 2.5% on each side.
    return Fit(crossing(x, excess.mean(axis=0)), *resampled[[tail, -1 - tail]].tolist())


def _around(value: float, error: float, freedom: int) -> Fit:
    reach = stats.t.ppf(0.975, freedom) * error
    return Fit(float(value), float(value - reach), float(value + reach))
