from dataclasses import replace

import numpy as np
import pytest
from truth import as_simulator

import markovgames as mg
from markovgames import theory
from markovgames.model.duration import Duration

GAME = mg.games.random(4, (2, 3, 2), 3, stationary=False)
ROUNDS = 300
STEPS_LEFT = np.array([3, 2, 1])[:, None, None, None]


@pytest.fixture(scope="module", params=[(24, 1), (1, 0.3), (1, 0)], ids=str)
def method(request):
    return mg.QFTRL.paper(*request.param)


@pytest.fixture(scope="module")
def run(method):
    return theory.record(GAME, ROUNDS, method, seed=3)


def test_a_recording_is_the_run_that_learn_makes(run, method):
    plain = mg.learn(GAME, run.solution.samples, method=method, seed=3)
    assert plain.samples == run.rewards.size
    assert np.array_equal(plain.step_values, run.solution.step_values)
    for t, state in np.ndindex(3, 4):
        assert np.allclose(plain.policy.joint(t, state), run.mixture.joint(t, state))


def test_q_ftrl_is_weighted_ftrl_on_the_recorded_gains(run, method):
    for t, state, player in np.ndindex(3, 4, 3):
        own, unit = run.columns(player), GAME.inverse_reward_ranges()[player]
        schedule = theory.Schedule.paper(ROUNDS, 3, method.c_alpha)
        learner = theory.WeightedFTRL(own.stop - own.start, schedule)
        played = learner.update(-unit * run.q[t, :, state, own])
        assert np.allclose(played, run.policies[t, :, state, own])
        assert learner.regret <= learner.variance_bound.total


def test_the_three_terms_bound_the_gap(run):
    split = theory.split_gap(run)
    assert np.allclose(split.gains, mg.evaluate(GAME, run.solution).step_gains)
    assert (split.gains <= split.bound + 1e-12).all()
    # The only slack is where the samples favour another reply than the true best one.
    assert np.isclose(split.gains, split.bound).any()
    assert not np.allclose(split.gains, split.bound)
    assert np.abs(split.reply_error).min() > 0 and np.abs(split.policy_error).min() > 0


def test_with_no_noise_the_gap_is_all_regret():
    rng = np.random.default_rng(0)
    moves = rng.integers(-1, 3, (3, 4, 1)), np.ones((3, 4, 1))
    game = mg.TabularGame(rng.random((3, 4, 1)), moves, horizon=4)
    assert (moves[0] == mg.END).any()
    split = theory.split_gap(theory.record(game, 50))
    assert np.allclose([split.reply_error, split.policy_error], 0)
    assert np.allclose(split.regret, split.gains) and split.gains.min() > 0


def test_lemma_2(run):
    assert ((run.q >= 0) & (run.q <= STEPS_LEFT)).all()


def test_lemma_2_needs_the_clip(monkeypatch):
    # The discounted length sets the clip's height.
    monkeypatch.setattr(Duration, "discounted_length", lambda self, steps: np.full(3, 1e9))
    assert (theory.record(GAME, ROUNDS).q > STEPS_LEFT).any()


def test_lemma_3_holds_with_a_bonus_and_fails_without(run, method):
    split = theory.split_gap(run)
    assert (split.optimism.min() >= -1e-12) == (method.c_b > 0)
    assert (split.gains <= split.optimistic_bound + 1e-12).all() == (method.c_b > 0)


def test_lemma_3_can_hold_below_the_clip():
    run = theory.record(GAME, 2000, mg.QFTRL.paper(1, 0.01))
    assert run.solution.clipped == 0
    assert theory.split_gap(run).optimism.min() > 0


def test_a_simulator_can_be_recorded():
    run = theory.record(mg.games.congestion(3, 2, 3, 2), 20)
    split = theory.split_gap(run)
    assert (split.gains <= split.bound + 1e-12).all() and run.rewards.any()


def test_only_the_papers_algorithm_is_recorded():
    with pytest.raises(mg.GameError, match=r"QFTRL\.paper"):
        theory.record(GAME, 10, mg.QFTRL())


@pytest.mark.parametrize("low", [100, -101])
@pytest.mark.parametrize("kind", ["table", "plain"])
def test_lemma_2_where_play_may_end_and_rewards_are_far_from_zero(low, kind):
    rng = np.random.default_rng(0)
    moves = rng.integers(-1, 3, (3, 4, 1)), np.ones((3, 4, 1))
    rewards = low + rng.permutation(np.linspace(0, 1, 12)).reshape(3, 4, 1)
    table = mg.TabularGame(rewards, moves, horizon=3)
    run = theory.record(table if kind == "table" else as_simulator(table, kind), 50)
    scaled = run.q / 101  # The range that holds 0.
    assert 0.9 < np.ptp(scaled[0]) <= 3
    for t, state in np.ndindex(3, 3):
        learner = theory.WeightedFTRL(4, theory.Schedule.paper(50, 3))
        assert np.allclose(learner.update(-scaled[t, :, state]), run.policies[t, :, state])
    assert theory.split_gap(replace(run, game=table)).optimism.min() >= -1e-9  # Lemma 3
