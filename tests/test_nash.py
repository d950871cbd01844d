"""Nash equilibria of general-sum games, against plain NumPy and against published ones."""

import pickle

import nash_games
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nash_truth import awkward_game, endless, one_shot, play_of, values_and_gains
from truth import Dense, dense_game

import markovgames as mg
from markovgames.solvers.nash import search, sweep

SEEDS = st.integers(0, 10_000)


def hard_game():
    return nash_games.sparse_random(400, 2, seed=1)


@given(SEEDS)
def test_a_stationary_equilibrium_by_plain_numpy(seed):
    dense, discounts = awkward_game(seed)
    solution = mg.solve(endless(dense, discounts), "nash", seed=seed)
    values, gains = values_and_gains(dense, solution.policy, discounts)
    assert len(solution.policy.rules) == 1 and not solution.policy.correlated
    assert gains.max() < 1e-8
    assert solution.step_values[0] == pytest.approx(values, abs=1e-8)


@given(SEEDS)
def test_an_equilibrium_with_a_horizon_by_plain_numpy(seed):
    dense, discounts = awkward_game(seed, steps=3)
    discounts = np.where(discounts == 0.9, 1, discounts)
    solution = mg.solve(dense.game(discount=discounts), "nash")
    values, gains = values_and_gains(dense, solution.policy, discounts, horizon=3)
    assert solution.concept == "nash" and not solution.policy.correlated
    assert gains.max() < 1e-10
    assert solution.step_values[0] == pytest.approx(values, abs=1e-10)


@pytest.mark.parametrize("shape", [(3, 3), (6, 5), (2, 2, 2), (3, 3, 3), (2,) * 6])
def test_every_degenerate_one_shot_game_gets_an_equilibrium(shape):
    """Each state is a game of its own. Payoffs that add up to 0 rule out most pure equilibria."""
    rewards = np.random.default_rng(0).integers(-1, 2, (1, 400, *shape, len(shape))).astype(float)
    rewards[..., -1] = -2 * rewards[..., :-1].sum(axis=-1)
    moves = np.zeros((*rewards.shape[:-1], 400))
    dense = Dense(rewards, moves, [np.ones((400, n), bool) for n in shape])
    policy = mg.solve(dense.game(horizon=1), "nash").policy
    assert values_and_gains(dense, policy, [1] * len(shape), horizon=1)[1].max() < 1e-12


def test_every_public_gambit_file_gets_an_equilibrium(shared_files):
    paths = sorted(shared_files.glob("nfg/*.nfg"))
    assert paths
    for path in paths:
        game = mg.load(path)
        for solution in mg.solve(game, "nash"), *mg.equilibria(game, tries=10):
            assert not solution.policy.correlated
            assert mg.evaluate(game, solution).gap < 1e-12


def test_mixing_that_only_later_values_pin_down():
    """Players take turns to keep or send. No pure stationary equilibrium exists."""

    def outcomes(t, holder, actions):
        if actions[holder] == "keep":
            return [(1, holder, [(1, 0), (3, 1)][holder])]
        return [(1, 1 - holder, [(0, 3), (0, 0)][holder])]

    game = mg.TabularGame.from_outcomes(
        outcomes,
        states=2,
        actions=[["keep", "send"]] * 2,
        legal=lambda holder: [["keep", "send"][: 1 + (i == holder)] for i in range(2)],
        discount=0.75,
        stationary=True,
    )
    solution = mg.solve(game)
    assert solution.policy.marginal(0, 0, 0)[1] == pytest.approx(2 / 3)
    assert solution.policy.marginal(1, 0, 1)[1] == pytest.approx(5 / 12)
    assert solution.value(0, 0) == pytest.approx([4, 16 / 3])


