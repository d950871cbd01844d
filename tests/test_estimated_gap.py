"""`estimated_gap` follows the exact gap on every route, and is labelled an estimate."""

from dataclasses import replace

import numpy as np
import pytest
from models import blood_bank, fishing_fleets, four_queues, garden_centre, lake_patrol, museum_chase
from pytest import approx

import markovgames as mg
from markovgames.collection.collector import Collector
from markovgames.estimation.reward_noise import reward_noise
from markovgames.estimation.unseen import filled
from markovgames.estimation.variants import Variants
from markovgames.execution.run import Run

TABLE = mg.games.random(8, (4, 4), 5, seed=3)


def ignoring_rng(table):
    """The table as a simulator whose draws cannot be stratified."""

    def step(t, state, actions, rng):
        return table.step(t, state, actions, np.random.default_rng(rng.integers(2**62)))

    options = {"states": len(table.states), "actions": table.space.shape, "horizon": table.horizon}
    return mg.Simulator(step, reward_range=table.reward_range, zero_sum=True, **options)


def assert_calibrated(game, exact, samples, method=None, seeds=8):
    runs = [mg.learn(game, samples, method=method, seed=seed, workers=1) for seed in range(seeds)]
    gaps = np.array([mg.evaluate(exact, run).gap for run in runs])
    values = np.array([run.estimated_gap.value for run in runs])
    highs = np.array([run.estimated_gap.high for run in runs])
    assert 0.5 < np.median(values / gaps) < 2
    assert np.sum(highs < gaps) <= 1
    assert np.median(highs / gaps) < 3.5
    uniform_gap = mg.evaluate(exact, mg.Policy.uniform(exact)).gap
    assert 0.5 < np.median([run.estimated_gap.uniform for run in runs]) / uniform_gap < 2
    return runs


@pytest.mark.parametrize("samples", [400, 8000])
def test_stratified_samples(samples):
    assert_calibrated(TABLE, TABLE, samples)


@pytest.mark.parametrize("method", ["plugin", "qftrl", "qftrl-paper", "nashvi", "vlearning"])
def test_other_methods(method):
    assert_calibrated(TABLE, TABLE, 50_000, method, seeds=5)


def test_draws_that_cannot_be_stratified():
    assert_calibrated(ignoring_rng(TABLE), TABLE, 4000, seeds=5)


def test_a_discounted_game():
    table = mg.games.random(8, (3, 3), discount=0.9, seed=4)
    assert_calibrated(table, table, 2000)


def test_many_players_keep_no_model():
    game = mg.games.congestion(9, 3, 4, 4, seed=2)
    runs = assert_calibrated(game, game, 10_000, seeds=5)
    assert runs[0].model is None


def test_chasing_noise_is_not_taken_for_a_gap():
    runs = assert_calibrated(fishing_fleets.simulator(), fishing_fleets.exact(), 50_000, seeds=3)
    assert runs[0].model is None


def test_a_mixed_equilibrium_hides_its_noise_from_the_regret():
    game = mg.games.intrusion(horizon=6)
    assert_calibrated(game, game, 8000, "qftrl")


def test_one_uniform_round_is_not_taken_at_its_word():
    game = mg.games.random(10, (4, 4, 4), 5, seed=2)
    assert_calibrated(game, game, 5000, "qftrl-coupled")


def test_a_single_call_may_have_shown_a_rare_outcome():
    game = mg.games.soccer(horizon=8)
    runs = [mg.learn(game, 45_000, seed=seed, workers=1) for seed in range(3)]
    assert all(mg.evaluate(game, run).gap < run.estimated_gap.high for run in runs)


def test_two_stratified_calls_make_up_for_each_other():
    # Two calls that differ lie 0.5 from their mean, which is only 0.2 from the truth.
    def step(t, state, actions, rng):
        return None, float(rng.random() < 0.3)

    game = mg.Simulator(step, states=200, actions=[4], horizon=1, reward_range=(0, 1))
    with Run(game, seed=0, workers=1) as run:
        collector = Collector(run, steps=1, shared=False, stratified=True)
        collector.sample(np.tile([2, 8], (1, 400)))
    counts = collector.counts
    variants = Variants(counts, filled(counts))
    errors = variants.draw(variants.centre, np.random.default_rng(0)).rewards - counts.means
    assert np.abs(errors[counts.calls == 2]).max() < 0.35


def test_a_common_capture_is_not_feared_everywhere():
    model = mg.learn(lake_patrol.simulator(), 100_000, seed=0, workers=1).model
    counts = model.counts
    noise = reward_noise(counts, counts.late.means - counts.means)
    assert not any(events.carrying.any() for events in noise.events)


