"""One step of dynamic programming, which solvers and exact evaluation share."""

import numpy as np

from markovgames._numba import inline
from markovgames.execution.threads import BLOCK_WEIGHT
from markovgames.model.table import Table

_BLOCKS_PER_CALL = 32
"""About how many blocks of work a compiled call may take on before Python looks for Ctrl-C. It is a
judgement."""


@inline
def cell_value(table: Table, cell: int, player: int, discount: float, onward: np.ndarray) -> float:
    """The player's reward in a cell, plus the discounted mean of `onward` (S, m) after it."""
    at = np.uint64(cell)
    own = np.uint64(player)
    mean = 0.0
    for k in range(np.uint64(table.row_start[at]), np.uint64(table.row_start[at + np.uint64(1)])):
        mean += table.probabilities[k] * onward[np.uint32(table.successors[k]), own]
    return table.rewards[at, own] + discount * mean


@inline
def back_up_state(
    table: Table, state: int, player: int, discount: float, onward: np.ndarray, out: np.ndarray
) -> None:
    """Write the `cell_value` of each of the state's cells."""
    first = table.cell_start[state]
    for k in range(table.cell_start[state + 1] - first):
        out[k] = cell_value(table, first + k, player, discount, onward)


def steps_per_pass(table: Table, effort: float) -> int:
    """How many steps one compiled call should take, if `effort` is the work on one cell.

    It is one, unless a step is too small to be split among threads.
    """
    weight = effort * int(table.cell_start[-1])
    if weight > BLOCK_WEIGHT:
        return 1
    return int(_BLOCKS_PER_CALL * BLOCK_WEIGHT / weight)
