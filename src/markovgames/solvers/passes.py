"""What every pass over the states needs: memory checks, spans of steps, threads and rescues.

A *pass* solves every state for a few steps at once. It takes `values` of shape (steps + 1, S, m),
whose last row is given, and fills the others from the back. A *rescue* solves a stage again in more
digits, when floats were not accurate enough.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from markovgames._numba import in_python
from markovgames.evaluation.backup import steps_per_pass
from markovgames.execution.threads import BLOCK_WEIGHT, for_blocks
from markovgames.matrix_games.digits import PAIR_NOISE, in_decimals
from markovgames.model import limits
from markovgames.model.model import Model
from markovgames.model.space import Space
from markovgames.model.table import Table

_BYTES_PER_RULE = 500
"""Roughly what the Python objects of one step take, beside their arrays."""

_REWARDS_SAMPLED = 500
"""About how many cells show the size of an ordinary reward. It is a judgement: enough for a rough
quantile, and few enough to sort at no cost."""

_ORDINARY_ONE_IN = 5
"""An ordinary reward is one that exceeds a fifth of the others in size. That is a judgement, which
holds even if most rewards are huge penalties."""

_NEGLIGIBLE = 1e-9
"""The share of an ordinary reward that rounding may let a deviation gain. It equals the default
`accuracy.PRECISION`."""


NO_TABLE_NEEDED = "Use `learn`, whose Q-FTRL needs no table."
"""The remedy for a model that is too large to solve."""


def require_room_for_steps(space: Space, steps: int) -> None:
    """Refuse a solution that memory cannot hold, before it is allocated."""
    states, players = space.counts.shape
    bytes_per_step = 8.0 * (space.slots + states * (players + 1)) + _BYTES_PER_RULE
    what = f"A solution with {steps:,} steps and {states:,} states"
    limits.require_memory(steps * bytes_per_step, what, NO_TABLE_NEEDED)


def blank_values(space: Space, steps: int, final_values: np.ndarray | None) -> np.ndarray:
    """(steps + 1, S, m) values, of which only the last step's are filled: by default with 0."""
    require_room_for_steps(space, steps)
    values = np.zeros((steps + 1, *space.counts.shape))
    if final_values is not None:
        values[-1] = final_values
    return values


def passes_from_the_back(model: Model, steps: int, effort: float) -> Iterator[tuple[Table, slice]]:
    """Spans of steps that use one table, latest first. Each slice includes the step after it."""
    repeats_from = len(model.tables) - 1
    longest = steps_per_pass(model.tables[0], effort)
    end = steps
    while end:
        begin = min(end - 1, max(end - longest, repeats_from))
        yield model.table(begin), slice(begin, end + 1)
        end = begin


def solve_pass(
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
            solves those states by `matrix_games.precise`, and returns the ones that it failed on.
        table: The table that all these steps use.
        steps: How many steps there are.
        effort: The work on one cell.
        workers: The number of threads, or None for one per core.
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

    # A step needs all the next step's values, so a pass of several steps cannot be split by state.
    block_weight = BLOCK_WEIGHT / effort if steps == 1 else np.inf
    for_blocks(work, table.cell_start, workers, block_weight)


def _excused_gain(table: Table) -> float:
    """A gain that is negligible beside ordinary rewards, even if most rewards are penalties."""
    stride = len(table.rewards) // _REWARDS_SAMPLED | 1
    sample = table.rewards[::stride]
    rewards = sample if sample.any() else table.rewards
    sizes = np.sort(np.abs(rewards[rewards != 0]))
    if not len(sizes):
        return np.inf
    return _NEGLIGIBLE * float(sizes[len(sizes) // _ORDINARY_ONE_IN])


def _rescue_in_decimals(rescue: Any, t: int, state: int, excused: float) -> None:
    """The last resort: run the rescue as plain Python, whose decimals have any number of digits."""
    attempt = partial(in_python(rescue.func), *rescue.args, t, np.array([state]), excused)
    in_decimals(lambda noise: not len(attempt(noise)))
