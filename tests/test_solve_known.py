"""Games whose answers are published, or known in closed form."""

import itertools

import numpy as np
import pytest
from pytest import approx

import markovgames as mg
from markovgames.solvers import newton


def one_shot(*payoffs):
    rewards = np.stack(payoffs, axis=-1)[None]
    return mg.TabularGame(rewards, np.ones((*rewards.shape[:-1], 1)), horizon=1)


def matrix_game(matrix):
    return one_shot(np.array(matrix), -np.array(matrix))


@pytest.mark.parametrize("horizon", [1, 2, 7, 300])
def test_big_match(horizon):
    solution = mg.solve(mg.games.big_match(horizon))
    assert solution.values[:, 0] == approx([horizon / 2, -horizon / 2])
    for t in range(horizon):
        assert solution.policy.marginal(0, t, "live")[0] == approx(1 / (horizon - t + 1))


@pytest.mark.parametrize("discount", [0.0, 0.5, 0.95, 0.999])
def test_discounted_big_match(discount):
    solution = mg.solve(mg.games.big_match(discount=discount))
    assert solution.values[0, 0] == approx(0.5 / (1 - discount), rel=1e-8)
    assert solution.policy.marginal(0, 99, "live")[0] == approx((1 - discount) / (2 - discount))


def test_jamming():
    assert mg.solve(mg.games.jamming(5)).values[0, 0] == approx(2.726039886476, abs=1e-11)


@pytest.mark.parametrize(
    ("horizon", "damage"), [(1, 0.333333), (2, 1.190476), (5, 3.761905), (10, 8.047619)]
)
def test_intrusion(horizon, damage):
    assert mg.solve(mg.games.intrusion(horizon)).values[0, 0] == approx(-damage, abs=1e-6)


def test_soccer():
    values = mg.solve(mg.games.soccer(discount=0.9)).value(0, ((2, 1), (1, 3), "A"))
    assert values == approx([0.21848444, -0.21848444], abs=1e-8)


@pytest.mark.parametrize(
    ("duration", "value"),
    [
        ({"horizon": 5}, 0.1),
        ({"horizon": 10}, 0.436384825),
        ({"horizon": 40}, 0.436929839),
        ({"discount": 0.95}, 0.277019459),
    ],
)
def test_markov_soccer(duration, value):
    pytest.importorskip("pyspiel")
    values = mg.solve(mg.from_openspiel("markov_soccer", **duration)).values[0]
    assert sorted(values) == approx([-value, value], abs=1e-8)


def test_rock_paper_scissors_with_a_loaded_tie():
    rewards = np.tile([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], (3, 1, 1))
    rewards[:, 2, 2] = 0, 1, -1
    moves = np.eye(3)[np.tile([[0, 0, 2], [0, 0, 2], [1, 1, 0]], (3, 1, 1))]
    game = mg.TabularGame(np.stack([rewards, -rewards], axis=-1), moves, discount=0.95)
    assert mg.solve(game).values[0] == approx([0, 1 / 9, -1 / 9], abs=1e-7)


def test_oshi_zumo():
    def outcomes(t, state, bids):
        mine, theirs = state[0] - bids[0], state[1] - bids[1]
        wrestler = state[2] + np.sign(bids[0] - bids[1])
        if abs(wrestler) > 2 or mine == theirs == 0:
            return [(1.0, None, (np.sign(wrestler), -np.sign(wrestler)))]
        return [(1.0, (mine, theirs, int(wrestler)), (0, 0))]

    game = mg.TabularGame.from_outcomes(
        outcomes,
        actions=(10, 10),
        legal=lambda state: [range(min(coins, 1), coins + 1) for coins in state[:2]],
        start=(7, 9, 1),
        horizon=9,
    )
    assert mg.solve(game).values[0, 0] == approx(-0.510489510, abs=1e-9)


def test_goofspiel():
    def outcomes(t, state, bids):
        shown, hidden, *hands = state
        won = shown * np.sign(bids[0] - bids[1])
        hands = [hand - {bid} for hand, bid in zip(hands, bids, strict=True)]
        onward = [(prize, hidden - {prize}, *hands) for prize in hidden] or [None]
        return [(1 / len(onward), following, (won, -won)) for following in onward]

    cards = frozenset(range(1, 6))
    starts = {prize: (prize, cards - {prize}, cards, cards) for prize in (1, 5)}
    game = mg.TabularGame.from_outcomes(
        outcomes,
        actions=[sorted(cards)] * 2,
        legal=lambda state: state[2:],
        start=dict.fromkeys(starts.values(), 0.5),
        horizon=5,
        stationary=True,
    )
    policy = mg.solve(game).policy
    assert policy.marginal(0, 0, starts[1]) == approx([0.0470, 0.8327, 0.1203, 0, 0], abs=1e-4)
    assert policy.marginal(0, 0, starts[5]) == approx([0.1123, 0.0241, 0, 0, 0.8636], abs=1e-4)


