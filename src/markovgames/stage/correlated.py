"""Correlated and coarse correlated equilibria of one state, for any number of players.

`payoffs` is flat, `(players, cells)`, with the cells in C order. Each row of the gain matrix is one
deviation: what it wins in each cell, as a share of that player's range. A distribution `p` over
the cells is an equilibrium when `gains @ p <= 0`.
"""

import numpy as np

from markovgames._jit import fast, inline, tight
from markovgames.stage.lanes import LANES, load, padded, spread, store
from markovgames.stage.simplex import Workspace, optimise, read_primal, row_times
from markovgames.stage.zero_sum import ACCEPTED_GAP, LEAST_RANGE, play_pure

ANY, WELFARE, WORST, SLACK = range(4)
SELECTIONS = {None: ANY, "welfare": WELFARE, "worst": WORST, "slack": SLACK}
"""SLACK makes the best deviation lose as much as it can, which guards against estimation error."""

_GOLDEN = 0.6180339887498949


@inline
def deviation_count(actions: np.ndarray, coarse: bool) -> int:
    """The rows of the gain matrix. A player with one action has no deviation."""
    count = 0
    for own in actions:
        if own > 1:
            count += own if coarse else own * (own - 1)
    return count


@tight
def solve_correlated(
    payoffs: np.ndarray,
    actions: np.ndarray,
    coarse: bool,
    select: int,
    p: np.ndarray,
    work: Workspace,
) -> bool:
    """Write an equilibrium to `p`. False if the game must go to `stage.highs`.

    The workspace needs one row more than `deviation_count`.
    """
    cells = len(p)
    if select == ANY or cells == 1:
        cell = _pure_equilibrium(payoffs, actions, cells, work.tableau)
        if cell >= 0:
            play_pure(p, cell)
            return True
    rows = write_program(payoffs, actions, coarse, select, cells, work.matrix)
    if select == SLACK:
        _pose_slack(work, rows, cells)
    else:
        # Costs that tie let the simplex stall. With no selection to honour, shake them hard.
        _pose_cheapest(work, rows, cells, 0.1 if select == ANY else 1e-11)
    posed = rows + (select != SLACK)
    if not (optimise(work, posed, cells) and read_primal(work, posed, p)):
        return False
    return _largest_gain(work, rows, p) <= ACCEPTED_GAP


@inline
def _pure_equilibrium(
    payoffs: np.ndarray, actions: np.ndarray, cells: int, unstable: np.ndarray
) -> int:
    """The pure Nash equilibrium with the best sum of payoffs, or -1."""
    for cell in range(cells):
        unstable[cell] = 0.0
    stride = cells
    for player in range(len(actions)):
        own, span = payoffs[player * cells :], stride
        stride //= actions[player]
        for block in range(0, cells, span):
            for first in range(block, block + stride):
                best, line = own[np.uint64(first)], actions[player]
                for a in range(1, line):
                    best = max(best, own[np.uint64(first + a * stride)])
                for a in range(line):
                    at = np.uint64(first + a * stride)
                    unstable[at] += own[at] < best
    chosen, highest = -1, -np.inf
    for cell in range(cells):
        if unstable[cell] == 0.0:
            welfare = 0.0
            for player in range(len(actions)):
                welfare += payoffs[player * cells + cell]
            if welfare > highest:
                chosen, highest = cell, welfare
    return chosen


@fast
def _extent(values: np.ndarray) -> tuple[float, float]:
    """The least value, and the range."""
    low = high = values[0]
    for k in range(len(values)):
        low = values[k] if values[k] < low else low
        high = values[k] if values[k] > high else high
    return low, high - low


@tight
def write_program(
    payoffs: np.ndarray,
    actions: np.ndarray,
    coarse: bool,
    select: int,
    cells: int,
    matrix: np.ndarray,
) -> int:
    """Write the padded gain matrix, then a row of costs in [1, 2]. Returns the count of gains."""
    rows, width = deviation_count(actions, coarse), padded(cells)
    for j in range(0, (rows + 1) * width, LANES):
        store(matrix, j, spread(0.0))
    costs = matrix[rows * width :]
    row, stride, spans = 0, cells, LEAST_RANGE
    for player in range(len(actions)):
        own = payoffs[player * cells : (player + 1) * cells]
        low, span = _extent(own)
        spans += span
        for cell in range(cells):
            costs[cell] += own[cell] - low
        stride //= actions[player]
        if actions[player] > 1:
            scale = 1.0 / max(span, LEAST_RANGE)
            row += _write_gains(own, actions[player], stride, scale, coarse, matrix[row * width :])
    for cell in range(cells):
        costs[cell] = 1.0 + costs[cell] / spans if select == WORST else 2.0 - costs[cell] / spans
    return rows


@inline
def _write_gains(
    own: np.ndarray, count: int, stride: int, scale: float, coarse: bool, matrix: np.ndarray
) -> int:
    """One player's rows: a row for each action, or for each swap of one action for another."""
    cells, width, swaps = len(own), padded(len(own)), 0
    for told in range(count):
        for played in range(count):
            if played == told:
                continue
            start, shift = (played if coarse else swaps) * width, (played - told) * stride
            swaps += 1
            for block in range(cells // (count * stride)):
                first = (block * count + told) * stride
                for cell in range(first, first + stride):
                    gain = own[np.uint64(cell + shift)] - own[np.uint64(cell)]
                    matrix[np.uint64(start + cell)] = gain * scale
    return count if coarse else swaps


@inline
def _pose_cheapest(work: Workspace, rows: int, cells: int, shake: float) -> None:
    """`min costs @ p` subject to `gains @ p <= 0` and `sum(p) >= 1`."""
    tableau, width = work.tableau, padded(cells)
    for j in range(0, rows * width, LANES):
        store(tableau, j, load(work.matrix, j))
    for i in range(rows + 2):
        work.bound[i] = -1.0 if i == rows else 0.0
    for j in range(width):
        at = np.uint64(rows * width + j)
        noise = j * _GOLDEN - np.floor(j * _GOLDEN)
        tableau[at] = -1.0 * (j < cells)
        tableau[at + np.uint64(width)] = work.matrix[at] + shake * noise


@inline
def _pose_slack(work: Workspace, rows: int, cells: int) -> None:
    """The zero-sum game between a deviator and a mediator, posed as in `stage.zero_sum`."""
    width = padded(cells)
    for i in range(rows + 1):
        work.bound[i] = -1.0
        for j in range(width):
            at = np.uint64(i * width + j)
            work.tableau[at] = (work.matrix[at] - 2.0 if i < rows else 1.0) * (j < cells)


@inline
def _largest_gain(work: Workspace, rows: int, p: np.ndarray) -> float:
    """Overwrites the tableau."""
    mix, width, largest = work.tableau, padded(len(p)), 0.0
    store(mix, width - LANES, spread(0.0))
    for j in range(len(p)):
        mix[j] = p[j]
    for i in range(rows):
        largest = max(largest, row_times(work.matrix, i * width, mix, np.int64(0), width))
    return largest
