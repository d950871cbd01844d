"""Files written by earlier versions must keep opening. Add to `saved/`, and never rewrite it."""

from pathlib import Path

import numpy as np
import pytest

import markovgames as mg

SAVED = Path(__file__).parent / "saved"
CHICKEN = [[0.5, 0.25], [0.25, 0]]


@pytest.mark.parametrize("suffix", ["npz", "csv", "xlsx"])
def test_games(suffix):
    game = mg.load(SAVED / f"intrusion.{suffix}")
    assert (game.horizon, game.states[game.starts[0]], len(game.starts)) == (5, "healthy", 1)
    assert abs(mg.solve(game).values[0, 0]) == pytest.approx(3.761905)


def test_gambit_game():
    game = mg.load(SAVED / "chicken.nfg")
    assert game.actions[1] == ["yield", "dare"]
    assert game.table(0).rewards.tolist() == [[6, 6], [2, 7], [7, 2], [0, 0]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_policy_tables(suffix):
    policy = mg.Policy.load(SAVED / f"chicken_policy.{suffix}", mg.load(SAVED / "chicken.nfg"))
    np.testing.assert_allclose(policy.joint(0, 0), CHICKEN, atol=1e-9)


def test_product_solution():
    solution = mg.Solution.load(SAVED / "solution_product.npz")
    assert abs(solution.values[0, 0]) == pytest.approx(3.761905)
    assert mg.evaluate(mg.load(SAVED / "intrusion.csv"), solution).gap == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("kind", ["joint", "mixture"])
def test_correlated_solutions(kind):
    solution = mg.Solution.load(SAVED / f"solution_{kind}.npz")
    assert type(solution.policy.rules[0]).__name__.lower() == kind
    assert solution.values.sum() == pytest.approx(10.5)
    np.testing.assert_allclose(solution.policy.joint(0, 0), CHICKEN, atol=1e-9)


def test_certified_solution():
    solution = mg.Solution.load(SAVED / "solution_certificate.npz")
    certificate = solution.certificate
    assert (solution.epsilon, solution.proved, certificate.state) == (0.5, True, "healthy")
    gap = mg.evaluate(mg.load(SAVED / "intrusion.npz"), solution).gap
    assert certificate.lower <= gap <= certificate.upper


@pytest.mark.parametrize("suffix", ["npz", "csv", "xlsx"])
def test_games_whose_endings_are_implicit(suffix):
    path = SAVED / f"implicit_endings.{suffix}"
    if suffix != "npz":
        with pytest.raises(mg.GameError, match="may_end"):
            mg.load(path)
    game = mg.load(path, may_end=suffix != "npz")
    assert (game.states, game.actions[0]) == (["calm", "a", "A"], ["go", "GO"])
    table = game.table(0)
    assert table.row_start.tolist() == [0, 2, 5, 7, 7, 10, 11]
    written = [0.6, 0.3, 0.333, 0.333, 0.333, 0.33, 0.66, 1 / 3, 1 / 3, 1 / 3, 1 - 1e-6]
    assert table.probabilities == pytest.approx(written, abs=1e-15)


def test_gambit_game_with_doubled_backslashes():
    game = mg.load(SAVED / "backslashes.nfg")
    assert (game.players, game.actions[0]) == ([r"p\\q"], [r"a\b", "end\\", r"\"q"])
