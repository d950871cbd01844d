"""The fallback for stage games whose quick answer was not accurate enough for the stakes.

The usual cause is a huge penalty beside ordinary payoffs. An exact equilibrium may then rest on a
balance between huge terms, which rounding it to floats would upset. So every deviation is counted
at a few rounding errors more than it pays. The answer then survives rounding, at a cost of a few
rounding errors of the payoffs that are played.

Two deviations that pull opposite ways leave no room for this cushion, so a second attempt goes
without it. A deviation may then gain a rounding error of its own terms, up to what the caller has
`excused`.

These functions run compiled or in Python, as `matrix_games.digits` describes. The tolerances are
judgements, each some way above float64's rounding of 2e-16.
"""

import numpy as np
from numba.extending import register_jitable

from markovgames.matrix_games.correlated import WELFARE, WORST, irregular
from markovgames.matrix_games.deviations import Stage, deviation_count, player_gain, write_gains
from markovgames.matrix_games.digits import UNDERFLOW, Number, exactly, in_decimals, plus, times
from markovgames.matrix_games.precise_simplex import minimise
from markovgames.matrix_games.zero_sum import UNSOLVED, smallest_size

CUSHION = 2.0**-48
"""The share of its size that a deviation's payoff is raised by: 16 rounding errors."""

FOLLOWING_CUSHION = 4 * CUSHION
"""The same for following a recommendation. It is larger, so that near-ties count as ties and an
equilibrium still exists."""

ACCEPTED_GAP = 1e-12
"""The largest gain from deviating, as a share of the size of the payoffs that are played."""

ACCEPTED_SHORTFALL = 1e-10
"""How far the welfare may be from the best or the worst, as a share of the same."""

UNAVOIDABLE_GAP = 1e-14
"""The share of its own terms that a deviation may gain once an exact answer is rounded."""

TIE_BREAK = 1e-13
"""The share by which costs are shaken, since ties let the simplex stall."""


@register_jitable
def solve_zero_sum_precisely(
    payoffs: np.ndarray, x: np.ndarray, y: np.ndarray, excused: float, noise: Number
) -> tuple[float, float]:
    """Like `solve_zero_sum`, but it takes no guess."""
    matrix = payoffs[: len(x) * len(y)].reshape(len(x), len(y))
    mirrored = np.ascontiguousarray(-matrix.T)
    for cushion in (CUSHION, 0.0):
        if _minimax(matrix, cushion, noise, y) and _minimax(mirrored, cushion, noise, x):
            value = stakes = 0.0
            for i in range(len(x)):
                for j in range(len(y)):
                    value += x[i] * y[j] * matrix[i, j]
                    stakes += x[i] * y[j] * abs(matrix[i, j])
            allowance = 0.0 if cushion else excused
            upper = _row_means(matrix, y, allowance, noise).max()
            lower = -_row_means(mirrored, x, allowance, noise).max()
            error = max(upper - value, value - lower, 0.0)
            if error <= ACCEPTED_GAP * stakes + UNDERFLOW:
                return value, error
    return 0.0, UNSOLVED


@register_jitable
def _row_means(matrix: np.ndarray, p: np.ndarray, excused: float, noise: Number) -> np.ndarray:
    """`matrix @ p`, less what rounding `p` may have added, where that is excused."""
    played = np.flatnonzero(p)
    entries = exactly(matrix[:, played], noise)
    weights = exactly(p[played], noise)
    means = np.empty(len(matrix))
    for i in range(len(matrix)):
        mean = plus(noise, -noise)
        size = 0.0
        for k, j in enumerate(played):
            mean = plus(mean, times(entries[i, k], weights[k]))
            size += abs(matrix[i, j]) * p[j]
        means[i] = float(mean.real) - min(UNAVOIDABLE_GAP * size, excused)
    return means


