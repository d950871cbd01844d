"""Learnt policies and values, at steps that hardly matter from the start."""

import numpy as np
import pytest

import markovgames as mg

METHODS = [None, mg.PlugIn(), mg.QFTRL(), mg.QFTRL(coupled=True)]


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda m: getattr(m, "name", "default"))


def investing(**options):
    """Paying 1 now earns the first player 3 at the next step. The second earns its own action."""

    def step(t, state, actions, rng):
        return actions[0], (3.0 * state - actions[0], float(actions[1]))

    return mg.Simulator(step, actions=[2, 2], reward_range=(-1, 3), discount=0.8, **options)


@each(METHODS)
@pytest.mark.parametrize("stationary", [True, False])
@pytest.mark.parametrize("states", [{"states": 2}, {"start": 0}], ids=["listed", "found"])
def test_an_endless_policy_invests_at_every_step(method, stationary, states):
    solution = mg.learn(investing(stationary=stationary, **states), 8000, method=method, seed=0)
    for t in (1, 10, 20, 51, 110, 10_000):
        assert solution.policy.marginal(0, t, 1)[1] > 0.999
        assert solution.value(t, 1) == pytest.approx([10, 5], abs=0.01)


@each(METHODS)
@pytest.mark.parametrize("options", [{"states": 2}, {"start": 0, "stationary": True}], ids=str)
def test_a_long_discounted_game_is_far_sighted_until_its_last_step(method, options):
    solution = mg.learn(investing(horizon=1000, **options), 9000, method=method, seed=0)
    for t in (1, 60, 500, 990, 998, 999):
        assert solution.policy.marginal(0, t, 1)[1] == pytest.approx(float(t < 999), abs=0.001)
        value = 2 * (1 - 0.8 ** (999 - t)) / 0.2 + 3 * 0.8 ** (999 - t)
        assert solution.value(t, 1)[0] == pytest.approx(value, abs=0.01)


@each([None, mg.QFTRL()])
def test_a_prize_at_the_end_of_a_long_discounted_game_is_learnt(method):
    def step(t, state, actions, rng):
        return 0, float(actions[0] == (t == 199))

    game = mg.Simulator(step, states=1, actions=[2], horizon=200, discount=0.6, reward_range=(0, 1))
    policy = mg.learn(game, 8000, method=method, seed=0).policy
    assert [policy.marginal(0, t, 0).argmax() for t in (100, 198, 199)] == [0, 0, 1]


@each([*METHODS, mg.QFTRL.paper(), mg.NashVI(growth=0.5), mg.VLearning(batching=2)])
def test_a_sure_reward_counts_for_ever(method):
    game = mg.TabularGame(np.tile([1.0, -1.0], (1, 2, 2, 1)), np.ones((1, 2, 2, 1)), discount=0.97)
    solution = mg.learn(game, 10_000, method=method, seed=0)
    for t in (0, 50, 5000):
        assert solution.value(t, 0) == pytest.approx([100 / 3, -100 / 3], rel=1e-6)


@each([*METHODS, mg.NashVI(growth=0.1), mg.VLearning(batching=2)])
def test_late_values_are_those_of_the_returned_policy(method):
    game = mg.games.random(3, (2, 3), discount=0.7, seed=4)
    solution = mg.learn(game, 200_000, method=method, seed=0, workers=1)
    true = mg.evaluate(game, solution).step_values
    for t, state in np.ndindex(len(true), 3):
        assert solution.value(t, state) == pytest.approx(true[t, state], abs=0.15)
    assert solution.value(10_000, 0) == pytest.approx(true[-1, 0], abs=0.04)


@each([mg.NashVI(growth=0.2), mg.VLearning(bonus=0.3, batching=2)])
def test_the_baselines_repeat_a_far_sighted_rule(method):
    paid = np.array([[0.0, -1], [3, 2]])[:, :, None, None] * [1, -1]
    game = mg.TabularGame(paid, np.tile(np.eye(2)[:, None], (2, 1, 1, 1)), discount=0.7, start=0)
    solution = mg.learn(game, 100_000, method=method, seed=0)
    assert solution.policy.marginal(0, 10_000, 1)[1] > 0.6  # A short-sighted rule is below 0.5.


@each(METHODS)
def test_the_repeating_rule_knows_states_that_play_reaches_every_other_step(method):
    def step(t, state, actions, rng):
        return 1 - state, float(actions[0] == state)

    game = mg.Simulator(step, start=0, actions=[2], discount=0.7, reward_range=(0, 1))
    solution = mg.learn(game, 5000, method=method, seed=0)
    for t in (1000, 1001):
        assert solution.policy.marginal(0, t, t % 2)[t % 2] > 0.999
        assert solution.value(t, t % 2) == pytest.approx(1 / 0.3, abs=0.01)
