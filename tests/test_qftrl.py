from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from truth import as_simulator, dense_game, joint_of

import markovgames as mg
from markovgames.learners.qftrl.update import exp_of_negative


def transcription(log, shape, states, steps, rounds, c_alpha, c_b, delta=0.05):
    """The paper's algorithm in NumPy, fed the logged calls. Also scores the others' actions."""
    players, calls = len(shape), {}
    for t, state, *rest in log:
        calls.setdefault((t, state), []).append(rest)
    memory, big_log = c_alpha * np.log(rounds), np.log(rounds * states * sum(shape) / delta)
    alphas = memory / (np.arange(rounds) + memory)
    weights = np.array([a * np.prod(1 - alphas[k + 1 :]) for k, a in enumerate(alphas)])
    values, joint, clipped = (
        np.zeros((steps + 1, states, players)),
        np.zeros((steps, states, *shape)),
        0,
    )
    surprise = variance = 0.0
    for t, s in [(t, s) for t in reversed(range(steps)) for s in range(states)]:
        answers = iter(calls[t, s])
        averages, policies = [np.zeros(n) for n in shape], [np.full(n, 1 / n) for n in shape]
        mean, spread = np.zeros(players), np.zeros(players)
        for alpha, weight in zip(alphas, weights, strict=True):
            gains = [np.zeros(n) for n in shape]
            for i, a in [(j, b) for j, n in enumerate(shape) for b in range(n)]:
                actions, successor, rewards = next(answers)
                assert actions[i] == a
                gains[i][a] = rewards[i] + values[t + 1, successor, i]
                for j in set(range(players)) - {i}:
                    own = policies[j]
                    surprise += own[actions[j]] - own @ own
                    variance += own @ own**2 - (own @ own) ** 2
            product = np.ones(())
            for i, (policy, q) in enumerate(zip(list(policies), gains, strict=True)):
                product = np.multiply.outer(product, policy)
                mean[i] += weight * policy @ q
                spread[i] += weight * policy @ (q - policy @ q) ** 2
                averages[i] = (1 - alpha) * averages[i] + alpha * q
                scores = np.exp(np.sqrt(np.log(rounds) / (alpha * steps)) * averages[i])
                policies[i] = scores / scores.sum()
            joint[t, s] += weight * product
        optimistic = mean + c_b * np.sqrt(big_log**3 / (rounds * steps)) * (spread + steps)
        values[t, s] = np.minimum(optimistic, steps - t)
        clipped += (optimistic >= steps - t).sum()
        assert next(answers, None) is None
    return values[:-1], joint, clipped, surprise / np.sqrt(variance)


@pytest.mark.parametrize(
    ("shape", "c_alpha", "c_b"), [((2, 3), 24, 1), ((2, 3), 1, 0.03), ((3, 2, 5), 0.5, 0)]
)
def test_paper_is_the_papers_algorithm(shape, c_alpha, c_b):
    dense, log = dense_game(0, 3, shape, 3, ends=False, masks=False), []

    def step(t, s, a, rng):
        answer = rng.choice(3, p=dense.transitions[t, s][a]), (dense.rewards[t, s][a] + 1) / 2
        log.append((t, s, a, *answer))
        return answer

    game = mg.Simulator(step, states=3, actions=shape, horizon=3, reward_range=(0, 1))
    per_round = 3 * 3 * sum(shape)
    solution = mg.learn(
        game, 100 * per_round + 7, method=mg.QFTRL.paper(c_alpha, c_b), seed=1, workers=1
    )
    values, joint, clipped, z_score = transcription(log, shape, 3, 3, 100, c_alpha, c_b)
    assert solution.samples == len(log) == 100 * per_round
    assert solution.step_values == pytest.approx(values, abs=1e-9)
    assert joint_of(solution.policy, 3) == pytest.approx(joint, abs=1e-9)
    assert solution.clipped == clipped
    assert abs(z_score) < 4


@given(st.floats(-690, 30))
def test_the_polynomial_exponential(x):
    assert exp_of_negative(x) == pytest.approx(np.exp(x), rel=1e-11, abs=0)


