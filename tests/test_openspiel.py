from functools import cache

import numpy as np
import pytest

import markovgames as mg
from markovgames.adapters import openspiel

pyspiel = pytest.importorskip("pyspiel")


@cache
def soccer(**length):
    return mg.from_openspiel("markov_soccer", **length)


@pytest.mark.parametrize(
    ("length", "value"),
    [
        ({"horizon": 5}, 0.1),
        ({"horizon": 10}, 0.436384825),
        ({"horizon": 40}, 0.436929839),
        ({"discount": 0.95}, 0.277019459),
    ],
)
def test_soccer_values(length, value):
    assert np.sort(mg.solve(soccer(**length)).values[0]) == pytest.approx([-value, value], abs=1e-8)


@pytest.mark.parametrize("horizon", [None, 6, 9])
def test_states_near_the_games_own_limit_are_not_merged(horizon):
    # Placing the ball counts as a move, and a goal on the last move does not count: five remain.
    game = mg.from_openspiel("markov_soccer(horizon=7)", horizon)
    assert np.sort(mg.solve(game).values[0]) == pytest.approx([-0.1, 0.1])


def test_oshi_zumo():
    solution = mg.solve(mg.from_openspiel("oshi_zumo(coins=10,size=2,min_bid=1)"))
    assert solution.value(0, "Coins: 7 9, Field: #...W.#\n")[0] == pytest.approx(
        -0.510489510, abs=1e-9
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("kuhn_poker", "kuhn_poker is not a simultaneous-move game"),
        ("goofspiel(imp_info=True)", "goofspiel.* hides"),
        ("laser_tag(fully_obs=False)", "laser_tag.* hides"),
        ("socer", "markov_soccer"),
        ("oshi_zumo(cons=3)", "cannot load"),
        (3, "not int"),
        ("markov_soccer(grid=AB)", "no way to start"),
        ("oshi_zumo(horizon=0)", "end before the first move"),
        ("markov_soccer", "Give a shorter `horizon`"),
    ],
)
def test_other_games_are_refused_by_name(spec, message):
    with pytest.raises(mg.GameError, match=message):
        mg.from_openspiel(spec)


def test_qftrl_learns_soccer():
    report = mg.evaluate(
        soccer(horizon=10), mg.learn(soccer(horizon=10), 5e8, method=mg.QFTRL(), seed=0)
    )
    assert report.gap < 0.05
    assert np.sort(report.values[0]) == pytest.approx([-0.436385, 0.436385], abs=0.02)


def test_a_game_too_large_to_list_is_a_simulator(monkeypatch):
    spec = "goofspiel(num_cards=3)"
    table = mg.from_openspiel(spec)
    monkeypatch.setattr(openspiel, "MOST_CELLS", 20)
    game = mg.from_openspiel(spec)
    assert isinstance(game, mg.Simulator)
    solution = mg.learn(game.replace(horizon=table.horizon), 20_000, seed=0)
    assert mg.evaluate(table, solution).gap < 0.02


def test_a_saved_policy_plays_as_a_bot(tmp_path):
    spec = "oshi_zumo(coins=6,size=1,min_bid=1)"
    game = mg.from_openspiel(spec)
    mg.solve(game).save(tmp_path / "zumo.npz")
    policy = mg.Solution.load(tmp_path / "zumo.npz").policy
    expected = mg.evaluate(
        game, lambda t, s: (policy.marginal(0, t, s), mg.Policy.uniform(game).marginal(1, t, s))
    ).values[0, 0]
    bots, spiel = (
        [mg.openspiel_bot(policy, 0, seed=0), pyspiel.make_uniform_random_bot(1, 0)],
        pyspiel.load_game(spec),
    )
    returns = [
        pyspiel.evaluate_bots(spiel.new_initial_state(), bots, seed)[0] for seed in range(1000)
    ]
    assert expected > 0.3
    assert np.mean(returns) == pytest.approx(expected, abs=0.07)