@pytest.mark.parametrize(
    ("replies", "rival", "price", "probability"),
    [
        (
            {0: {3: 1}, 1: {1: 0.5, 3: 0.5}, 2: {1: 1}, **{p: {3: 1} for p in range(3, 7)}},
            1,
            1,
            0.4622256749,
        ),
        ({0: {0: 0.4, 5: 0.6}, **{p: {min(p - 1, 4): 1} for p in range(1, 7)}}, 0, 0, 0.2555829832),
    ],
    ids=["kinked demand", "Edgeworth cycle"],
)
def test_a_rough_guess_leads_to_each_of_maskin_and_tiroles(replies, rival, price, probability):
    def guess(state):
        return [replies[state[1]] if firm == state[0] else 0 for firm in range(2)]

    policy = mg.solve(nash_games.maskin_tirole(7), guess=guess).policy
    for firm in range(2):
        assert policy.marginal(firm, 0, (firm, rival))[price] == pytest.approx(probability)


@pytest.mark.parametrize("discount", [0.9, (0.9, 0.8)])
def test_a_working_set_solves_what_relaxations_cannot(discount, monkeypatch):
    """One small game with no pure equilibrium lies among many states in which play is plain."""
    rewards, moves, legal = dense_game(5, 100, (2, 2), 1, masks=False)
    rewards[0, :2], moves[0, :2] = 0, 0
    legal[1][0, 1] = legal[0][1, 1] = False
    rewards[0, 0, :, 0] = (1, 0), (0, 3)
    rewards[0, 1, 0, :] = (3, 1), (0, 0)
    moves[0, 0, :, 0, :2] = moves[0, 1, 0, ::-1, :2] = 0.85 * np.eye(2)
    moves[0, :2, ..., 2:] = 0.1 / 98
    dense = Dense(rewards, moves, legal)
    game = endless(dense, discount)
    policy = mg.solve(game, "nash", effort=0.05).policy
    assert 0.05 < policy.marginal(0, 0, 0)[0] < 0.95
    assert values_and_gains(dense, policy, game.discounts)[1].max() < 1e-8
    monkeypatch.setattr(search.Search, "_by_path", lambda *_: ())
    with pytest.raises(mg.NotConvergedError):
        mg.solve(game, "nash", effort=0.02)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nash_games.quality_ladder(3, 7, 4),
        lambda: nash_games.learning_by_doing(0.07, levels=20, prices=9),
        lambda: nash_games.maskin_tirole(14),
    ],
)
def test_economists_models_are_solved_by_default(build):
    game = build()
    solution = mg.solve(game)
    assert solution.concept == "nash"
    assert mg.evaluate(game, solution).step_gains.max() < 1e-8


@pytest.mark.parametrize(("factor", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6), ((1e-6, 1e6), 0)])
@pytest.mark.parametrize("seed", range(4))
def test_the_units_of_the_rewards_do_not_matter(seed, factor, offset):
    dense = dense_game(seed, 12, (3, 3), 1, ends=False)
    game = endless(dense._replace(rewards=dense.rewards * factor + offset), 0.9)
    policy = mg.solve(game, "nash").policy
    assert values_and_gains(dense, policy, game.discounts)[1].max() < 1e-6


@pytest.mark.parametrize("who_pays", ["the player", "both", "the player, to the other"])
@pytest.mark.parametrize("seed", range(4))
def test_actions_that_a_huge_penalty_bans_are_never_played(seed, who_pays):
    dense = dense_game(seed, 8, (6, 6), 1, masks=False)
    rewards = dense.rewards.copy()
    others = {"the player": 0, "both": -1e15, "the player, to the other": 1e15}[who_pays]
    rewards[:, :, :4] += (-1e15, others)
    rewards[:, :, :, :4] += (others, -1e15)
    policy = mg.solve(endless(dense._replace(rewards=rewards), 0.9), "nash").policy
    assert not np.array(play_of(policy))[..., :4].any()
    allowed = dense._replace(legal=[np.tile(np.arange(6) >= 4, (8, 1))] * 2)
    assert values_and_gains(allowed, policy, (0.9, 0.9))[1].max() < 1e-8


def test_a_ban_that_all_pay_for_is_no_equilibrium_to_offer():
    """If both take the banned action, neither can avoid the penalty alone."""
    pennies = np.full((2, 3, 3), -1e9)
    pennies[:, :2, :2] = [[2, 0], [0, 1]], [[0, 1], [3, 0]]
    policy = mg.solve(one_shot(*pennies), "nash").policy
    assert policy.marginal(0, 0, 0) == pytest.approx([0.75, 0.25, 0])


