"""Games with more states than the budget can learn."""

import numpy as np
import pytest

import markovgames as mg
from markovgames.model import limits

METHODS = pytest.mark.parametrize(
    "method",
    [None, mg.PlugIn(), mg.QFTRL(), mg.QFTRL(coupled=True)],
    ids=lambda method: getattr(method, "name", "default"),
)
HOME = -1
CALLS = 8000


def stay_or_leave(stay, away, *, roams=False, **options):
    """Leaving leads to one of 100,000 states, in which each action pays its entry of `away`."""

    def step(t, state, actions, rng):
        elsewhere = int(rng.integers(100_000))
        if state == HOME:
            return (elsewhere, np.mean(away)) if actions[0] else (HOME, stay)
        return elsewhere if roams else state, away[actions[0]]

    rewards = stay, *away
    settings = {"horizon": 8, "reward_range": (min(rewards), max(rewards))} | options
    return mg.Simulator(step, start=HOME, actions=[2], **settings)


def earnings(game, policy, episodes=300):
    """The mean return of one player, who plays uniformly wherever the policy knows nothing."""
    rng, total = np.random.default_rng(0), 0.0
    for _ in range(episodes):
        state = game.states[0]
        for t in range(game.horizon):
            actions = rng.integers(game.space.shape)
            if policy is not None and policy.knows(t, state):
                actions = policy.sample(t, state, rng)
            state, reward = game.step(t, state, actions, rng)
            total += reward
    return total / episodes


@METHODS
@pytest.mark.parametrize(
    ("stay", "away", "options", "value"),
    [
        (-1, (-2, -2), {"stationary": True}, -8),
        (-1, (-2, -2), {"reward_range": (-100, 100), "roams": True}, -8),
        (-1, (-2, -2), {"reward_range": (-2, 0), "horizon": None, "discount": 0.6}, -2.5),
        (-1, (-0.5, -3.5), {"stationary": True}, -8),  # Leaving pays only if one knows what to do.
        (-2, (-1, -1), {"stationary": True}, -8),
        (1, (2, 2), {"stationary": True, "roams": True}, 16),
    ],
)
def test_unlearnt_states_count_at_what_they_earn(method, stay, away, options, value):
    game = stay_or_leave(stay, away, **options)
    solution = mg.learn(game, CALLS, method=method, seed=0, workers=1)
    assert solution.samples <= CALLS
    assert solution.values[0, 0] == pytest.approx(value, abs=0.02)
    leaves = solution.policy.marginal(0, 0, HOME)[1]
    assert leaves == pytest.approx(float(np.mean(away) > stay), abs=0.01)


@METHODS
@pytest.mark.parametrize("zero_sum", [True, False])
def test_no_player_profits_from_what_was_not_learnt(method, zero_sum):
    """Each player has a door, behind which it loses 1 a step. If both leave, nobody moves."""

    def step(t, state, actions, rng):
        if state != HOME:
            paid = -1.0 if state % 2 == 0 else 1.0
            return state, (paid, -paid) if zero_sum else (min(paid, 0), min(-paid, 0))
        moves = actions[0] != actions[1]
        cost = 0.1 * np.array(actions)
        rewards = cost[::-1] * zero_sum - cost
        return 2 * int(rng.integers(50_000)) + actions[1] if moves else HOME, rewards

    game = mg.Simulator(
        step, start=HOME, actions=[2, 2], horizon=5, reward_range=(-1, 1), zero_sum=zero_sum
    )
    solution = mg.learn(game, 15_000, method=method, seed=0, workers=1)
    assert solution.policy.joint(0, HOME)[0, 0] > 0.98
    assert solution.values[:, 0] == pytest.approx([0, 0], abs=0.1)


@METHODS
def test_a_cost_that_is_paid_once_counts_in_full_at_a_late_step(method):
    def step(t, state, actions, rng):
        if state != HOME:
            return None, -10
        return int(rng.integers(100_000)) if actions[0] else HOME, -1

    game = mg.Simulator(
        step, start=HOME, actions=[2], horizon=8, reward_range=(-10, -1), stationary=True
    )
    solution = mg.learn(game, CALLS, method=method, seed=0, workers=1)
    assert [solution.value(t, HOME)[0] for t in range(8)] == pytest.approx(range(-8, 0), abs=0.02)


