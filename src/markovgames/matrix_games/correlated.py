"""Correlated and coarse correlated equilibria of one state.

The program is `min costs @ p` subject to `sum(p) >= 1` and `gains @ p <= 0`, with costs in [1, 2].
For SLACK it is the zero-sum game between a deviator and a mediator, posed as in `zero_sum.py`.
Few deviations ever matter, so one joins the program only once the current answer invites it.

`p` is the distribution over the cells. The tolerances here are judgements. An answer that fails
them goes on to `matrix_games.precise`.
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
"""The inverse of the golden ratio, whose multiples have evenly spread fractional parts."""

_FREE_SHAKE = 0.1
_TIE_SHAKE = 1e-11
"""Costs that tie let the simplex stall, so each gets an irregular addition up to this size. The
first is for when any equilibrium will do. The second is small enough to honour a selection."""

_TEMPTING = 0.4
"""A deviation joins if it breaks its constraint by this share of the worst breach. Letting several
join at once saves rounds, and letting all join would make the program large."""

ROUNDING_LOSS = 1e-13
PROHIBITIVE_LOSS = 1e4
"""Multiples of a player's stakes. An action is left out if it always loses more than rounding
explains. But the best or worst CCE may use a dominated action, so there an action is left out only
if its loss is so large that it can only be meant as a ban."""

WIDEST_RANGE = 1e4
"""The multiple of a player's stakes that its range may be, for floats to resolve the program."""

WIDEST_MARGIN_RANGE = 10.0
"""Error margins are shares of a player's range, but of no more than this multiple of its stakes."""


@kernel_noalloc
def solve_correlated(stage: Stage, select: int, p: np.ndarray, work: Workspace) -> bool:
    """Write an equilibrium to `p`. False if the game must go to `matrix_games.precise`.

    It overwrites the arrays of `stage`. The workspace needs one row more than `deviation_count`,
    and `len(stage.actions)` entries more than its tableau.
    """
    return solve_with_margins(stage, select, p, work, p[:0], work.bound[:0])


@kernel_noalloc
def solve_with_margins(
    stage: Stage,
    select: int,
    p: np.ndarray,
    work: Workspace,
    error_margins: np.ndarray,
    values: np.ndarray,
) -> bool:
    """`solve_correlated`, which also writes each player's mean payoff to `values`.

    SLACK counts `error_margins[cell]`, if given, on top of every gain in a cell. That is a share
    of the payoffs' range, under 1, and steers play away from badly estimated cells.
    """
    pure_will_do = select == ANY or stage.cells == 1
    cell = pure_equilibrium(stage, p) if pure_will_do else -1
    if cell >= 0:
        play_pure(p, cell)
        for player in range(len(values)):
            values[player] = stage.payoffs[np.uint64(player * stage.cells + cell)]
        return True
    # A prohibitive loss makes a range too wide for floats, so `precise.py` will see to it.
    cells = stage.cells if _may_need_dominated(stage, select) else reduced(stage, select, work.kept)
    stage = Stage(stage.payoffs, stage.actions, cells, stage.coarse)
    played = p[: stage.cells]
    if not _solve_program(stage, select, played, work, error_margins):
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
    """Write each player's mean payoff under `p`."""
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
    stage: Stage, select: int, p: np.ndarray, work: Workspace, error_margins: np.ndarray
) -> bool:
    """Solve, add the deviations that the answer invites, and repeat. False if floats fail."""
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
            return _is_accurate(stage, p, work.basic[:rows], gains, ranges, error_margins)
        for deviation in range(count):
            if not joined[deviation] and gains[deviation] - level >= _TEMPTING * (outside - level):
                write_gains(stage, deviation, stage.payoffs, stage.payoffs, scales[deviation], line)
                for j in range(cells if len(error_margins) else 0):
                    line[j] += error_margins[work.kept[j]]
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
    error_margins: np.ndarray,
) -> bool:
    """Whether each player's gain is small beside the payoffs that it gets under `p`."""
    largest_margin = 0.0
    for extra in error_margins:
        largest_margin = max(largest_margin, extra)
    for player in range(len(stage.actions)):
        own = stage.payoffs[player * stage.cells : (player + 1) * stage.cells]
        value, spread = _mean_and_spread(own, p, basic)
        stakes = abs(value) + spread
        if ranges[player] > WIDEST_RANGE * (stakes or smallest_size(own)):
            return False
        allowed = SHARE_OF_VALUE * abs(value) + SHARE_OF_SPREAD * spread
        allowed += largest_margin * min(ranges[player], WIDEST_MARGIN_RANGE * stakes)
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
    shake = _FREE_SHAKE if select == ANY else _TIE_SHAKE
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
    """Add one deviation's constraint. For SLACK, its gains are first shifted to be negative."""
    if select == SLACK:
        for j in range(cells):
            gains[j] -= 2.0
    add_constraint(work, rows, cells, gains, -1.0 if select == SLACK else 0.0)


@inline
def _largest_gains(gains: np.ndarray, joined: np.ndarray) -> tuple[float, float]:
    """The largest gain among the deviations in the program, and the largest among the others."""
    inside = outside = -1.0
    for deviation in range(len(gains)):
        if joined[deviation]:
            inside = max(inside, gains[deviation])
        else:
            outside = max(outside, gains[deviation])
    return inside, outside
