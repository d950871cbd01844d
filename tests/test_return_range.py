"""A `return_range` tightens proofs, and is checked against the plays that are seen."""

import itertools
import warnings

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


def test_a_return_range_must_be_possible():
    with pytest.raises(mg.GameError, match="between 0 and 100"):
        chase(return_range=(-3, -1))
    with pytest.raises(mg.GameError, match="`return_range` must be"):
        chase(return_range=(1, 0))
    game = chase(return_range=(0, 1))
    assert game.replace(start=1).return_range.tolist() == [[0, 1]]
    assert game.replace(return_range=(-np.inf, 1)).return_range.tolist() == [[0, 1]]


@pytest.mark.filterwarnings("error")
def test_replace_keeps_what_still_holds_and_tells_of_the_rest():
    game = chase(return_range=(0, 1))
    for change in {"discount": 0.9}, {"horizon": 5}, {"horizon": 5, "discount": 0.5}:
        assert game.replace(**change).return_range.tolist() == [[0, 1]]
    with pytest.warns(UserWarning, match=r"widened to \(0, 10\)"):
        assert game.replace(discount=0.999).return_range[0] == pytest.approx([0, 10])
    with pytest.warns(UserWarning, match="horizon 6.*dropped"):
        assert game.replace(horizon=5).replace(horizon=6).return_range is None
    assert game.replace(discount=0.999, return_range=(0, 1)).return_range.tolist() == [[0, 1]]


@pytest.mark.parametrize("promise", [(-1, 2), (0, 1), (0.5, 1), (-3, -1)])
@pytest.mark.parametrize("old", [0.0, 0.6, 1.0])
@pytest.mark.parametrize("new", [0.0, 0.3, 0.6, 0.9, 1.0])
@pytest.mark.parametrize("horizon", [1, 3, 5])
def test_no_play_that_kept_the_old_range_leaves_the_new_one(promise, old, new, horizon):
    """The new returns are linear in the old, so the extremes are where those are at their ends."""
    outline = {"states": 1, "actions": [1], "reward_range": (-9, 9), "return_range": promise}
    game = mg.Simulator(lambda *move: (0, 0), horizon=5, discount=old, **outline)
    with warnings.catch_warnings(action="ignore"):
        low, high = game.replace(horizon=horizon, discount=new).return_range[0]
    for length in range(1, 6):
        for returns in itertools.product(promise, repeat=length):
            rewards = np.array(returns) - old * np.append(returns[1:], 0)
            earned = 0
            for reward in rewards[:horizon][::-1]:
                earned = reward + new * earned
                assert low - 1e-12 <= earned <= high + 1e-12


def test_the_command_tells_of_a_range_that_it_widens(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import markovgames as mg\n"
        "game = mg.Simulator(lambda *move: (None, 1), states=1, actions=[2], discount=0.99,"
        " reward_range=(0, 1), return_range=(0, 1))"
    )
    check = "check", "mine.py:game", "--samples", 100, "--discount"
    assert "Note: `return_range` was declared for discount 0.99" in command(*check, 0.999).stderr
    assert "return_range" not in command(*check, 0.9).stderr


def tally(kind, high, **outline):
    """Only a player who keeps to the last of four actions earns 20."""

    def step(t, state, actions, rng):
        return rng.integers(3), float(actions[0] == 3)

    def at_once(t, states, actions, rng):
        return rng.integers(3, size=len(states)), (actions == 3).astype(float)

    outline |= {"actions": [4], "horizon": 20, "reward_range": (0, 1), "return_range": (0, high)}
    if kind == "vectorized":
        return mg.Simulator.vectorized(at_once, **outline)
    return mg.Simulator(step, **outline)


@pytest.mark.parametrize(
    ("kind", "outline"),
    [("plain", {"states": 3}), ("plain", {"start": 0}), ("vectorized", {"states": 3})],
)
def test_check_plays_episodes(kind, outline):
    (problem,) = mg.check(tally(kind, 19, **outline), 3000).problems
    assert problem.kind == "return_range" and "earned 20 or more" in problem.finding
    for samples in 50, 3000:
        checkup = mg.check(tally(kind, 20, **outline), samples)
        assert checkup.ok and checkup.calls <= samples


def test_check_tests_endless_play_and_states_that_are_no_starts():
    assert mg.check(chase(return_range=(0, 1)), 2000).ok
    assert not mg.check(chase(return_range=(0.5, 1)), 2000).ok
    outline = {"states": 2, "start": 0, "actions": [1], "discount": 0.9, "reward_range": (0, 1)}
    game = mg.Simulator(lambda t, state, *_: (state, state), return_range=(0, 5), **outline)
    assert [problem.kind for problem in mg.check(game, 5000).problems] == ["return_range"]
