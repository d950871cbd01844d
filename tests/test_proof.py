"""Each part of docs/proof.md, at risks so high that a missing term shows."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import markovgames as mg
from markovgames.certificates.proof import bounds as risks
from markovgames.certificates.proof import ceilings, spending
from markovgames.certificates.proof.bets import Mean, Spread, best_centre, cautious_mean
from markovgames.certificates.proof.bounds import Bounds
from markovgames.certificates.proof.episodes import Episodes
from markovgames.certificates.proof.graph import graph_of
from markovgames.certificates.proof.outcomes import by_arm, entries_of, pooled
from markovgames.certificates.proof.plans import Planner
from markovgames.certificates.proof.subject import Subject
from markovgames.certificates.proof.survey import Survey
from markovgames.certificates.proof.sweep import Sweep
from markovgames.execution.run import Run


def spread_of(samples):
    mean = samples.mean()
    return Spread(float(len(samples)), mean, samples.var(), samples.max() - mean + 1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_moments_give_the_largest_cautious_mean(seed):
    rng = np.random.default_rng(seed)
    rate = rng.uniform(0.05, 0.9)
    centre = rng.random()

    def transcribed(samples):
        return centre - np.log(1 - rate * (samples - centre)).mean() / rate

    any_samples = rng.beta(*rng.uniform(0.1, 3, 2), 50)
    assert cautious_mean(spread_of(any_samples), centre, rate) >= transcribed(any_samples) - 1e-12
    two_values = rng.choice(rng.random(2), 50)
    spread = spread_of(two_values)
    assert cautious_mean(spread, centre, rate) == pytest.approx(transcribed(two_values))
    best = optimize.minimize_scalar(lambda c: cautious_mean(spread, c, rate), bounds=(0, 1))
    assert best_centre(spread, rate) == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("calls", [1, 2, 10, 1000])
def test_the_regret_covers_the_best_portfolio(calls):
    """Wealth is a polynomial in the stake, so it is enough to compare each of its terms."""
    k = np.arange(calls + 1)
    mixed = special.betaln(k + 0.5, calls - k + 0.5) - math.log(math.pi)
    best = special.xlogy(k, k / calls) + special.xlogy(calls - k, 1 - k / calls)
    needed = math.log(2) + (best - mixed).max()
    assert needed <= ceilings.free_regret(calls) < needed + 0.4


def coins_bound(heads, tosses, weights, delta):
    """The survey's bound on a weighted sum of coins."""
    means = heads / tosses
    rises = np.where(heads > 0, 1 - means, 0) + 1e-12
    regrets = [ceilings.free_regret(float(n)) for n in tosses]
    links = np.column_stack([tosses, means, means * (1 - means), rises, regrets])
    return ceilings._choice_bound(-math.log(delta), links, weights, 1.0, 1.0, 0 * weights)[0]


@pytest.mark.parametrize("tosses", [1, 5, 40, 1000])
@pytest.mark.parametrize("delta", [0.3, 0.01])
def test_a_ceiling_fails_less_often_than_delta_for_every_coin(tosses, delta):
    heads = np.arange(tosses + 1)
    bounds = np.array([coins_bound(h[None], np.array([tosses]), np.ones(1), delta) for h in heads])
    coins = np.concatenate([np.geomspace(1e-5, 0.5, 200), np.linspace(0.5, 1, 100)])
    failures = [stats.binom.pmf(heads[bounds < p], tosses, p).sum() for p in coins]
    assert max(failures) <= delta
    assert tosses < 40 or max(failures) > delta / 5


def test_an_arm_with_no_call_counts_as_the_most_that_it_could_pay():
    links = np.array([[1e6, 0, 0, 1e-12, ceilings.free_regret(1e6)], [0, 0, 0, 1, 0]])
    bound, _ = ceilings._choice_bound(3.0, links, np.array([0.7, 0.3]), 1.0, 1.0, np.zeros(2))
    assert 0.3 < bound < 0.3001


def test_an_episode_that_is_cut_short_counts_as_its_worst():
    game = mg.Simulator(
        lambda t, *_: (0, float(t >= 2)), states=1, actions=[1], discount=0.5, reward_range=(0, 1)
    )
    with Run(game, seed=0, workers=1) as run:
        episodes = Episodes(Subject(run, mg.Policy.uniform(game), 0.1))
        episodes.steps = 2
        values = Mean(np.array([0.0, -2.1]), np.array([2.1, 0.1]), 0.5)
        episodes.add_values(values, 2000)
    assert 0.5 < values.upper()[0] < 0.52


def test_a_ceiling_holds_when_each_arm_is_stopped_at_its_unluckiest():
    rng = np.random.default_rng(0)
    arms = 8
    tosses = np.arange(1, 4001)
    misses = 0
    for _ in range(100):
        heads = (rng.random((arms, len(tosses))) < 0.5).cumsum(axis=1)
        scores = (heads - tosses / 2) / np.sqrt(tosses)
        stops = 30 + scores[:, 30:].argmin(axis=1)
        weights = np.sqrt(tosses[stops]) / np.sqrt(tosses[stops]).sum()
        misses += coins_bound(heads[range(arms), stops], tosses[stops], weights, 0.2) < 0.5
    assert misses <= 20


@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_episodes_bound_holds_after_every_batch(chance):
    """Each column is a run of its own."""
    rng = np.random.default_rng(0)
    mean = Mean(np.zeros(2000), np.ones(2000), 0.2)
    has_missed = np.zeros(2000, bool)
    for _ in range(100):
        mean.add((rng.random((10, 2000)) < chance).astype(float), 100)
        has_missed |= mean.upper() < chance
    assert 0.05 < has_missed.mean() <= 0.2


