"""Nash-VI and V-learning, against plain transcriptions and known values."""

import ctypes

import numba
import numpy as np
import pytest
from truth import as_simulator, dense_game, joint_of

import markovgames as mg
from markovgames.errors import UnsuitedError
from markovgames.learners.nash_vi import optimism

BOTH = pytest.mark.parametrize("method", [mg.NashVI(), mg.VLearning()], ids=lambda m: m.name)


def recorded(table):
    """The table as a plain simulator, and the list of its calls."""
    trace = []

    def step(t, state, actions, rng):
        successor, rewards = table.step(t, state, actions, rng)
        trace.append((t, state, actions, successor, np.array(rewards)))
        return successor, rewards

    options = {"actions": table.space.shape, "horizon": table.horizon, "zero_sum": table.zero_sum}
    states, ends = len(table.states), table.reward_range
    return mg.Simulator(step, states=states, reward_range=ends, start=0, **options), trace


def counted(table, kind, calls):
    """The table as a simulator that notes every call, also from compiled code."""
    if kind != "compiled":
        return as_simulator(table, kind, calls)
    game = as_simulator(table, kind)
    inner, note = game.function, ctypes.CFUNCTYPE(None)(lambda: calls.append(1))

    @numba.njit
    def step(t, state, actions, rng):
        note()
        return inner(t, state, actions, rng)

    game.function = step
    return game


def gap_share(game, solution):
    return mg.evaluate(game, solution).gap / mg.evaluate(game, mg.Policy.uniform(game)).gap


def test_v_learning_is_the_transcribed_algorithm():
    H, S, A, c = 3, 2, 3, mg.VLearning(bonus=0.4, batching=0)
    game, trace = recorded(mg.games.random(S, (A, A), H))
    policy = mg.learn(game, 1500, method=c, seed=0).policy
    low, high = game.reward_range.T
    upper = np.tile(np.arange(H, -1.0, -1)[:, None, None], (1, S, 2))
    running, visits, losses = upper.copy(), np.zeros((H, S)), np.zeros((H, S, 2, A))
    pi, average, output = np.full((3, H, S, 2, A), 1 / A)
    for t, s, actions, successor, rewards in trace:
        visits[t, s] += 1
        alpha, eta = (H + 1) / (H + visits[t, s]), np.sqrt(H * np.log(A) / (A * visits[t, s]))
        average[t, s] += alpha * (pi[t, s] - average[t, s])
        for i, a in enumerate(actions):
            earned = (rewards[i] - low[i]) / (high[i] - low[i]) + upper[t + 1, successor, i]
            bonus = c.bonus * np.sqrt(H * A / visits[t, s])
            running[t, s, i] += alpha * (earned + bonus - running[t, s, i])
            if running[t, s, i] < upper[t, s, i]:
                upper[t, s, i], output[t, s, 1 - i] = running[t, s, i], average[t, s, 1 - i]
            losses[t, s, i] *= 1 - alpha
            loss = (1 - earned / (H - t)) / (pi[t, s, i, a] + c.exploration * eta)
            losses[t, s, i, a] += alpha * loss
            weights = np.exp(-c.rate * eta / alpha * (losses[t, s, i] - losses[t, s, i].min()))
            pi[t, s, i] = weights / weights.sum()
    assert np.abs(output - 1 / A).max() > 0.2
    for t, s, i in np.ndindex(H, S, 2):
        np.testing.assert_allclose(policy.marginal(i, t, s), output[t, s, i], atol=1e-6)


def test_nash_vi_plays_the_best_of_the_transcribed_upper_bounds():
    H, S, A, c = 3, 3, 4, mg.NashVI(variance=0.7, burn_in=0.2, width=0.5, growth=0)
    game, trace = recorded(mg.games.random(S, (A,), H))
    mg.learn(game, 600, method=c, seed=0)
    [[low, high]] = game.reward_range
    moves, rewards, decided = np.zeros((H, S, A, S)), np.zeros((H, S, A)), 0
    for episode in range(0, len(trace), H):
        upper, lower, tops = np.zeros(S), np.zeros(S), {}
        for t in reversed(range(H)):
            n = np.maximum(moves[t].sum(axis=2), 1e-9)
            p, middle = moves[t] / n[..., None], (upper + lower) / 2
            variance = np.maximum(p @ middle**2 - (p @ middle) ** 2, 0)
            margin = c.variance * np.sqrt(variance / n) + c.burn_in * (H - t) / n
            margin += c.width / H * p @ (upper - lower)
            above = np.minimum(rewards[t] + p @ upper + margin, H - t)
            below = np.maximum(rewards[t] + p @ lower - margin, 0)
            upper = above.max(axis=1)
            tops[t] = above >= upper[:, None] - 1e-6
            lower = (below * tops[t]).sum(axis=1) / tops[t].sum(axis=1)
        for t, s, [a], successor, [reward] in trace[episode : episode + H]:
            assert tops[t][s, a]
            decided += tops[t][s].sum() == 1
            moves[t, s, a, successor] += 1
            rewards[t, s, a] = (reward - low) / (high - low)
    assert decided > 400


