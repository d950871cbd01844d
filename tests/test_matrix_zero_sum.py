"""Matrix games, judged by best replies worked out in NumPy and by SciPy's linear programs."""

from fractions import Fraction

import numba
import numpy as np
import pytest
from scipy.optimize import linprog

from markovgames.matrix_games.digits import PAIR_NOISE, in_decimals
from markovgames.matrix_games.precise import solve_zero_sum_precisely
from markovgames.matrix_games.simplex import tableau_entries, workspace
from markovgames.matrix_games.zero_sum import UNSOLVED, solve_zero_sum


@numba.njit
def _solve_each(payoffs, x, y):
    rows, columns = x.shape[1], y.shape[1]
    work = workspace(rows, columns, tableau_entries(rows, columns))
    values, errors = np.empty(len(x)), np.empty(len(x))
    for k in range(len(x)):
        values[k], errors[k] = solve_zero_sum(payoffs[k], x[k], y[k], work, 0.0)
    return values, errors


@numba.njit
def _solve_in_pairs(payoffs, x, y):
    return solve_zero_sum_precisely(payoffs, x, y, np.inf, PAIR_NOISE)


def solve_in_decimals(payoffs, x, y):
    in_decimals(lambda noise: solve_zero_sum_precisely(payoffs, x, y, np.inf, noise)[1] != UNSOLVED)
    return x @ payoffs.reshape(len(x), -1) @ y


def solve_all(games, guesses=None):
    """Values, strategies, and how many games needed pairs of floats and decimals."""
    count, rows, columns = games.shape
    x, y = guesses or (np.zeros((count, rows)), np.zeros((count, columns)))
    flat = games.reshape(count, -1)
    values, errors = _solve_each(flat, x, y)
    in_pairs = np.flatnonzero(errors == UNSOLVED)
    for k in in_pairs:
        values[k], errors[k] = _solve_in_pairs(flat[k], x[k], y[k])
    for k in np.flatnonzero(errors == UNSOLVED):
        values[k] = solve_in_decimals(flat[k], x[k], y[k])
    return values, x, y, np.array([len(in_pairs), np.sum(errors == UNSOLVED)])


def assert_solved(games, values, x, y):
    low, span = games.min(axis=(1, 2)), np.ptp(games, axis=(1, 2))
    shifted = games - low[:, None, None]
    lower = np.einsum("ki,kij->kj", x, shifted).min(axis=1)
    upper = np.einsum("kij,kj->ki", shifted, y).max(axis=1)
    assert np.all(upper - lower <= 1e-9 * span + 1e-13 * np.abs(low))
    assert np.all(np.abs(values - low - lower) <= 1e-9 * span + 1e-13 * np.abs(low))
    for strategy in (x, y):
        assert strategy.min() >= 0
        np.testing.assert_allclose(strategy.sum(axis=1), 1, rtol=1e-14)


def awkward_games(rng, count, rows, columns):
    """Ties, near-ties, repeated lines, low rank and outliers, at scales from 1e-9 to 1e9."""
    shape = (count, rows, columns)

    def some(share):
        return rng.random(count) < share

    def powers(low, high):
        return 10.0 ** rng.uniform(low, high, (count, 1, 1))

    games = rng.uniform(-1, 1, shape)
    thin = some(0.1)
    games[thin] = games[thin, :, :2] @ games[thin, :2, :] if min(shape) > 1 else 0.0
    tied = some(0.5)
    games[tied] = np.round(1.5 * games[tied])
    repeated = some(0.3)
    games[repeated, -1] = games[repeated, 0]
    repeated = some(0.3)
    games[repeated, :, -1] = games[repeated, :, 0]
    games += some(0.5)[:, None, None] * powers(-16, -4) * rng.uniform(-1, 1, shape)
    games[:, 0, 0] += some(0.1) * rng.choice([-1, 1], count) * powers(2, 10).ravel()
    games += some(0.1)[:, None, None] * 1e6
    return games * powers(-9, 9)


def test_a_million_awkward_games_are_all_solved():
    rng = np.random.default_rng(0)
    counts = {(1, 1): 1, (1, 5): 20, (5, 1): 20, (2, 2): 150, (2, 7): 100, (7, 2): 100, (3, 3): 250}
    counts |= {(4, 4): 150, (5, 5): 120, (8, 6): 50, (9, 9): 30, (12, 17): 8, (30, 30): 1}
    assert sum(counts.values()) == 1000
    rescued = 0
    for shape, thousands in counts.items():
        games = awkward_games(rng, 1000 * thousands, *shape)
        values, x, y, failures = solve_all(games)
        assert_solved(games, values, x, y)
        rescued += failures
    assert rescued[0] < 100_000
    assert rescued[1] < 200


@pytest.mark.parametrize("shape", [(3, 3), (4, 7), (10, 10)])
@pytest.mark.parametrize("change", [0.0, 1e-9, 1e-3, 1.0])
def test_any_guess_gives_a_right_answer(shape, change):
    rng = np.random.default_rng(1)
    games = awkward_games(rng, 2000, *shape)
    _, x, y, _ = solve_all(games)
    games += change * np.ptp(games, axis=(1, 2), keepdims=True) * rng.random(games.shape)
    assert_solved(games, *solve_all(games, (x, y))[:3])


@pytest.mark.parametrize("shape", [(2, 2), (5, 9), (50, 50), (200, 200), (500, 2), (2, 500)])
def test_values_match_a_linear_program(shape):
    game = np.random.default_rng(2).normal(size=shape)
    rows, columns = shape
    program = linprog(
        np.append(np.zeros(columns), 1),
        A_ub=np.column_stack([game, -np.ones(rows)]),
        b_ub=np.zeros(rows),
        A_eq=[np.append(np.ones(columns), 0)],
        b_eq=[1],
        bounds=[(0, None)] * columns + [(None, None)],
    )
    values, _, _, failures = solve_all(game[None])
    assert not failures.any()
    assert values[0] == pytest.approx(program.fun, abs=1e-8)


def test_decimals_alone_solve_awkward_games():
    games = awkward_games(np.random.default_rng(3), 150, 5, 4)
    x, y = np.zeros((150, 5)), np.zeros((150, 4))
    values = [solve_in_decimals(games[k].ravel(), x[k], y[k]) for k in range(150)]
    assert_solved(games, np.array(values), x, y)


@pytest.mark.parametrize("sizes", [[1e15], [1e6, 1e9, 1e12, 1e15], [1e30, 1e250]])
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (4, 7), (9, 9)])
def test_scattered_penalties_leave_a_gap_that_is_small_beside_the_payoffs_played(shape, sizes):
    rng = np.random.default_rng(4)
    games = rng.uniform(0.5, 3.5, (60, *shape))
    games[::2] = games[::2].round()
    games -= (rng.random(games.shape) < 0.15) * rng.choice(sizes, games.shape)
    values, x, y, failures = solve_all(games)
    assert failures[0]
    exact = np.vectorize(Fraction)
    for game, value, rows, columns in zip(*map(exact, (games, values, x, y)), strict=True):
        allowed = rows @ abs(game) @ columns / 10**11
        assert value - allowed <= (rows @ game).min()
        assert (game @ columns).max() <= value + allowed
