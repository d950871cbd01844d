"""What every pass over the states shares: the backup, blocks, threads and rescues.

A pass covers a few steps at once. It takes `values` of shape (steps + 1, S, m), whose last row is
given, and fills the others from the back.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from markovgames._jit import inline
from markovgames.execution.threads import BLOCK_WEIGHT, for_blocks
from markovgames.model.table import Table
from markovgames.stage.digits import PAIR_NOISE, in_decimals

_BLOCKS_PER_CALL = 32
"""About how much work a compiled call may take on before Python looks for Ctrl-C."""

_REWARDS_SAMPLED = 500
_NEGLIGIBLE = 1e-9


@inline
def cell_value(table: Table, cell: int, player: int, discount: float, onward: np.ndarray) -> float:
    """The player's reward in a cell, plus the discounted mean of `onward` (S, m) after it."""
    at, own = np.uint64(cell), np.uint64(player)
    mean = 0.0
    for k in range(np.uint64(table.row_start[at]), np.uint64(table.row_start[at + np.uint64(1)])):
        mean += table.probabilities[k] * onward[np.uint32(table.successors[k]), own]
    return table.rewards[at, own] + discount * mean


@inline
def back_up(
    table: Table, state: int, player: int, discount: float, onward: np.ndarray, out: np.ndarray
) -> None:
    """Write the `cell_value` of each of the state's cells."""
    first = table.cell_start[state]
    for k in range(table.cell_start[state + 1] - first):
        out[k] = cell_value(table, first + k, player, discount, onward)


def steps_per_pass(table: Table, effort: float) -> int:
    """One step, unless a step is too small to share out. `effort` is the work on one cell."""
    weight = effort * int(table.cell_start[-1])
    return int(_BLOCKS_PER_CALL * BLOCK_WEIGHT / weight) if weight <= BLOCK_WEIGHT else 1


def sweep(
    advance: Callable[[np.ndarray, int, int, int], int],
    rescue: Callable[..., np.ndarray],
    table: Table,
    steps: int,
    effort: float,
    workers: int | None,
) -> None:
    """Solve every pair of step and state, for at most `steps_per_pass` steps.

    Args:
        advance: `advance(unsolved, first, last, t)` gives quick answers for the states from `first`
            up to `last`, at step `t` and then at earlier ones. It stops after a step in which it
            has marked states as `unsolved`, and returns that step, or -1 at the end.
        rescue: A kernel, with its first arguments bound. `rescue(t, states, excused, noise)`
            solves those states by `stage.precise`, and returns the ones that it failed on.
    """
    unsolved = np.zeros(len(table.cell_start) - 1, bool)

    def work(first: int, last: int) -> None:
        t = advance(unsolved, first, last, steps - 1)
        excused = _excused_gain(table) if t >= 0 else 0.0
        while t >= 0:
            states = first + np.flatnonzero(unsolved[first:last])
            for state in rescue(t, states, excused, PAIR_NOISE):
                _rescue_in_decimals(rescue, t, state, excused)
            t = advance(unsolved, first, last, t - 1)

    for_blocks(work, table.cell_start, workers, BLOCK_WEIGHT / effort if steps == 1 else np.inf)


def _excused_gain(table: Table) -> float:
    """A gain that is negligible beside ordinary rewards, even if most rewards are penalties."""
    sample = table.rewards[:: len(table.rewards) // _REWARDS_SAMPLED | 1]
    rewards = sample if sample.any() else table.rewards
    sizes = np.sort(np.abs(rewards[rewards != 0]))
    return _NEGLIGIBLE * float(sizes[len(sizes) // 5]) if len(sizes) else np.inf


def _rescue_in_decimals(rescue: Any, t: int, state: int, excused: float) -> None:
    in_python = partial(rescue.func.py_func, *rescue.args, t, np.array([state]), excused)
    in_decimals(lambda noise: not len(in_python(noise)))