@pytest.mark.parametrize(("method", "share"), [(mg.NashVI(), 0.05), (mg.VLearning(), 0.3)])
def test_legal_actions_early_ends_and_discounts(method, share):
    game = dense_game(1, 4, (3, 4), 3, zero_sum=True).game(discount=0.9)
    solution = mg.learn(game, 300_000, method=method, seed=0)
    assert gap_share(game, solution) < share
    assert not solution.policy.correlated
    assert 300_000 - 3 < solution.samples <= 300_000
    np.testing.assert_allclose(solution.values, mg.solve(game).values, atol=share)


@pytest.mark.parametrize("shift", [0, 3, -3])
def test_many_players_reach_a_cce_wherever_zero_lies(shift):
    dense = dense_game(2, 3, (2, 3, 2), 3)
    game = dense._replace(rewards=dense.rewards + shift).game()
    solution = mg.learn(game, 300_000, method="nashvi", seed=0)
    assert solution.concept == "cce"
    assert gap_share(game, solution) < 0.15
    np.testing.assert_allclose(solution.values, mg.evaluate(game, solution).values, atol=0.3)


@BOTH
def test_the_units_of_rewards_do_not_matter(method):
    dense = dense_game(3, 3, (2, 2), 3, zero_sum=True, ends=False)
    game, moved = dense.game(), dense._replace(rewards=1e4 * dense.rewards + 1e7).game()
    first, second = (mg.learn(g, 3000, method=method, seed=0) for g in (game, moved))
    np.testing.assert_allclose((second.values - 3e7) / 1e4, first.values, atol=0.1)


@BOTH
@pytest.mark.parametrize("kind", ["plain", "vectorized", "compiled"])
def test_every_kind_of_simulator_is_learnt_and_counted(method, kind):
    table, calls = mg.games.random(2, (2, 2), 2, seed=3), []
    solution = mg.learn(counted(table, kind, calls), 20_001, method=method, seed=0)
    assert gap_share(table, solution) < 0.5
    assert 19_750 < solution.samples == sum(calls) <= 20_001


@BOTH
def test_endless_play(method):
    game = mg.games.intrusion(discount=0.5)
    assert gap_share(game, mg.learn(game, 400_000, method=method, seed=0)) < 0.7


@BOTH
def test_episodes_are_whole_and_begin_at_the_start(method):
    game, trace = recorded(mg.games.random(5, (2, 2), 4))
    mg.learn(game, 2003, method=method, seed=0)
    assert {s for t, s, *_ in trace if t == 0} == {0}
    for step in range(3):
        reached = [successor for t, _, _, successor, _ in trace if t == step]
        assert reached == [s for t, s, *_ in trace if t == step + 1]


@BOTH
def test_an_interrupted_run_carries_on_to_the_same_policy(method, tmp_path):
    calls = []
    game = as_simulator(mg.games.random(3, (2, 2), 3), "plain", calls)
    whole = mg.learn(game, 20_000, method=method, seed=0)

    def interrupt(progress):
        if progress.calls > 1000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mg.learn(game, 20_000, method=method, seed=0, checkpoint=tmp_path, progress=interrupt)
    calls.clear()
    resumed = mg.learn(game, 20_000, method=method, seed=0, checkpoint=tmp_path)
    assert len(calls) < 19_500
    assert np.array_equal(joint_of(whole.policy, 3), joint_of(resumed.policy, 3))


def test_stages_that_the_simplex_gives_up_on_are_rescued(monkeypatch):
    monkeypatch.setattr(optimism, "solve", lambda upper, top, actions, *_: range(len(actions)))
    game = mg.games.random(2, (2, 2), 2, seed=3)
    assert gap_share(game, mg.learn(game, 4000, method=mg.NashVI(growth=0.2), seed=0)) < 0.2


def test_what_cannot_be_learnt_is_refused_by_name():
    with pytest.raises(UnsuitedError, match="Markov output"):
        mg.learn(mg.games.random(zero_sum=False), 1000, method="v-learning")
    found = mg.Simulator(lambda *_: (1, 0), start=0, actions=[2], reward_range=(0, 1), horizon=2)
    with pytest.raises(UnsuitedError, match="`states`"):
        mg.learn(found, 1000, method="nash-vi")
    with pytest.raises(mg.BudgetError, match="least that works is 10"):
        mg.learn(mg.games.random(), 9, method="nashvi")
    with pytest.raises(mg.TooLargeError, match="Nash-VI"):
        mg.learn(mg.games.congestion(players=30), 1000, method="nashvi")
    with pytest.raises(mg.GameError, match="`rate` of VLearning"):
        mg.VLearning(rate=-1)


def test_untried_moves_keep_values_within_what_the_rewards_allow():
    def step(t, state, actions, rng):
        return None, 5.0

    game = mg.Simulator(step, states=3, actions=[2], start=0, horizon=2, reward_range=(5, 6))
    values = mg.learn(game, 100, method="nashvi", seed=0).step_values
    assert values.min() >= 5
    assert values[1].max() <= 6
