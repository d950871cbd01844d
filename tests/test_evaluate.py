import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth import (
    Dense,
    best_by_enumeration,
    dense_game,
    joint_of,
    random_joint,
    random_marginals,
    value_of,
)

import markovgames as mg

seeds = st.integers(0, 10**6)
shapes = st.sampled_from([(3,), (2, 2), (2, 3), (2, 1, 2), (2, 2, 2)])


@given(seeds, shapes, st.booleans())
def test_agrees_with_trying_every_deviation(seed, actions, correlated):
    dense = dense_game(seed, 2, actions, 2)
    discounts = np.linspace(1, 0.5, len(actions))
    game = dense.game(discount=discounts)
    if correlated:
        policy = mg.Policy.from_joint(random_joint(seed, dense))
    else:
        policy = mg.Policy.from_marginals(random_marginals(seed, dense))
    joint, report = joint_of(policy, 2), mg.evaluate(game, policy)
    for i, discount in enumerate(discounts):
        value, best = (
            value_of(dense, joint, i, discount),
            best_by_enumeration(dense, joint, i, discount),
        )
        assert report.values[i] == pytest.approx(value, abs=1e-12)
        assert report.gains[i] == pytest.approx(best - value, abs=1e-12)
        reply = joint_of(report.best_responses[i], 2)
        assert value_of(dense, reply, i, discount) == pytest.approx(best, abs=1e-12)
    assert report.gap == report.gains.max()
    assert report.nash_conv == pytest.approx(report.gains.mean(axis=1).sum())


@pytest.mark.parametrize("seed", range(4))
def test_ce_gains_agree_with_trying_every_strategy_modification(seed):
    dense = dense_game(seed, 2, (2, 2), 2)
    joint = random_joint(seed, dense)
    report = mg.evaluate(dense.game(), mg.Policy.from_joint(joint))
    for i in range(2):
        best = best_by_enumeration(dense, joint, i, 1, informed=True)
        assert report.ce_gains[i] == pytest.approx(best - value_of(dense, joint, i, 1), abs=1e-12)
    assert report.ce_gap >= report.gap - 1e-12


@pytest.mark.parametrize("states", [3, 200])
@pytest.mark.parametrize("correlated", [False, True])
def test_endless_play_is_the_limit_of_long_horizons(states, correlated):
    dense = dense_game(1, states, (2, 3), 1)
    varying = Dense(np.repeat(dense.rewards, 3, 0), dense.transitions, dense.legal)
    if correlated:
        policy = mg.Policy.from_joint(random_joint(2, varying))
    else:
        policy = mg.Policy.from_marginals(random_marginals(2, varying))
    endless = dense.game(discount=[0.9, 0.6])
    exact, long = mg.evaluate(endless, policy), mg.evaluate(endless.replace(horizon=350), policy)
    for name in ("values", "gains", "ce_gains"):
        assert getattr(exact, name) == pytest.approx(getattr(long, name), abs=1e-11)


def test_a_long_cycle_with_a_discount_near_one():
    states, discount = 1000, 0.9999
    rewards = np.zeros((states, 2, 1))
    rewards[0, 0] = 1
    successors = np.stack([np.roll(np.arange(states), -1), np.arange(states)], axis=1)[..., None]
    game = mg.TabularGame(
        rewards, (successors, np.ones(successors.shape)), discount=discount, start=0
    )
    stay = mg.Policy.from_marginals([np.tile([0.0, 1], (states, 1))])
    assert mg.evaluate(game, stay).gap == pytest.approx(1 / (1 - discount**states), rel=1e-10)


def one_shot(first, second):
    rewards = np.stack([first, second], axis=-1)[None]
    return mg.TabularGame(rewards, np.ones((*rewards.shape[:-1], 1)), horizon=1)


def test_a_cce_and_the_product_of_its_marginals():
    r = np.array([[0, 1], [0, 0.5]])
    game, policy = one_shot(r, -r), mg.Policy.from_joint(np.diag([0.75, 0.25])[None, None])
    assert mg.evaluate(game, policy).gap == pytest.approx(1 / 8)
    assert mg.evaluate(game, policy.independent()).gap == pytest.approx(7 / 32)


def test_a_cce_that_is_not_a_ce():
    game = one_shot(np.array([[1, 0], [0, 2], [-1, 1]]), np.zeros((3, 2)))
    report = mg.evaluate(game, mg.Policy.from_joint([[[[0.5, 0], [0, 0.25], [0, 0.25]]]]))
    assert (report.gap, report.ce_gap) == pytest.approx((0, 0.25))


def test_a_cce_gain_can_be_negative():
    policy = mg.Policy.from_joint(np.eye(2)[None, None] / 2)
    assert mg.evaluate(one_shot(np.eye(2), np.eye(2)), policy).gap == pytest.approx(-0.5)


