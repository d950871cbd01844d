"""Zero-sum matrix games. The row player plays `x` and maximises; the column player plays `y`.

Payoffs are mapped onto [-2, -1]. Then `min sum(q)` subject to `matrix @ q <= -1` has `y` as its
solution and `x` as its prices, each up to scale.

The tolerances are judgements, set some way above float64's rounding of 2e-16. An answer that fails
them goes on to `matrix_games.precise`.
"""

import numpy as np

from markovgames._numba import inline, kernel_fastmath, kernel_noalloc
from markovgames._numba.vectors import (
    VECTOR_WIDTH,
    add,
    least,
    lesser,
    load,
    multiply,
    padded,
    spread,
    store,
)
from markovgames.matrix_games.simplex import (
    LEAST_PIVOT,
    Workspace,
    optimise,
    pivot,
    read_dual,
    read_primal,
    row_times,
    start_at_origin,
)

SHARE_OF_SPREAD = 1e-11
SHARE_OF_VALUE = 1e-13
"""A quick answer's gap may be this share of how much the played payoffs vary, plus this share of
their mean. The second is smaller because the mean holds all later steps, whose errors add up."""

RANGE_ROUNDING = 5e-16
"""The share of the payoffs' range that a check of an answer cannot see."""

_WARM_GAP = 1e-13
"""The gap up to which a guess is kept. It must be exact up to rounding, or an outdated guess could
linger for many steps."""

LEAST_RANGE = 1e-300
"""Keeps the reciprocal of a range finite."""

UNSOLVED = -1.0
"""In place of an error bound: the game must go to `matrix_games.precise`."""


@kernel_noalloc
def solve_zero_sum(
    payoffs: np.ndarray, x: np.ndarray, y: np.ndarray, work: Workspace, negligible: float
) -> tuple[float, float]:
    """Solve the game with flat, row-major `payoffs`. Returns its value and an error bound.

    `x` and `y` come in as a guess (zeros for none) and go out as strategies that each secure the
    value to within the error. A gap of `negligible` is allowed however small the payoffs played.
    """
    low, high, maximin, row = _survey(payoffs, len(x), len(y))
    # Payoffs that tie in theory differ in their last digits, which would hide a saddle point.
    ceiling = maximin + 0.5 * SHARE_OF_VALUE * abs(maximin)
    column, conceded = _saddle_column(payoffs, len(x), len(y), row, ceiling)
    if column >= 0:
        play_pure(x, row)
        play_pure(y, column)
        return maximin, conceded - maximin
    span = max(high - low, LEAST_RANGE)
    if len(x) == 2 and len(y) == 2:
        value = _two_by_two(payoffs, x, y)
        gap = 0.0
    else:
        _normalise(payoffs, len(x), len(y), low, span, work.matrix)
        lower, upper = _solve_normalised(x, y, work)
        value = low + span * (0.5 * (lower + upper) + 2.0)
        gap = span * abs(upper - lower)
    doubt = gap + RANGE_ROUNDING * span - negligible
    if _is_accurate(payoffs, x, y, value, doubt):
        return value, 0.5 * gap
    # If play pays nothing at all, the smallest payoff that is not 0 is what is at stake.
    pays_nothing = _is_accurate_zero(payoffs, x, y, doubt)
    return 0.0, gap if pays_nothing else UNSOLVED


@inline
def _is_accurate(
    payoffs: np.ndarray, x: np.ndarray, y: np.ndarray, value: float, gap: float
) -> bool:
    """Whether the gap is small beside the payoffs that are played. Most rows need no visit."""
    allowed = SHARE_OF_VALUE * abs(value)
    for i in range(len(x)):
        if gap <= allowed:
            break
        deviation = 0.0
        for j in range(len(y)):
            deviation += y[j] * abs(payoffs[np.uint64(i * len(y) + j)] - value)
        allowed += SHARE_OF_SPREAD * x[i] * deviation
    return gap <= allowed


