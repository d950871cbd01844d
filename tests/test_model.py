import numpy as np
import pytest
from truth import dense_game, random_joint

import markovgames as mg


def arrays():
    return np.zeros((3, 2, 2, 2, 2)), np.full((3, 2, 2, 2, 2), 0.5)


def test_every_way_to_write_a_model_gives_the_same_game():
    dense = dense_game(0, 3, (2, 3), 2)
    successors = np.broadcast_to([0, 1, 2, 0], (*dense.transitions.shape[:-1], 4))
    split = np.concatenate([dense.transitions, dense.transitions[..., :1]], axis=-1) * [
        0.25,
        1,
        1,
        0.75,
    ]

    def outcomes(t, s, a):
        row = dense.transitions[t, s][a]
        return [
            (p, to, dense.rewards[t, s][a]) for to, p in [*enumerate(row), (None, 1 - row.sum())]
        ]

    def legal(s):
        return [np.flatnonzero(mask[s]) for mask in dense.legal]

    games = [
        dense.game(),
        mg.TabularGame(dense.rewards, (successors, split), legal=legal, may_end=True),
        mg.TabularGame.from_outcomes(outcomes, states=3, actions=(2, 3), horizon=2, legal=legal),
    ]
    policy = mg.Policy.from_joint(random_joint(0, dense))
    first, *others = (mg.evaluate(game, policy) for game in games)
    for other in others:
        assert other.values == pytest.approx(first.values)
        assert other.gains == pytest.approx(first.gains)