@register_jitable
def _minimax(matrix: np.ndarray, cushion: float, noise: Number, y: np.ndarray) -> bool:
    """Write the mix of columns that concedes least to the best row.

    With a ceiling above the value, it is `min sum(q)` subject to `(matrix - ceiling) @ q <= -1`.
    A low ceiling leaves the most digits to the payoffs that matter.
    """
    rows, columns = matrix.shape
    floats = np.zeros((rows + 1, columns + 1))
    conceded = np.inf
    for j in range(columns):
        highest = -np.inf
        for i in range(rows):
            floats[i, j] = matrix[i, j] + cushion * abs(matrix[i, j])
            highest = max(highest, floats[i, j])
        conceded = min(conceded, highest)
        floats[rows, j] = 1.0
    ceiling = conceded + max(abs(conceded), smallest_size(matrix.ravel()) or 1.0)
    floats[:rows, columns] = -1.0
    tableau = exactly(floats, noise)
    shift = exactly(np.full(1, -ceiling), noise)[0]
    for i in range(rows):
        for j in range(columns):
            tableau[i, j] = plus(tableau[i, j], shift)
    return minimise(tableau, noise, y, np.empty(rows))


@register_jitable
def solve_correlated_precisely(
    stage: Stage, select: int, p: np.ndarray, excused: float, noise: Number
) -> bool:
    """Like `solve_correlated`. Unless `select` is WORST, it takes the highest welfare."""
    for cushion in (CUSHION, 0.0):
        is_optimal = _cheapest_equilibrium(stage, select, cushion, noise, p)
        if is_optimal and _holds(stage, p, 0.0 if cushion else excused, noise):
            return True
    return False


@register_jitable
def _cheapest_equilibrium(
    stage: Stage, select: int, cushion: float, noise: Number, p: np.ndarray
) -> bool:
    """The program is `min costs @ p` subject to `sum(p) >= 1` and `gains @ p <= 0`."""
    cells = stage.cells
    count = deviation_count(stage.actions, stage.coarse)
    payoffs = stage.payoffs[: len(stage.actions) * cells]
    deviating = payoffs + cushion * np.abs(payoffs)
    following = payoffs + FOLLOWING_CUSHION * np.abs(payoffs)
    floats = np.zeros((count + 2, cells + 1))
    for deviation in range(count):
        write_gains(stage, deviation, deviating, following, 1.0, floats[deviation])
    floats[count] = -1.0
    costs = floats[count + 1, :cells]
    for cell in range(cells):
        own = payoffs[cell::cells]
        costs[cell] = own.sum() if select == WORST else -own.sum()
        costs[cell] += TIE_BREAK * irregular(cell) * np.abs(own).sum()
    tableau = exactly(floats, noise)
    shift = -tableau[count + 1, costs.argmin()]
    for cell in range(cells):
        tableau[count + 1, cell] = plus(tableau[count + 1, cell], shift)
    prices = np.empty(count + 1)
    if not minimise(tableau, noise, p, prices):
        return False
    stakes = (np.abs(payoffs).reshape(-1, cells) * p).sum()
    return select not in (WELFARE, WORST) or _is_cheapest(floats, prices, p, stakes)


@register_jitable
def _is_cheapest(program: np.ndarray, prices: np.ndarray, p: np.ndarray, stakes: float) -> bool:
    """By duality, `p` is optimal if no cell costs less once its gains are paid for at `prices`."""
    costs = program[-1, :-1]
    least = (costs * p).sum()
    for cell in range(len(p)):
        charges = prices[:-1] * program[:-2, cell]
        size = stakes + abs(costs[cell]) + np.abs(charges).sum()
        if costs[cell] + charges.sum() < least - ACCEPTED_SHORTFALL * size:
            return False
    return True


@register_jitable
def _holds(stage: Stage, p: np.ndarray, excused: float, noise: Number) -> bool:
    """Whether no player gains more than a tiny share of the payoffs that it gets under `p`."""
    lines = np.zeros((deviation_count(stage.actions, stage.coarse), stage.cells))
    for deviation in range(len(lines)):
        write_gains(stage, deviation, stage.payoffs, stage.payoffs, 1.0, lines[deviation])
    gains = _row_means(lines, p, excused, noise)
    for player in range(len(stage.actions)):
        own = stage.payoffs[player * stage.cells : (player + 1) * stage.cells]
        allowed = ACCEPTED_GAP * (np.abs(own) * p).sum() + UNDERFLOW
        if not player_gain(stage, gains, player) <= allowed:
            return False
    return True


def rescue_correlated(stage: Stage, select: int, p: np.ndarray) -> None:
    """Like `solve_correlated`, but it never returns without an answer."""
    in_decimals(lambda noise: solve_correlated_precisely(stage, select, p, np.inf, noise))
