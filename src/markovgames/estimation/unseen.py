"""Give every move a row, also one that was never sampled.

Such a move is neither free nor the end of play. If other moves of its state were sampled, it is
taken to be their average. If none was, play is taken to stay in that state, and to earn and end at
the rates of the states that led to it.
"""

from typing import NamedTuple

import numpy as np
import scipy

from markovgames.estimation.counts import Counts, layer_tables
from markovgames.model import limits
from markovgames.model.rows import stacked, taken
from markovgames.model.space import Space
from markovgames.model.table import Table

BYTES_PER_ENTRY = 60
"""A round upper figure for a filled row's entry, with the arrays that build and vary it."""


class Filled(NamedTuple):
    """Rewards and transitions for every layer and cell. The rows of sampled cells are theirs."""

    rewards: np.ndarray  # (layers, cells, m)
    row_start: np.ndarray  # (layers * cells + 1,)
    successors: np.ndarray
    probabilities: np.ndarray

    def tables(self, space: Space) -> list[Table]:
        """One for each layer. They share their entries."""
        rows = self.row_start, self.successors, self.probabilities
        return layer_tables(space, self.rewards, rows)


def filled(counts: Counts) -> Filled:
    """The sampled means and frequencies, with stand-ins for the cells that have no call."""
    states = len(counts.space.states)
    row_start, successors, times = counts.transitions
    probabilities = times / np.repeat(counts.calls, np.diff(row_start))
    # States for which the counts had no room count as the last one, which was found as late.
    successors = np.minimum(successors, states - 1)
    if counts.calls.all():
        return Filled(counts.means, row_start, successors, probabilities)
    is_seen = counts.calls > 0
    own = scipy.sparse.csr_array((probabilities, successors, row_start), (is_seen.size, states))
    rewards, stand_ins = _stand_ins(counts, own)
    state_rows = counts.by_cell(np.arange(counts.visited.size).reshape(counts.visited.shape))
    sources = np.where(is_seen.ravel(), np.arange(is_seen.size), is_seen.size + state_rows.ravel())
    borrowed = stand_ins.indptr, stand_ins.indices.astype(np.int32), stand_ins.data
    rows = stacked([(row_start, successors, probabilities), borrowed])
    size = BYTES_PER_ENTRY * float(np.diff(rows[0])[sources].sum())
    limits.require_memory(size, "A row for every move that was not sampled")
    rewards = np.where(is_seen[..., None], counts.means, counts.by_cell(rewards))
    return Filled(rewards, *taken(rows, sources))


def _stand_ins(
    counts: Counts, own: "scipy.sparse.csr_array"
) -> tuple[np.ndarray, "scipy.sparse.csr_array"]:
    """For each layer and state: (layers, S, m) rewards, and one row of transitions."""
    layers, states = counts.visited.shape
    is_seen = counts.calls > 0
    weights = is_seen / np.maximum(counts.by_cell(counts.called_cells), 1)
    bounds = np.append(
        np.arange(layers)[:, None] * counts.cells + counts.space.cell_start[:-1], is_seen.size
    )
    averaging = scipy.sparse.csr_array((weights.ravel(), np.arange(is_seen.size), bounds))
    averages = averaging @ own
    # The last column is the probability that play goes on.
    rates = np.column_stack(
        [averaging @ counts.means.reshape(is_seen.size, -1), averages.sum(axis=1)]
    )
    is_visited = counts.visited.ravel()
    borrowed = np.tile(_borrowed_rates(counts, rates, averages), (layers, 1))
    rates = np.where(is_visited[:, None], rates, borrowed)
    stays = np.where(is_visited, 0, np.minimum(rates[:, -1], 1))
    loops = scipy.sparse.csr_array(
        (stays, np.tile(np.arange(states), layers), np.arange(len(stays) + 1)), averages.shape
    )
    return rates[:, :-1].reshape(layers, states, -1), averages + loops


def _borrowed_rates(
    counts: Counts, rates: np.ndarray, averages: "scipy.sparse.csr_array"
) -> np.ndarray:
    """(S, m + 1): a state's rates in other layers, or else its predecessors', or else the mean."""
    is_visited = counts.visited.ravel()
    borrowed = np.tile(rates[is_visited].mean(axis=0), (averages.shape[1], 1))
    inflow = averages.T @ np.ones(len(rates))
    has_predecessor = inflow > 0
    borrowed[has_predecessor] = (averages.T @ rates)[has_predecessor] / inflow[
        has_predecessor, None
    ]
    visits = counts.visited.sum(axis=0)
    totals = rates.reshape(counts.layers, len(visits), -1).sum(axis=0)
    borrowed[visits > 0] = totals[visits > 0] / visits[visits > 0, None]
    return borrowed