@pytest.mark.parametrize("stationary", [False, True])
def test_outcomes_find_their_states_even_if_they_never_end(stationary):
    def outcomes(t, count, actions):
        return [(0.5, count + actions[0], count), (0.5, count, count)]

    game = mg.TabularGame.from_outcomes(
        outcomes, start=0, actions=[2], horizon=4, stationary=stationary
    )
    solution = mg.solve(game)
    assert list(game.states) == [0, 1, 2, 3]
    assert solution.values[0, 0] == pytest.approx(0.5 * (0 + 1 + 2 + 3))
    with pytest.raises(mg.GameError, match="not seen to reach step 0, state 3"):
        solution.value(0, 3)
    with pytest.raises(mg.TooLargeError, match="keep growing.*a counter"):
        mg.TabularGame.from_outcomes(
            outcomes, start=0, actions=[2], discount=0.5, stationary=True, max_states=50
        )


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        (0, np.nan, "reward of player 1 is nan"),
        (0, np.inf, "reward of player 1 is inf"),
        (1, np.nan, "probability is nan"),
        (1, -0.1, "probability is -0.1"),
        (1, 2.5, "add up to 3, over 1,"),
    ],
)
def test_a_bad_number_is_named_with_its_place(part, value, message):
    parts = arrays()
    parts[part][2, 1, 0, 1, 1] = value
    with pytest.raises(mg.GameError, match=message + r" at step 2, state 1, actions \(0, 1\)"):
        mg.TabularGame(*parts)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.zeros((2, 2, 2))}, "`rewards` has shape"),
        ({"rewards": "high"}, "real numbers"),
        ({"transitions": np.zeros((2, 2, 2, 3))}, "`transitions` has shape"),
        ({"transitions": np.zeros((4, 2, 2, 2, 2))}, "3 steps, but `transitions` has 4"),
        (
            {"transitions": (np.full((2, 2, 2, 1), 2), np.ones((2, 2, 2, 1)))},
            "successor 2 at every step",
        ),
        ({"transitions": (np.full((2, 2, 2, 1), 0.5), np.ones((2, 2, 2, 1)))}, "must be integers"),
        ({"horizon": 5}, "horizon is 5, but the model has 3"),
        ({"horizon": 0}, "whole number"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"start": 2}, "Unknown state 2"),
        ({"start": [0.5, 0.2]}, "add up to 0.7"),
        ({"states": ["a", "a"]}, "listed twice"),
        ({"players": ["solo"]}, "1 players, but actions for 2"),
        ({"legal": [np.zeros((2, 2), bool)] * 2}, "no legal action in state 0"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(mg.GameError, match=message):
        mg.TabularGame(**dict(zip(("rewards", "transitions"), arrays(), strict=True)) | change)


def test_what_counts_as_zero_sum():
    r = np.random.default_rng(0).random((2, 2, 2))
    go_on, by_action = np.full((2, 2, 2, 2), 0.4), np.full((2, 2, 2, 2), 0.5)
    by_action[0, 0, 0] = 0.1

    def zero_sum(second, transitions, **length):
        return mg.TabularGame(
            np.stack([r, second], -1), transitions, may_end=True, **length
        ).zero_sum

    assert zero_sum(-r, by_action, horizon=3)
    assert zero_sum(1 - r, go_on, horizon=3)
    assert zero_sum(1 - r, go_on, discount=0.9)
    assert zero_sum(1 - r, by_action, horizon=1)
    assert not zero_sum(1 - r, by_action, horizon=2)
    assert not zero_sum(1 - r, by_action, discount=0.9)
    assert not zero_sum(-r, go_on, discount=[0.9, 0.8])
    assert not zero_sum(-r + 1e-7 * r**2, go_on, horizon=3)


def test_sizes_past_the_limits_are_refused_before_allocation():
    huge = np.broadcast_to(0.0, (10**6, 1000, 1000, 2))
    with pytest.raises(mg.TooLargeError, match="GB.*learn"):
        mg.TabularGame(huge, huge, horizon=1)
    for sizes in ({"states": 10**12}, {"horizon": 10**9}, {"actions": (10**9, 2)}):
        with pytest.raises(mg.TooLargeError, match="limit"):
            mg.Simulator(
                lambda t, s, a, rng: 0,
                **{"states": 1, "actions": (2, 2), "horizon": 1, "reward_range": (0, 1)} | sizes,
            )
    with pytest.raises(mg.TooLargeError, match="learn"):
        mg.solve(mg.games.congestion(20, 5))


@pytest.mark.parametrize("method", [mg.QFTRL(), mg.QFTRL(memory=30_000), mg.PlugIn()])
def test_sample_joint_and_marginal_agree(method):
    dense = dense_game(3, 2, (3, 2, 3), 2)
    policy = mg.learn(dense.game(), 2000, method=method, seed=0).policy
    rng, counts = np.random.default_rng(0), np.zeros((3, 2, 3))
    for _ in range(3000):
        counts[policy.sample(1, 0, rng)] += 1
    assert counts / 3000 == pytest.approx(policy.joint(1, 0), abs=0.03)
    assert policy.marginal(2, 1, 0) == pytest.approx(policy.joint(1, 0).sum(axis=(0, 1)))
    assert not counts[~dense.legal[0][0]].any()
    with pytest.raises(mg.GameError, match="no step 2"):
        policy.joint(2, 0)


@pytest.mark.parametrize("name", mg.games.REGISTRY)
def test_every_built_in_game_can_be_learnt(name):
    game = mg.games.REGISTRY[name](horizon=6)
    uniform = mg.evaluate(game, mg.Policy.uniform(game)).gap
    assert mg.evaluate(game, mg.learn(game, 300_000, seed=0)).gap < uniform / 10


def test_constant_sums_are_seen_through_rounding_and_through_a_cut_listing():
    r = np.random.default_rng(0).random((2, 2, 2), np.float32)
    assert mg.TabularGame(
        np.stack([r / 3, 1 - r / 3], -1), np.full((2, 2, 2, 2), 0.5), horizon=3
    ).zero_sum

    def outcomes(t, s, a):
        return [(1, s + a[0], (1, 0) if a[0] == a[1] else (0, 1))]

    assert mg.TabularGame.from_outcomes(
        outcomes, actions=(2, 2), start=0, horizon=3, stationary=True
    ).zero_sum
    with pytest.raises(mg.GameError, match="model has 1 steps"):
        mg.TabularGame.from_outcomes(
            lambda t, s, a: [(1, 0, t)], states=1, actions=[1], horizon=1
        ).replace(horizon=4)
