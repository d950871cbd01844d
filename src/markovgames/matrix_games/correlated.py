"""Correlated and coarse correlated equilibria of one state.

The program is `min costs @ p` subject to `sum(p) >= 1` and `gains @ p <= 0`, with costs in [1, 2].
For SLACK it is the zero-sum game between a deviator and a mediator, posed as in `zero_sum.py`.
Few deviations ever matter, so one joins the program only once the current answer invites it.
"""

from typing import Any

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames._numba.vectors import padded
from markovgames.matrix_games.deviations import (
    Stage,
    deviation_count,
    mean_gains,
    measure,
    player_gain,
    pure_equilibrium,
    write_gains,
)
from markovgames.matrix_games.dominance import put_back, without_dominated
from markovgames.matrix_games.simplex import (
    FEASIBLE,
    Workspace,
    add_constraint,
    optimise,
    read_primal,
    start_at_origin,
)
from markovgames.matrix_games.zero_sum import (
    SHARE_OF_SPREAD,
    SHARE_OF_VALUE,
    play_pure,
    smallest_size,
)

ANY, WELFARE, WORST, SLACK = range(4)
SELECTIONS = {None: ANY, "welfare": WELFARE, "worst": WORST, "slack": SLACK}
"""SLACK makes the best deviation lose as much as it can, which guards against estimation error."""

_GOLDEN = 0.6180339887498949

_TEMPTING = 0.4
"""A deviation joins if it breaks its constraint by this share of the worst breach."""

ROUNDING_LOSS = 1e-13
PROHIBITIVE_LOSS = 1e4
"""Multiples of a player's stakes. An action is left out if it always loses more than rounding
explains. But the best or worst CCE may use a dominated action, so there an action is left out only
if its loss is so large that it can only be meant as a ban."""

WIDEST_RANGE = 1e4
"""The multiple of a player's stakes that its range may be, for floats to resolve the program."""

CAUTIOUS_RANGE = 10.0
"""The multiple of a player's stakes beyond which its range gives no more room for caution."""


@kernel_noalloc
def solve_correlated(stage: Stage, select: int, p: np.ndarray, work: Workspace) -> bool:
    """Write an equilibrium to `p`. False if the game must go to `matrix_games.precise`.

    It overwrites the arrays of `stage`. The workspace needs one row more than `deviation_count`,
    and `len(stage.actions)` entries more than its tableau.
    """
    return solve_cautiously(stage, select, p, work, p[:0], work.bound[:0])


@kernel_noalloc
def solve_cautiously(
    stage: Stage,
    select: int,
    p: np.ndarray,
    work: Workspace,
    caution: np.ndarray,
    values: np.ndarray,
) -> bool:
    """`solve_correlated`, which also writes each player's mean payoff to `values`.

    SLACK may count `caution[cell]` on top of every gain in a cell. It is a share of the payoffs'
    range, under 1, and steers play away from badly estimated cells.
    """
    cell = pure_equilibrium(stage, p) if select == ANY or stage.cells == 1 else -1
    if cell >= 0:
        play_pure(p, cell)
        for player in range(len(values)):
            values[player] = stage.payoffs[np.uint64(player * stage.cells + cell)]
        return True
    # A prohibitive loss makes a range too wide for floats, so `precise.py` will see to it.
    cells = stage.cells if _may_need_dominated(stage, select) else reduced(stage, select, work.kept)
    stage = Stage(stage.payoffs, stage.actions, cells, stage.coarse)
    played = p[: stage.cells]
    if not _solve_program(stage, select, played, work, caution):
        return False
    write_values(stage, played, values)
    if cells < len(p):
        put_back(p, work.kept[:cells])
    return True


@inline
def reduced(stage: Stage, select: int, kept: np.ndarray) -> int:
    """`without_dominated`, for the dominated actions that this selection leaves out."""
    margin = PROHIBITIVE_LOSS if _may_need_dominated(stage, select) else ROUNDING_LOSS
    return without_dominated(stage, margin, kept)