@pytest.mark.parametrize("patience", [0, newton._PATIENCE])
def test_a_game_on_which_policy_iteration_cycles(monkeypatch, patience):
    monkeypatch.setattr(newton, "_PATIENCE", patience)
    rewards = np.array([[[3, 6], [2, 1]]])
    goes_on = np.array([[[1, 1 / 3], [1, 1]]])[..., None]
    game = mg.TabularGame(
        np.stack([rewards, -rewards], axis=-1), goes_on, discount=0.75, may_end=True
    )
    assert mg.solve(game).values[:, 0] == approx([8, -8], abs=1e-7)


CHICKEN = np.array([[6, 2], [7, 0]])
WIDER = [[3, 1, 4], [1, 5, 0], [1, 0, 2]], [[3, 1, 1], [4, 2, 0], [1, 0, 5]]


@pytest.mark.parametrize(
    ("payoffs", "concept", "select", "welfare"),
    [
        ((CHICKEN, CHICKEN.T), "ce", "welfare", 10.5),
        ((CHICKEN, CHICKEN.T), "ce", "worst", 7.2),
        (([[5, 2], [6, 0]], [[5, 6], [2, 1]]), "ce", "welfare", 44 / 5),
        (WIDER, "ce", "welfare", 6),
        (WIDER, "ce", "worst", 6),
        (WIDER, "cce", "welfare", 7),
        (WIDER, "cce", "worst", 4.75),
    ],
)
def test_welfare(payoffs, concept, select, welfare):
    solution = mg.solve(one_shot(*payoffs), concept, select)
    assert solution.concept == concept
    assert solution.values.sum() == approx(welfare, abs=1e-9)


def test_a_cce_that_is_not_a_ce():
    game = one_shot([[1, 0], [0, 2], [-1, 1]], np.zeros((3, 2)))
    report = mg.evaluate(game, mg.Policy.from_joint([[[[0.5, 0], [0, 0.25], [0, 0.25]]]]))
    assert (report.gap, report.ce_gap) == approx((0, 0.25))
    assert mg.evaluate(game, mg.solve(game, "ce", "worst").policy).ce_gap <= 1e-12


@pytest.mark.parametrize("concept", ["cce", "ce"])
def test_a_game_on_which_value_iteration_cycles(concept):
    rewards, moves = np.zeros((2, 2, 2, 2)), np.zeros((2, 2, 2, 2))
    rewards[0, 0], rewards[0, 1], rewards[1, :, 0] = (1, 0), (0, 3), (3, 1)
    moves[0, 0, :, 0] = moves[0, 1, :, 1] = moves[1, :, 0, 1] = moves[1, :, 1, 0] = 1
    game = mg.TabularGame(rewards, moves, discount=0.75)
    solution = mg.solve(game, concept, tolerance=1e-7)
    assert len(solution.policy.rules) > 1
    assert mg.evaluate(game, solution.policy).ce_gap <= 1e-7


@pytest.mark.parametrize(
    "matrix",
    [
        [[0, 1, 0, -1], [-1, 0, 1, 1], [0, -1, 0, 1], [1, -1, -1, 0]],
        [[0, -1, 1, 1], [1, 0, -1, -1], [-1, 1, 0, -1], [-1, 1, 1, 0]],
    ],
)
def test_degenerate_games(matrix):
    solution = mg.solve(matrix_game(matrix))
    assert solution.values[0, 0] == approx(0, abs=1e-12)
    assert (solution.policy.marginal(0, 0, 0) @ matrix).min() >= -1e-12
    assert (matrix @ solution.policy.marginal(1, 0, 0)).max() <= 1e-12


@pytest.mark.parametrize(
    ("concept", "select"), list(itertools.product(["cce", "ce"], [None, "welfare", "worst"]))
)
def test_an_outlier_gives_no_negative_probability(concept, select):
    payoffs = [[-1, -1, -1], [0, 0, 0], [-1, -1, -10000]]
    solution = mg.solve(one_shot(payoffs, payoffs), concept, select)
    joint = solution.policy.joint(0, 0)
    assert joint.min() >= 0
    assert joint[1].sum() == approx(1, abs=1e-9)
    assert solution.values[:, 0] == approx([0, 0], abs=1e-9)
