"""The kernels of Nash-VI: count moves, bound each cell's value, and play a CCE of the bounds.

Every player has an upper and a lower value. In a zero-sum pair one's upper value mirrors the
other's lower, so a CCE of the upper values is the paper's CCE of (upper Q, minus lower Q).
"""

from typing import Any, NamedTuple

import numpy as np

from markovgames._numba import inline, kernel, kernel_noalloc
from markovgames.collection.online import pick
from markovgames.matrix_games.correlated import ANY, solve_correlated
from markovgames.matrix_games.deviations import Stage, deviation_count
from markovgames.matrix_games.simplex import tableau_entries, workspace
from markovgames.sampling.batch import Batch
from markovgames.sampling.streams import random_bits, unit_interval

SUCCESSOR, COUNT, NEXT = range(3)
"""The columns of `VisitCounts.moves`."""


class VisitCounts(NamedTuple):
    """What has been seen. Each cell's successors form a linked list in `moves`, ended by row 0.

    Unlike `estimation.counts`, it takes one call at a time, in place. Merging into those after each
    wave would add about a fifth to a run (measured with 20 states, 5×5 actions and 10 steps).
    """

    visits: np.ndarray  # (H, cells)
    heads: np.ndarray  # (H, cells)
    sums: np.ndarray  # (H, cells, m, 2): of the rewards, and of their squares
    moves: np.ndarray  # (rows, 3)
    used: np.ndarray  # (1,): the rows taken

    @classmethod
    def blank(cls, steps: int, cells: int, players: int) -> "VisitCounts":
        visits, heads = np.zeros((2, steps, cells), np.int64)
        sums = np.zeros((steps, cells, players, 2))
        return cls(visits, heads, sums, np.zeros((1, 3), np.int64), np.ones(1, np.int64))


class Bonus(NamedTuple):
    """The factors on the terms of the bonus, as in `NashVI`. Here `width` is divided by H."""

    variance: float
    burn_in: float
    width: float
    general: float


@kernel_noalloc
def choose(
    policy: np.ndarray, cell_start: np.ndarray, batch: Batch, key: np.uint64, call: int
) -> None:
    """Draw a joint action in each lane, and write its ranks to the batch."""
    for lane in range(len(batch.states)):
        s = batch.states[lane]
        uniform = unit_interval(random_bits(key, call + lane, 0, False))
        cell = pick(policy[cell_start[s] : cell_start[s + 1]], uniform)
        for i in range(len(batch.counts) - 1, -1, -1):
            cell, batch.ranks[0, i, lane] = divmod(cell, batch.counts[i, lane])


@kernel_noalloc
def record(counts: VisitCounts, cell_start: np.ndarray, batch: Batch) -> None:
    """Add the batch's calls to the counts. `moves` needs a free row for each lane."""
    t = batch.t
    players = len(batch.counts)
    moves = counts.moves
    for lane in range(len(batch.states)):
        cell = 0
        for i in range(players):
            cell = cell * batch.counts[i, lane] + batch.ranks[0, i, lane]
        cell += cell_start[batch.states[lane]]
        counts.visits[t, cell] += 1
        for i in range(players):
            counts.sums[t, cell, i, 0] += batch.rewards[0, i, lane]
            counts.sums[t, cell, i, 1] += batch.rewards[0, i, lane] ** 2
        successor = batch.successors[0, lane]
        row = counts.heads[t, cell]
        if successor < 0:
            continue
        while row and moves[row, SUCCESSOR] != successor:
            row = moves[row, NEXT]
        if not row:
            row = counts.used[0]
            moves[row, SUCCESSOR] = successor
            moves[row, NEXT] = counts.heads[t, cell]
            counts.heads[t, cell] = row
            counts.used[0] = row + 1
        moves[row, COUNT] += 1


# Not `inline`, which may fuse products: tied bounds would then differ from one compile to the next.
@kernel_noalloc
def _onward(
    moves: np.ndarray, row: int, later: np.ndarray, player: int, per_visit: float
) -> tuple[float, float, float]:
    """The means of the next upper and lower values, and the variance of their midpoint."""
    upper = lower = square = 0.0
    while row:
        probability = per_visit * moves[row, COUNT]
        successor = moves[row, SUCCESSOR]
        high = later[successor, player, 0]
        low = later[successor, player, 1]
        upper += probability * high
        lower += probability * low
        square += probability * (high + low) ** 2
        row = moves[row, NEXT]
    return upper, lower, (square - (upper + lower) ** 2) / 4