def test_pooled_moments_are_those_of_all_the_calls():
    rng = np.random.default_rng(0)
    arms, successors = rng.integers(3, size=900), rng.integers(-1, 2, size=900)
    rewards = 1e6 + rng.random((2, 900))
    parts = [
        entries_of(arms[own], successors[own], rewards[:, own].copy(), np.array([1.0, 2.0]))
        for own in np.array_split(np.arange(900), 7)
    ]
    entries, _ = by_arm(pooled(parts), 3)
    assert len(entries.codes) == 9
    for arm, successor, count, moments in zip(
        entries.arms, entries.successors, *entries[1:], strict=True
    ):
        own = rewards[1, (arms == arm) & (successors == successor)] / 2
        assert count == len(own)
        assert moments[1] == pytest.approx([own.mean(), count * own.var(), own.min(), own.max()])


def lotteries(states, chance, horizon=1, actions=1):
    """Each of many starts pays 1 with a small probability, and nothing else pays."""

    def step(t, at, played, rng):
        return at, (rng.random(len(at)) < chance)[:, None].astype(float)

    return mg.Simulator.vectorized(
        step, states=states, actions=[actions], horizon=horizon, reward_range=(0, 1)
    )


def test_all_ceilings_hold_at_once():
    game = lotteries(400, 0.07)
    misses = 0
    for seed in range(20):
        with Run(game, seed=seed, workers=1) as run:
            survey = Survey(Subject(run, mg.Policy.uniform(game), 0.1), 0.3)
            has_missed = False
            while survey.calls < 30_000:
                survey.sample(4000, 30_000, np.full((2, 400), 1 / 400))
                has_missed |= survey.ceilings[0].min() < 0.07
        assert np.median(survey.ceilings[0]) < 0.35
        misses += has_missed
    assert misses <= 6


@pytest.mark.parametrize(("chance", "calls"), [(0.5, 100_000), (0.004, 20_000)])
def test_a_sweep_of_several_rounds_holds_from_each_start(chance, calls):
    """The starts never meet, so each is a run of its own."""
    game = lotteries(200, chance, horizon=3)
    with Run(game, seed=0, workers=1) as run:
        bounds = Bounds(Subject(run, mg.Policy.uniform(game), 0.1), 0.9)
        spending._survey_up_to(bounds, 6000, calls)
        plan = Planner(bounds).for_calls(calls)
        sweep = Sweep(bounds.survey, plan._replace(stops=0 * plan.stops > 0))
        has_missed = np.zeros(200, bool)
        for _ in range(3):
            sweep.sample(calls // 2)
            has_missed |= sweep.upper(-math.log(0.2))[0] < 3 * chance
    assert has_missed.mean() <= 0.2
    assert np.median(sweep.upper(-math.log(0.2))[0]) < 3 * chance + 0.15


def test_a_sweep_stops_at_ceilings_and_picks_one_action_for_all_rounds():
    game = mg.games.random(4, (3, 3), horizon=4, stationary=False, seed=1)
    policy = mg.solve(game).policy
    truth = mg.evaluate(game, policy).step_best_values[0].T
    with Run(game, seed=0, workers=1) as run:
        bounds = Bounds(Subject(run, policy, 0.1), 0.05)
        spending._survey_up_to(bounds, 50_000, 50_000)
        units = bounds.subject.promises.units[:, None]
        plan = Planner(bounds).for_calls(500_000)
        stopped = Sweep(bounds.survey, plan._replace(stops=plan.stops | True))
        before = bounds.survey.ceilings
        stopped.sample(1000)
        assert stopped.upper(0) == pytest.approx(before)
        excess = []
        for rounds in 1, 25:
            sweep = Sweep(bounds.survey, plan)
            for _ in range(rounds):
                sweep.sample(500_000 // rounds)
            excess.append(sweep.upper(bounds.odds)[:2] * units - truth)
    assert np.min(excess) > 0
    assert excess[1].mean() < 1.3 * excess[0].mean()


def test_no_two_arms_have_the_same_random_numbers():
    """A lone player's arms are drawn at step 0, where it plays 70 actions, and listed at step 1."""
    game = mg.TabularGame(np.zeros((1, 70, 1)), np.ones((1, 70, 1)), horizon=2)
    mixes = np.array([[np.full(70, 1 / 70)], [np.eye(70)[0]]])
    policy = mg.Policy.from_marginals([mixes], game)
    _, arms = graph_of(policy, np.arange(2), np.zeros(2, np.int64), shared=True)
    assert len(np.unique(np.column_stack(arms), axis=0)) == len(arms.steps) == 141


def test_the_risks_add_up_to_one():
    shares = risks.SURVEY_RISK, 2 * risks.VALUE_RISK, risks.ATTACK_RISK, 4 * risks.DETAIL_RISK
    assert sum(shares) == pytest.approx(1)


def test_the_nodes_risks_add_up_to_at_most_the_surveys():
    game = mg.games.soccer(horizon=4)
    with Run(game, seed=0, workers=1) as run:
        bounds = Bounds(Subject(run, mg.Policy.uniform(game), 0.1), 0.1)
        spending._survey_up_to(bounds, 1_000_000, 1_000_000)
    total = 4 * np.exp(-bounds.survey.nodes.odds).sum()
    assert 0.5 < total / (0.1 * risks.SURVEY_RISK) <= 1 + 1e-12
