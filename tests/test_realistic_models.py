"""Each benchmark model's step function agrees with its exact twin."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from models import HELD_OUT, TUNING, UNSEEN
from scipy.stats import binom

MODELS = TUNING | HELD_OUT | UNSEEN
MOVES = 36
SAMPLES = 800
LONGEST_PLAY = 40
LEAST_TAIL_PROBABILITY = 1e-8
MOST_STANDARD_ERRORS = 5
ROUNDING = 1e-9


def moves_of_random_play(model, rng):
    """A sample of the distinct (step, state, joint action) that uniformly random play meets."""
    settings = model.SETTINGS
    legal = settings.get("legal", lambda state: settings["actions"])
    met = {}
    while len(met) < 10 * MOVES:
        state = settings["start"]
        for t in range(settings.get("horizon", LONGEST_PLAY)):
            actions = tuple(choices[rng.integers(len(choices))] for choices in legal(state))
            met[t, state, actions] = None
            state, _ = model.step(t, state, actions, rng)
            if state is None:
                break
    moves = list(met)
    return [moves[index] for index in rng.choice(len(moves), MOVES, replace=False)]


def assert_frequencies_agree(next_states, listed, move):
    chances = defaultdict(float)
    for chance, next_state, _ in listed:
        chances[next_state] += chance
    assert sum(chances.values()) == pytest.approx(1, abs=ROUNDING), move
    counts = Counter(next_states)
    assert counts.keys() <= chances.keys(), move
    observed = np.array([counts[state] for state in chances])
    expected = binom(SAMPLES, np.minimum(list(chances.values()), 1))
    tails = np.minimum(expected.cdf(observed), expected.sf(observed - 1))
    assert tails.min() > LEAST_TAIL_PROBABILITY, move


def reward_error_and_its_variance(sampled_rewards, listed):
    chances = np.array([chance for chance, _, _ in listed])
    listed_rewards = np.array([rewards for _, _, rewards in listed])
    mean = chances @ listed_rewards
    # A rare reward may be missing from the samples, and noise is missing from the listed outcomes.
    listed_variance = chances @ (listed_rewards - mean) ** 2
    variance = np.maximum(sampled_rewards.var(axis=0), listed_variance)
    return sampled_rewards.mean(axis=0) - mean, variance / SAMPLES


def within_sampling_error(error, variance):
    return np.all(np.abs(error) <= MOST_STANDARD_ERRORS * np.sqrt(variance) + ROUNDING)


@pytest.mark.parametrize("name", MODELS)
def test_step_agrees_with_outcomes(name):
    model = MODELS[name]
    rng = np.random.default_rng(0)
    least, most = np.transpose(model.simulator().reward_range)
    total_error = total_variance = 0.0
    for move in moves_of_random_play(model, rng):
        listed = list(model.outcomes(*move))
        samples = [model.step(*move, rng) for _ in range(SAMPLES)]
        assert_frequencies_agree([next_state for next_state, _ in samples], listed, move)

        sampled_rewards = np.array([rewards for _, rewards in samples])
        assert np.all((least <= sampled_rewards) & (sampled_rewards <= most)), move
        error, variance = reward_error_and_its_variance(sampled_rewards, listed)
        assert within_sampling_error(error, variance), move
        total_error += error
        total_variance += variance
    # A bias too small to show in one move adds up over all of them.
    assert within_sampling_error(total_error, total_variance)


def test_the_sets_have_their_sizes_and_share_no_model():
    assert len(TUNING) == len(HELD_OUT) == 6
    assert len(UNSEEN) == 4
    assert len(set(MODELS.values())) == 16
