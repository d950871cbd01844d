import math

import numpy as np
import pytest

import markovgames as mg
from markovgames import theory


def test_freedman_is_the_formula():
    log = math.log(3 * 50 / 0.1)
    assert theory.freedman(7, 2, 50, 0.1) == pytest.approx(math.sqrt(56 * log) + 10 * log)
    assert theory.freedman(7, 2, 50, 0.1, kappa=4) == pytest.approx(28 + 10.5 * log)
    touching = theory.freedman(7, 2, 50, 0.1, kappa=math.sqrt(2 * log / 7))
    assert touching == pytest.approx(theory.freedman(7, 2, 50, 0.1))


def test_freedman_covers_a_martingale_whose_variance_depends_on_its_past():
    rng, steps = np.random.default_rng(0), 5000
    total, variance = np.zeros((2, 500))
    for _ in range(steps):
        chance = np.where(total > 0, 0.5, 0.2)
        total += (rng.random(500) < chance) - chance
        variance += chance * (1 - chance)
    assert (np.abs(total) > theory.freedman(variance, 1, steps, 0.01)).mean() <= 0.01
    assert (np.abs(total) > theory.freedman(0, 1, steps, 0.01)).mean() > 0.01


def test_the_rounds_are_the_least_that_meet_27():
    game = mg.games.hard(3, 4, 5, 6, other_actions=2)
    rounds, samples = theory.cce_samples(game, 0.5, 0.1, c_k=0.01)

    def needed(k):
        return 0.01 * 6**3 * math.log(k * 5 * 8 / 0.1) ** 4 / 0.5**2

    assert rounds >= needed(rounds) and rounds - 1 < needed(rounds - 1)
    assert samples == rounds * 6 * 5 * 8
    assert theory.lower_bound(game, 0.5, c_2=0.25) == 6**4 * 5 * 4


def test_sample_sizes_follow_the_rewards_units():
    def game(scale):
        return mg.TabularGame(
            scale * np.eye(2)[None, ..., None] * [1, -1], np.ones((1, 2, 2, 1)), horizon=3
        )

    assert theory.nash_samples(game(8), 4) == theory.cce_samples(game(1), 0.25)


def test_the_rounds_of_theorem_1_reach_the_gap():
    game = mg.games.random(8, (2, 3), 2)
    size = theory.nash_samples(game, 0.1, c_k=1e-3)
    solution = mg.learn(game, size.samples, method=mg.QFTRL.paper(), seed=0)
    assert solution.samples == size.samples
    assert mg.evaluate(game, solution).gap < 0.1 < mg.evaluate(game, mg.Policy.uniform(game)).gap


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.freedman(-1, 1, 5), "variance"),
        (lambda: theory.freedman(1, 1, 5, delta=1), "delta"),
        (lambda: theory.freedman(1, 1, 5, kappa=0), "kappa"),
        (lambda: theory.nash_samples(mg.games.hard(3), 1), "cce_samples"),
        (lambda: theory.cce_samples(mg.games.hard(), 11), "to 10 "),
        (lambda: theory.lower_bound(mg.games.hard(), 2, c_1=0.1), "to 1 "),
        (lambda: theory.cce_samples(mg.games.hard(discount=0.9), 1), "no discount"),
        (lambda: mg.games.hard(horizon=4, edge=2.1), "at most H/2 = 2"),
        (lambda: mg.games.hard(actions=1), "from 2 up"),
        (lambda: mg.games.hard(50, other_actions=2), "other_actions=1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(mg.GameError, match=message):
        call()


def test_the_hard_games_published_value():
    assert mg.games.hard(horizon=10, edge=0.5).value() == pytest.approx(6.646937, abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"players": 1},
        {"other_actions": 3, "edge": 0.5},
        {"players": 4, "other_actions": 2, "horizon": 3, "discount": 0.9},
        {"discount": 0.8},
        {"horizon": 1},
        {"players": 25, "horizon": 3},
    ],
)
def test_the_hard_games_closed_form_is_their_solution(options):
    game = mg.games.hard(**options)
    solution, expected = mg.solve(game), np.zeros((len(game.players), 5))
    expected[-1, 1:], expected[0, 1:] = -game.value(), game.value()
    assert np.allclose(solution.values, expected, atol=1e-5)
    if game.horizon != 1:
        assert solution.step_values[-1, 1, 0] == pytest.approx(game.value(len(game.falls) - 1))
        assert solution.policy.marginal(0, 0, 3).argmax() == game.hidden[0, 3] != 0


def test_action_0_is_half_as_good_as_the_hidden_one():
    game = mg.games.hard(horizon=10, edge=0.5)
    decoy = mg.evaluate(game, lambda t, state: (0, 0))
    assert decoy.values[0, 1] == pytest.approx((1 - (1 - 0.0975) ** 10) / 0.0975)
    assert len(np.unique(game.hidden[:, 1:], axis=0)) > 1