@inline
def _may_need_dominated(stage: Stage, select: int) -> bool:
    """The best or the worst CCE may play a dominated action. No CE does."""
    return stage.coarse and select in (WELFARE, WORST)


@inline
def write_values(stage: Stage, p: np.ndarray, values: np.ndarray) -> None:
    for player in range(len(values)):
        values[player] = 0.0
    for cell in range(len(p)):
        if p[cell] > 0.0:
            for player in range(len(values)):
                values[player] += p[cell] * stage.payoffs[np.uint64(player * len(p) + cell)]


@inline
def irregular(cell: int) -> float:
    """A number from 0 to 1 that differs for every cell."""
    return cell * _GOLDEN - np.floor(cell * _GOLDEN)


@inline
def _solve_program(
    stage: Stage, select: int, p: np.ndarray, work: Workspace, caution: np.ndarray
) -> bool:
    cells = stage.cells
    count = deviation_count(stage.actions, stage.coarse)
    scales = work.matrix[:count]
    gains = work.matrix[count : 2 * count]
    joined = work.matrix[2 * count : 3 * count]
    line = work.matrix[3 * count : 3 * count + cells]
    ranges = work.matrix[3 * count + cells :]
    for deviation in range(count):
        joined[deviation] = 0.0
    measure(stage, ranges, scales, line)
    _pose(work, cells, select, line)
    rows: Any = np.int64(1)  # A literal would have Numba compile every callee twice.
    while optimise(work, rows, cells) and read_primal(work, rows, p):
        mean_gains(stage, p, scales, gains)
        inside, outside = _largest_gains(gains, joined)
        level = inside if select == SLACK else 0.0
        if outside <= level + FEASIBLE:
            return _is_accurate(stage, p, work.basic[:rows], gains, ranges, caution)
        for deviation in range(count):
            if not joined[deviation] and gains[deviation] - level >= _TEMPTING * (outside - level):
                write_gains(stage, deviation, stage.payoffs, stage.payoffs, scales[deviation], line)
                for j in range(cells if len(caution) else 0):
                    line[j] += caution[work.kept[j]]
                _add_deviation(work, rows, cells, select, line)
                joined[deviation] = 1.0
                rows += 1
    return False


@inline
def _is_accurate(
    stage: Stage,
    p: np.ndarray,
    basic: np.ndarray,
    gains: np.ndarray,
    ranges: np.ndarray,
    caution: np.ndarray,
) -> bool:
    """Whether each player's gain is small beside the payoffs that it gets under `p`."""
    most_caution = 0.0
    for extra in caution:
        most_caution = max(most_caution, extra)
    for player in range(len(stage.actions)):
        own = stage.payoffs[player * stage.cells : (player + 1) * stage.cells]
        value, spread = _mean_and_spread(own, p, basic)
        stakes = abs(value) + spread
        if ranges[player] > WIDEST_RANGE * (stakes or smallest_size(own)):
            return False
        allowed = SHARE_OF_VALUE * abs(value) + SHARE_OF_SPREAD * spread
        allowed += most_caution * min(ranges[player], CAUTIOUS_RANGE * stakes)
        if not player_gain(stage, gains, player) * ranges[player] <= allowed:
            return False
    return True


@inline
def _mean_and_spread(payoffs: np.ndarray, p: np.ndarray, basic: np.ndarray) -> tuple[float, float]:
    """The mean under `p`, and the mean distance from it. Only `basic` variables can be played."""
    mean = spread = 0.0
    for variable in basic:
        cell = np.uint64(max(variable, 0))
        mean += (variable >= 0) * p[cell] * payoffs[cell]
    for variable in basic:
        cell = np.uint64(max(variable, 0))
        spread += (variable >= 0) * p[cell] * abs(payoffs[cell] - mean)
    return mean, spread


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
        work.tableau[j] = -3.0 if select == SLACK else -1.0
        work.tableau[width + j] = 1.0 if select == SLACK else cost + shake * irregular(j)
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
