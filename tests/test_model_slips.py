"""Arrays and outcome functions that could pass for another game."""

import math
import sys
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from truth import dense_game, legal_cells, random_joint

import markovgames as mg

from_outcomes = mg.TabularGame.from_outcomes


def uniform_values(game):
    return mg.evaluate(game, mg.Policy.uniform(game)).values


def as_outcomes(dense):
    def outcomes(t, state, actions):
        row = dense.transitions[t, state][actions]
        paid = dense.rewards[t, state][actions]
        return [(p, to, paid) for to, p in [*enumerate(row), (None, 1 - row.sum())]]

    return outcomes


def as_frame(dense):
    """The table that a user would type: every cell, legal or not."""
    rows = []
    for t, state, *actions in np.ndindex(dense.rewards.shape[:-1]):
        row = dense.transitions[t, state, *actions]
        moves = ", ".join(f"{to}: {p}" for to, p in [*enumerate(row), ("", 1 - row.sum())])
        rows.append([t, state, *actions, *dense.rewards[t, state, *actions], moves])
    names = [f"{kind}_{i}" for kind in "au" for i in range(len(dense.legal))]
    return pd.DataFrame(rows, columns=["step", "state", *names, "to_state"])


@pytest.mark.parametrize("seed", range(6))
def test_a_game_is_the_same_as_arrays_outcomes_csv_and_xlsx(seed, tmp_path):
    actions = [(3,), (2, 3), (2, 2, 2)][seed % 3]
    dense = dense_game(seed, 3, actions, 3)
    dense.rewards[np.random.default_rng(seed).random(dense.rewards.shape) < 0.1] = -1e12
    truth = dense.game(discount=0.9, horizon=3)
    policy = mg.Policy.from_joint(random_joint(seed, dense))
    expected = mg.evaluate(truth, policy)
    for player, mask in enumerate(dense.legal):
        np.moveaxis(dense.rewards[..., player], 2 + player, 2)[:, ~mask] = -np.inf
    dense.transitions[:, ~legal_cells(dense.legal)] = np.nan
    duration = {"discount": 0.9, "horizon": 3}
    games = [
        mg.TabularGame(dense.rewards, dense.transitions, may_end=True, **duration),
        from_outcomes(as_outcomes(dense), states=3, actions=actions, **duration),
    ]
    as_frame(dense).to_csv(tmp_path / "typed.csv")
    as_frame(dense).to_excel(tmp_path / "typed.xlsx")
    games += [mg.load(tmp_path / f"typed.{suffix}", **duration) for suffix in ("csv", "xlsx")]
    for game in games:
        assert game.space.counts.tolist() == truth.space.counts.tolist()
        report = mg.evaluate(game, policy)
        assert report.values == pytest.approx(expected.values, rel=1e-12)
        assert report.gains == pytest.approx(expected.gains, rel=1e-9, abs=1e-3)
    for suffix in ("csv", "xlsx"):
        mg.save(truth, tmp_path / f"saved.{suffix}")
        saved = mg.load(tmp_path / f"saved.{suffix}")
        assert uniform_values(saved) == pytest.approx(uniform_values(truth), rel=1e-12)


def test_savings_with_minus_infinity_for_saving_more_than_one_has():
    def outcomes(t, wealth, actions):
        (saved,) = actions
        if saved > wealth:
            return [(1, "in debt", -math.inf)]
        return [(1 / 11, saved + k, math.sqrt(wealth - saved)) for k in range(11)]

    game = from_outcomes(outcomes, start=0, actions=[6], discount=0.9, stationary=True)
    assert sorted(game.states) == list(range(16))
    assert mg.solve(game).values[0, 0] == pytest.approx(19.017, abs=5e-4)