def test_a_lone_players_near_ties_widen_the_error():
    solution = mg.learn(blood_bank.simulator(), 100_000, seed=24, workers=1)
    assert mg.evaluate(blood_bank.exact(), solution).gap < solution.estimated_gap.high


def test_near_ties_that_both_halves_decide_wrongly_are_covered():
    solution = mg.learn(blood_bank.simulator(), 200_000, seed=7, workers=1)
    gap = mg.evaluate(blood_bank.exact(), solution).gap
    assert 3 * solution.estimated_gap.value < gap < solution.estimated_gap.high


def test_no_single_stumble_passes_for_a_block():
    solution = mg.learn(museum_chase.simulator(), 200_000, seed=3, workers=1)
    gap = mg.evaluate(museum_chase.exact(), solution).gap
    assert gap < solution.estimated_gap.high < 0.02 * solution.estimated_gap.uniform


def test_cells_with_one_call_borrow_their_noise():
    assert_calibrated(garden_centre.simulator(), garden_centre.exact(), 4000, seeds=4)


def test_lucky_joint_actions_do_not_flatter():
    assert_calibrated(fishing_fleets.simulator(), fishing_fleets.exact(), 74_000, seeds=2)


def test_a_huge_random_penalty_that_is_avoided_adds_no_doubt():
    def step(t, state, actions, rng):
        penalty = 1e9 * (actions[0] == 0 and rng.random() < 0.5)
        return int(rng.integers(20)), (state * actions[0]) % 5 - penalty

    game = mg.Simulator(
        step, states=20, actions=[4], horizon=3, reward_range=(-1e9, 4), stationary=True
    )
    assert mg.learn(game, 10_000, seed=0).estimated_gap.high < 1


def test_thin_cells_do_not_borrow_a_crash():
    def step(t, state, actions, rng):
        if actions[0] == 0:
            return None, -1e9
        return (state + actions[0] + (rng.random() < 0.3)) % 50, (state * actions[0]) % 5

    game = mg.Simulator(
        step, states=50, actions=[4], horizon=3, reward_range=(-1e9, 4), stationary=True
    )
    assert mg.learn(game, 300, seed=0).estimated_gap.high < 20


def test_ample_slack_keeps_high_negative_on_thin_samples():
    game = mg.games.random(10, (3, 3, 3), 5, seed=1)
    highs = [mg.learn(game, 400, seed=seed).estimated_gap.high for seed in range(20, 25)]
    assert np.median(highs) < 0


def test_unlearnt_states_count():
    runs = assert_calibrated(four_queues.simulator(), four_queues.exact(), 3000, seeds=4)
    assert runs[0].unlearnt > 0


def test_a_deterministic_game_has_no_error():
    gap = mg.learn(mg.games.random(6, (3, 3), 4, successors=1, seed=1), 2000, seed=0).estimated_gap
    assert gap.high == approx(0, abs=1e-9)
    assert gap.uniform > 0.1


@pytest.mark.parametrize("scale", [1e-30, 1e200])
@pytest.mark.parametrize("method", ["default", "qftrl"])
def test_it_is_in_reward_units(scale, method):
    rng = np.random.default_rng(0)
    rewards = rng.random((3, 3, 3, 1)) * [1, -1]
    moves = rng.dirichlet(np.ones(3), (3, 3, 3))
    games = [mg.TabularGame(factor * rewards, moves, horizon=3) for factor in (1, scale)]
    plain, scaled = (mg.learn(game, 3000, method=method, seed=0).estimated_gap for game in games)
    assert scaled.high / scale == approx(plain.high, rel=0.3)


def test_a_users_learner_gets_an_estimate_at_no_cost():
    class Random:
        name = "random"

        def learn(self, game, samples, seed):
            rng = np.random.default_rng(seed)
            for _ in range(samples):
                game.step(0, int(rng.integers(8)), rng.integers(4, size=2).tolist(), rng)
            return mg.Policy.uniform(game)

    solution = mg.learn(TABLE, 20_000, method=Random(), seed=0)
    assert solution.samples == solution.model.samples == 20_000
    assert solution.estimated_gap.value == approx(mg.evaluate(TABLE, solution).gap, rel=0.1)


def walk(t, place, actions, rng):
    return max(place + actions[0] - (rng.random() < 0.5), 0), float(place == 2)


