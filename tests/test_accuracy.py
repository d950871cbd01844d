"""Accuracy follows the payoffs that are played, however large the others are."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx
from test_solve import arrays

import markovgames as mg
from markovgames.evaluation.chain_values import chain_values
from markovgames.solvers.default import default_solver
from markovgames.solvers.protocol import Request

DURATIONS = [{"horizon": 20}, {"discount": 0.99}]
exact = np.vectorize(Fraction)


def with_dominated_action(rewards, moves, player, position, loss, zero_sum):
    """A copy of the player's first action that always pays `loss` less."""
    paid = rewards.take([0], axis=1 + player)
    paid[..., player] -= loss
    if zero_sum:
        paid[..., 1 - player] += loss
    return (
        np.insert(rewards, [position], paid, axis=1 + player),
        np.insert(moves, [position], moves.take([0], axis=1 + player), axis=1 + player),
    )


KINDS = {
    "one player": ((3,), None, None),
    "zero-sum": ((4, 3), 0, None),
    "constant-sum": ((3, 3), 1, None),
    "cce": ((3, 3), None, "cce"),
    "ce": ((2, 3, 2), None, "ce"),
}


@pytest.mark.parametrize("kind", KINDS)
@given(
    seed=st.integers(0, 999),
    power=st.sampled_from([-3, 0, 3, 6, 8, 10, 12, 15, 40, 250]),
    duration=st.sampled_from([{"horizon": 7}, {"discount": 0.8}]),
    select=st.sampled_from([None, "welfare", "worst"]),
)
@example(seed=418, power=-3, duration={"discount": 0.8}, select="worst")
def test_a_dominated_action_of_any_size_changes_nothing(kind, seed, power, duration, select):
    shape, total, concept = KINDS[kind]
    if concept == "cce" and power < 6:  # The best or worst CCE may use such an action.
        select = None
    rewards, moves = arrays(shape, states=4, seed=seed, total=total)
    wider = with_dominated_action(
        rewards, moves, seed % len(shape), seed % 3, 10.0**power, total is not None
    )
    before = mg.solve(mg.TabularGame(rewards, moves, **duration), concept, select)
    game = mg.TabularGame(*wider, **duration)
    after = mg.solve(game, concept, select)
    report = mg.evaluate(game, after)
    assert after.concept == before.concept
    assert after.values == approx(before.values, abs=2e-8)
    assert report.values == approx(after.values, abs=1e-8)
    assert (report.ce_gap if concept == "ce" else report.gap) <= 1e-8


def exact_report(rewards, moves, policy, horizon, informed):
    """In fractions, from step 0: values, gains and the size of the payoffs played, each (S, m)."""
    rewards, moves = exact(rewards), exact(moves)
    states, players = len(moves), rewards.shape[-1]
    values, best, played = exact(np.zeros((3, states, players)))
    for t in reversed(range(horizon)):
        following = rewards + moves @ values
        deviating = rewards + moves @ best
        sizes = abs(rewards) + moves @ played
        for s in range(states):
            joint = exact(policy.joint(t, s))
            values[s] = np.tensordot(joint, following[s], players)
            played[s] = np.tensordot(joint, sizes[s], players)
            for i, count in enumerate(joint.shape):
                told = np.moveaxis(joint, i, 0).reshape(count, -1)
                worth = told @ np.moveaxis(deviating[s, ..., i], i, 0).reshape(count, -1).T
                best[s, i] = worth.max(axis=1).sum() if informed else worth.sum(axis=0).max()
    return values.astype(float), (best - values).astype(float), played.astype(float)


@pytest.mark.parametrize("penalty", [1e7, 1e15])
@pytest.mark.parametrize(
    ("concept", "select"),
    [("nash", None), ("cce", None), ("cce", "welfare"), ("cce", "worst"), ("ce", "welfare")],
)
def test_penalties_on_joint_actions_are_judged_in_exact_arithmetic(concept, select, penalty):
    for seed in range(4):
        rewards, moves = arrays((4, 3), states=4, seed=seed, total=0 if concept == "nash" else None)
        crashes = np.random.default_rng(seed).random(rewards.shape[:-1]) < 0.2
        rewards[crashes] -= penalty * np.array([1, -1 if concept == "nash" else 1])
        game = mg.TabularGame(rewards, moves, horizon=4)
        solution = mg.solve(game, concept, select)
        values, gains, played = exact_report(rewards, moves, solution.policy, 4, concept == "ce")
        report = mg.evaluate(game, solution)
        assert (gains <= 1e-9 * played).all()
        assert (abs(solution.values.T - values) <= 1e-9 * played).all()
        assert (abs(report.values.T - values) <= 1e-9 * played).all()
        assert (report.gains <= 1e-9 * played.T).all()


