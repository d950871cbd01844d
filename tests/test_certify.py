import numpy as np
import pytest
from scipy import stats
from truth import as_simulator, dense_game, random_joint, random_marginals

import markovgames as mg
from markovgames.certificates.bounds import thetas, upper_bound


@pytest.mark.parametrize("draws", [1, 5, 40, 1000])
@pytest.mark.parametrize("delta", [0.3, 0.01])
def test_the_bound_fails_less_often_than_delta_for_every_coin(draws, delta):
    theta, heads = thetas(draws, delta), np.arange(draws + 1)
    bounds = upper_bound(1 + np.expm1(theta) * heads[:, None] / draws, theta, draws, delta)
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
