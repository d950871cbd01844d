"""A `return_range` tightens proofs, and is checked against the plays that are seen."""

import numpy as np
import pytest

import markovgames as mg


def chase(**options):
    """The runner is caught, which pays 1 and ends play, or gets away. The best chance is 0.5."""

    def step(t, distance, actions, rng):
        luck = rng.random()
        if luck < 0.1 * actions[0]:
            return None, 1.0
        return None if luck > 0.9 else (distance + 1) % 3, 0.0

    outline = {"actions": [2], "start": 0, "discount": 0.99, "reward_range": (0, 1)}
    return mg.Simulator(step, stationary=True, **outline, **options)


def test_a_return_range_tightens_the_proof():
    loose, tight = (
        mg.certify(chase(**own), lambda state: 1, 20_000, seed=0, workers=1)
        for own in ({}, {"return_range": (0, 1)})
    )
    assert tight.upper < 0.2 and loose.upper > 5 * tight.upper
    low, high = tight.value_bounds[0]
    assert low < 0.1 / (1 - 0.99 * 0.8) < high


@pytest.mark.parametrize("verb", ["certify", "learn", "simulate"])
@pytest.mark.parametrize("promise", [(0, 2.5), (1.5, 3)])
def test_a_return_range_is_checked_from_every_step_on(verb, promise):
    game = mg.Simulator(
        lambda *move: (0, 1.0),
        states=1,
        actions=[2],
        horizon=3,
        reward_range=(0, 1),
        return_range=promise,
    )
    verbs = {
        "certify": lambda: mg.certify(game, lambda state: 0, 2000),
        "learn": lambda: mg.learn(game, epsilon=3, progress=False),
        "simulate": lambda: mg.simulate(game, lambda state: 0, 1),
    }
    finding = "step 0.*earned 3 or more" if promise[0] == 0 else "step 2.*earned 1 or less"
    with pytest.raises(mg.SimulatorError, match=finding) as refusal:
        verbs[verb]()
    assert refusal.value.kind == "return_range"


def test_an_ending_that_no_episode_meets_is_checked_too():
    def step(t, state, actions, rng):
        return (None, -5.0) if actions[0] else (0, 0.0)

    game = mg.Simulator(
        step, states=1, actions=[2], horizon=3, reward_range=(-5, 1), return_range=(0, 1)
    )
    with pytest.raises(mg.SimulatorError, match="earned -5 or less"):
        mg.certify(game, lambda state: 0, 2000, seed=0)


def test_a_return_range_must_be_possible_and_is_dropped_for_other_plays():
    with pytest.raises(mg.GameError, match="between 0 and 100"):
        chase(return_range=(-3, -1))
    with pytest.raises(mg.GameError, match="`return_range` must be"):
        chase(return_range=(1, 0))
    game = chase(return_range=(0, 1))
    assert game.replace(start=1).return_range.tolist() == [[0, 1]]
    assert game.replace(discount=0.999).return_range is None
    assert game.replace(return_range=(-np.inf, 1)).return_range.tolist() == [[0, 1]]
