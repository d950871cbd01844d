"""Values where the states that play finds get only a few calls each."""

import numpy as np
import pytest
from scipy.stats import poisson

import markovgames as mg

DISCOUNT = 0.8
PENALTY = 1e6
DEMANDS = np.arange(16)
LOWEST = -150


def reward(stock, order):
    return np.where(stock < -4, -PENALTY, -np.minimum(np.abs(stock), 50) - order)


def restock(t, stock, actions, rng):
    later = stock + 2 * actions[0] - int(rng.poisson(2))
    return later, float(reward(later, actions[0]))


def exact_value(policy):
    """Follow the distribution of the stock, with uniform orders where the policy knows nothing."""
    stocks = np.arange(LOWEST, -LOWEST)
    demands = poisson.pmf(DEMANDS, 2)
    chances = (stocks == 0).astype(float)
    value = 0.0
    for t in range(40):
        onward = np.zeros_like(chances)
        for stock in stocks[chances > 1e-7].tolist():
            orders = policy.marginal(0, t, stock) if policy.knows(t, stock) else [1 / 3] * 3
            for order in np.flatnonzero(orders):
                later = stock + 2 * order - DEMANDS
                weights = chances[stock - LOWEST] * orders[order] * demands
                onward[later - LOWEST] += weights
                value += DISCOUNT**t * weights @ reward(later, order)
        chances = onward
    return value


def test_a_rare_penalty_counts_in_the_value():
    game = mg.Simulator(
        restock, start=0, actions=[3], discount=DISCOUNT, reward_range=(-PENALTY, 0)
    )
    solutions = [mg.learn(game, 12_000, seed=seed, workers=1) for seed in range(3)]
    said = np.mean([solution.values[0, 0] for solution in solutions])
    earned = np.mean([exact_value(solution.policy) for solution in solutions])
    assert said == pytest.approx(earned, rel=0.4)
    assert any(solution.unlearnt for solution in solutions)
    assert all(solution.samples <= 12_000 for solution in solutions)


def test_lucky_samples_do_not_flatter_a_policy():
    """Every action pays 0 on average at the table, and each step at home pays 1."""

    def step(t, state, actions, rng):
        return state, 1.0 if state == "home" else rng.uniform(-1, 1)

    start = {"table": 0.5, "home": 0.5}
    game = mg.Simulator(step, start=start, actions=[50], discount=DISCOUNT, reward_range=(-1, 1))
    solution = mg.learn(game, 15_000, seed=0, workers=1)
    assert solution.value(0, "table")[0] == pytest.approx(0, abs=0.4)
    assert solution.value(0, "home")[0] == pytest.approx(5, abs=0.3)