@given(seeds)
def test_the_duality_gap_is_the_sum_of_the_signed_cce_gains(seed):
    dense = dense_game(seed, 3, (3, 2), 3, zero_sum=True)
    policy = mg.Policy.from_joint(random_joint(seed, dense))
    correlated, product = (
        mg.evaluate(dense.game(), p).gains for p in (policy, policy.independent())
    )
    assert product.sum(axis=0) == pytest.approx(correlated.sum(axis=0), abs=1e-12)


@pytest.mark.parametrize("length", [{"horizon": 3}, {"discount": 0.7}])
def test_a_structured_game_agrees_with_its_table(length):
    game = mg.games.congestion(3, 3, 4, **length)
    learnt = mg.learn(game, 3000, method=mg.QFTRL(memory=1e9), seed=0).policy
    sparse = mg.solve(game, "cce", "welfare", tolerance=1e-2).policy
    for policy in (learnt, sparse, mg.Policy.uniform(game)):
        direct, tabulated = mg.evaluate(game, policy), mg.evaluate(game.tabular(), policy)
        for name in ("values", "gains", "ce_gains"):
            assert getattr(direct, name) == pytest.approx(getattr(tabulated, name), abs=1e-11)


def test_a_policy_may_be_a_function_on_labels():
    game = mg.games.big_match(horizon=6)

    def optimal(t, state):
        top = 1 / (6 - t + 1)
        return {"top": top, "bottom": 1 - top}, [0.5, 0.5]

    report = mg.evaluate(game, optimal)
    assert (report.values[0, 0], report.gap) == pytest.approx((3, 0))
    timid = mg.evaluate(game, lambda t, state: {"row": "bottom", "column": "left"})
    assert timid.gap == 6
    assert timid.responses[0].action(0, "live") == "top"


def test_workers_change_nothing():
    game = mg.games.random(20_000, (3, 3), horizon=2)
    one, two = (mg.evaluate(game, mg.Policy.uniform(game), workers=n).gains for n in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda: mg.Policy.from_marginals([np.full((3, 2), 0.5)]), "nothing for player 'column'"),
        (lambda: mg.Policy.from_marginals([np.full((4, 2), 0.5)] * 2), "4 states"),
        (lambda: mg.Policy.from_marginals([np.full((4, 3, 2), 0.5)] * 2), "horizon of 4"),
        (lambda: mg.Policy.from_marginals([np.full((3, 2), 0.4)] * 2), "step 0, state 0.*0.8"),
        (lambda: mg.Policy.from_joint(np.full((1, 3, 2, 2), np.nan)), "step 0, state 0"),
        (lambda: lambda t, s: ("top", "up"), "step 0, state 'live'.*Unknown action 'up'"),
        (lambda: np.zeros((3, 2)), "from_marginals"),
    ],
)
def test_bad_policies_are_named(policy, message):
    with pytest.raises(mg.GameError, match=message):
        mg.evaluate(mg.games.big_match(), policy())


def test_an_illegal_action_is_named():
    legal = [np.array([[True, False]]), np.ones((1, 2), bool)]
    game = mg.TabularGame(np.zeros((1, 2, 2, 2)), np.ones((1, 2, 2, 1)), horizon=1, legal=legal)
    with pytest.raises(mg.GameError, match="player 0 play 1 at step 0, state 0"):
        mg.evaluate(game, mg.Policy.from_marginals([np.full((1, 2), 0.5)] * 2))


def test_numbers_as_labels_are_matched_as_labels_but_arrays_go_by_position():
    def outcomes(t, s, a):
        return [(1, (s + 2) % 3, float(a[0] == s))]

    options = {"actions": [3], "discount": 0.5, "stationary": True, "start": 0}
    found, listed = (mg.TabularGame.from_outcomes(outcomes, states=n, **options) for n in (None, 3))
    assert list(found.states) == [0, 2, 1]
    assert mg.evaluate(listed, mg.solve(found)).gap == pytest.approx(0)
    assert mg.evaluate(found, mg.solve(listed)).gap == pytest.approx(0)
    assert mg.evaluate(
        found, mg.Policy.from_marginals([np.eye(3)[[0, 2, 1]]])
    ).gap == pytest.approx(0)
    assert mg.evaluate(found, lambda state: {state: 1}).gap == pytest.approx(0)


def test_players_in_another_order_are_refused():
    arrays = np.zeros((1, 2, 2, 2)), np.ones((1, 2, 2, 1))
    one, other = (
        mg.TabularGame(*arrays, horizon=1, players=names) for names in (["a", "b"], ["b", "a"])
    )
    with pytest.raises(mg.GameError, match="players 'a', 'b', but the game has 'b', 'a'"):
        mg.evaluate(other, mg.Policy.uniform(one))


def test_a_function_is_asked_at_every_step_that_counts():
    game = mg.TabularGame(np.array([[[0.0], [1]]]), np.ones((1, 2, 1)), discount=0.9)
    assert mg.evaluate(game, lambda t, s: int(t != 37)).gap == pytest.approx(0.9**37)
