"""The error in mean rewards that a cell's own samples cannot show.

One rare penalty moves the mean of a thin cell far off, and its neighbours look safer than they are.
So such *events* are pooled: some share of all cells carries one, at a common rate. A cell that has
met an event is drawn towards that rate, and one that has not may yet carry it.
"""

from typing import NamedTuple

import numpy as np

from markovgames.estimation.counts import Counts

# These numbers were set by comparing with exact gaps, on benchmarks/models and on
# random games with rare penalties.

USUAL_QUANTILE = 0.9
UNUSUAL = 4.0
"""A cell has met an event if its variance is this many times that quantile of all cells'."""
REMOTE = 1000.0
"""So it has if its variance is this many times the median cell's, with its squared distance."""
LEAST_SIZE = 0.2
"""Only events of at least this share of the largest one's size are pooled."""
OUTLYING = 9.0
"""A mean is an outlier if its squared distance from its state's is this many times the usual."""
LEAST_CARRIERS = 0.35
MOST_CARRIERS = 0.9
"""The bounds on the share of all cells that is taken to carry an event, once one is seen."""
COMMON_RATE = 0.1
"""An event that recurs this often is common. Fines recurred up to 0.03, and captures from 0.1."""
UNMET_SHARES = 0.35, 0.75
"""In a variant, events that were not met count at a share of their size from this range. Cells that
carry one are usually alike, so independent draws at full size overstated gaps two to four times."""
PRIOR_CALLS = 4.0
"""The weight of all states' noise in one state's, and the most weight of one cell, in calls."""
BORROWED = 0.1
"""The share of its neighbours' variance that a cell with one call borrows. More overstated gaps."""
TINY = 1e-24
"""A variance that is only rounding, in units of the reward range."""


class Events(NamedTuple):
    """The events in one player's rewards."""

    sizes: np.ndarray  # (n,): what the event adds to the mean reward, as each cell showed it
    carrying: np.ndarray  # (layers, cells): the probability that a cell carries one unseen