@pytest.mark.parametrize("corner", [np.nan, np.inf, -np.inf])
def test_a_zero_sum_game_mirrors_its_illegal_actions(corner):
    first = np.array([[1, -1, np.inf], [-1, 1, np.inf], [-np.inf, -np.inf, corner]])
    game = mg.TabularGame(np.stack([first, -first], -1)[None], np.ones((1, 3, 3, 1)), horizon=2)
    assert game.zero_sum
    assert game.table(0).rewards[:, 0].tolist() == [1, -1, -1, 1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.s_[:, 0, 0, 0, 0], "whatever the others do"),
        (np.s_[1, 0, 0, :, 0], "at every step"),
        (np.s_[:, 0, 0, :, 1], "own action"),
        (np.s_[:, 0, :, :, 0], "no legal action"),
    ],
)
def test_minus_infinity_that_marks_no_action_is_refused(cells, message):
    dense = dense_game(0, 1, (2, 2), 2, masks=False)
    dense.rewards[cells] = -np.inf
    for build in (
        dense.game,
        lambda: mg.load(as_frame(dense)),
        lambda: from_outcomes(as_outcomes(dense), start=0, actions=(2, 2), horizon=2),
    ):
        with pytest.raises(mg.GameError, match=message):
            build()


@pytest.mark.parametrize("container", [list, tuple])
@pytest.mark.parametrize("states", [1, 2, 3])
@pytest.mark.parametrize("dtype", [int, float, bool])
def test_two_dense_tables_are_two_steps(container, states, dtype):
    rng = np.random.default_rng(1)
    steps = np.eye(states, dtype=dtype)[rng.integers(states, size=(2, states, 4))]
    rewards = rng.random((states, 4, 1))
    game = mg.TabularGame(rewards, container(steps), horizon=2)
    later = steps[0] @ rewards.mean(axis=(1, 2))
    assert uniform_values(game)[0] == pytest.approx((rewards[..., 0] + later).mean(axis=1))


def test_a_pair_over_two_states_is_still_a_pair():
    successors = np.tile([0, 1], (2, 1, 1))
    rewards = np.array([[[0.0]], [[1]]])
    game = mg.TabularGame(rewards, (successors, np.full((2, 1, 2), 0.5)), horizon=2)
    assert uniform_values(game)[0].tolist() == [0.5, 1.5]
    with pytest.raises(mg.GameError, match="could be dense tables"):
        mg.TabularGame(rewards, (successors, successors[..., ::-1]), horizon=2)


def one_move(listed, players=1):
    game = from_outcomes(lambda *_: listed, states=1, actions=[1] * players, horizon=1)
    return game.table(0).rewards[0].tolist()


def test_outcomes_may_pay_by_player():
    assert one_move([(1, 0, defaultdict(float, {1: 0.25, 0: 0.5}))], 2) == [0.5, 0.25]
    with pytest.raises(mg.GameError, match="state 0.*one reward for each"):
        one_move([(1, 0, {0.5, 0.25})], 2)


def test_mean_rewards_keep_their_digits():
    assert one_move([(0.1, 0, 1e15 + 1)] * 10) == [1e15 + 1]
    assert one_move([(0.25, 0, 1e17), (0.5, 0, 1), (0.25, 0, -1e17)]) == [0.5]
    assert one_move([(1.0, 0, 0), (1e-30, 0, 1e30)]) == pytest.approx([1], rel=1e-15)
    assert one_move([(0.333, 0, r) for r in (0, 3, 6)]) == pytest.approx([3], rel=1e-15)


@pytest.mark.parametrize(
    "start",
    [{"stock": 1, "alarm": 0}, {"stock": 1}, {"stock": 3.5}, {"on": True}, {"mode": "calm"}],
)
def test_a_dict_is_not_a_state(start):
    with pytest.raises(mg.GameError, match="a dict cannot be a state"):
        mg.Simulator(lambda *_: None, start=start, actions=[1], horizon=1, reward_range=(0, 1))


@pytest.mark.parametrize("start", [{"calm": 0.5, "alert": 0.5}, {"calm": 1.0}, {(0, 1): 1}])
def test_a_dict_of_start_probabilities(start):
    game = from_outcomes(lambda t, s, a: [(1, s, 0)], start=start, actions=[1], horizon=1)
    assert list(game.states) == list(start)


def test_a_mistyped_tuple_is_not_a_distribution():
    arrays = np.zeros((2, 1, 1)), np.full((2, 1, 2), 0.5)
    with pytest.raises(mg.GameError, match="Unknown state"):
        mg.TabularGame(*arrays, horizon=1, states=[(0, 0), (0, 1)], start=(1, 0))