def test_a_failed_search_gives_its_best_policy_and_never_calls_it_an_equilibrium(tmp_path):
    game = hard_game()
    with pytest.raises(mg.NotConvergedError, match="can still gain.*`effort`") as caught:
        mg.solve(game, "nash", effort=0.002)
    pickle.loads(pickle.dumps(caught.value)).solution.save(tmp_path / "best.npz")
    uniform = mg.evaluate(game, mg.Policy.uniform(game)).gap
    for best in caught.value.solution, mg.Solution.load(tmp_path / "best.npz"):
        assert best.concept == "none"
        assert "equilibrium" not in repr(best).lower()
        assert best.gap == pytest.approx(mg.evaluate(game, best).gap)
        assert 1e-6 < best.gap < uniform / 2
    loose = mg.solve(game, "nash", tolerance=uniform / 2)
    assert 1e-6 < loose.gap == pytest.approx(mg.evaluate(game, loose).gap)
    assert loose.gap < uniform / 2
    assert loose.headline == "Approximate Nash equilibrium"


def test_a_wrong_answer_of_the_search_is_caught(monkeypatch):
    def claims_uniform_play(self, guess):
        yield search.Candidate(np.full(len(self._profile.play), 0.25), unsettled=0)

    monkeypatch.setattr(search.Search, "candidates", claims_uniform_play)
    with pytest.raises(mg.NotConvergedError):
        mg.solve(nash_games.dense_random(5, 2, 4, seed=0), "nash")


def test_a_tolerance_below_rounding_is_not_claimed():
    with pytest.raises(mg.NotConvergedError):
        mg.solve(nash_games.dense_random(5, 2, 4, seed=0), "nash", tolerance=1e-20)


def test_the_default_says_when_it_falls_back_to_a_cce():
    game = nash_games.sparse_random(150, 2, seed=1, discount=0.8)
    assert mg.solve(game).concept == "nash"
    assert mg.solve(game, select="welfare", tolerance=1e-3).concept == "cce"
    fallback = mg.solve(game, effort=1e-5)
    assert fallback.concept == "cce"
    assert "found no Nash equilibrium" in repr(fallback)
    assert mg.evaluate(game, fallback).gap < 1e-7


def test_with_a_horizon_the_default_is_a_cce_that_points_to_nash():
    solution = mg.solve(mg.games.random(3, (2, 2), zero_sum=False, horizon=2))
    assert solution.concept == "cce"
    assert '"nash"' in repr(solution)


def test_the_seed_and_the_effort_fix_the_result():
    def best(**options):
        with pytest.raises(mg.NotConvergedError) as caught:
            mg.solve(hard_game(), "nash", effort=0.005, **options)
        return np.array(play_of(caught.value.solution.policy))

    assert (best(seed=3, workers=1) == best(seed=3, workers=2, progress=lambda _: None)).all()


@pytest.mark.parametrize("horizon", [None, 50])
def test_progress_is_shown_and_ctrl_c_stops_the_search(horizon):
    updates = []

    def listen(progress):
        updates.append(progress)
        if len(updates) == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mg.solve(hard_game().replace(horizon=horizon), "nash", progress=listen)
    work = [update.calls for update in updates]
    assert work == sorted(work) and 0 < work[-1] < updates[-1].expected
    assert np.diff(work).max() < 2 * sweep.STAGE_WORK


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concept": "nash", "select": "welfare"}, "use `equilibria`"),
        ({"concept": "cce", "shocks": mg.Logit(1)}, "for Nash equilibria only"),
        ({"effort": 0}, "`effort` must be a positive number"),
        ({"shocks": 0.5}, "must be mg.Logit"),
        ({"shocks": mg.Probit(1)}, "at most two actions, but player 0 has 3 in state 0"),
        ({"symmetric": "yes"}, "must be True, or a function"),
        ({"guess": [0.5, 0.5]}, "Expected a Policy"),
        ({"seed": -1}, "The seed must be"),
    ],
)
def test_mistaken_options(options, message):
    with pytest.raises(mg.GameError, match=message):
        mg.solve(nash_games.dense_random(2, 2, 3, seed=0), **options)
