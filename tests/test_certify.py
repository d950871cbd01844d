"""`certify` bounds the gap with a fixed budget."""

import tracemalloc

import numpy as np
import pytest
from truth import as_simulator, dense_game, random_joint, random_marginals

import markovgames as mg
from markovgames.certificates.proof import finish
from markovgames.certificates.proof.bounds import Bounds


def rare_jackpot():
    """The policy shuns an action that leads, one time in 300, to a state that pays well."""
    rewards, transitions = np.zeros((2, 2, 1)), np.zeros((2, 2, 2))
    rewards[1], transitions[1, :, 1], transitions[0] = 1, 1, [[1, 0], [1 - 1 / 300, 1 / 300]]
    game = mg.TabularGame(rewards, transitions, horizon=4, start=0)
    return game, mg.Policy.from_marginals([np.tile([1.0, 0], (2, 1))])


def side_door():
    """Only a deviator finds the cellar, and only one play in 50 gets from there to the vault."""
    moves = {
        ("hall", 0): [(1, "hall", 0.01)],
        ("hall", 1): [(1, "cellar", 0)],
        ("cellar", 0): [(1, "hall", 0)],
        ("cellar", 1): [(0.98, "hall", 0), (0.02, "vault", 0)],
        ("vault", 0): [(1, "vault", 0)],
        ("vault", 1): [(1, "vault", 1)],
    }

    def outcomes(t, state, actions):
        return [(p, to, (reward,)) for p, to, reward in moves[state, actions[0]]]

    def step(t, state, actions, rng):
        first, *others = outcomes(t, state, actions)
        return (first if rng.random() < first[0] else others[0])[1:]

    outline = {"actions": [2], "start": "hall", "horizon": 8, "stationary": True}
    twin = mg.TabularGame.from_outcomes(outcomes, **outline)
    return mg.Simulator(step, reward_range=(0, 1), **outline), lambda state: 0, twin


def varying():
    dense = dense_game(2, 3, (2, 2), 3, zero_sum=True)
    return dense.game(), mg.Policy.from_marginals(random_marginals(2, dense))


def crowded():
    """So many joint actions that the others' actions are drawn."""
    game = mg.games.congestion(5, 3, 2, 2, seed=1)
    return game, mg.Policy.uniform(game)


def correlated():
    dense = dense_game(0, 2, (2, 2, 2), 2)
    return dense.game(discount=[1, 0.8, 0.5]), mg.Policy.from_joint(random_joint(0, dense))


def endless():
    dense = dense_game(1, 3, (2, 3), 1, zero_sum=True)
    return dense.game(discount=0.5, start=1), mg.Policy.from_marginals(random_marginals(1, dense))


def holds(proof, report):
    """Whether all of a certificate's bounds hold."""
    gains = report.gains.max(axis=1)
    values = report.values @ report.start_weights
    pairs = (proof.gain_bounds, gains), (proof.value_bounds, values)
    within = all(((own[:, 0] <= true) & (true <= own[:, 1])).all() for own, true in pairs)
    return within and proof.lower <= report.gap <= proof.upper


@pytest.mark.parametrize("case", [rare_jackpot, side_door, correlated, endless, varying, crowded])
@pytest.mark.parametrize("samples", [40, 1500, 40_000])
def test_coverage(case, samples):
    game, policy, *twin = case()
    report = mg.evaluate(twin[0] if twin else game, policy)
    proofs = [
        mg.certify(game, policy, samples, confidence=0.7, seed=seed, workers=1)
        for seed in range(30)
    ]
    assert sum(not holds(proof, report) for proof in proofs) <= 9
    assert all(
        proof.samples <= samples and proof.lower <= proof.estimate <= proof.upper
        for proof in proofs
    )
    if samples > 1500:
        assert np.mean([proof.estimate for proof in proofs]) == pytest.approx(report.gap, abs=0.02)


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


@pytest.mark.parametrize("horizon", [1, 7])
@pytest.mark.parametrize("boost", [1e5, 1e8, 1e11])
def test_the_arithmetic_holds_at_any_budget(monkeypatch, boost, horizon):
    """All calls of a sure game are alike, so a few stand in for many."""
    game = mg.TabularGame([[[0.75], [1.0]]], np.ones((1, 2, 1)), horizon=horizon)
    uppers = []

    def forecast(bounds, calls):
        uppers.append(bounds.gains(bounds.survey.forecast(boost)).max())
        return finish.finish(bounds, calls)

    monkeypatch.setattr("markovgames.certificates.gap.finish", forecast)
    mg.certify(game, lambda state: 0, 10_000, seed=0)
    assert -1e-12 < uppers[0] - 0.25 * horizon < horizon**2 * (1e-8 + 0.1 / boost)


def test_a_real_run_of_many_calls_holds_a_sure_gap():
    game = mg.TabularGame([[[0.75], [1.0]]], np.ones((1, 2, 1)), horizon=1)
    proof = mg.certify(game, lambda state: 0, 3e7, seed=0)
    assert 0.25 - 1e-4 < proof.lower < 0.25 < proof.upper < 0.25 + 1e-4


def test_a_transition_too_rare_for_a_table_to_draw_is_allowed_for(monkeypatch):
    monkeypatch.setattr("markovgames.certificates.proof.promises.ROUNDING_PER_STEP", 0)
    transitions = [[[1, 0], [1 - 5e-11, 5e-11]], [[0, 1], [0, 1]]]
    game = mg.TabularGame([[[0], [0]], [[1], [1]]], transitions, horizon=2, start=0)
    columns = Bounds.columns

    def as_if_sampled_for_ever(bounds, all_at_once=False):
        bounds.survey.known.values[:] = 0
        return columns(bounds, all_at_once)

    monkeypatch.setattr(Bounds, "columns", as_if_sampled_for_ever)
    assert 2.0**-31 <= mg.certify(game, lambda state: 0, 1000, seed=0).upper < 1e-7


