import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth import as_simulator, dense_game

import markovgames as mg
from markovgames.execution.run import Run
from markovgames.learners.auto import choice


def mean_gap(table, game, samples, method=None, seeds=3):
    runs = (mg.learn(game, samples, method=method, seed=seed, workers=1) for seed in range(seeds))
    return np.mean([mg.evaluate(table, solution).gap for solution in runs])


def test_plug_in_solves_the_game_that_its_samples_describe():
    table, log = as_simulator(mg.games.random(3, (2, 3)), "plain"), []

    def step(t, s, a, rng):
        successor, rewards = table.function(t, s, a, rng)
        log.append((t, s, a, successor, rewards * rng.random()))
        return log[-1][3:]

    game = mg.Simulator(
        step, states=3, actions=(2, 3), horizon=2, reward_range=(-1, 1), zero_sum=True
    )
    with Run(game, seed=0, workers=1) as run:  # `learn` would add its spot checks to the log.
        solution = mg.PlugIn().fit(run, 36 * 700 + 20)
    rewards, transitions = np.zeros((2, 3, 2, 3, 2)), np.zeros((2, 3, 2, 3, 3))
    for t, s, a, successor, paid in log:
        rewards[t, s][a] += paid / 700
        transitions[t, s][a][successor] += 1 / 700
    assert transitions.sum(axis=-1) == pytest.approx(1)
    estimate = mg.evaluate(mg.TabularGame(rewards, transitions), solution)
    assert estimate.gap < 1e-9
    assert solution.values == pytest.approx(estimate.values)


@pytest.mark.parametrize("kind", ["table", "plain", "vectorized", "compiled"])
def test_the_default_beats_plug_in_with_a_quarter_of_the_calls(kind):
    table = mg.games.random(6, (4, 4), horizon=4, seed=11)
    game = table if kind == "table" else as_simulator(table, kind)
    assert mean_gap(table, game, 20_000) < mean_gap(table, table, 80_000, mg.PlugIn(), seeds=10)


def test_a_rare_disaster_is_not_missed():
    def step(t, state, actions, rng):
        if actions[0] == 1:
            return 0, (0.5,)
        return 0, (-1000.0 if rng.random() < 0.001 else 1.0,)

    game = mg.Simulator(step, states=1, actions=[2], horizon=1, reward_range=(-1000, 1))
    assert all(
        mg.learn(game, 20_000, seed=seed).policy.marginal(0, 0, 0)[1] == 1 for seed in range(10)
    )


def test_a_deterministic_game_needs_one_call_a_cell():
    game = mg.games.random(12, (3, 4), successors=1)
    assert mg.evaluate(game, mg.learn(game, 12 * 12)).gap < 1e-9


@given(
    st.integers(0, 999),
    st.integers(60, 6000),
    st.sampled_from([None, "plugin", "qftrl", "qftrl-coupled"]),
    st.sampled_from(["plain", "vectorized"]),
)
def test_the_count_is_true_and_never_over_the_budget(seed, budget, method, kind):
    calls, table = [], mg.games.random(3, (2, 3), horizon=3, seed=seed, successors=2)
    game = as_simulator(
        table, kind, calls, stationary=seed % 2 == 0, start=[None, 0][seed % 3 == 0]
    )
    assert (
        mg.learn(game, budget, method=method, seed=seed, workers=1).samples == sum(calls) <= budget
    )


def test_it_says_what_it_picked():
    game = mg.games.congestion(8, 3, 4, horizon=3)
    few, many = mg.learn(game, 20_000, seed=0), mg.learn(game, 100_000, seed=0)
    assert few.method.startswith("Q-FTRL")
    assert many.method.startswith("adaptive plug-in")
    assert few.concept == many.concept == "cce"
    assert max(mg.evaluate(game, few).gap, mg.evaluate(game, many).gap) < 0.03


def test_joint_actions_past_any_table_are_no_obstacle():
    game = mg.games.congestion(40, 5, 2, horizon=2)
    assert mg.evaluate(game, mg.learn(game, 100_000, seed=0)).gap < 0.02


@pytest.mark.parametrize("method", [None, mg.PlugIn()])
def test_a_discounted_zero_sum_game_gets_a_stationary_policy(method):
    game = mg.games.soccer(discount=0.9)
    solution = mg.learn(game, 4e6, method=method, seed=0)
    assert len(solution.policy.rules) == 1
    assert mg.evaluate(game, solution).values[0, 0] == pytest.approx(0.21848444, abs=0.02)


@pytest.mark.parametrize("discount", [None, [0.9, 0.5, 0.7]])
def test_general_sum_with_legal_actions_and_early_ends(discount):
    game = dense_game(1, 5, (3, 2, 3), 1 if discount else 3).game(discount=discount)
    assert mg.evaluate(game, mg.learn(game, 200_000, seed=0)).gap < 0.003