@kernel_noalloc
def bound(
    counts: VisitCounts,
    t: int,
    later: np.ndarray,
    discounts: np.ndarray,
    ceilings: np.ndarray,
    bonus: Bonus,
    q: np.ndarray,
) -> None:
    """Write the upper and the lower Q, (2, m, cells), from the next step's values (S, m, 2)."""
    for i in range(len(discounts)):
        ceiling = ceilings[i]
        discount = discounts[i]
        for cell in range(q.shape[2]):
            if not counts.visits[t, cell]:
                q[0, i, cell] = ceiling
                q[1, i, cell] = 0.0
                continue
            per_visit = 1 / counts.visits[t, cell]
            upper, lower, variance = _onward(
                counts.moves, counts.heads[t, cell], later, i, per_visit
            )
            reward = per_visit * counts.sums[t, cell, i, 0]
            variance = discount**2 * variance + per_visit * counts.sums[t, cell, i, 1] - reward**2
            margin = (
                bonus.variance * np.sqrt(max(variance, 0.0) * per_visit)
                + ceiling * (bonus.burn_in * per_visit + bonus.general * np.sqrt(per_visit))
                + bonus.width * discount * (upper - lower)
            )
            q[0, i, cell] = min(reward + discount * upper + margin, ceiling)
            q[1, i, cell] = max(reward + discount * lower - margin, 0.0)


@inline
def _share_the_top(
    upper: np.ndarray, first: int, ceilings: np.ndarray, probabilities: np.ndarray
) -> bool:
    """Any mix of cells that are at everyone's ceiling is a CCE. An even one explores fastest."""
    total = 0.0
    for cell in range(len(probabilities)):
        probabilities[cell] = 1.0
        for i in range(len(ceilings)):
            probabilities[cell] *= upper[i, first + cell] == ceilings[i]
        total += probabilities[cell]
    for cell in range(len(probabilities)):
        probabilities[cell] /= max(total, 1.0)
    return total > 0


@kernel
def solve(
    upper: np.ndarray,
    ceilings: np.ndarray,
    actions: np.ndarray,
    cell_start: np.ndarray,
    policy: np.ndarray,
) -> np.ndarray:
    """Write a CCE of each state, and return the states that must go to `matrix_games.precise`."""
    rows = columns = entries = 1
    for s in range(len(actions)):
        constraints = deviation_count(actions[s], True) + 1
        cells = cell_start[s + 1] - cell_start[s]
        rows = max(rows, constraints)
        columns = max(columns, cells)
        entries = max(entries, tableau_entries(constraints, cells))
    work = workspace(rows, columns, entries + len(upper))
    payoffs = np.empty(len(upper) * columns)
    failed = np.zeros(len(actions), np.bool_)
    select: Any = np.int64(ANY)  # A literal would have Numba compile the solver once more.
    for s in range(len(actions)):
        first = cell_start[s]
        probabilities = policy[cell_start[s] : cell_start[s + 1]]
        if not _share_the_top(upper, first, ceilings, probabilities):
            for i in range(len(upper)):
                for cell in range(len(probabilities)):
                    payoffs[i * len(probabilities) + cell] = upper[i, first + cell]
            stage = Stage(payoffs, actions[s].copy(), len(probabilities), True)
            failed[s] = not solve_correlated(stage, select, probabilities, work)
    return np.flatnonzero(failed)


@kernel_noalloc
def average(q: np.ndarray, policy: np.ndarray, cell_start: np.ndarray, values: np.ndarray) -> None:
    """Add the policy's mean of each bound to `values`, (S, m, 2)."""
    for s in range(len(values)):
        for cell in range(cell_start[s], cell_start[s + 1]):
            if policy[cell] > 0:
                for i in range(values.shape[1]):
                    values[s, i, 0] += policy[cell] * q[0, i, cell]
                    values[s, i, 1] += policy[cell] * q[1, i, cell]