@inline
def _is_accurate_zero(payoffs: np.ndarray, x: np.ndarray, y: np.ndarray, gap: float) -> bool:
    """Whether all played payoffs are 0, and the gap is small beside each payoff that is not."""
    for cell in range(len(x) * len(y)):
        is_played = x[cell // len(y)] > 0.0 and y[cell % len(y)] > 0.0
        if payoffs[cell] != 0.0 and (is_played or gap > SHARE_OF_SPREAD * abs(payoffs[cell])):
            return False
    return True


@kernel_noalloc
def smallest_size(payoffs: np.ndarray) -> float:
    """The least size of a payoff that is not 0, or 0 if there is none."""
    smallest = np.inf
    for payoff in payoffs:
        smallest = min(smallest, abs(payoff) if payoff else np.inf)
    return smallest if smallest < np.inf else 0.0


@inline
def play_pure(strategy: np.ndarray, action: int) -> None:
    """Put all of the strategy's weight on one action."""
    for a in range(len(strategy)):
        strategy[a] = a == action


@kernel_fastmath
def _survey(payoffs: np.ndarray, rows: int, columns: int) -> tuple[float, float, float, int]:
    """The least and the greatest payoff, the most that a pure row secures, and that row."""
    low = high = maximin = payoffs[0]
    safest = 0
    for i in range(rows):
        worst = payoffs[np.uint64(i * columns)]
        for j in range(columns):
            payoff = payoffs[np.uint64(i * columns + j)]
            worst = payoff if payoff < worst else worst
            high = payoff if payoff > high else high
        low = worst if worst < low else low
        if i == 0 or worst > maximin:
            maximin = worst
            safest = i
    return low, high, maximin, safest


@inline
def _saddle_column(
    payoffs: np.ndarray, rows: int, columns: int, row: int, ceiling: float
) -> tuple[int, float]:
    """A column that holds every row to `ceiling`, or -1, and the most that it concedes."""
    for j in range(columns):
        conceded = payoffs[np.uint64(row * columns + j)]
        if conceded <= ceiling:
            for i in range(rows):
                payoff = payoffs[np.uint64(i * columns + j)]
                conceded = payoff if payoff > conceded else conceded
            if conceded <= ceiling:
                return j, conceded
    return -1, 0.0


@inline
def _two_by_two(payoffs: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    """Solve a 2×2 game by formula. With no saddle point, the terms of each sum share a sign."""
    a = payoffs[0]
    b = payoffs[1]
    c = payoffs[2]
    d = payoffs[3]
    across = (a - b) + (d - c)
    down = (a - c) + (d - b)
    x[0] = (d - c) / across
    x[1] = (a - b) / across
    y[0] = (d - b) / down
    y[1] = (a - c) / down
    return b + (a - b) * y[0]


@inline
def _normalise(
    payoffs: np.ndarray, rows: int, columns: int, low: float, span: float, matrix: np.ndarray
) -> None:
    """Write the payoffs, mapped onto [-2, -1], as padded rows of `matrix`."""
    width = padded(columns)
    scale = 1.0 / span
    for i in range(rows):
        store(matrix, (i + 1) * width - VECTOR_WIDTH, spread(0.0))
        for j in range(columns):
            payoff = payoffs[np.uint64(i * columns + j)]
            matrix[np.uint64(i * width + j)] = (payoff - low) * scale - 2.0


@inline
def _solve_normalised(x: np.ndarray, y: np.ndarray, work: Workspace) -> tuple[float, float]:
    """Try the guess, then the simplex. Returns what `x` secures and what `y` concedes."""
    if _refit_guess(x, y, work):
        lower, upper = _reply_payoffs(x, y, work)
        if upper - lower <= _WARM_GAP:
            return lower, upper
    rows = len(x)
    columns = len(y)
    for j in range(0, rows * padded(columns), VECTOR_WIDTH):
        store(work.tableau, j, load(work.matrix, j))
    _set_bounds_and_costs(work, rows, columns)
    start_at_origin(work, rows, columns)
    optimise(work, rows, columns)  # A stalled run is often close enough, and the check decides.
    if _read_strategies(work, rows, columns, x, y):
        return _reply_payoffs(x, y, work)
    return -2.0, -1.0


@inline
def _set_bounds_and_costs(work: Workspace, rows: int, columns: int) -> None:
    """Make every bound -1 and every cost 1, as the module's program has them."""
    width = padded(columns)
    for i in range(rows + 1):
        work.bound[i] = -1.0
    for j in range(width):
        work.tableau[np.uint64(rows * width + j)] = j < columns


@inline
def _read_strategies(
    work: Workspace, rows: int, columns: int, x: np.ndarray, y: np.ndarray
) -> bool:
    return read_primal(work, rows, y) and read_dual(work, rows, columns, x)


@inline
def _list_support(strategy: np.ndarray, flip: int, out: np.ndarray) -> int:
    """List the actions in use as the simplex codes them: `flip` is -1 for rows, 0 for columns."""
    size = 0
    for a in range(len(strategy)):
        out[np.uint64(size)] = a ^ flip
        size += strategy[a] > 0.0
    return size


@inline
def _refit_guess(x: np.ndarray, y: np.ndarray, work: Workspace) -> bool:
    """Make each player indifferent on the guess's supports. False if not worth checking."""
    size = _list_support(x, -1, work.basic)
    if size != _list_support(y, 0, work.free):
        return size > 0  # A degenerate guess is still right if the game has not changed.
    if size < 2:
        return False
    tableau = work.tableau
    width = padded(size)
    for i in range(size):
        store(tableau, (i + 1) * width - VECTOR_WIDTH, spread(0.0))
        source = ~work.basic[i] * padded(len(y))
        for j in range(size):
            tableau[np.uint64(i * width + j)] = work.matrix[np.uint64(source + work.free[j])]
    _set_bounds_and_costs(work, size, size)
    for j in range(size):
        row = -1
        largest = LEAST_PIVOT
        for i in range(size):
            entry = abs(tableau[np.uint64(i * width + j)]) * (work.basic[i] < 0)
            if entry > largest:
                row = i
                largest = entry
        if row < 0:
            return False
        pivot(work, size, width, row, j)
    return _read_strategies(work, size, size, x, y)


@inline
def _reply_payoffs(x: np.ndarray, y: np.ndarray, work: Workspace) -> tuple[float, float]:
    """The payoffs of the best replies to `x` and to `y`. Overwrites the tableau."""
    matrix = work.matrix
    mix = work.tableau
    width = padded(len(y))
    store(mix, width - VECTOR_WIDTH, spread(0.0))
    for j in range(len(y)):
        mix[j] = y[j]
    lows = spread(0.0)
    for j in range(0, width, VECTOR_WIDTH):
        sums = spread(0.0)
        for i in range(len(x)):
            sums = add(sums, multiply(spread(x[i]), load(matrix, i * width + j)))
        lows = lesser(lows, sums)
    upper = -2.0
    for i in range(len(x)):
        upper = max(upper, row_times(matrix, i * width, mix, 0, width))
    return least(lows), upper
