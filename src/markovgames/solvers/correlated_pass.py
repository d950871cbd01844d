"""Passes that find a CCE or a CE in each state."""

from functools import partial
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel, kernel_noalloc
from markovgames.evaluation.backup import back_up_state
from markovgames.matrix_games.correlated import reduced, solve_with_margins, write_values
from markovgames.matrix_games.deviations import Stage, deviation_count
from markovgames.matrix_games.digits import Number
from markovgames.matrix_games.dominance import put_back
from markovgames.matrix_games.precise import solve_correlated_precisely
from markovgames.matrix_games.simplex import Workspace, tableau_entries, workspace
from markovgames.model.space import Layout
from markovgames.model.table import Table
from markovgames.policies.rules import Joint
from markovgames.solvers.passes import solve_pass


class Goal(NamedTuple):
    """Which equilibrium to find."""

    coarse: bool
    select: int  # One of `matrix_games.correlated.SELECTIONS`.
    error_margins: np.ndarray  # One per cell, for `solve_with_margins`, or empty.


def correlated_effort(layout: Layout, coarse: bool) -> float:
    """The work on one cell, which grows with the constraints that a stage has.

    The formula is a rough judgement. It only decides how work is cut up, and never a result.
    """
    actions = len(layout.slot_action) / (len(layout.slot_start) - 1)
    return layout.players * (1 + actions / 4 if coarse else actions**2 / 2)


def correlated_pass(
    layout: Layout,
    table: Table,
    discounts: np.ndarray,
    values: np.ndarray,
    goal: Goal,
    workers: int | None,
) -> list[Joint]:
    """Fill `values`, as `solvers.passes` describes, and return the rule for each step."""
    steps = len(values) - 1
    probabilities = np.empty((steps, table.cell_start[-1]))
    arrays = layout, table, discounts, values, probabilities, goal
    effort = correlated_effort(layout, goal.coarse)
    advance = partial(_advance, *arrays)
    rescue = partial(_rescue, *arrays)
    solve_pass(advance, rescue, table, steps, effort, workers)
    start, ends, cells, played = _played_cells(table.cell_start, probabilities)
    spans = map(slice, ends[:-1].tolist(), ends[1:].tolist())
    return [Joint(own, cells[span], played[span]) for own, span in zip(start, spans, strict=True)]


@kernel
def _largest_stage(layout: Layout, coarse: bool, first: int, last: int) -> tuple[int, int, int]:
    """The most constraints, cells and tableau entries of any state in a range."""
    actions = np.empty(layout.players, np.int64)
    rows = columns = entries = 1
    for s in range(first, last):
        cells = _count_actions(layout, s, actions)
        constraints = deviation_count(actions, coarse) + 1
        rows = max(rows, constraints)
        columns = max(columns, cells)
        entries = max(entries, tableau_entries(constraints, cells))
    return rows, columns, entries


@inline
def _count_actions(layout: Layout, state: int, actions: np.ndarray) -> int:
    """Write each player's number of legal actions, and return their product."""
    cells = 1
    at = state * layout.players
    for player in range(layout.players):
        actions[player] = layout.slot_start[at + player + 1] - layout.slot_start[at + player]
        cells *= actions[player]
    return cells


@inline
def _back_up_all(
    table: Table, state: int, discounts: np.ndarray, onward: np.ndarray, payoffs: np.ndarray
) -> None:
    """Write the state's stage game: each player's payoff in each cell."""
    cells = table.cell_start[state + 1] - table.cell_start[state]
    for player in range(len(discounts)):
        back_up_state(table, state, player, discounts[player], onward, payoffs[player * cells :])


@kernel
def _rescue(
    layout: Layout,
    table: Table,
    discounts: np.ndarray,
    values: np.ndarray,
    probabilities: np.ndarray,
    goal: Goal,
    t: int,
    states: np.ndarray,
    excused: float,
    noise: Number,
) -> np.ndarray:
    """The `rescue` of `solve_pass`: solve states in more digits, and return any that fail."""
    failed = np.zeros(len(states), np.bool_)
    actions = np.empty(layout.players, np.int64)
    for k, s in enumerate(states):
        p = probabilities[t, table.cell_start[s] : table.cell_start[s + 1]]
        payoffs = np.empty(layout.players * len(p))
        kept = np.empty(len(p), np.int64)
        _count_actions(layout, s, actions)
        _back_up_all(table, s, discounts, values[t + 1], payoffs)
        cells = reduced(Stage(payoffs, actions, len(p), goal.coarse), goal.select, kept)
        stage = Stage(payoffs, actions, cells, goal.coarse)
        failed[k] = not solve_correlated_precisely(stage, goal.select, p[:cells], excused, noise)
        write_values(stage, p[:cells], values[t, s])
        put_back(p, kept[:cells])
    return states[failed]


@kernel
def _advance(
    layout: Layout,
    table: Table,
    discounts: np.ndarray,
    values: np.ndarray,
    probabilities: np.ndarray,
    goal: Goal,
    unsolved: np.ndarray,
    first: int,
    last: int,
    latest: int,
) -> int:
    """The `advance` of `solve_pass`. It allocates here, so that the inner loop need not."""
    rows, columns, entries = _largest_stage(layout, goal.coarse, first, last)
    payoffs = np.empty(layout.players * columns)
    actions = np.empty(layout.players, np.int64)
    scratch = workspace(rows, columns, entries + layout.players), payoffs, actions
    return _solve_states(
        layout,
        table,
        discounts,
        values,
        probabilities,
        goal,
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
    discounts: np.ndarray,
    values: np.ndarray,
    probabilities: np.ndarray,
    goal: Goal,
    unsolved: np.ndarray,
    first: int,
    last: int,
    latest: int,
    scratch: tuple[Workspace, np.ndarray, np.ndarray],
) -> int:
    work, payoffs, actions = scratch
    for t in range(latest, -1, -1):
        failed = False
        for s in range(first, last):
            _count_actions(layout, s, actions)
            _back_up_all(table, s, discounts, values[t + 1], payoffs)
            p = probabilities[t][table.cell_start[s] : table.cell_start[s + 1]]
            error_margins = goal.error_margins[table.cell_start[s] : table.cell_start[s + 1]]
            stage = Stage(payoffs, actions, len(p), goal.coarse)
            unsolved[s] = not solve_with_margins(
                stage, goal.select, p, work, error_margins, values[t, s]
            )
            failed |= unsolved[s]
        if failed:
            return t
    return -1


@kernel
def _played_cells(cell_start: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, ...]:
    """The parts of a `Joint` for each step, end to end, and where each step's entries end."""
    count = 0
    for t in range(len(probabilities)):
        for cell in range(probabilities.shape[1]):
            count += probabilities[t, cell] > 0.0
    start = np.empty((len(probabilities), len(cell_start)), np.int64)
    ends = np.empty(len(probabilities) + 1, np.int64)
    cells = np.empty(count + 1, np.int64)
    played = np.empty(count + 1)
    ends[0] = k = 0
    for t in range(len(probabilities)):
        start[t, 0] = 0
        for s in range(len(cell_start) - 1):
            for cell in range(cell_start[s], cell_start[s + 1]):
                # Writing every cell and keeping some is quicker than a branch.
                cells[k] = cell - cell_start[s]
                played[k] = probabilities[t, cell]
                k += probabilities[t, cell] > 0.0
            start[t, s + 1] = k - ends[t]
        ends[t + 1] = k
    return start, ends, cells, played
