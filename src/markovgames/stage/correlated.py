"""Correlated and coarse correlated equilibria of one state.

The program is `min costs @ p` subject to `sum(p) >= 1` and `gains @ p <= 0`, with costs in [1, 2].
For SLACK it is the zero-sum game between a deviator and a mediator, posed as in `stage.zero_sum`.
Few deviations ever matter, so one joins the program only once the current answer invites it.
"""

from typing import Any

import numpy as np

from markovgames._jit import inline, tight
from markovgames.stage.deviations import (
    Stage,
    deviation_count,
    mean_gains,
    measure,
    pure_equilibrium,
    stage_gap,
    write_gains,
)
from markovgames.stage.lanes import padded
from markovgames.stage.simplex import (
    FEASIBLE,
    Workspace,
    add_constraint,
    optimise,
    read_primal,
    start_at_origin,
)
from markovgames.stage.zero_sum import ACCEPTED_GAP, play_pure

ANY, WELFARE, WORST, SLACK = range(4)
SELECTIONS = {None: ANY, "welfare": WELFARE, "worst": WORST, "slack": SLACK}
"""SLACK makes the best deviation lose as much as it can, which guards against estimation error."""

_GOLDEN = 0.6180339887498949

_TEMPTING = 0.4
"""A deviation joins if it breaks its constraint by this share of the worst breach."""


@tight
def solve_correlated(stage: Stage, select: int, p: np.ndarray, work: Workspace) -> bool:
    """Write an equilibrium to `p`. False if the game must go to `stage.highs`.

    The workspace needs one row more than `deviation_count`.
    """
    return solve_cautiously(stage, select, p, work, p[:0])


@tight
def solve_cautiously(
    stage: Stage, select: int, p: np.ndarray, work: Workspace, caution: np.ndarray
) -> bool:
    """`solve_correlated`, where SLACK may count `caution[cell]` on top of every gain in a cell.

    It is a share of the payoffs' range, under 1, and steers play away from badly estimated cells.
    """
    allowed = ACCEPTED_GAP
    for extra in caution:
        allowed = max(allowed, ACCEPTED_GAP + extra)
    cells, count = stage.cells, deviation_count(stage.actions, stage.coarse)
    cell = pure_equilibrium(stage, p) if select == ANY or cells == 1 else -1
    if cell >= 0:
        play_pure(p, cell)
        return True
    scales, gains = work.matrix[:count], work.matrix[count : 2 * count]
    joined, line = work.matrix[2 * count : 3 * count], work.matrix[3 * count :]
    for deviation in range(count):
        joined[deviation] = 0.0
    measure(stage, scales, line)
    _pose(work, cells, select, line)
    rows: Any = np.int64(1)  # A literal would have Numba compile every callee twice.
    while optimise(work, rows, cells) and read_primal(work, rows, p):
        mean_gains(stage, p, scales, gains)
        inside, outside = _largest_gains(gains, joined)
        level = inside if select == SLACK else 0.0
        if outside <= level + FEASIBLE:
            return stage_gap(stage, gains) <= allowed
        for deviation in range(count):
            if not joined[deviation] and gains[deviation] - level >= _TEMPTING * (outside - level):
                write_gains(stage, deviation, scales[deviation], line)
                for j in range(len(caution)):
                    line[j] += caution[j]
                _add_deviation(work, rows, cells, select, line)
                joined[deviation] = 1.0
                rows += 1
    return False


@inline
def _pose(work: Workspace, cells: int, select: int, welfare: np.ndarray) -> None:
    """The program with no deviation yet. For SLACK its one row says that no gain is below -1."""
    width = padded(cells)
    # Costs that tie let the simplex stall. With no selection to honour, shake them hard.
    shake = 0.1 if select == ANY else 1e-11
    for j in range(width):
        work.tableau[j] = work.tableau[width + j] = 0.0
    for j in range(cells):
        cost = 1.0 + welfare[j] if select == WORST else 2.0 - welfare[j]
        noise = j * _GOLDEN - np.floor(j * _GOLDEN)
        work.tableau[j] = -3.0 if select == SLACK else -1.0
        work.tableau[width + j] = 1.0 if select == SLACK else cost + shake * noise
    work.bound[0] = work.bound[1] = -1.0
    start_at_origin(work, 1, cells)


@inline
def _add_deviation(work: Workspace, rows: int, cells: int, select: int, gains: np.ndarray) -> None:
    if select == SLACK:
        for j in range(cells):
            gains[j] -= 2.0
    add_constraint(work, rows, cells, gains, -1.0 if select == SLACK else 0.0)


@inline
def _largest_gains(gains: np.ndarray, joined: np.ndarray) -> tuple[float, float]:
    """Among the deviations in the program, and among the others."""
    inside = outside = -1.0
    for deviation in range(len(gains)):
        if joined[deviation]:
            inside = max(inside, gains[deviation])
        else:
            outside = max(outside, gains[deviation])
    return inside, outside