@pytest.mark.parametrize("duration", DURATIONS)
@pytest.mark.parametrize("states", [10, 120])
@pytest.mark.parametrize(("shape", "total"), [((3,), None), ((3, 3), 0), ((3, 3), None)])
def test_a_doomed_state_that_play_avoids_changes_nothing(shape, total, states, duration):
    rewards, moves = arrays(shape, states=states, total=total)
    duration = {"discount": 0.9} if "discount" in duration and total != 0 else duration
    plain = mg.TabularGame(rewards, moves, **duration)
    rewards, moves = with_dominated_action(rewards, moves, 0, 0, 0, False)
    # The doomed state comes first, where it would be the first pivot of an elimination.
    rewards = np.concatenate([rewards[:1], rewards])
    rewards[0, ..., 0] -= 1e15
    if total == 0:
        rewards[..., 1] = -rewards[..., 0]
    moves = np.insert(np.concatenate([moves[:1], moves]), 0, 0, axis=-1)
    moves[1:, 0] = np.eye(states + 1)[0]
    game = mg.TabularGame(rewards, moves, **duration)
    for concept in {"nash", game.concept}:
        solution = mg.solve(game, concept)
        report = mg.evaluate(game, solution)
        assert report.values[:, 1:] == approx(solution.values[:, 1:], rel=1e-9)
        assert report.gains[:, 1:].max() <= 1e-9 * abs(solution.values[:, 1:]).max()
    if plain.concept == "nash":
        assert solution.values[:, 1:] == approx(mg.solve(plain).values, rel=2e-9)
    uniform = [np.full((states + 1, n), 1 / n) for n in rewards.shape[1:-1]]
    uniform[0][:] = [0, 1 / 3, 1 / 3, 1 / 3]
    gains = mg.evaluate(game, mg.Policy.from_marginals(uniform)).gains[:, 1:]
    assert gains == approx(mg.evaluate(plain, mg.Policy.uniform(plain)).gains, rel=1e-9)


def savings(utility, penalty):
    wealth, saved = np.indices((16, 6))
    rewards = np.where(saved <= wealth, utility(np.maximum(wealth - saved, 0)), -penalty)
    after = np.arange(16) - saved[..., None]
    return rewards[..., None], ((after >= 0) & (after <= 10)) / 11


@pytest.mark.parametrize("penalty", [1e10, 1e15, 1e280])
def test_savings_with_a_penalty_for_saving_more_than_one_has(penalty):
    game = mg.TabularGame(*savings(np.sqrt, penalty), discount=0.9)
    assert mg.solve(game).values[0, 0] == approx(19.01740222, abs=1e-8)


def test_utility_that_spans_twenty_orders_of_magnitude():
    """Capital never falls unless it is eaten, so rich states do not depend on poor ones."""
    capital, saved = np.indices((80, 80))
    consumed = 0.003 + 0.05 * capital + (capital - saved)
    rewards = np.where(consumed > 0, -(np.abs(consumed) ** -7.0) / 7, -1e40)
    values = np.zeros(80)
    for _ in range(1500):
        values = (rewards + 0.9 * values).max(axis=1)
    game = mg.TabularGame(rewards[..., None], np.eye(80)[saved], discount=0.9)
    solution = mg.solve(game)
    assert values.min() / values.max() > 1e20
    assert solution.values[0] == approx(values, rel=1e-9, abs=0)
    assert mg.evaluate(game, solution).values[0] == approx(values, rel=1e-9, abs=0)


def test_one_player_walks_to_a_prize_however_far_it_is():
    place = np.arange(400)
    successors = np.stack([place, np.minimum(place + 1, 399)], axis=1)[..., None]
    rewards = np.zeros((400, 2, 1))
    rewards[-1] = 1
    game = mg.TabularGame(rewards, (successors, np.ones((400, 2, 1))), discount=0.8)
    solution = mg.solve(game)
    assert all(solution.policy.marginal(0, 0, s)[1] == 1 for s in range(399))
    assert solution.values[0] == approx(5 * 0.8 ** (399 - place), rel=1e-9, abs=0)
    stay = mg.evaluate(game, lambda state: 0)
    assert stay.gains[0, :-1] == approx(solution.values[0, :-1], rel=1e-9, abs=0)


@pytest.mark.parametrize("guessed", [False, True])
@pytest.mark.parametrize("size", [10, 300])
def test_each_chain_value_is_accurate_on_its_own_scale(size, guessed):
    """Four groups of states. Each leads to itself and to the groups that pay less."""
    rng = np.random.default_rng(0)
    group = np.repeat([3, 2, 1, 0], size)
    first = (3 - group[:, None]) * size
    successors = rng.integers(first, 4 * size, (4 * size, 3), dtype=np.int32)
    rewards = np.array([0, 1e-9, 1, 1e15])[group] * rng.uniform(1, 2, 4 * size)
    truth = np.zeros(4 * size)
    for _ in range(800):
        truth = rewards + 0.95 * truth[successors].mean(axis=1)
    rows = np.arange(4 * size + 1) * 3, successors.ravel(), np.full(12 * size, 1 / 3)
    guess = rng.normal(size=4 * size) if guessed else None
    assert chain_values(*rows, rewards, 0.95, guess) == approx(truth, rel=1e-10, abs=0)