def test_the_late_steps_of_a_discounted_game_count_as_their_worst():
    def step(t, state, actions, rng):
        return 0, float(t >= 12 and actions[0])

    game = mg.Simulator(step, states=1, actions=[2], discount=0.5, reward_range=(0, 1))
    always = mg.certify(game, lambda state: 1, 20_000, confidence=0.01, seed=0)
    assert always.value_bounds[0, 1] >= 0.5**11
    assert mg.certify(game, lambda state: 0, 20_000, confidence=0.01, seed=0).upper >= 0.5**11


@pytest.mark.parametrize("horizon", [2, 3, 4])
def test_a_stationary_step_may_end_play_at_the_last_step(horizon):
    """A sweep calls that step, and its endings must not count for the steps before it."""

    def step(t, states, actions, rng):
        wins = rng.random(len(states)) < 0.3 + 0.4 * actions[:, 0]
        onward = rng.integers(4, size=len(states))
        return np.where(t == horizon - 1, -1, onward), wins[:, None].astype(float)

    game = mg.Simulator.vectorized(
        step, states=4, actions=[2], horizon=horizon, reward_range=(0, 1), stationary=True
    )
    proof = mg.certify(game, lambda state: 0, 100_000, seed=0, workers=1)
    assert proof.lower <= 0.4 * horizon <= proof.upper < 0.5 * horizon


def test_more_states_than_the_budget_covers_give_wide_bounds_that_say_so():
    calls = []

    def step(t, state, actions, rng):
        calls.append(1)
        return int(rng.integers(10**6)), float(actions[0] == 0)

    game = mg.Simulator(step, start=0, actions=[9], horizon=4, reward_range=(0, 1))
    for samples in (1, 10, 100, 5000):
        calls.clear()
        proof = mg.certify(game, lambda state: 1, samples, seed=0, workers=1)
        assert proof.lower <= 4 <= proof.upper
        assert proof.samples == len(calls) <= samples
        assert ("says almost nothing" in repr(proof)) == (samples < 5000)


@pytest.mark.parametrize("game", [mg.games.jamming(), mg.games.random(discount=0.9)])
def test_a_bound_that_says_nothing_names_a_budget_that_says_something(game):
    policy = mg.solve(game)
    weak = mg.certify(game, policy, 30, seed=0)
    useful = mg.certify(game, policy, weak.needed, seed=0)
    assert useful.needed is None
    assert 0.02 < useful.upper / weak.upper < 0.3


def test_the_cost_grows_with_the_sum_of_the_actions():
    """Twelve players have half a million joint actions in each state."""
    game = mg.games.congestion(12, 3, 2, 2, seed=0)
    policy = mg.Policy.uniform(game)
    proof = mg.certify(game, policy, 200_000, seed=0)
    assert 0 < proof.upper - mg.evaluate(game, policy).gap < 0.06


def test_memory_does_not_grow_with_the_calls():
    def step(t, states, actions, rng):
        return rng.integers(3, size=len(states)), rng.random((len(states), 1))

    game = mg.Simulator.vectorized(
        step, states=3, actions=[2], discount=0.5, reward_range=(0, 1), stationary=True
    )
    peaks = []
    for samples in (1000, 1e6, 1e7):
        tracemalloc.start()
        mg.certify(game, mg.Policy.uniform(game), samples, seed=0, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2e7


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
    for player, reply in enumerate(proof.responses):
        gains = mg.evaluate(table, reply).values - before.values
        assert 0 < proof.gain_bounds[player, 0] <= gains[player].max()
    assert holds(proof, before)
    assert np.ptp(proof.value_bounds, axis=1).max() < 0.3
    assert kind == "compiled" or sum(calls) == proof.samples


def test_an_action_whose_first_calls_were_all_lucky_gets_more():
    """They put its mean at the top of the range, where its bound has no width."""
    game = mg.games.hard(actions=3, states=3, horizon=8, seed=1)
    policy = mg.solve(game)
    assert max(mg.certify(game, policy, 300_000, seed=seed).upper for seed in range(4)) < 0.5


def test_a_function_is_not_asked_about_states_past_the_horizon():
    game = mg.Simulator(
        lambda t, state, actions, rng: (state + 1, float(actions[0])),
        start=0,
        actions=[2],
        horizon=3,
        reward_range=(0, 1),
    )
    assert mg.certify(game, lambda state: (1, 1, 1)[state], 5000, seed=0).upper < 0.1


def test_the_bounds_and_replies_by_player_are_saved(tmp_path):
    saved = mg.learn(mg.games.jamming(), 200, epsilon=0.01, seed=0, progress=False)
    saved.save(tmp_path / "saved.npz")
    before, after = saved.certificate, mg.Solution.load(tmp_path / "saved.npz").certificate
    assert after.needed == before.needed > 200
    assert np.array_equal(after.gain_bounds, before.gain_bounds)
    assert np.array_equal(after.value_bounds, before.value_bounds)
    assert np.array_equal(after.responses[1].ranks, before.responses[1].ranks)


@pytest.mark.parametrize(("samples", "earlier_width"), [(1e4, 4.757), (1e5, 1.017)])
def test_the_hard_game_is_as_tight_as_with_version_0_1(samples, earlier_width):
    game = mg.games.hard()
    policy = mg.solve(game)
    uppers = [mg.certify(game, policy, samples, seed=seed, workers=1).upper for seed in range(4)]
    assert max(uppers) < earlier_width
