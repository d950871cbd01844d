"""Stratified draws against plain ones, on outcomes that mix several draws."""

import numba
import numpy as np
import pytest

import markovgames as mg
from markovgames.sampling import streams
from markovgames.sampling.streams import keys_for, random_bits, unit_interval

CELLS = 2000


@numba.njit
def _uniforms(keys, calls):
    out = np.empty((4, len(keys), calls))
    for draw, cell, call in np.ndindex(out.shape):
        out[draw, cell, call] = unit_interval(random_bits(keys[cell], call, draw, True))
    return out


@pytest.fixture(scope="module")
def uniforms():
    return _uniforms(keys_for(7, np.arange(CELLS)), 512)


def error_against_plain_draws(outcomes, chance):
    errors = outcomes.mean(axis=1) - chance
    return np.sqrt((errors**2).mean() / (chance * (1 - chance) / outcomes.shape[1]))


@pytest.mark.parametrize("sides", [2, 6])
@pytest.mark.parametrize(
    ("draws", "calls", "most"),
    [((0, 1), 16, 0.9), ((2, 3), 100, 0.8), ((0, 2), 512, 1.06), ((1, 2), 300, 1.08)],
)
def test_a_tie_of_two_dice_is_estimated_as_well_as_by_plain_draws(
    uniforms, sides, draws, calls, most
):
    one, other = np.floor(sides * uniforms[list(draws), :, :calls])
    assert error_against_plain_draws(one == other, 1 / sides) < most


@pytest.mark.parametrize("calls", [2, 4, 32, 512])
def test_the_first_calls_fill_every_stratum_of_every_draw(uniforms, calls):
    strata = np.sort(np.floor(calls * uniforms[:, :, :calls]), axis=2)
    assert (strata == np.arange(calls)).all()


@pytest.mark.parametrize("stratified", [0, 1])
@pytest.mark.parametrize("width", [1, 5])
def test_a_vectorised_step_gets_the_numbers_that_numpy_would_give_it(width, stratified):
    drawn = []
    for kind in (streams.InverseCDFGenerator, np.random.Generator):
        stream = streams.Stream(rows=8)
        stream.words[streams.ROWS :] = np.arange(16) * 37
        stream.words[:3] = 2 << streams.ROW_SHIFT, width, stratified
        rng = kind(stream)
        drawn.append([rng.random(size).tolist() for size in (3, 5, (4, 3), 0, 1)])
    assert drawn[0] == drawn[1]


def test_two_columns_of_a_vectorised_draw_are_as_good_as_plain_draws():
    def step(t, states, actions, rng):
        coins = rng.random((len(states), 2)) < 0.5
        return states, (coins[:, 0] == coins[:, 1]) * 1.0

    game = mg.Simulator.vectorized(step, states=600, actions=[1], horizon=1, reward_range=(0, 1))
    errors = mg.learn(game, 600 * 530, method=mg.Adaptive(), seed=0, workers=1).values - 0.5
    assert np.sqrt((errors**2).mean()) < 1.15 * np.sqrt(0.25 / 512)
