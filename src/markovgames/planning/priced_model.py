"""The model of an estimate, in which a move to an unlearnt state pays its price and ends play."""

from typing import NamedTuple

import numpy as np

from markovgames.estimation.estimate import Estimate
from markovgames.model.duration import Duration
from markovgames.model.model import Model
from markovgames.model.table import Table
from markovgames.planning.exits import ExitValues

SCATTERED_FINDS = 8
"""A cell that found so many states by one call each will find more; fewer may be all that it has.
A judgement: it lies above the few successors of a move in a board or card game."""
SETTLED = 1e-9
"""Where less than this share of a discounted return lies past the horizon, prices are taken to stop
changing. It is far below their sampling error."""


class ExitEntries(NamedTuple):
    """The entries of `counts.transitions` that stand for unlearnt states."""

    entries: np.ndarray
    layers: np.ndarray
    cells: np.ndarray


def exit_entries(estimate: Estimate) -> ExitEntries:
    """The transitions to uncovered states, and those that stand in for states not yet seen."""
    counts = estimate.counts
    row_start, successors, times = counts.transitions
    if counts.covered.all() and not estimate.game.discovers_states:
        nothing = np.zeros(0, np.int64)
        return ExitEntries(nothing, nothing, nothing)
    rows = np.repeat(np.arange(len(row_start) - 1), np.diff(row_start))
    layers, cells = np.divmod(rows, counts.cells)
    # All states for which the estimate has no room share one more column.
    states = len(estimate.space.states)
    covered = np.pad(counts.covered, ((0, 0), (0, 1))).ravel()
    first_visits = np.pad(estimate.first_visits, ((0, 0), (0, 1))).ravel()
    next_layers = np.minimum(layers + 1, counts.layers - 1)
    targets = next_layers * (states + 1) + np.minimum(successors, states)
    # A cell will find new states about as often as it has found states by a single call (Good
    # and Turing), so those stand in for the new ones. A move back to a state does not find it.
    finds = counts.by_cell(estimate.first_visits)[layers, cells] < first_visits[targets]
    times_found = np.bincount(targets, times * finds, len(covered))
    is_single = finds & (times_found[targets] == 1)
    is_scattered = np.bincount(rows, is_single, len(row_start))[rows] >= SCATTERED_FINDS
    is_exit = ~covered[targets] | (is_single & is_scattered)
    if estimate.game.duration.is_last(counts.layers - 1):
        is_exit &= (layers < counts.layers - 1) | (successors >= states)
    entries = np.flatnonzero(is_exit)
    return ExitEntries(entries, layers[entries], cells[entries])


def priced_model(estimate: Estimate, exit_values: ExitValues, duration: Duration) -> Model:
    """The estimate as a model that lasts for `duration`."""
    counts = estimate.counts
    exits = exit_entries(estimate)
    successors = counts.transitions.successors
    left_out = np.zeros(len(successors), bool)
    left_out[exits.entries] = True
    if exit_values.is_sampled:
        tables = _with_prices(estimate, counts.tables(left_out), exits, exit_values, duration)
    else:
        tables = counts.tables(left_out & (successors >= len(estimate.space.states)))
    return Model(estimate.space, tables, duration, estimate.game.has_minimax_value, counts.calls)


def _with_prices(
    estimate: Estimate,
    tables: list[Table],
    exits: ExitEntries,
    exit_values: ExitValues,
    duration: Duration,
) -> list[Table]:
    """Near a horizon each step needs a table, since an exit's value depends on the steps left."""
    counts = estimate.counts
    whole = estimate.game.duration
    times = counts.transitions.times[exits.entries]
    probabilities = times / counts.calls[exits.layers, exits.cells]
    steps = len(tables) if whole.is_endless else duration.horizon_or(len(tables))
    settled_before = whole.horizon_or(0) - whole.truncation_horizon(SETTLED)
    priced: list[Table] = []
    for t in range(steps):
        if len(tables) <= t < settled_before:
            priced.append(priced[-1])
            continue
        layer = min(t, len(tables) - 1)
        own = slice(*np.searchsorted(exits.layers, [layer, layer + 1]))
        values = exit_values.after(t, *estimate.space.moves_of(exits.cells[own]))
        rewards = tables[layer].rewards.copy()
        np.add.at(rewards, exits.cells[own], probabilities[own, None] * values)
        priced.append(tables[layer]._replace(rewards=rewards))
    return priced
