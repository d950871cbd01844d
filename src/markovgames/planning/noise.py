"""How well the samples pin down each move's payoff: its reward, plus the value of what follows."""

from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.estimation.counts import Counts
from markovgames.model.rows import row_sums
from markovgames.model.table import Table

PRIOR_CALLS = 4.0
"""The weight of all states' noise in one state's, in calls. A judgement."""
FITTING_PASSES = 3
"""The passes over the players that fit the effect of each one's action. A judgement."""


class Payoffs(NamedTuple):
    """One layer's payoffs, (cells, m) each, after scaling by the counts' `reward_scales`."""

    means: np.ndarray
    variances: np.ndarray  # of one call, as the cell's own calls show it
    typical_variances: np.ndarray  # of one call, as the calls of the cell's state show it
    expected: np.ndarray  # what the other cells of the state suggest, from each player's action
    surprises: np.ndarray  # the variance of the true means around `expected`


@kernel
def onward_variances(table: Table, onward: np.ndarray) -> np.ndarray:
    """(cells,): the variance of the next state's value, averaged over the players."""
    players = onward.shape[1]
    variances = np.zeros(len(table.rewards))
    for cell in range(len(variances)):
        first = np.uint64(table.row_start[cell])
        last = np.uint64(table.row_start[cell + 1])
        if last == first or table.probabilities[first] == 1:
            continue
        for i in range(players):
            # Measured from one successor's value, so that large values keep their digits.
            origin = onward[table.successors[first], i]
            mass = mean = square = 0.0
            for entry in range(first, last):
                distance = onward[np.uint32(table.successors[entry]), i] - origin
                mass += table.probabilities[entry]
                mean += table.probabilities[entry] * distance
                square += table.probabilities[entry] * distance**2
            if mass < 1 - 1e-12:  # The rest ends the play, which earns 0.
                mean -= (1 - mass) * origin
                square += (1 - mass) * origin**2
            variances[cell] += max(square - mean**2, 0.0) / players
    return variances


def payoffs_of(counts: Counts, layer: int, table: Table, onward: np.ndarray) -> Payoffs:
    """`table` is the layer's, and `onward` has the (S, m) discounted values of the next states."""
    calls = counts.calls[layer, :, None]
    onward = onward * counts.reward_scales
    own = slice(table.row_start[0], table.row_start[-1])  # All layers share the entries.
    weighted = table.probabilities[own, None] * onward[table.successors[own]]
    means = table.rewards * counts.reward_scales + row_sums(table.row_start - own.start, weighted)
    columns = [onward_variances(table, column[:, None].copy()) for column in onward.T]
    squares = counts.squares[layer] + calls * np.column_stack(columns)
    freedom = np.maximum(calls - 1, 0)
    variances = squares / np.maximum(freedom, 1)
    # A cell with many calls must not outweigh its neighbours.
    typical = _pooled_by_state(counts, variances, np.minimum(freedom, PRIOR_CALLS))
    noise = typical / np.maximum(calls, 1)
    expected = _additive_fit(counts, means, np.minimum(calls, 1))
    is_compared = (calls > 0) & (counts.by_cell(counts.called_cells)[layer, :, None] > 1)
    spread = _pooled_by_state(counts, (means - expected) ** 2, is_compared)
    surprises = np.maximum(spread - _pooled_by_state(counts, noise, is_compared), 0.1 * spread)
    return Payoffs(means, variances, typical, expected, surprises)


def _pooled_by_state(counts: Counts, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(cells, m): the weighted mean of each state's values, drawn towards that of all states."""
    totals = counts.by_state((values * weights)[None])
    masses = counts.by_state(weights[None].astype(float))
    overall = totals.sum(axis=1, keepdims=True) / max(masses.sum(), 1)
    return counts.by_cell((totals + PRIOR_CALLS * overall) / (masses + PRIOR_CALLS))[0]


def _additive_fit(counts: Counts, means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = counts.by_state((means * weights)[None])
    masses = counts.by_state(weights[None])
    fit = counts.by_cell(totals / np.maximum(masses, 1))[0]
    return np.where(counts.by_cell(masses)[0] > 0, fit, means)