def test_workers_change_nothing():
    game = mg.games.random(200, (4, 4), horizon=3)
    one, two = (mg.learn(game, 3e6, seed=1, workers=n).step_values for n in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize("method", [None, mg.PlugIn(), mg.QFTRL()])
@pytest.mark.parametrize("listed", [{"states": 1}, {"start": 0}])
def test_endless_play_may_depend_on_the_step(method, listed):
    def step(t, state, actions, rng):
        return 0, float(actions[0] == t % 2)

    game = mg.Simulator(step, actions=[2], discount=0.6, reward_range=(0, 1), **listed)
    solution = mg.learn(game, 30_000, method=method, seed=0)
    assert [solution.policy.marginal(0, t, 0).argmax() for t in range(4)] == [0, 1, 0, 1]
    assert solution.values[0, 0] == pytest.approx(2.5, abs=0.03)
    assert mg.certify(game, lambda t, state: t % 2, 300_000, seed=0).upper < 0.02


@given(st.integers(0, 999), st.integers(1, 400), st.sampled_from([{"horizon": 3}, {"discount": 0}]))
def test_the_budget_that_an_error_names_works_and_so_does_any_larger(seed, budget, length):
    game = mg.games.random(12, (3, 6, 1), successors=1 + seed % 3, seed=seed, **length).replace(
        start=0
    )
    try:
        mg.learn(game, budget, seed=seed)
    except mg.BudgetError as error:
        assert error.least > budget
        for more in (0, 1, seed % 50):
            assert mg.learn(game, error.least + more, seed=seed).samples <= error.least + more


def test_the_policy_is_stationary_also_where_the_joint_actions_are_too_many():
    ranks = np.linspace(0, 1, 600)
    game = mg.Simulator.vectorized(
        lambda t, s, a, rng: (1 - s, np.outer(ranks[a[:, 0]] - ranks[a[:, 1]] + s, [1, -1])),
        states=2,
        actions=(600, 600),
        discount=0.5,
        start=0,
        reward_range=(-2, 2),
        zero_sum=True,
        stationary=True,
    )
    solution = mg.learn(game, 600_000, seed=0)
    assert solution.method.startswith("Q-FTRL")
    assert len(solution.policy.rules) == 1
    assert all(solution.policy.marginal(i, 9, s) @ ranks > 0.97 for i in (0, 1) for s in (0, 1))
    assert solution.values[0, 0] == pytest.approx(0.5 / 0.75, abs=0.05)


@pytest.mark.parametrize("lowest", [-1, -1e15])
def test_calls_go_where_an_error_would_cost_most(lowest):
    """Of 40 noisy actions, two are nearly tied for best, and the others are far behind."""
    means, tried = np.append([0.6, 0.62], np.zeros(38)), np.zeros(40)

    def step(t, states, actions, rng):
        np.add.at(tried, actions[:, 0], 1)
        return states, means[actions[:, 0]] + rng.uniform(-0.4, 0.4, len(states))

    game = mg.Simulator.vectorized(
        step, states=1, actions=[40], horizon=1, reward_range=(lowest, 1.1)
    )
    mg.learn(game, 40_000, seed=0, workers=1)
    assert tried[:2].min() > 5 * tried[2:].max()


def test_a_game_too_long_for_an_estimate_names_a_budget_that_works(monkeypatch):
    monkeypatch.setattr(choice, "MOST_BYTES", 1e5)
    game = mg.games.random(3, (2, 2), horizon=200).replace(start=0)
    with pytest.raises(mg.BudgetError) as refusal:
        mg.learn(game, 100)
    least = refusal.value.least
    for budget in (least, least + 1, 2 * least):
        assert mg.learn(game, budget, seed=0).samples <= budget


@pytest.mark.parametrize("method", ["default", "adaptive", "plugin", "qftrl-paper", "vlearning"])
@pytest.mark.parametrize(
    "options", [{"horizon": 5}, {"horizon": 30, "discount": 0.5}, {"discount": 0.5}]
)
@pytest.mark.parametrize("stationary", [True, False])
def test_a_refusal_comes_before_any_call_and_names_a_budget_that_works(method, options, stationary):
    calls, table = [], mg.games.random(6, (2, 3), successors=2, **options).replace(start=0)
    game = as_simulator(table, "plain", calls, stationary=stationary)
    with pytest.raises(mg.BudgetError) as refusal:
        mg.learn(game, 4, method=method)
    least = refusal.value.least
    for budget in (4, least // 2, least, least + 1, 3 * least // 2, 5 * least):
        calls.clear()
        try:
            assert mg.learn(game, budget, method=method, seed=0).samples == len(calls) <= budget
        except mg.BudgetError:
            assert budget < least and not calls