@pytest.mark.parametrize("kind", ["table", "plain", "vectorized", "compiled"])
def test_jamming_comes_out_near_its_published_value(kind):
    table = mg.games.jamming()
    game = table if kind == "table" else as_simulator(table, kind)
    solution = mg.learn(game, 300_000, method=mg.QFTRL(), seed=0, workers=1)
    report = mg.evaluate(table, replace(solution.policy, space=table.space))  # With its labels.
    assert solution.concept == "nash"
    assert not solution.policy.correlated
    assert report.gap < 0.03
    assert report.values[0, 0] == pytest.approx(2.726039886476, abs=0.02)
    assert solution.values[0, 0] == pytest.approx(2.726039886476, abs=0.06)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 3)])
def test_learns_with_legal_actions_and_early_ends(shape, coupled):
    game = dense_game(5, 9, shape, 3).game()
    solution = mg.learn(game, 2e6, method=mg.QFTRL(coupled=coupled), seed=0)
    assert 1.9e6 < solution.samples <= 2e6
    assert solution.policy.correlated == (len(shape) > 1)
    assert (
        mg.evaluate(game, solution).gap < 0.02 < mg.evaluate(game, mg.Policy.uniform(game)).gap / 20
    )


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6), (1e200, -1e200)])
@pytest.mark.parametrize("method", [mg.QFTRL(), mg.QFTRL.paper(1, 0, 10), None])
def test_the_reward_scale_does_not_matter(method, scale, shift):
    dense = dense_game(2, 4, (3, 3), 3, zero_sum=True, ends=False)
    scaled = dense._replace(rewards=dense.rewards * scale + [shift, -shift]).game()
    gap = mg.evaluate(dense.game(), mg.learn(scaled, 4e5, method=method, seed=0).policy).gap
    assert gap < (0.08 if method and method.c_alpha else 0.04)


def test_workers_change_nothing():
    game = mg.games.random(40, (3, 3, 2), horizon=2)
    one, two = (mg.learn(game, 2e7, method=mg.QFTRL(), seed=3, workers=n) for n in (1, 2))
    assert np.array_equal(joint_of(one.policy, 2), joint_of(two.policy, 2))
    assert np.array_equal(one.step_values, two.step_values)
    other = mg.learn(game, 2e7, method=mg.QFTRL(), seed=4)
    assert not np.array_equal(one.step_values, other.step_values)


def test_the_policy_stays_under_its_memory_bound():
    game = mg.games.congestion(8, 4, 3, horizon=2)
    gaps = []
    for memory in (1e5, 1e8):
        policy = mg.learn(game, 1e6, method=mg.QFTRL(memory=memory), seed=0).policy
        assert policy.nbytes <= memory
        gaps.append(mg.evaluate(game, policy).gap)
    assert gaps[0] < gaps[1] + 0.02
    with pytest.raises(mg.TooLargeError, match="memory="):
        mg.learn(game, 1e6, method=mg.QFTRL(memory=100))


def test_a_discounted_game_is_learnt_over_a_horizon_that_grows_with_the_budget():
    game = mg.games.big_match(discount=0.7)
    short, long = (mg.learn(game, n, method=mg.QFTRL(), seed=0).policy for n in (1e4, 1e7))
    assert len(short.rules) < len(long.rules)
    assert np.array_equal(long.joint(len(long.rules) - 1, "live"), long.joint(10**6, "live"))
    report = mg.evaluate(game, long)
    assert report.gap < 0.02
    assert report.values[0, 0] == pytest.approx(1 / (2 * 0.3), abs=0.02)


@pytest.mark.parametrize("length", [{"horizon": 4}, {"discount": 0.8}])
@pytest.mark.parametrize("method", [mg.QFTRL(), mg.QFTRL.paper(), mg.PlugIn(), None])
def test_too_small_a_budget_names_the_least_that_works(method, length):
    game = mg.games.random(3, (4, 3), **length)
    with pytest.raises(mg.BudgetError, match="least that works") as caught:
        mg.learn(game, 5, method=method)
    least = caught.value.least
    assert mg.learn(game, least, method=method).samples == least
    with pytest.raises(mg.BudgetError):
        mg.learn(game, least - 1, method=method)
