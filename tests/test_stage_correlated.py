"""Correlated equilibria of one state, judged by constraints written out in NumPy."""

import numpy as np
import pytest
from scipy.optimize import linprog

from markovgames.stage.correlated import SELECTIONS, solve_correlated
from markovgames.stage.deviations import Stage, deviation_count
from markovgames.stage.highs import rescue_correlated
from markovgames.stage.simplex import tableau_entries, workspace

SHAPES = [(4,), (2, 2), (1, 3), (3, 4), (6, 6), (2, 3, 2), (3, 1, 3), (4, 4, 4), (2, 2, 3, 2)]


def solve(game, coarse, select, compiled=True):
    """The distribution for a game `(players, A1..Am)`, and whether HiGHS was needed."""
    actions, p = np.array(game.shape[1:]), np.empty(game[0].size)
    rows = deviation_count(actions, coarse) + 1
    work = workspace(rows, p.size, tableau_entries(rows, p.size))
    stage = Stage(game.ravel(), actions, p.size, coarse), SELECTIONS[select], p
    rescued = not (compiled and solve_correlated(*stage, work))
    if rescued:
        rescue_correlated(*stage)
    return p, rescued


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
        assert best - worth.trace() <= 1e-9 * np.ptp(own)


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
    rng, rescued = np.random.default_rng(0), 0
    for shape in SHAPES * 100:
        game = awkward_game(rng, shape)
        p, failed = solve(game, coarse, select)
        assert_equilibrium(game, coarse, p)
        rescued += failed
    assert rescued < 90


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("select", "sign"), [("welfare", -1), ("worst", 1)])
@pytest.mark.parametrize("coarse", [True, False])
def test_welfare_matches_a_linear_program(coarse, select, sign, compiled):
    rng = np.random.default_rng(1)
    for shape in SHAPES * 2:
        game = rng.normal(size=(len(shape), *shape))
        game = np.round(game) if rng.random() < 0.5 else game
        costs, gains = sign * game.sum(axis=0).ravel(), gain_rows(game, coarse)
        best = linprog(costs, gains, np.zeros(len(gains)), [np.ones(len(costs))], [1])
        p, _ = solve(game, coarse, select, compiled)
        assert_equilibrium(game, coarse, p)
        assert costs @ p == pytest.approx(best.fun, abs=1e-7)


@pytest.mark.parametrize("compiled", [True, False])
def test_slack_makes_the_best_deviation_lose_the_most(compiled):
    rng = np.random.default_rng(2)
    for shape in SHAPES * 2:
        game = rng.normal(size=(len(shape), *shape))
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
        p, _ = solve(game, True, "slack", compiled)
        assert (gains @ p).max() == pytest.approx(best.fun, abs=1e-8)
