"""Passes that solve each state of a zero-sum game, or of a game with one player."""

import math
from functools import partial

import numpy as np

from markovgames._numba import inline, kernel, kernel_noalloc
from markovgames.evaluation.backup import back_up_state, cell_value
from markovgames.matrix_games.digits import Number
from markovgames.matrix_games.precise import solve_zero_sum_precisely
from markovgames.matrix_games.simplex import Workspace, tableau_entries, workspace
from markovgames.matrix_games.zero_sum import UNSOLVED, solve_zero_sum
from markovgames.model.space import Layout
from markovgames.model.table import Table
from markovgames.solvers.passes import solve_pass

OUTSIZED = 100.0
"""A payoff that exceeds this multiple of its state's value has lost digits that the value needs.
It is a judgement, which gives up two digits at most."""

_ACTIONS_PER_EFFORT = 25
"""A stage counts as one more unit of work per cell for every so many actions. It is a judgement,
which only decides how work is cut up."""


def zero_sum_effort(table: Table) -> float:
    """The work on one cell, which grows with the pivots that a stage takes."""
    cells_per_state = table.cell_start[-1] / (len(table.cell_start) - 1)
    return max(1.0, math.sqrt(cells_per_state) / _ACTIONS_PER_EFFORT)


def zero_sum_pass(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    probabilities: np.ndarray,
    workers: int | None,
    negligible: float = 0.0,
) -> np.ndarray:
    """Fill `values`, and `probabilities` (steps + 1, slots), whose last row is a guess or zeros.

    Returns, for each state, the error bound of its stage game at the first step.
    """
    errors = np.empty(values.shape[1])
    arrays = layout, table, discount, values, probabilities, errors
    steps = len(values) - 1
    advance = partial(_advance, *arrays, negligible)
    rescue = partial(_rescue, *arrays)
    solve_pass(advance, rescue, table, steps, zero_sum_effort(table), workers)
    return errors


@inline
def strategies(
    layout: Layout, state: int, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Views of both players' slots. The second is empty if there is one player.

    For `kernel_noalloc` callers only: the views are not reference-counted.
    """
    slots = layout.slot_start
    at = state * layout.players
    return probabilities[slots[at] : slots[at + 1]], probabilities[
        slots[at + 1] : slots[at + layout.players]
    ]


@inline
def _record(
    table: Table,
    s: int,
    discount: float,
    values: np.ndarray,
    t: int,
    payoffs: np.ndarray,
    value: float,
) -> None:
    """Write the first player's value, and the second player's if there is one.

    The players' payoffs have the same sum in every cell, so any cell but a huge one gives that sum.
    """
    values[t, s, 0] = value
    if values.shape[2] == 1:
        return
    first = table.cell_start[s]
    cell = 0
    for other in range(1, table.cell_start[s + 1] - first):
        if abs(payoffs[cell]) <= OUTSIZED * abs(value):
            break
        cell = other if abs(payoffs[other]) < abs(payoffs[cell]) else cell
    both = payoffs[cell] + cell_value(table, first + cell, 1, discount, values[t + 1])
    values[t, s, 1] = both - value


@kernel
def _rescue(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    probabilities: np.ndarray,
    errors: np.ndarray,
    t: int,
    states: np.ndarray,
    excused: float,
    noise: Number,
) -> np.ndarray:
    """The `rescue` of `solve_pass`. It meets only pairs: a lone player's choice is always exact."""
    for s in states:
        payoffs = np.empty(table.cell_start[s + 1] - table.cell_start[s])
        back_up_state(table, s, 0, discount, values[t + 1], payoffs)
        x = probabilities[t, layout.slot_start[2 * s] : layout.slot_start[2 * s + 1]]
        y = probabilities[t, layout.slot_start[2 * s + 1] : layout.slot_start[2 * s + 2]]
        value, errors[s] = solve_zero_sum_precisely(payoffs, x, y, excused, noise)
        _record(table, s, discount, values, t, payoffs, value)
    return states[errors[states] == UNSOLVED]


@kernel
def _advance(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    probabilities: np.ndarray,
    errors: np.ndarray,
    negligible: float,
    unsolved: np.ndarray,
    first: int,
    last: int,
    latest: int,
) -> int:
    """The `advance` of `solve_pass`. It allocates here, so that the inner loop need not."""
    rows = columns = entries = 1
    for s in range(first, last):
        at = s * layout.players
        own = layout.slot_start[at + 1] - layout.slot_start[at]
        other = max(1, layout.slot_start[at + layout.players] - layout.slot_start[at + 1])
        rows = max(rows, own)
        columns = max(columns, other)
        entries = max(entries, tableau_entries(own, other))
    scratch = workspace(rows, columns, entries), np.empty(entries + 1)
    return _solve_states(
        layout,
        table,
        discount,
        values,
        probabilities,
        errors,
        negligible,
        unsolved,
        first,
        last,
        latest,
        scratch,
    )


@kernel_noalloc
def _solve_states(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    probabilities: np.ndarray,
    errors: np.ndarray,
    negligible: float,
    unsolved: np.ndarray,
    first: int,
    last: int,
    latest: int,
    scratch: tuple[Workspace, np.ndarray],
) -> int:
    work, payoffs = scratch
    for t in range(latest, -1, -1):
        now = probabilities[t]
        guess = probabilities[t + 1]
        slots = layout.slot_start[first * layout.players : last * layout.players + 1]
        for slot in range(np.uint64(slots[0]), np.uint64(slots[-1])):
            now[slot] = guess[slot]
        failed = False
        for s in range(first, last):
            back_up_state(table, s, 0, discount, values[t + 1], payoffs)
            x, y = strategies(layout, s, now)
            # A lone player faces an opponent with one action.
            y = y if len(y) else payoffs[-1:]
            value, errors[s] = solve_zero_sum(payoffs, x, y, work, negligible)
            unsolved[s] = errors[s] == UNSOLVED
            failed |= unsolved[s]
            _record(table, s, discount, values, t, payoffs, value)
        if failed:
            return t
    return -1
