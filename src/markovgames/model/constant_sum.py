"""Whether two players' returns have a sum that no action changes.

Each cell's sum of rewards is known only to within its own rounding, so it stands for an interval.
A state's sum is constant if the intervals of all its cells overlap. The widths below were
chosen by judgement.
"""

from typing import TYPE_CHECKING

import numpy as np

from markovgames.model.rows import row_sums
from markovgames.model.table import Table

if TYPE_CHECKING:
    from markovgames.model.tabular import TabularGame

PRINTED = 1e-10
"""The share of a reward that is lost when it is printed, or computed in a roundabout way."""
CANCELLED = 1e-15
"""What 0.1 + 0.2 - 0.3 leaves of a reward of 0, as a share of the state's other rewards."""
ORDINARY = 100.0
"""The largest reward that counts for `CANCELLED`, so that a penalty cannot widen it."""
SUMMED = 1e-14
"""The share of later steps' sums that is lost in taking their mean over next states."""
TAIL = 1e-12
"""Without a horizon, steps are followed until this share of the return is still to come."""


def is_constant_sum(game: "TabularGame", precision: float) -> bool:
    """`precision` is the machine epsilon of the rewards as they were given."""
    if not any((table.rewards[:, 0] + table.rewards[:, 1]).any() for table in game.tables):
        return True
    # Most general-sum games show it in a single state, which spares a pass over the table.
    if not _is_even_at_last_step(game, int(game.starts[0]), precision):
        return False
    same_every_step = game.stationary and game.known is None
    total = np.zeros(len(game.states))
    error = np.zeros(len(game.states))
    steps = game.duration.steps_to_play(TAIL)
    for t in reversed(range(steps)):
        table = game.table(t)
        if t == steps - 1 or not game.stationary:
            own_sums = table.rewards[:, 0] + table.rewards[:, 1]
            own_errors = _errors(table.rewards, table.cell_start, precision)
        sums = own_sums
        errors = own_errors
        all_zero_before = (np.abs(total) <= error).all()
        if not all_zero_before:
            sums = sums + game.discounts[0] * _mean(table, total)
            errors = errors + game.discounts[0] * _mean(table, error + SUMMED * np.abs(total))
        low = np.maximum.reduceat(sums - errors, table.cell_start[:-1])
        high = np.minimum.reduceat(sums + errors, table.cell_start[:-1])
        uneven = low > high
        if game.known is not None:
            uneven = uneven[game.known[t]]
        if uneven.any():
            return False
        # One more step adds nothing new once the sums are all 0, or twice the same everywhere.
        all_zero = low.max() <= 0 <= high.min()
        alike_before = (total - error).max() <= (total + error).min()
        alike = low.max() <= high.min() and alike_before and not all_zero_before
        if same_every_step and (all_zero or alike):
            break
        total = (low + high) / 2
        error = np.abs(high - low) / 2
    return True


def _is_even_at_last_step(game: "TabularGame", state: int, precision: float) -> bool:
    table = game.tables[-1]
    rewards = table.rewards[table.cell_start[state] : table.cell_start[state + 1]]
    sums = rewards.sum(axis=1)
    errors = _errors(rewards, np.array([0, len(rewards)]), precision)
    return (sums - errors).max() <= (sums + errors).min()


def _errors(rewards: np.ndarray, cell_start: np.ndarray, precision: float) -> np.ndarray:
    """(cells,): how far rounding may have moved each sum of rewards."""
    first, second = rewards.T
    sizes = np.maximum(np.abs(first), np.abs(second))
    starts = cell_start[:-1]
    # What every cell of a state pays alike is not at stake, and must not hide what is.
    stakes = np.maximum.reduceat(first, starts) - np.minimum.reduceat(first, starts)
    at_stake = np.minimum(sizes, np.repeat(stakes, np.diff(cell_start)))
    terms = np.minimum(np.maximum.reduceat(sizes, starts), ORDINARY)
    cancelled = CANCELLED * np.repeat(terms, np.diff(cell_start))
    return PRINTED * at_stake + 2 * precision * sizes + cancelled


def _mean(table: Table, by_state: np.ndarray) -> np.ndarray:
    return row_sums(table.row_start, table.probabilities * by_state[table.successors])
