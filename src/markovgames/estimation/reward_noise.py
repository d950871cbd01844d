"""The error in mean rewards that a cell's own samples cannot show."""

from typing import NamedTuple

import numpy as np

from markovgames.estimation.counts import Counts

# These numbers were set on the tuning half of benchmarks/models, by benchmarks/estimated_gap.py.

USUAL_QUANTILE = 0.9
UNUSUAL = 4.0
"""A cell has met a rare event if its variance is this many times that quantile of all cells'."""
PRIOR_CALLS = 4.0
"""The weight of all states' noise in one state's, and the most weight of one cell, in calls."""
BORROWED = 0.1
"""Each call to a cell multiplies the variance that it borrows from its neighbours by this."""
OUTLYING = 9.0
"""A mean is an outlier if its squared distance from its state's is this many times the usual."""
TINY = 1e-24
"""A variance that is only rounding, in units of the reward range."""


class RewardNoise(NamedTuple):
    """Each part has shape (layers, cells, m)."""

    trust: np.ndarray  # the share of a mean's distance from its state's that is not one rare event
    corrections: np.ndarray  # what takes the rest away, in reward units
    hidden_errors: np.ndarray  # standard errors beyond those that the halves show, in reward units


def reward_noise(counts: Counts, late_shifts: np.ndarray) -> RewardNoise:
    """`late_shifts` is how far each late half's mean lies from the whole cell's.

    One rare penalty moves the mean of a thin cell far off, and its neighbours look safer than they
    are. So such a cell is put back among them, and they all share a doubt of the penalty's mean.
    """
    scales = counts.reward_scales
    calls = np.maximum(counts.calls, 1)[..., None]
    is_repeated = counts.calls > 1
    variances = counts.squares / np.maximum(calls - 1, 1)
    repeated = variances[is_repeated]
    usual = UNUSUAL * np.quantile(repeated, USUAL_QUANTILE, axis=0) if len(repeated) else 0.0
    is_unusual = variances > usual + TINY
    late_odds = counts.late.calls[..., None] / (calls - counts.late.calls[..., None])
    # Stratified halves that agree show an event that is common in its cell, however large.
    squared_errors = np.minimum((late_shifts * scales) ** 2 * late_odds, variances / calls)

    distances, spread = _distances(counts, is_unusual, usual)
    # Take away a distance that one event explains, and little of one that takes many (a garrote).
    trust = np.where(is_unusual, np.maximum(1 - 2 * squared_errors / (distances**2 + TINY), 0), 1)

    # A cell with one call shows no variance. It is suspected as far as such events are frequent.
    rate = is_unusual.sum(axis=(0, 1)) / max(counts.calls[is_repeated].sum(), 1)
    squared_event = (variances * calls * is_unusual).max(axis=(0, 1))
    is_single = counts.calls[..., None] == 1
    is_suspect = is_single & (distances**2 > OUTLYING * spread) & (distances**2 < 2 * squared_event)
    explained = 2 * rate * is_single.sum() / np.maximum(is_suspect.sum(axis=(0, 1)), 1)
    trust = np.where(is_suspect, np.maximum(1 - explained, 0), trust)

    is_seen = counts.calls[..., None] > 0
    weights = is_seen * trust / (1 + distances**2 / (OUTLYING * spread))
    among_cells = pooled_by_state(counts, distances**2, weights)
    freedom = np.minimum(calls - 1, PRIOR_CALLS)
    typical = pooled_by_state(counts, np.minimum(variances, usual), freedom)
    # If no call was repeated, noise cannot be told from real differences.
    borrowed = (typical if len(repeated) else among_cells) * BORROWED**calls
    rare_mean = (np.sqrt(squared_errors) * is_unusual).sum(axis=(0, 1)) / max(len(repeated), 1)
    unmet = (rare_mean / np.maximum(calls * rate, 1)) ** 2
    unseen = among_cells * counts.by_cell(counts.visited)[..., None]
    errors = np.sqrt(np.where(is_seen, borrowed + unmet, unseen))
    return RewardNoise(trust, (trust - 1) * distances / scales, errors / scales)


def pooled_by_state(counts: Counts, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean over each cell's state, drawn towards that over all states."""
    totals = counts.by_state(values * weights)
    masses = counts.by_state(weights.astype(float))
    overall = totals.sum(axis=(0, 1)) / np.maximum(masses.sum(axis=(0, 1)), 1)
    return counts.by_cell((totals + PRIOR_CALLS * overall) / (masses + PRIOR_CALLS))


def _distances(
    counts: Counts, is_unusual: np.ndarray, usual: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Each scaled mean less its state's, and (m,) a high quantile of their squares.

    A state's mean gives little weight to outliers.
    """
    means = counts.means * counts.reward_scales
    is_seen = counts.calls > 0
    is_ordinary = is_seen[..., None] & ~is_unusual
    weights = is_ordinary.astype(float)
    for _ in range(2):
        masses = counts.by_cell(counts.by_state(weights))
        totals = counts.by_cell(counts.by_state(means * weights))
        centres = np.divide(totals, masses, out=means.copy(), where=masses > 0)
        distances = (means - centres) * is_seen[..., None]
        spread = np.quantile(distances[is_seen] ** 2, USUAL_QUANTILE, axis=0) + usual + TINY
        weights = is_ordinary / (1 + distances**2 / spread) ** 2
    return distances, spread
