"""A vectorised step may not share a draw among its rows, whichever generator it comes from."""

import random
import secrets

import numba
import numpy as np
import pytest
from numpy.random import default_rng, rand
from scipy import stats

import markovgames as mg

HELD = np.random.default_rng(0)
LEGACY = np.random.RandomState(0)
PYTHON = random.Random(0)


class Market:
    shared = np.random.default_rng(1)

    def __init__(self):
        self.own = np.random.default_rng(2)


MARKET = Market()


def in_a_closure():
    generator = np.random.default_rng(3)
    return lambda rng: generator


def seeded_globally(rng):
    np.random.seed(rng.integers(2**32))
    return np.random


GENERATORS = {
    "global": lambda rng: np.random,
    "global, seeded": seeded_globally,
    "held": lambda rng: HELD,
    "legacy": lambda rng: LEGACY,
    "of an object": lambda rng: MARKET.own,
    "of a class": lambda rng: Market.shared,
    "in a closure": in_a_closure(),
    "seeded": lambda rng: np.random.default_rng(rng.integers(2**63)),
    "seeded by a float": lambda rng: np.random.default_rng(int(rng.random() * 1e9)),
    "imported": lambda rng: default_rng(rng.integers(2**63)),
    "built": lambda rng: np.random.Generator(np.random.Philox(rng.integers(2**63))),
    "legacy, seeded": lambda rng: np.random.RandomState(rng.integers(2**32)),
    "spawned": lambda rng: rng.spawn(1)[0],
}


@pytest.fixture(autouse=True)
def seeds():
    np.random.seed(0)
    random.seed(0)


def game_of(noise, widths, horizon=1):
    def step(t, states, actions, rng):
        widths.append(len(states))
        return states, np.where(actions[:, 0] == 0, noise(t, len(states), rng), 0.5)

    return mg.Simulator.vectorized(
        step, states=1, actions=[2], horizon=horizon, reward_range=(0, 1)
    )


def rows_in_wide_calls(noise, samples=12_000, horizon=1):
    """How many rows of a certificate shared their call, or 0 if the step was refused."""
    widths = []
    game = game_of(noise, widths, horizon)
    try:
        certificate = mg.certify(game, lambda state: 0, samples, seed=0, workers=1)
    except mg.SimulatorError as error:
        assert error.kind == "shared draw"
        return 0
    assert certificate.samples == sum(widths) <= samples
    return sum(width for width in widths if width > 1)


def check_finds_sharing(noise, horizon=1):
    problems = mg.check(game_of(noise, [], horizon), 600).problems
    return "shared draw" in [problem.kind for problem in problems]


@pytest.mark.parametrize("name", GENERATORS)
def test_a_rare_shared_draw_beside_noise_for_each_row(name):
    generator_of = GENERATORS[name]

    def noise(t, rows, rng):
        generator = generator_of(rng)
        return generator.random(rows) * (generator.random() > 0.01)

    assert rows_in_wide_calls(noise, 2_000) <= 20
    assert check_finds_sharing(noise)


@pytest.mark.parametrize("name", GENERATORS)
def test_whole_array_draws_keep_their_wide_calls(name):
    generator_of = GENERATORS[name]

    def noise(t, rows, rng):
        generator = generator_of(rng)
        is_hit = generator.poisson(3, rows) > 4
        sales = generator.beta(2, 3, rows) * (generator.normal(size=rows) > 0)
        sales[is_hit] = generator.random(is_hit.sum())
        return sales

    assert rows_in_wide_calls(noise) > 11_000
    assert not check_finds_sharing(noise)


SHARED = {
    "imported function": lambda t, rows, rng: rng.random(rows) * (rand() > 0.01),
    "Python's": lambda t, rows, rng: rng.random(rows) * (random.random() > 0.01),
    "SciPy's": lambda t, rows, rng: rng.random(rows) * stats.bernoulli.rvs(0.99, random_state=HELD),
    "at a late step": lambda t, rows, rng: HELD.random(rows) * (t != 2 or HELD.random() > 0.01),
}


@pytest.mark.parametrize("name", SHARED)
def test_other_shared_draws(name):
    assert rows_in_wide_calls(SHARED[name], 8_000, horizon=3) <= 80
    assert check_finds_sharing(SHARED[name], horizon=3)


@numba.njit
def compiled_global_draw():
    return np.random.random()


@numba.njit
def compiled_draw(generator):
    return generator.random()


UNCOUNTED = {
    "the system's": lambda rng: secrets.randbits(50) / 2**50,
    "Python's, held": lambda rng: PYTHON.random() > 0.01,
    "Python's, seeded": lambda rng: random.Random(int(rng.integers(2**63))).random() > 0.01,
    "compiled": lambda rng: compiled_global_draw() > 0.01,
    "handed to compiled code": lambda rng: compiled_draw(default_rng(rng.integers(2**63))) > 0.01,
}


@pytest.mark.parametrize("name", UNCOUNTED)
def test_a_certificate_gives_uncounted_randomness_one_row_a_call(name):
    draw = UNCOUNTED[name]
    assert rows_in_wide_calls(lambda t, rows, rng: rng.random(rows) * draw(rng), 5_000) <= 50


def test_learning_keeps_wide_calls_for_uncounted_randomness():
    widths = []
    game = game_of(lambda t, rows, rng: [PYTHON.random() for _ in range(rows)], widths)
    mg.learn(game, 12_000, seed=0, workers=1)
    assert len(widths) < 1_500


def test_a_table_from_a_fixed_seed_is_no_shared_draw():
    def noise(t, rows, rng):
        return rng.random(rows) * np.random.default_rng(7).random(3).mean()

    assert rows_in_wide_calls(noise, 50_000) > 49_000
    assert not check_finds_sharing(noise)


def test_the_step_gets_its_own_generators_back():
    def noise(t, rows, rng):
        assert isinstance(rng, np.random.Generator)
        return HELD.random(rows) * Market.shared.random(rows) * np.random.random(rows)

    def held():
        return [HELD, Market.shared, np.random.random, np.random.Generator, random.random]

    before = list(map(id, held()))
    assert [problem.kind for problem in mg.check(game_of(noise, []), 600).problems] == [
        "randomness"
    ]
    assert list(map(id, held())) == before


def test_a_generator_that_the_step_makes_once_and_keeps():
    kept = {}

    def noise(t, rows, rng):
        if not kept:
            kept["generator"] = np.random.default_rng(0)
        return kept["generator"].random(rows)

    for _ in range(2):
        assert rows_in_wide_calls(noise) > 11_000


def test_a_cached_random_outcome_is_found():
    cache = {}

    def step(t, state, actions, rng):
        if (state, actions) not in cache:
            cache[state, actions] = int(rng.integers(5)), rng.random()
        return cache[state, actions]

    game = mg.Simulator(step, states=5, actions=[2], horizon=3, reward_range=(0, 1))
    assert [problem.kind for problem in mg.check(game, 600).problems] == ["hidden state"]
    for run in (mg.learn, lambda game, calls: mg.certify(game, lambda state: 0, calls)):
        cache.clear()
        with pytest.raises(mg.SimulatorError, match="cache a random outcome"):
            run(game, 10_000)
