"""Passes that solve each state of a zero-sum game, or of a game with one player."""

import math
from functools import partial

import numpy as np

from markovgames._jit import inline, kernel, tight
from markovgames.model.space import Layout
from markovgames.model.table import Table
from markovgames.planning.sweeps import back_up, cell_value, sweep
from markovgames.stage.highs import rescue_zero_sum
from markovgames.stage.simplex import Workspace, tableau_entries, workspace
from markovgames.stage.zero_sum import UNSOLVED, solve_zero_sum


def nash_effort(table: Table) -> float:
    """The work on one cell, which grows with the pivots that a stage takes."""
    return max(1.0, math.sqrt(table.cell_start[-1] / (len(table.cell_start) - 1)) / 25)


def nash_pass(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    shares: np.ndarray,
    workers: int | None,
) -> np.ndarray:
    """Fill `values`, and `shares` (steps + 1, slots), whose last row is a guess or zeros.

    Returns, for each state, the error bound of its stage game at the first step.
    """
    errors = np.empty(values.shape[1])

    def rescue(t: int, state: int) -> None:
        payoffs = np.empty(table.cell_start[state + 1] - table.cell_start[state])
        back_up(table, state, 0, discount, values[t + 1], payoffs)
        x, y = _strategies(layout, state, shares[t])
        value, errors[state] = rescue_zero_sum(payoffs, x, y)
        _record(table, state, discount, values, t, payoffs[0], value)

    advance = partial(_advance, layout, table, discount, values, shares, errors)
    sweep(advance, rescue, table, len(values) - 1, nash_effort(table), workers)
    return errors


def _strategies(layout: Layout, state: int, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of both players' slots. The second is empty if there is one player."""
    slots, at = layout.slot_start, state * layout.players
    return shares[slots[at] : slots[at + 1]], shares[slots[at + 1] : slots[at + layout.players]]


strategies = inline(_strategies)
"""For `tight` callers only: its views are not reference-counted."""


@inline
def _record(
    table: Table, s: int, discount: float, values: np.ndarray, t: int, corner: float, value: float
) -> None:
    """The players' payoffs have the same sum in every cell, so the first cell gives it."""
    values[t, s, 0] = value
    for other in range(1, values.shape[2]):
        both = corner + cell_value(table, table.cell_start[s], other, discount, values[t + 1])
        values[t, s, other] = both - value


@kernel
def _advance(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    shares: np.ndarray,
    errors: np.ndarray,
    first: int,
    last: int,
    done: int,
) -> int:
    rows = columns = entries = 1
    for s in range(first, last):
        at = s * layout.players
        own = layout.slot_start[at + 1] - layout.slot_start[at]
        other = max(1, layout.slot_start[at + layout.players] - layout.slot_start[at + 1])
        rows, columns = max(rows, own), max(columns, other)
        entries = max(entries, tableau_entries(own, other))
    scratch = workspace(rows, columns, entries), np.empty(entries + 1)
    return _solve_states(
        layout, table, discount, values, shares, errors, first, last, done, scratch
    )


@tight
def _solve_states(
    layout: Layout,
    table: Table,
    discount: float,
    values: np.ndarray,
    shares: np.ndarray,
    errors: np.ndarray,
    first: int,
    last: int,
    done: int,
    scratch: tuple[Workspace, np.ndarray],
) -> int:
    work, payoffs = scratch
    back, offset = divmod(done, last - first)
    for t in range(len(values) - 2 - back, -1, -1):
        now, guess = shares[t], shares[t + 1]
        slots = layout.slot_start[(first + offset) * layout.players : last * layout.players + 1]
        for slot in range(np.uint64(slots[0]), np.uint64(slots[-1])):
            now[slot] = guess[slot]
        for s in range(first + offset, last):
            back_up(table, s, 0, discount, values[t + 1], payoffs)
            x, y = strategies(layout, s, now)
            # A lone player faces an opponent with one action.
            value, errors[s] = solve_zero_sum(payoffs, x, y if len(y) else payoffs[-1:], work)
            if errors[s] == UNSOLVED:
                return done
            _record(table, s, discount, values, t, payoffs[0], value)
            done += 1
        offset = 0
    return done
