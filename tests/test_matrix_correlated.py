"""Correlated equilibria of one state, judged by constraints written out in NumPy."""

import numba
import numpy as np
import pytest
from scipy.optimize import linprog

from markovgames.matrix_games.correlated import SELECTIONS, solve_correlated
from markovgames.matrix_games.deviations import Stage, deviation_count
from markovgames.matrix_games.digits import PAIR_NOISE
from markovgames.matrix_games.precise import rescue_correlated, solve_correlated_precisely
from markovgames.matrix_games.simplex import tableau_entries, workspace

SHAPES = [(4,), (2, 2), (1, 3), (3, 4), (6, 6), (2, 3, 2), (3, 1, 3), (4, 4, 4), (2, 2, 3, 2)]


QUICK, PAIRS, DECIMALS = range(3)


@numba.njit
def solve_in_pairs(stage, select, p):
    return solve_correlated_precisely(stage, select, p, np.inf, PAIR_NOISE)


def solve(game, coarse, select, first=QUICK):
    """The distribution for a game `(players, A1..Am)`, and the kind of number that it took."""
    p = np.empty(game[0].size)
    rows = deviation_count(np.array(game.shape[1:]), coarse) + 1
    work = workspace(rows, p.size, tableau_entries(rows, p.size) + len(game))

    def problem():
        stage = Stage(game.flatten(), np.array(game.shape[1:]), p.size, coarse)
        return stage, SELECTIONS[select], p

    if first == QUICK and solve_correlated(*problem(), work):
        return p, QUICK
    if first <= PAIRS and solve_in_pairs(*problem()):
        return p, PAIRS
    rescue_correlated(*problem())
    return p, DECIMALS


def gain_rows(game, coarse):
    rows = []
    for player, own in enumerate(game):
        count, told = own.shape[player], np.indices(own.shape)[player]
        for played in range(count if count > 1 else 0):
            gain = (own.take([played], axis=player) - own) / (np.ptp(own) or 1)
            rows += [gain] if coarse else [gain * (told == a) for a in range(count) if a != played]
    return np.reshape(rows, (-1, game[0].size))


def assert_equilibrium(game, coarse, p):
    assert p.min() >= 0
    assert p.sum() == pytest.approx(1, abs=1e-14)
    for player, own in enumerate(game):
        told, played = (
            np.moveaxis(a, player, 0).reshape(own.shape[player], -1)
            for a in (p.reshape(own.shape), own - own.min())
        )
        worth = told @ played.T
        best = worth.sum(axis=0).max() if coarse else worth.max(axis=1).sum()
        assert best - worth.trace() <= 1e-9 * np.ptp(own) + 1e-13 * abs(own.min())


def awkward_game(rng, shape):
    game = rng.uniform(-1, 1, (len(shape), *shape))
    if rng.random() < 0.5:
        game = np.round(1.5 * game)
    if rng.random() < 0.3:
        game[-1] = -game[:-1].sum(axis=0)
    if rng.random() < 0.3:
        game[:, -1] = game[:, 0]
    if rng.random() < 0.5:
        game += 10 ** rng.uniform(-16, -4) * rng.uniform(-1, 1, game.shape)
    if rng.random() < 0.1:
        game.flat[0] -= 10 ** rng.uniform(2, 10)
    if rng.random() < 0.2:
        game[0] *= 10 ** rng.uniform(-9, 9)
    return (game + 1e6 * (rng.random() < 0.1)) * 10 ** rng.uniform(-9, 9)


@pytest.mark.parametrize("select", SELECTIONS)
@pytest.mark.parametrize("coarse", [True, False])
def test_awkward_games_are_all_solved(coarse, select):
    rng, kinds = np.random.default_rng(0), []
    for shape in SHAPES * 100:
        game = awkward_game(rng, shape)
        p, kind = solve(game, coarse, select)
        assert_equilibrium(game, coarse, p)
        kinds.append(kind)
    assert kinds.count(PAIRS) < 250
    assert kinds.count(DECIMALS) < 15


@pytest.mark.parametrize("first", [QUICK, PAIRS, DECIMALS])
@pytest.mark.parametrize(("select", "sign"), [("welfare", -1), ("worst", 1)])
@pytest.mark.parametrize("coarse", [True, False])
def test_welfare_matches_a_linear_program(coarse, select, sign, first):
    rng = np.random.default_rng(1)
    for shape in SHAPES * 2:
        game = rng.normal(size=(len(shape), *shape))
        game = np.round(game) if rng.random() < 0.5 else game
        costs, gains = sign * game.sum(axis=0).ravel(), gain_rows(game, coarse)
        best = linprog(costs, gains, np.zeros(len(gains)), [np.ones(len(costs))], [1])
        p, _ = solve(game, coarse, select, first)
        assert_equilibrium(game, coarse, p)
        assert costs @ p == pytest.approx(best.fun, abs=1e-7)


def test_the_worst_equilibrium_in_pairs_of_floats_is_never_a_pivot_on_noise():
    rng = np.random.default_rng(5)
    for _ in range(1500):
        game = 3 + rng.random((3, 2, 3, 2))
        quick, precise = (solve(game, False, "worst", first)[0] for first in (QUICK, PAIRS))
        assert game.sum(axis=0).ravel() @ (precise - quick) == pytest.approx(0, abs=1e-8)


def has_dominated_action(game):
    rows = [np.moveaxis(own, i, 0).reshape(own.shape[i], -1) for i, own in enumerate(game)]
    return any((own[:, None] > own).all(axis=2).any() for own in rows)


def test_slack_makes_the_best_deviation_lose_the_most():
    rng, checked = np.random.default_rng(2), 0
    for shape in SHAPES * 5:
        game = rng.normal(size=(len(shape), *shape))
        if has_dominated_action(game):
            continue
        checked += 1
        gains = gain_rows(game, True)
        rows, cells = gains.shape
        best = linprog(
            np.append(np.zeros(cells), 1),
            np.column_stack([gains, -np.ones(rows)]),
            np.zeros(rows),
            [np.append(np.ones(cells), 0)],
            [1],
            bounds=[(0, None)] * cells + [(None, None)],
        )
        p, _ = solve(game, True, "slack")
        assert (gains @ p).max() == pytest.approx(best.fun, abs=1e-8)
    assert checked > 12