@pytest.mark.parametrize("mask", [[True, False], [1, 0, 1]])
def test_a_mask_is_not_a_list_of_legal_actions(mask):
    with pytest.raises(mg.GameError, match="not a mask"):
        from_outcomes(None, start=0, actions=[len(mask)], horizon=1, legal=lambda s: [mask])


def test_exiting_is_an_error_that_names_the_place():
    with pytest.raises(mg.GameError, match="step 0, state 7.*SystemExit"):
        from_outcomes(lambda *_: sys.exit(), start=7, actions=[1], horizon=1)
    with pytest.raises(mg.GameError, match="`legal` failed in state 7.*SystemExit"):
        from_outcomes(None, start=7, actions=[1], horizon=1, legal=lambda s: sys.exit())


@pytest.mark.parametrize("duration", [{"horizon": 4}, {"discount": 0.9}])
def test_a_penalty_neither_hides_nor_breaks_a_constant_sum(duration):
    dense = dense_game(0, 3, (3, 3), 1, ends=False, masks=False)
    first, other = np.moveaxis(dense.rewards[0], -1, 0)

    def zero_sum(first, second):
        rewards = np.stack([first, second], -1)
        return mg.TabularGame(rewards, dense.transitions[0], **duration).zero_sum

    first[0, 0] = -1e12
    assert not zero_sum(first, np.where(first < -1, -first, other))
    assert not zero_sum(first, 1e-6 * other - first)
    first[0, 0] = -1e15
    assert zero_sum(first, 0.3 - first)


def test_a_zero_that_is_left_by_cancelling_is_zero():
    rewards = [[[[1, -1], [0.1 + 0.2 - 0.3, 0]], [[0, 0], [2, -2]]]]
    assert mg.TabularGame(rewards, np.ones((1, 2, 2, 1)), horizon=2).zero_sum


def test_a_discount_near_one_keeps_its_digits():
    discount = 1 - 3e-13
    game = mg.games.big_match(horizon=50, discount=discount)
    exact = sum(Fraction(discount) ** t for t in range(50))
    assert game.duration.discounted_length(50) == pytest.approx([float(exact)] * 2, rel=1e-15)
    assert game.replace(discount=0).duration.discounted_length([0, 1, np.inf])[:, 0].tolist() == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("outcomes", "what"),
    [
        (lambda t, s, a: [(1, 0, t + 1)], "rewards"),
        (lambda t, s, a: [(1, 0, 5 * (t == 9))], "rewards"),
        (lambda t, s, a: [(1, 0, t % 2)], "rewards"),
        (lambda t, s, a: [(1, t // 5, 1)], "next states"),
        (lambda t, s, a: [(1, None if t == 8 else 0, 1)], "next states"),
    ],
)
def test_outcomes_that_depend_on_the_step_are_not_stationary(outcomes, what):
    with pytest.raises(mg.GameError, match=f"stationary=True.*{what} of state 0"):
        from_outcomes(outcomes, start=0, actions=[1], horizon=10, stationary=True)


@pytest.mark.parametrize("duration", [{"horizon": 100_000}, {"discount": 0.99}])
def test_a_late_change_is_seen(duration):
    with pytest.raises(mg.GameError, match="stationary=True"):
        from_outcomes(
            lambda t, s, a: [(1, 1 - s, t > 500)], start=0, actions=[2], stationary=True, **duration
        )


def test_sound_outcomes_are_checked_cheaply_and_only_where_play_can_be():
    calls = []

    def outcomes(t, state, actions):
        calls.append(t)
        assert state % 2 == t % 2
        assert abs(state) <= t
        listed = [(0.1, state + 1, 0.1), (0.7, state - 1, 0.2), (0.2, state + 1, actions[0] / 3)]
        if t == 29:
            return [(p, None, reward) for p, _, reward in listed]
        return listed[:: -1 if t % 3 else 1]

    game = from_outcomes(outcomes, start=0, actions=[50], horizon=30, stationary=True)
    cells = len(game.table(0).rewards)
    assert 0 < len(calls) - cells <= cells / 100
    assert len(set(calls[cells:])) > 15
    assert 29 in calls[cells:]
