import numpy as np
import pytest
from scipy import stats
from truth import as_simulator, dense_game, random_joint, random_marginals

import markovgames as mg
from markovgames.certificates import gap as certificates
from markovgames.certificates import rollouts
from markovgames.certificates.bounds import add_compensated, thetas, upper_bound


@pytest.mark.parametrize("draws", [1, 5, 40, 1000])
@pytest.mark.parametrize("delta", [0.3, 0.01])
def test_the_bound_fails_less_often_than_delta_for_every_coin(draws, delta):
    theta, heads = thetas(draws, delta), np.arange(draws + 1)
    bounds = upper_bound(np.expm1(theta) * heads[:, None] / draws, theta, draws, delta)
    coins = np.concatenate([np.geomspace(1e-5, 0.5, 200), np.linspace(0.5, 1, 100)])
    failures = [stats.binom.pmf(heads[bounds < p], draws, p).sum() for p in coins]
    assert max(failures) <= delta
    assert draws < 1000 or max(failures) > delta / 30


def rare_jackpot():
    """The policy shuns an action that leads, one time in 300, to a state that pays well."""
    rewards, transitions = np.zeros((2, 2, 1)), np.zeros((2, 2, 2))
    rewards[1], transitions[1, :, 1], transitions[0] = 1, 1, [[1, 0], [1 - 1 / 300, 1 / 300]]
    game = mg.TabularGame(rewards, transitions, horizon=4, start=0)
    return game, mg.Policy.from_marginals([np.tile([1.0, 0], (2, 1))])


def correlated():
    dense = dense_game(0, 2, (2, 2, 2), 2)
    return dense.game(discount=[1, 0.8, 0.5]), mg.Policy.from_joint(random_joint(0, dense))


def endless():
    dense = dense_game(1, 3, (2, 3), 1, zero_sum=True)
    return dense.game(discount=0.5, start=1), mg.Policy.from_marginals(random_marginals(1, dense))


@pytest.mark.parametrize("case", [rare_jackpot, correlated, endless])
@pytest.mark.parametrize("samples", [1500, 40_000])
def test_coverage(case, samples):
    game, policy = case()
    gap = mg.evaluate(game, policy).gap
    proofs = [
        mg.certify(game, policy, samples, confidence=0.7, seed=seed, workers=1)
        for seed in range(100)
    ]
    assert sum(not proof.lower <= gap <= proof.upper for proof in proofs) <= 30
    assert all(
        proof.samples <= samples and proof.lower <= proof.estimate <= proof.upper
        for proof in proofs
    )
    if samples > 1500:
        assert np.mean([proof.estimate for proof in proofs]) == pytest.approx(gap, abs=0.01)


@pytest.mark.parametrize("confidence", [0.99, 1 - 1e-6, 1 - 1e-12])
@pytest.mark.parametrize("paid", [0.0, 1.0])
def test_no_certificate_rules_out_an_outcome_that_its_calls_could_have_missed(confidence, paid):
    """Had the other action paid `1 - paid` this often, all its calls could still look the same."""
    played = []

    def step(t, state, actions, rng):
        played.append(actions[0])
        return 0, paid * actions[0]

    game = mg.Simulator(step, states=1, actions=[2], horizon=1, reward_range=(0, 1))
    proof = mg.certify(game, lambda state: 0, 4000, confidence=confidence, seed=0, workers=1)
    unseen = 1 - (1 - confidence) ** (1 / sum(played))
    assert proof.lower <= abs(paid - unseen) <= proof.upper
    assert proof.upper - proof.lower < 150 * unseen


@pytest.mark.parametrize("samples", [2e9, 1e11, 1e13, 1e15])
@pytest.mark.parametrize("horizon", [1, 7])
def test_the_arithmetic_holds_at_any_budget(monkeypatch, samples, horizon):
    """All calls of a sure game are alike, so the means of a few stand in for the means of all."""
    sweep, mean_over = certificates.sweep, rollouts.mean_over
    monkeypatch.setattr(certificates, "sweep", lambda *a: sweep(*a[:3], 1 << 16, *a[4:]))
    monkeypatch.setattr(rollouts, "mean_over", lambda episodes, *a: mean_over(20_000, *a))
    game = mg.TabularGame([[[0.75], [1.0]]], np.ones((1, 2, 1)), horizon=horizon)
    proof = mg.certify(game, lambda state: 0, samples, seed=0)
    assert proof.lower < 0.25 * horizon < proof.upper
    assert proof.upper - proof.lower < horizon**2 * (1e-8 + 1000 / samples)