def test_a_tolerance_is_met_from_the_start_despite_a_state_where_rounding_forbids_it():
    rewards = np.array([[[1.0], [0.5]], [[-1e15], [-1e15]]])
    game = mg.TabularGame(rewards, np.eye(2)[[[1, 0], [1, 1]]], discount=0.9, start=0)
    assert mg.solve(game, tolerance=1e-6).values[0, 0] == approx(5, abs=1e-6)
    with pytest.raises(mg.GameError, match="cannot be met"):
        mg.solve(game.replace(start=1), tolerance=1e-6)


def test_a_discount_too_close_to_one_is_refused_only_where_rewards_never_stop():
    endless = mg.games.random(5, (2, 2), discount=1 - 1e-12)
    with pytest.raises(mg.GameError, match="too close to 1"):
        mg.solve(endless)
    with pytest.raises(mg.GameError, match="too close to 1"):
        mg.evaluate(endless, mg.Policy.uniform(endless))
    moves = np.array([[[0.5, 0.5], [0, 1]], [[0, 1], [0, 1]]])
    rewards = np.array([[[1.0], [1.5]], [[0], [0]]])
    absorbed = mg.TabularGame(rewards, moves, discount=1 - 1e-12)
    assert mg.solve(absorbed).values[0] == approx([2, 0], abs=1e-9)


def test_an_equilibrium_that_floats_cannot_hold_is_refused():
    """Two rows pin the ratio of two columns within 1e-16, or else one of them wins big."""
    matrix = np.array([[5e-4, 1e-4, 1], [2e-4, 7e-4, 1], [2, -1, -1], [-2, 1, -1]])
    matrix[2:] *= [1e15 * np.pi / 3.1, 1e15, 1e15]
    game = mg.TabularGame(np.stack([matrix, -matrix], -1)[None], np.ones((1, 4, 3, 1)), horizon=1)
    with pytest.raises(mg.GameError, match="Rounding"):
        mg.solve(game)


def investment(**duration):
    """Each firm may pay 1 now to earn 3 at the next step. The state says who has just paid."""

    def outcomes(t, paid, actions):
        return [(1, actions, [3 * before - now for before, now in zip(paid, actions, strict=True)])]

    return mg.TabularGame.from_outcomes(
        outcomes, start=(0, 0), actions=(2, 2), stationary=True, **duration
    )


@pytest.mark.parametrize("select", [None, "welfare", "worst"])
@pytest.mark.parametrize("concept", ["cce", "ce"])
def test_endless_play_is_far_sighted_at_every_step(concept, select):
    solution = mg.solve(investment(discount=0.9), concept, select)
    for t in (0, 110, 250, 10_000):
        assert solution.policy.joint(t, (0, 0))[1, 1] == approx(1)
        assert solution.value(t, (0, 0)) == approx([17, 17], rel=1e-9)


@pytest.mark.parametrize("select", [None, "welfare"])
def test_endless_play_is_an_equilibrium_at_every_step_or_says_that_it_is_not(select):
    approximate = []
    for seed in range(10):
        game = mg.games.random(12, (3, 3), discount=0.9, zero_sum=False, successors=1, seed=seed)
        solution = mg.solve(game, "ce", select)
        report = mg.evaluate(game, solution)
        assert report.ce_gap <= 1e-8
        assert solution.step_values == approx(report.step_values, rel=1e-9)
        approximate.append("approximate" in solution.method)
        assert report.step_gains.max() <= (0.3 if approximate[-1] else 1e-8)
    assert 0 < sum(approximate) <= 3


@pytest.mark.parametrize("concept", ["nash", "cce"])
def test_the_last_of_several_tables_repeats_for_ever(concept):
    varying = mg.TabularGame(*arrays((2, 3), steps=(3,), total=0), discount=0.7)
    request = Request(concept)
    model = replace(varying.as_model(), has_minimax_value=concept == "nash")
    models = [replace(model, duration=model.duration.with_horizon(h)) for h in (None, 100)]
    endless, long = (default_solver(own, request).solve(own, request) for own in models)
    assert endless.values[:3] == approx(long.values[:3], abs=1e-8)


def test_payoffs_that_have_underflowed_do_not_stop_a_solve():
    tiny = 2.54325624488e-312  # A chase's values shrink this far within a few steps.
    payoffs = np.array(
        [
            [tiny, -0.039503684781786674, tiny, 0],
            [-2.2050724705573708, -2.2050724705573708, -2.2050724705573708, tiny],
            [-1.2481642142694875, -2.2603164535819715, -1.106687776400443, -1.0498614380855558],
            [0.003383656417453415, 0.0003395845510015032, 0, 0],
        ]
    )
    game = mg.TabularGame(np.stack([payoffs, -payoffs], -1)[None], np.ones((1, 4, 4, 1)), horizon=1)
    assert mg.evaluate(game, mg.solve(game)).gap < 1e-300