def queues(**options):
    def step(t, lengths, actions, rng):
        later = np.array(lengths) + rng.poisson(0.6, 4)
        later[actions[0]] = max(later[actions[0]] - 3, 0)
        return tuple(later.tolist()), -10 - min(sum(lengths), 50)

    settings = {"horizon": 15, "reward_range": (-60, -10), "stationary": True} | options
    return mg.Simulator(step, start=(0,) * 4, actions=[4], **settings)


@METHODS
def test_the_value_is_what_the_returned_policy_earns(method):
    game = queues()
    solution = mg.learn(game, 15_000, method=method, seed=0, workers=1)
    earned = earnings(game, solution.policy)
    assert solution.unlearnt > 0
    assert solution.values[0, 0] == pytest.approx(earned, rel=0.08)
    assert earned > earnings(game, None) - 8


@pytest.mark.parametrize("method", [None, mg.QFTRL(), mg.QFTRL.paper()])
def test_every_value_lies_within_what_the_rewards_allow(method):
    solution = mg.learn(queues(), 5000, method=method, seed=0, workers=1)
    for t, known in enumerate(solution.policy.known):
        rates = solution.step_values[t, known] / (15 - t)
        assert ((rates >= -60 - 1e-9) & (rates <= -10 + 1e-9)).all()


@METHODS
@pytest.mark.parametrize("length", [{}, {"horizon": None, "discount": 0.6, "stationary": False}])
def test_a_budget_is_refused_before_any_call_or_gives_a_result(method, length):
    game, calls = queues(**length), []
    step = game.function
    game.function = lambda *move: calls.append(1) or step(*move)
    with pytest.raises(mg.BudgetError) as refusal:
        mg.learn(game, 3, method=method)
    assert not calls
    least = refusal.value.least
    for budget in (least, least + 1, 2 * least, 50, 300):
        calls.clear()
        solution = mg.learn(game, budget, method=method, seed=0, workers=1)
        assert solution.samples == len(calls) <= budget
        assert solution.values[0, 0] <= -10 * game.duration.length_left()[0] + 1e-9


@METHODS
def test_a_cap_on_a_proof_is_refused_before_any_call_or_gives_a_result(method):
    game = queues(horizon=4)
    with pytest.raises(mg.BudgetError) as refusal:
        mg.learn(game, 3, epsilon=0.1, method=method, progress=False)
    for cap in (refusal.value.least, 30, 300, 5000):
        solution = mg.learn(game, cap, epsilon=0.1, method=method, seed=0, progress=False)
        assert solution.samples <= cap
        assert not solution.proved


@pytest.mark.parametrize("method", [None, mg.PlugIn(), mg.QFTRL(memory=2e4)])
def test_states_past_the_memory_are_left_unlearnt(method, monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 5e5)
    solution = mg.learn(stay_or_leave(-1, (-2, -2)), CALLS, method=method, seed=0, workers=1)
    assert len(solution.policy.space.states) < 200
    assert solution.unlearnt > 0
    assert solution.values[0, 0] == pytest.approx(-8, abs=0.02)


def test_a_move_with_a_few_successors_keeps_their_learnt_values():
    """Each bid in Goofspiel leads to at most three states, often found by one call each."""
    pytest.importorskip("pyspiel")
    game = mg.from_openspiel("goofspiel(num_cards=4)")
    solutions = [mg.learn(game, 16_000, seed=seed) for seed in range(4)]
    assert max(mg.evaluate(game, solution).gap for solution in solutions) < 0.02


def test_states_that_are_found_late_are_still_covered():
    """11,500 calls just cover Goofspiel, if sampling leaves enough for the states that it finds."""
    pytest.importorskip("pyspiel")
    game = mg.from_openspiel("goofspiel(num_cards=4)")
    solutions = [mg.learn(game, 11_500, seed=seed) for seed in range(4)]
    assert max(mg.evaluate(game, solution).gap for solution in solutions) < 0.04