def test_a_long_sum_keeps_its_digits():
    total, lost = np.array([[2.0**53], [0.0]])
    for _ in range(1000):
        add_compensated(total, lost, np.array([0.75]))
    assert total[0] - 2.0**53 + lost[0] == 750


def test_a_real_run_of_many_calls_holds_a_sure_gap():
    game = mg.TabularGame([[[0.75], [1.0]]], np.ones((1, 2, 1)), horizon=1)
    proof = mg.certify(game, lambda state: 0, 3e7, seed=0)
    assert 0.25 - 1e-4 < proof.lower < 0.25 < proof.upper < 0.25 + 1e-4


def test_a_transition_too_rare_for_a_table_to_draw_is_allowed_for(monkeypatch):
    sweep, mean_over = certificates.sweep, rollouts.mean_over
    monkeypatch.setattr(certificates, "sweep", lambda *a: sweep(*a[:3], 1 << 10, *a[4:]))
    monkeypatch.setattr(rollouts, "mean_over", lambda episodes, *a: mean_over(1000, *a))
    transitions = [[[1, 0], [1 - 5e-11, 5e-11]], [[0, 1], [0, 1]]]
    game = mg.TabularGame([[[0], [0]], [[1], [1]]], transitions, horizon=2, start=0)
    assert mg.certify(game, lambda state: 0, 1e15, seed=0).upper >= 2.0**-31


def test_more_states_than_the_budget_covers_give_wide_bounds_and_no_error():
    calls = []

    def step(t, state, actions, rng):
        calls.append(1)
        return int(rng.integers(10**6)), float(actions[0] == 0)

    game = mg.Simulator(step, start=0, actions=[9], horizon=4, reward_range=(0, 1))
    with pytest.raises(mg.BudgetError) as refusal:
        mg.certify(game, lambda state: 0, 10)
    assert not calls
    for samples in (refusal.value.least, 100, 5000):
        calls.clear()
        proof = mg.certify(game, lambda state: 1, samples, seed=0, workers=1)
        assert proof.lower <= 4 <= proof.upper
        assert proof.samples == len(calls) <= samples


def test_ten_thousand_calls_a_slot_come_within_a_hundredth_of_the_range():
    game = mg.games.random(8, (4, 4), horizon=10, seed=5)
    policy = mg.learn(game, 2000, seed=0).policy
    proof = mg.certify(game, policy, 10_000 * 10 * 8 * 8, seed=0)
    assert 0 <= proof.upper - mg.evaluate(game, policy).gap < 0.1


@pytest.mark.parametrize("kind", ["plain", "vectorized", "compiled"])
def test_the_attack_is_a_policy_that_gains_what_was_claimed(kind):
    table, calls = mg.games.random(3, (3, 2), horizon=3, seed=2), []
    game = as_simulator(table, kind, calls)
    proof = mg.certify(game, mg.Policy.uniform(game), 200_000, seed=0, workers=1)
    before = mg.evaluate(table, mg.Policy.uniform(table))
    gain = (mg.evaluate(table, proof.attack).values - before.values)[proof.attacker, proof.state]
    assert 0 < proof.lower <= gain <= before.gap + 1e-12 <= proof.upper < before.gap + 0.1
    assert kind == "compiled" or sum(calls) == proof.samples


def test_epsilon_learns_until_it_is_proved():
    game, notes = mg.games.intrusion(4), []
    solution = mg.learn(game, epsilon=0.05, seed=0, progress=notes.append)
    assert solution.proved
    assert mg.evaluate(game, solution).gap <= solution.certificate.upper <= 0.05
    assert solution.certificate.confidence == pytest.approx(0.95)
    assert solution.samples > solution.certificate.samples
    assert notes[0].calls == 0
    assert 1 / 30 < notes[0].expected / solution.samples < 30


def test_epsilon_with_a_cap_says_what_it_did_prove(capsys):
    solution = mg.learn(mg.games.intrusion(4), 50_000, epsilon=0.001, seed=0)
    assert solution.samples <= 50_000
    assert not solution.proved
    assert "NOT proved" in repr(solution)
    assert "likely" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give `samples`"),
        ({"epsilon": 0}, "positive"),
        ({"epsilon": 1e-12}, "would take"),
        ({"samples": 1.5}, "whole number"),
        ({"samples": 9, "epsilon": 1}, "too few"),
        ({"samples": 99, "confidence": 95}, "between 0 and 1"),
        ({"samples": 99, "method": "best"}, "qftrl"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mg.GameError, match=message):
        mg.learn(mg.games.intrusion(), **options)
