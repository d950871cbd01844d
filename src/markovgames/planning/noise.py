"""How well the samples pin down each move's payoff: its reward, plus the value of what follows."""

from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.estimation.counts import Counts
from markovgames.estimation.reward_noise import PRIOR_CALLS, TINY, pooled_by_state
from markovgames.model.rows import row_sums
from markovgames.model.table import Table

FITTING_PASSES = 2
"""The passes over the players that fit the effect of each one's action. A judgement."""
LEAST_SIGNAL = 0.1
"""At least this share of the differences between a state's moves is taken to be real."""
K = dict(additive=1, own=1)


class Belief(NamedTuple):
    """What to make of one step's sampled payoffs. Both parts are (cells, m), in reward units."""

    corrections: np.ndarray  # towards what the other moves of the state suggest
    errors: np.ndarray  # the standard errors that remain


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


def belief_of(counts: Counts, layer: int, table: Table, onward: np.ndarray) -> Belief:
    """Weigh each cell's samples against its neighbours', by empirical Bayes.

    Args:
        table: The layer's table.
        onward: (S, m) the discounted values of the next states.
    """
    scales = counts.reward_scales
    calls = counts.calls[layer, None, :, None]
    onward = onward * scales
    own = slice(table.row_start[0], table.row_start[-1])  # All layers share the entries.
    weighted = table.probabilities[own, None] * onward[table.successors[own]]
    means = (table.rewards * scales + row_sums(table.row_start - own.start, weighted))[None]
    columns = [onward_variances(table, column[:, None].copy()) for column in onward.T]
    squares = counts.squares[layer] + calls * np.column_stack(columns)
    freedom = np.maximum(calls - 1, 0)
    typical = pooled_by_state(
        counts, squares / np.maximum(freedom, 1), np.minimum(freedom, PRIOR_CALLS)
    )
    variances = (squares + K["own"] * typical) / (freedom + K["own"])
    noise = variances / np.maximum(calls, 1)

    is_seen = calls > 0
    expected, influence = _additive_fit(counts, means, is_seen)
    is_compared = is_seen & (influence < 0.9)
    spread = pooled_by_state(
        counts, (means - expected) ** 2 / np.maximum(1 - influence, 0.1), is_compared
    )
    signal = (
        np.maximum(spread - pooled_by_state(counts, noise, is_compared), LEAST_SIGNAL * spread)
        + TINY
    )
    trust = is_seen * signal / (signal + noise)
    errors = np.sqrt((1 - trust) * signal + (1 - trust) ** 2 * influence * spread)
    return Belief(((1 - trust) * (expected - means))[0] / scales, errors[0] / scales)


def _additive_fit(
    counts: Counts, means: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    masses = np.maximum(counts.by_cell(counts.by_state(weights * 1.0)), 1)
    fit = counts.by_cell(counts.by_state(means * weights)) / masses
    fit = np.where(counts.by_cell(counts.by_state(weights * 1.0)) > 0, fit, means)
    influence = 1 / masses
    space = counts.space
    if len(space.players) == 1 or not K["additive"]:
        return fit, influence
    for slots in space.cell_slots().T:
        mass = np.bincount(slots, weights[0, :, 0], space.slots)
        residuals = ((means - fit) * weights)[0]
        effects = np.column_stack([np.bincount(slots, own, space.slots) for own in residuals.T])
        fit = fit + (effects / (mass[:, None] + 1))[slots]
        influence = influence + (1 / (mass[slots, None] + 1)) * (1 - mass[slots, None] / masses)
    return fit, influence
