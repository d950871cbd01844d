"""A huge penalty that nobody pays leaves learning as good as it is without it."""

import numpy as np
import pytest
from truth import as_simulator

import markovgames as mg
from markovgames.learners import adaptive
from markovgames.planning.influence import error_margins

STATES = 5


def with_penalty(size, where, shape, zero_sum):
    """The first player has a last action that is a little worse than the rest, or far worse."""
    rng = np.random.default_rng(1)
    rewards = rng.random((STATES + 1, *shape, len(shape)))
    transitions = np.zeros((STATES + 1, *shape, STATES + 1))
    transitions[:STATES, ..., :STATES] = rng.dirichlet(np.full(STATES, 0.3), (STATES, *shape))
    transitions[STATES, ..., STATES] = 1
    rewards[:, -1, ..., 0] = -size if where == "action" else -1
    if where == "cell":
        rewards[(slice(None), -1, *[0] * len(shape))] = -size
    if where == "trap":
        transitions[:STATES, -1] /= 2
        transitions[:STATES, -1, ..., STATES] = 0.5
        rewards[STATES, ..., 0] = -size
    if zero_sum:
        rewards[..., 1] = -rewards[..., 0]
    return mg.TabularGame(rewards, transitions, horizon=4, start=0)


def errors(game, samples, method):
    """The mean gap, and the mean error of the reported values."""
    found = []
    for seed in range(4):
        solution = mg.learn(game, samples, method=method, seed=seed, workers=1)
        report = mg.evaluate(game, solution)
        found.append((max(report.gap, 0), np.abs(report.values - solution.values).max()))
    return np.mean(found, axis=0)


@pytest.mark.parametrize("size", [1e3, 1e15])
@pytest.mark.parametrize("where", ["action", "cell", "trap"])
@pytest.mark.parametrize(
    ("method", "samples", "shape", "zero_sum"),
    [
        (None, 20_000, (5, 4), True),
        (None, 5000, (5, 4), False),
        (mg.QFTRL(coupled=True), 200_000, (5, 4), True),
        (mg.QFTRL(coupled=True), 100_000, (4, 3, 3), False),
    ],
)
def test_an_unplayed_penalty_changes_little(method, samples, shape, zero_sum, where, size):
    plain = errors(with_penalty(1, where, shape, zero_sum), samples, method)
    penalised = errors(with_penalty(size, where, shape, zero_sum), samples, method)
    assert (penalised < 2 * plain + (0.001 if zero_sum else 0.01)).all()


@pytest.mark.parametrize("method", [None, mg.QFTRL(coupled=True)])
def test_a_declared_range_that_is_far_too_wide_changes_little(method):
    table = mg.games.random(6, (4, 4), horizon=4, seed=11)

    def mean_gap(reward_range):
        game = as_simulator(table, "vectorized", reward_range=reward_range)
        runs = (mg.learn(game, 30_000, method=method, seed=seed, workers=1) for seed in range(6))
        return np.mean([mg.evaluate(table, solution).gap for solution in runs])

    assert mean_gap((-1e15, 1e15)) < 1.4 * mean_gap(table.reward_range)


@pytest.mark.parametrize("reward_range", [(-20, 20), (-1e4, 1e4)])
def test_a_player_who_stays_out_leaves_the_margins_against_luck_in_place(reward_range, monkeypatch):
    """The last firm's costs keep it out of the market. Its sure 0 is no sign of a penalty."""
    costs = np.array([2, 3, 4, 5, 8])
    luck = 2

    def step(t, state, efforts, rng):
        price = 10 - 0.5 * sum(efforts) + rng.uniform(-luck, luck, len(costs))
        return state, np.array(efforts) * (price - costs)

    def noted_margins(estimate, plan):
        margins = error_margins(estimate, plan)
        found.append(margins * np.sqrt(estimate.counts.calls) if plan else None)
        return margins

    found = []
    monkeypatch.setattr(adaptive, "error_margins", noted_margins)
    game = mg.Simulator(step, states=1, actions=[3] * 5, horizon=1, reward_range=reward_range)
    mg.learn(game, 3000, method="adaptive", seed=0, workers=1)
    # One call's standard deviation is about 1.5, and the payoffs range over about 20.
    assert found[-1].min() > 0.5 * 1.5 / 20