class Walker:
    name = "walker"

    def __init__(self, policy):
        self.policy = policy

    def learn(self, game, samples, seed):
        rng = np.random.default_rng(seed)
        for _ in range(samples // game.horizon):
            place = 0
            for t in range(game.horizon):
                place, _ = game.step(t, place, [int(rng.integers(2))], rng)
        return self.policy


@pytest.mark.parametrize("stationary", [True, False])
def test_a_users_learner_gets_an_estimate_on_found_states(stationary):
    options = {"actions": [2], "start": 0, "horizon": 6, "stationary": stationary}
    game = mg.Simulator(walk, reward_range=(0, 1), **options)

    def outcomes(t, place, actions):
        return [(0.5, max(place + actions[0] - slip, 0), float(place == 2)) for slip in (0, 1)]

    exact = mg.TabularGame.from_outcomes(outcomes, **options)
    solution = mg.learn(game, 40_000, method=Walker(lambda place: [int(place < 1)]), seed=0)
    assert solution.model.samples > 39_000
    assert solution.estimated_gap.value == approx(mg.evaluate(exact, solution).gap, rel=0.1)

    knows_the_start = Walker(lambda place: {0: [1]}[place])
    assert mg.learn(game, 600, method=knows_the_start, seed=0).estimated_gap.high == np.inf


def test_it_is_labelled_and_follows_the_confidence():
    sure, loose = (mg.learn(TABLE, 2000, seed=0, confidence=c) for c in (0.999, 0.6))
    assert sure.estimated_gap.value == loose.estimated_gap.value
    assert sure.estimated_gap.high > loose.estimated_gap.high > loose.estimated_gap.value
    assert "estimated gap" in repr(sure) and "uniform policy" in repr(sure)
    assert "not a proof" in repr(sure.estimated_gap)
    assert mg.solve(TABLE).estimated_gap is None


@pytest.mark.parametrize("method", ["default", "plugin", "qftrl"])
def test_stopping_on_the_estimate(method):
    epsilon = 0.15 if method == "qftrl" else 0.01
    options = {"epsilon": epsilon, "prove": False, "method": method, "progress": False}
    runs = [mg.learn(TABLE, seed=seed, **options) for seed in range(6)]
    assert all(run.likely_reached and not run.proved for run in runs)
    assert sum(mg.evaluate(TABLE, run).gap > epsilon for run in runs) <= 1
    assert "not proved" in repr(runs[0])
    if method != "qftrl":
        assert runs[0].model.samples == runs[0].samples
    # An eighth of the calls would not have been enough. Q-FTRL spends half of its calls on looks
    # that it cannot reuse.
    factor = 16 if method == "qftrl" else 8
    fewer = [mg.learn(TABLE, run.samples // factor, method=method, seed=0) for run in runs]
    assert np.median([mg.evaluate(TABLE, run).gap for run in fewer]) > epsilon


@pytest.mark.parametrize("stationary", [True, False])
def test_stopping_reuses_the_calls_of_qftrl(stationary):
    game = mg.games.random(3, (3,) * 6, 2, stationary=stationary, seed=0)
    assert mg.learn(game, 1000, seed=0).model is None
    solution = mg.learn(game, epsilon=0.01, prove=False, seed=0, progress=False)
    assert solution.model.samples == solution.samples
    assert solution.model.tables[0].rewards == approx(game.tables[0].rewards)
    assert mg.evaluate(game, solution).gap <= 0.01


def test_stopping_drops_the_calls_of_qftrl_to_states_out_of_reach():
    rewards = np.random.default_rng(0).random((2, *(3,) * 6, 6))
    stays = np.broadcast_to(np.eye(2).reshape(2, *(1,) * 6, 2), (*rewards.shape[:-1], 2))
    game = mg.TabularGame(rewards, stays, horizon=2, start=0)
    solution = mg.learn(game, epsilon=0.01, prove=False, seed=0, progress=False)
    assert not solution.model.calls_for_caution
    assert solution.model.coverage == 1


def test_stopping_keeps_to_its_budget_and_says_so():
    solution = mg.learn(TABLE, 3000, epsilon=1e-6, prove=False, seed=0, progress=False)
    assert 2500 < solution.samples <= 3000
    assert not solution.likely_reached
    assert "NOT reached" in repr(solution)
    assert "NOT" not in repr(replace(solution, epsilon=10))


def test_stopping_looks_for_a_reward_that_lies_far_off():
    def step(t, place, actions, rng):
        x, y = place[0] + actions[0] % 2, place[1] + actions[0] // 2
        return (x, y), float((x, y) == (24, 3))

    game = mg.Simulator(
        step, start=(0, 0), actions=[3], horizon=30, reward_range=(0, 1), stationary=True
    )
    solution = mg.learn(game, epsilon=0.1, prove=False, seed=0, progress=False)
    assert solution.values[0, 0] == approx(4)