class RewardNoise(NamedTuple):
    """The arrays have shape (layers, cells, m), and are in reward units."""

    corrections: np.ndarray  # what draws the cells that have met an event towards the common rate
    trust: np.ndarray  # the share of such a cell's distance from its state's mean that stays
    hidden_errors: np.ndarray  # the standard errors of the cells that have no halves
    events: list[Events]  # by player

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Errors that the halves do not show."""
        errors = self.hidden_errors * rng.standard_normal(self.hidden_errors.shape)
        share = rng.uniform(*UNMET_SHARES)
        for player, (sizes, carrying) in enumerate(self.events):
            if len(sizes):
                carries = rng.random(carrying.shape) < carrying
                errors[carries, player] += share * rng.choice(sizes, carries.sum())
                # The share narrows only the scatter. On average a cell carries the whole event.
                errors[..., player] += (1 - share) * sizes.mean() * carrying
        return errors


class _Cells(NamedTuple):
    """What each cell shows, after scaling. The arrays broadcast to (layers, cells, m)."""

    calls: np.ndarray
    variances: np.ndarray  # of one call
    is_unusual: np.ndarray  # whether that variance is far above most cells'
    distances: np.ndarray  # of the cell's mean from its state's
    spread: np.ndarray  # a high quantile of the squared distances


def reward_noise(counts: Counts, late_shifts: np.ndarray) -> RewardNoise:
    """`late_shifts` is how far each late half's mean lies from the whole cell's."""
    calls = counts.calls[..., None]
    variances = counts.squares / np.maximum(calls - 1, 1)
    usual = _usual_variance(counts, variances[counts.calls > 1])
    is_unusual = variances > usual
    cells = _Cells(calls, variances, is_unusual, *_distances(counts, is_unusual, usual))
    corrections, doubt, events = _pooled_events(counts, cells, late_shifts)
    errors = _errors_without_halves(counts, cells, doubt)
    return RewardNoise(corrections, 1 - doubt, errors, events)


def _pooled_events(
    counts: Counts, cells: _Cells, late_shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[Events]]:
    """The corrections, the share of each distance that is put down to one event, and the events."""
    scales = counts.reward_scales
    calls = np.maximum(cells.calls, 1)
    distances = cells.distances

    # A reward that takes two values shows their distance and their frequency in its two moments.
    lengths = np.abs(distances) + np.sqrt(TINY)
    sizes = np.minimum(lengths + counts.squares / calls / lengths, np.sqrt(cells.variances * calls))
    largest = (sizes * cells.is_unusual).max(axis=(0, 1))
    has_event = cells.is_unusual & (sizes > LEAST_SIZE * largest)
    frequencies = lengths / np.maximum(sizes, lengths) * has_event
    mean_rate = _total(frequencies) / max(np.count_nonzero(calls > 1), 1)
    seen_rate = _total(frequencies * calls) / np.maximum(_total(has_event * calls), 1)
    rate = np.minimum(seen_rate, mean_rate / LEAST_CARRIERS)
    means = rate * np.copysign(sizes, distances)

    # Take away a distance that one event explains, and little of one that takes many. Stratified
    # halves that agree show an event that is common in its cell, however large.
    late_calls = counts.late.calls[..., None]
    late_odds = late_calls / (calls - late_calls)
    squared_errors = np.minimum((late_shifts * scales) ** 2 * late_odds, cells.variances / calls)
    doubt = np.minimum(2 * squared_errors / lengths**2, 1) * has_event

    # A cell with one call shows no variance. It is suspected as far as events are frequent.
    is_single = cells.calls == 1
    is_suspect = is_single & (distances**2 > OUTLYING * cells.spread) & (lengths < 2 * largest)
    explained = 2 * mean_rate * is_single.sum() / np.maximum(_total(is_suspect), 1)
    doubt = np.where(is_suspect, np.minimum(explained, 1), doubt)
    corrections = doubt * (np.where(is_suspect, rate * distances, means) - distances)

    # By Bayes' rule, a cell is ever less likely to carry an event that its calls do not meet.
    carriers = np.minimum(mean_rate / np.maximum(rate, TINY), MOST_CARRIERS)
    unmet = carriers * (1 - rate) ** calls
    carrying = unmet / (unmet + 1 - carriers) * ((cells.calls > 0) & ~has_event & ~is_suspect)
    # An event that recurs where it was met is no rare one. The other cells would have shown it.
    recurrences = _total(np.maximum(frequencies * calls - 1, 0))
    carrying *= recurrences < COMMON_RATE * (_total(has_event * (calls - 1)) + PRIOR_CALLS)
    events = [
        Events(means[has_event[..., i], i] / scale, carrying[..., i])
        for i, scale in enumerate(scales)
    ]
    return corrections / scales, doubt, events


def _errors_without_halves(counts: Counts, cells: _Cells, doubt: np.ndarray) -> np.ndarray:
    """A cell with one call borrows its state's noise, and one with none its state's spread."""
    squares = cells.distances**2
    weights = (cells.calls > 0) * (1 - doubt) / (1 + squares / (OUTLYING * cells.spread)) ** 2
    among_cells = pooled_by_state(counts, squares, weights)
    freedom = np.clip(cells.calls - 1, 0, PRIOR_CALLS)
    noise = pooled_by_state(counts, cells.variances, freedom * ~cells.is_unusual)
    if not freedom.any():  # No call was repeated, so noise cannot be told from real differences.
        noise = among_cells
    is_unseen = (cells.calls == 0) & counts.by_cell(counts.visited)[..., None]
    variances = BORROWED * noise * (cells.calls == 1) + among_cells * is_unseen
    return np.sqrt(variances) / counts.reward_scales


def _total(by_cell: np.ndarray) -> np.ndarray:
    """(m,): the sum over all layers and cells."""
    return by_cell.sum(axis=(0, 1))


def _usual_variance(counts: Counts, variances: np.ndarray) -> np.ndarray:
    """(m,): the most that a cell's variance can be with no event, from (n, m) variances."""
    if not len(variances):
        return np.full(variances.shape[1], TINY)
    means = counts.means[counts.calls > 0] * counts.reward_scales
    spread = np.median((means - np.median(means, axis=0)) ** 2, axis=0)
    ordinary = np.median(variances, axis=0) + spread
    high = np.quantile(variances, USUAL_QUANTILE, axis=0)
    return np.minimum(UNUSUAL * high, REMOTE * ordinary) + TINY


def pooled_by_state(counts: Counts, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean over each cell's state, drawn towards that over all states."""
    totals = counts.by_state(values * weights)
    masses = counts.by_state(weights.astype(float))
    overall = _total(totals) / np.maximum(_total(masses), 1)
    return counts.by_cell((totals + PRIOR_CALLS * overall) / (masses + PRIOR_CALLS))


def _distances(
    counts: Counts, is_unusual: np.ndarray, usual: np.ndarray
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
        squares = (distances**2 * ~is_unusual)[is_seen]
        spread = np.quantile(squares, USUAL_QUANTILE, axis=0) + usual
        weights = is_ordinary / (1 + distances**2 / spread) ** 2
    return distances, spread
