"""How well the samples pin down each move's payoff: its reward, plus the value of what follows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.estimation.counts import Counts
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.reward_noise import PRIOR_CALLS, TINY, pooled_by_state
from markovgames.model.rows import row_sums
from markovgames.model.space import Space
from markovgames.model.table import Table

LEAST_SIGNAL = 0.1
"""The least share of the differences between a state's moves that counts as real. A judgement."""
CELLS_PER_EFFECT = 8
"""With this many joint actions for each effect, the effects of actions are well measured."""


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


def scaled_payoffs(table: Table, scales: np.ndarray, onward: np.ndarray) -> np.ndarray:
    """(cells, m): the scaled rewards, plus the mean of the (S, m) scaled values of what follows."""
    own = slice(table.row_start[0], table.row_start[-1])  # All layers share the entries.
    weighted = table.probabilities[own, None] * onward[table.successors[own]]
    return table.rewards * scales + row_sums(table.row_start - own.start, weighted)


def _belief_of(
    counts: Counts, layer: int, table: Table, onward: np.ndarray, by_action: bool
) -> Belief:
    """Weigh each cell's samples against the mean of its state's cells, by empirical Bayes.

    Args:
        table: The layer's table.
        onward: (S, m) the discounted values of the next states.
        by_action: Whether that mean also has an effect for each player's action.
    """
    scales = counts.reward_scales
    calls = counts.calls[layer, None, :, None]  # The helpers take an axis of layers.
    onward = onward * scales
    payoffs = scaled_payoffs(table, scales, onward)[None]

    columns = [onward_variances(table, column[:, None].copy()) for column in onward.T]
    squares = counts.squares[layer] + calls * np.column_stack(columns)
    freedom = np.maximum(calls - 1, 0)
    variances = squares / np.maximum(freedom, 1)
    typical = pooled_by_state(counts, variances, np.minimum(freedom, PRIOR_CALLS))
    noise = (squares + PRIOR_CALLS * typical) / (freedom + PRIOR_CALLS) / np.maximum(calls, 1)

    is_seen = calls > 0
    seen = np.maximum(counts.by_cell(counts.called_cells[layer, None]), 1)[..., None]
    distances = (payoffs - counts.by_cell(counts.by_state(payoffs * is_seen)) / seen) * is_seen
    if by_action:
        distances = _less_action_effects(counts.space, distances[0], is_seen[0])[None]
    is_compared = is_seen & (seen > 1)
    spread = pooled_by_state(counts, distances**2 * seen / np.maximum(seen - 1, 1), is_compared)
    signal = spread - pooled_by_state(counts, noise, is_compared)
    signal = np.maximum(signal, LEAST_SIGNAL * spread) + TINY
    doubt = np.where(is_seen, noise / (signal + noise), 1)
    errors = np.sqrt(doubt * signal + doubt**2 * spread / seen)
    return Belief(-(doubt * distances)[0] / scales, errors[0] / scales)


def _less_action_effects(space: Space, distances: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """(cells, m) `distances`, less their mean over the cells of each action in turn.

    If there are cells enough, an action's effect on a player depends on that player's own action.
    """
    slots = space.cell_slots()
    _, ranks = space.moves_of(np.arange(len(slots)))
    width = max(space.shape)
    if space.most_cells < CELLS_PER_EFFECT * width * sum(space.shape):
        width = 1
    distances = distances.copy()
    for player, own in enumerate(distances.T):
        for actions in slots.T:
            groups = actions * width + ranks[:, player] % width
            means = np.bincount(groups, own) / (np.bincount(groups, is_seen[:, 0]) + 1)
            own -= means[groups] * is_seen[:, 0]
    return distances


def revised_tables(
    game: EstimatedGame,
    values: np.ndarray,
    revision: Callable[[Belief, int], np.ndarray],
    by_action: bool,
) -> list[Table]:
    """Each step's table, with `revision(belief, layer)` added to its rewards.

    The beliefs rest on the (steps, S, m) `values`.
    """
    counts = game.counts
    steps = game.duration.horizon_or(counts.layers)
    tables: list[Table] = []
    for t in reversed(range(steps)):
        # Far from the horizon the values' differences settle, so ever more steps share a table.
        if tables and t >= counts.layers - 1 and (steps - t).bit_count() > 1:
            tables.append(tables[-1])
            continue
        later = values[min(t + 1, len(values) - 1)]
        onward = 0 * later if game.duration.is_last(t) else game.discounts * later
        layer = min(t, counts.layers - 1)
        table = game.table(t)
        belief = _belief_of(counts, layer, table, onward, by_action)
        tables.append(table._replace(rewards=table.rewards + revision(belief, layer)))
    return tables[::-1]
