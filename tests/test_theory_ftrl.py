import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import markovgames as mg
from markovgames.theory import Schedule, WeightedFTRL


def random_schedule(rng, rounds, eta):
    alphas = rng.uniform(0.001, 0.999, rounds) ** rng.choice([1, 3])
    alphas[0] = rng.choice([1, alphas[0]])
    growth = np.minimum(1, rng.uniform(0.6, 2, rounds - 1)) / (1 - alphas[1:])
    return Schedule(alphas, eta * np.cumprod([1, *growth]))


def test_the_regret_and_the_bounds_are_the_formulas():
    rng, n = np.random.default_rng(0), 12
    schedule, losses = random_schedule(rng, n, 0.3), rng.normal(size=(n, 4))
    alphas, etas = schedule.alphas, schedule.etas
    learner, average, policies = WeightedFTRL(4, schedule), 0, [np.full(4, 0.25)]
    for alpha, eta, loss in zip(alphas, etas, losses, strict=True):
        average = (1 - alpha) * average + alpha * loss
        policies.append(softmax(-eta * average))
    played = np.vstack([learner.update(losses[0]), learner.update(losses[1:])])
    assert np.allclose([*played, learner.policy], policies)
    weights = np.array([alphas[k] * np.prod(1 - alphas[k + 1 :]) for k in range(n)])
    steps = alphas * [etas[0], *(etas[k - 1] / (1 - alphas[k]) for k in range(1, n))]
    means, norms = (played * losses).sum(axis=1), np.abs(losses).max(axis=1)
    variances, large = (played * losses**2).sum(axis=1) - means**2, steps * norms > 1 / 3
    assert 0 < large.sum() < n
    entropy = np.log(4) / etas[-1]
    terms = 5 / 3 * weights @ (steps * variances), 3 * weights @ (steps**2 * norms**3 * large)
    assert learner.regret == pytest.approx(weights @ means - (weights @ losses).min())
    assert learner.variance_bound == pytest.approx((terms[0], entropy, terms[1]))
    assert learner.norm_bound == pytest.approx(entropy + weights @ (steps * norms**2) / 2)


@settings(max_examples=300)
@given(
    st.integers(0, 2**32),
    st.integers(1, 30),
    st.integers(1, 8),
    st.floats(-2, 2),
    st.sampled_from([-1, -0.5, 0]),
    st.booleans(),
)
def test_theorem_3_holds_in_every_round(seed, rounds, actions, size, lowest, adversarial):
    rng = np.random.default_rng(seed)
    learner = WeightedFTRL(actions, random_schedule(rng, rounds, 10 ** rng.uniform(-2, 1)))
    for _ in range(rounds):
        hit = learner.policy == learner.policy.max() if adversarial else 0
        loss = 0.9 * hit + 0.1 * rng.random(actions) if adversarial else rng.random(actions)
        learner.update(10**size * (loss + lowest))
        assert learner.regret <= min(learner.variance_bound.total, learner.norm_bound) + 1e-9


def test_theorem_3_is_nearly_tight():
    k = np.arange(1, 3001)
    learner = WeightedFTRL(100, Schedule(1 / k, 40 * k / 3000))
    learner.update(np.tile(0.3 * (np.arange(100) > 0), (3000, 1)))
    assert learner.regret / learner.variance_bound.total == pytest.approx(0.9989, abs=1e-4)


@pytest.mark.parametrize(
    ("alphas", "etas", "message"),
    [
        ([1.5, 0.5], [1, 1], "0 < alpha_1 <= 1"),
        ([1, 0.5, 1], [1, 1, 1], "0 < alpha_k < 1.*k = 3"),
        ([1, np.nan], [1, 1], "0 < alpha_k < 1.*k = 2"),
        ([1, 0.5], [1, 0], "0 < eta"),
        ([1, 0.5, 0.5], [1, 2, 4.01], r"\(1 - alpha_k\) <= eta_k.*k = 3"),
        ([1, 0.5], [1], "one number for each round"),
    ],
)
def test_a_schedule_outside_the_theorem_is_refused(alphas, etas, message):
    with pytest.raises(mg.GameError, match=message):
        Schedule(alphas, etas)


@pytest.mark.parametrize(
    ("losses", "message"),
    [([1, 2, 3], "shape"), ([0, np.nan], "finite"), (np.zeros((4, 2)), "longer schedule")],
)
def test_bad_losses_are_refused_and_change_nothing(losses, message):
    learner = WeightedFTRL(2, Schedule.paper(3, 1))
    with pytest.raises(mg.GameError, match=message):
        learner.update(losses)
    assert (learner.rounds, learner.regret, learner.norm_bound) == (0, 0, 0)


def early_weight(rounds, c_alpha):
    """The left side of (39b), at its worst over the k that it covers."""
    schedule, first = Schedule.paper(rounds, 5, c_alpha), int(c_alpha * np.log(rounds)) + 2
    return max(schedule.weights(k)[: k // 2].max() for k in range(first, rounds + 1))


@pytest.mark.parametrize("rounds", [150, 1000])
def test_lemma_1(rounds):
    schedule = Schedule.paper(rounds, 5)
    assert schedule.alphas[0] == 1
    for k in range(1, rounds + 1):
        weights = schedule.weights(k)
        assert weights.sum() == pytest.approx(1)
        assert weights.max() <= 2 * 24 * np.log(rounds) / k
    assert early_weight(rounds, 24) <= rounds**-6.0 < early_weight(rounds, 2)
