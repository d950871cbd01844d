"""Private shocks, symmetry, lists of equilibria and the long run."""

import itertools

import nash_games
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nash_truth import awkward_game, endless, one_shot, play_of, values_and_gains
from truth import Dense, dense_game, random_marginals

import markovgames as mg

SEEDS = st.integers(0, 10_000)
SHOCKS = st.builds(
    lambda kind, scale: kind(scale),
    st.sampled_from([mg.Logit, mg.Probit]),
    st.sampled_from([0.01, 0.2, 3]),
)
HORIZONS = st.sampled_from([None, 3])

# Pesendorfer and Schmidt-Dengler's game: each firm's chance of staying out, in each state.
PUBLISHED = [
    [[0.267366, 0.386517, 0.199786, 0.248474], [0.724272, 0.579551, 0.777210, 0.706204]],
    [[0.384715, 0.687710, 0.169087, 0.394045], [0.471936, 0.160172, 0.696911, 0.422400]],
    [[0.424429, 0.695492, 0.157688, 0.405190], [0.424429, 0.157688, 0.695492, 0.405190]],
]


def staying_out(solution):
    return np.array(play_of(solution.policy))[..., 0]


def shocked_game(seed, shocks, horizon):
    dense, discounts = awkward_game(seed, most_actions=2 if isinstance(shocks, mg.Probit) else 4)
    return dense, discounts, endless(dense, discounts, horizon=horizon)


@given(SEEDS, SHOCKS, HORIZONS)
def test_an_equilibrium_with_shocks_by_plain_numpy(seed, shocks, horizon):
    dense, discounts, game = shocked_game(seed, shocks, horizon)
    solution = mg.solve(game, shocks=shocks)
    values, gains = values_and_gains(dense, solution.policy, discounts, horizon, shocks)
    assert np.abs(gains).max() < 1e-8
    assert solution.step_values[0] == pytest.approx(values, abs=1e-8)


@given(SEEDS, SHOCKS, HORIZONS)
def test_evaluate_measures_the_gap_under_the_shocks(seed, shocks, horizon):
    dense, discounts, game = shocked_game(seed, shocks, horizon)
    policy = mg.Policy.from_marginals(random_marginals(seed, dense), game)
    report = mg.evaluate(game, policy, shocks=shocks)
    values, gains = values_and_gains(dense, policy, discounts, horizon, shocks)
    assert pytest.approx(values, abs=1e-8) == report.values.T
    assert pytest.approx(gains, abs=1e-8) == report.gains.T


@pytest.mark.parametrize("shocks", [mg.Logit(2), mg.Probit(2)])
def test_values_under_shocks_match_drawn_shocks(shocks):
    rng = np.random.default_rng(0)
    if isinstance(shocks, mg.Logit):
        drawn = rng.gumbel(-2 * np.euler_gamma, 2, (400_000, 2))
    else:
        drawn = rng.normal(0, (0, 2), (400_000, 2))
    payoffs = np.array([1.0, 0.0])
    solution = mg.solve(one_shot(payoffs), shocks=shocks)
    assert solution.values[0, 0] == pytest.approx((payoffs + drawn).max(axis=1).mean(), abs=0.015)
    chosen = (payoffs + drawn).argmax(axis=1).mean()
    assert solution.policy.marginal(0, 0, 0)[1] == pytest.approx(chosen, abs=0.003)


def test_a_solution_keeps_its_shocks_also_in_a_file(tmp_path):
    game = nash_games.entry_duopoly()
    mg.solve(game, shocks=mg.Probit(0.7)).save(tmp_path / "entry.npz")
    solution = mg.Solution.load(tmp_path / "entry.npz")
    assert solution.shocks == mg.Probit(0.7) != mg.Logit(0.7)
    report = mg.evaluate(game, solution)
    assert report.gap < 1e-10 < 0.1 < mg.evaluate(game, solution.policy).gap
    assert "probit shocks of scale 0.7" in repr(report)
    assert "probit shocks of scale 0.7" in repr(solution)
    with pytest.raises(mg.GameError, match="independent play"):
        mg.evaluate(game, mg.solve(game, "ce"), shocks=mg.Logit(1))


@pytest.mark.parametrize("seed", range(3))
def test_all_five_of_pesendorfer_and_schmidt_denglers_equilibria(seed):
    found = mg.equilibria(nash_games.entry_duopoly(), shocks=mg.Probit(1), seed=seed)
    mirrored = [np.array(own)[::-1, [0, 2, 1, 3]] for own in PUBLISHED[:2]]
    assert len(found) == 5
    for expected in *PUBLISHED, *mirrored:
        assert min(np.abs(staying_out(own) - expected).max() for own in found) < 1e-6
    assert "may be incomplete" in repr(found)


def test_a_guess_follows_an_unstable_equilibrium_as_a_parameter_changes():
    game = nash_games.entry_duopoly()
    out = np.array(PUBLISHED[1])
    solution = mg.Policy.from_marginals(list(np.stack([out, 1 - out], axis=-1)), game)
    for rivalry in 2.41, 2.42, 2.41, 2.4:
        solution = mg.solve(nash_games.entry_duopoly(rivalry), guess=solution, shocks=mg.Probit(1))
    assert staying_out(solution) == pytest.approx(out, abs=1e-6)


@pytest.mark.parametrize(
    ("rivalry", "entry_cost", "active"), [(0, 1, 3.6780), (2, 1, 1.9961), (1, 4, 2.8025)]
)
def test_aguirregabiria_and_miras_long_run_number_of_firms(rivalry, entry_cost, active):
    game = nash_games.entry_and_exit(rivalry, entry_cost)
    shares = mg.long_run(game, mg.solve(game, shocks=mg.Logit(1)))
    assert shares @ [sum(are_in) for _, are_in in game.states] == pytest.approx(active, abs=5e-5)


def test_the_three_equilibria_of_a_bimatrix_game():
    game = one_shot([[3, 3], [2, 5], [0, 6]], [[3, 2], [2, 6], [3, 1]])
    found = [np.hstack(play_of(own.policy))[0] for own in mg.equilibria(game)]
    expected = [0, 1 / 3, 2 / 3, 1 / 3, 2 / 3], [1, 0, 0, 1, 0], [0.8, 0.2, 0, 2 / 3, 1 / 3]
    assert np.array(found) == pytest.approx(np.array(expected))


def symmetric_game(seed, players, levels, actions):
    """Random tables, averaged over all orders of the players. A state has one level per player."""
    states = list(itertools.product(range(levels), repeat=players))
    dense = dense_game(seed, len(states), (actions,) * players, 1, masks=False)
    rewards, moves = np.zeros_like(dense.rewards), np.zeros_like(dense.transitions)
    for order in itertools.permutations(range(players)):
        images = [states.index(tuple(state[i] for i in order)) for state in states]
        axes = 0, 1, *(2 + np.argsort(order)), 2 + players
        rewards += dense.rewards[:, images].transpose(axes)[..., np.argsort(order)]
        moves += dense.transitions[:, images].transpose(axes)[..., images] ** 8
    return Dense(rewards, moves / moves.sum(axis=-1, keepdims=True), dense.legal), states


@given(SEEDS, st.sampled_from([(2, 1, 4), (2, 3, 3), (3, 2, 2), (3, 2, 3), (2, 13, 2)]), HORIZONS)
def test_symmetric_players_get_one_strategy(seed, sizes, horizon):
    dense, states = symmetric_game(seed, *sizes)
    game = endless(dense, 0.8, states=states, horizon=horizon)
    policy = mg.solve(game, symmetric=True).policy
    assert values_and_gains(dense, policy, game.discounts, horizon)[1].max() < 1e-8
    for state, order in itertools.product(states, itertools.permutations(range(sizes[0]))):
        image = tuple(state[i] for i in order)
        assert (policy.marginal(0, 0, image) == policy.marginal(order[0], 0, state)).all()


def test_symmetric_chicken_is_mixed_and_one_entry_equilibrium_is_symmetric():
    chicken = np.array([[6, 2], [7, 0]])
    policy = mg.solve(one_shot(chicken, chicken.T), symmetric=True).policy
    assert np.array(play_of(policy)) == pytest.approx(np.full((2, 1, 2), [2 / 3, 1 / 3]))
    [only] = mg.equilibria(nash_games.entry_duopoly(), 20, shocks=mg.Probit(1), symmetric=True)
    assert staying_out(only) == pytest.approx(np.array(PUBLISHED[2]), abs=1e-6)


def test_a_swap_function_and_players_who_are_not_all_alike():
    game = nash_games.maskin_tirole(9)
    first, second = play_of(mg.solve(game, symmetric=lambda s: (1 - s[0], s[1])).policy)
    assert (first[:9] == second[9:]).all()
    chicken = np.repeat([[[6], [2]], [[7], [0]]], 2, axis=2)
    trio = one_shot(chicken, chicken.transpose(1, 0, 2), np.ones((2, 2, 2)).cumsum(axis=2))
    policy = mg.solve(trio, symmetric=lambda state, i, j: state if j == 1 else None).policy
    assert policy.marginal(1, 0, 0) == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("reward", r"player 0 gets .* state \(0, 1\), actions \(1, 0\), but player 1 gets"),
        ("move", r"next states at every step, state \(0, 1\), actions \(1, 0\) do not mirror"),
        ("legal", r"legal actions of player 0 in state \(0, 1\) are not those of player 1"),
        ("discount", "their discounts differ"),
        ("stray", r"turns state \(0, 0\) into \(5, 5\), which is no state"),
        ("constant", "swapping twice does not bring back"),
        ("crash", r"the swap failed in state \(0, 0\): IndexError"),
    ],
)
def test_a_false_symmetry_is_refused_with_its_place(slip, message):
    dense, states = symmetric_game(0, 2, 2, 2)
    dense.rewards[0, 1, 1, 0, 0] += 1e-6 * (slip == "reward")
    dense.transitions[0, 1, 1, 0] = 0.25 if slip == "move" else dense.transitions[0, 1, 1, 0]
    dense.legal[0][1, 0] = slip != "legal"
    game = endless(dense, (0.9, 0.8 if slip == "discount" else 0.9), states=states)
    swaps = {"stray": lambda s: (5, 5), "constant": lambda s: (0, 0), "crash": lambda s: s[2]}
    with pytest.raises(mg.GameError, match=message):
        mg.solve(game, symmetric=swaps.get(slip, True))


@given(SEEDS)
def test_the_long_run_is_the_limit_of_a_lazy_chain(seed):
    """Sparse rows give several closed classes, cycles and endings."""
    rng = np.random.default_rng(seed)
    states = int(rng.choice([3, 12, 90]))
    moves = np.zeros((states, states))
    for share in 0.7, 0.3:
        stays = rng.random(states) < 0.1
        targets = np.where(stays, np.arange(states), rng.integers(states, size=states))
        moves[np.arange(states), targets] += share
    sure = rng.random(states) < 0.6
    moves[sure] = np.eye(states)[moves[sure].argmax(axis=1)]
    moves[0] *= 1 - 0.5 * (seed % 2)
    game = mg.TabularGame(np.zeros((states, 1, 1)), moves[:, None], discount=0.5, may_end=True)
    limit = np.linalg.matrix_power((moves + np.eye(states)) / 2, 2**22).mean(axis=0)
    assert mg.long_run(game, mg.Policy.uniform(game)) == pytest.approx(limit, abs=1e-7)


def test_the_long_run_of_a_queue_whose_first_states_are_never_seen():
    states = 400
    ups = np.minimum(np.arange(states) + 1, states - 1)
    downs = np.maximum(np.arange(states) - 1, 0)
    rows = np.stack([ups, downs], axis=1)[:, None], np.tile([0.9, 0.1], (states, 1, 1))
    game = mg.TabularGame(np.zeros((states, 1, 1)), rows, discount=0.5, start=0)
    shares = mg.long_run(game, mg.Policy.uniform(game))
    assert shares[::-1][:10] == pytest.approx(8 / 9 ** np.arange(1, 11), rel=1e-8)
    with pytest.raises(mg.GameError, match="no long run"):
        mg.long_run(game.replace(horizon=3), mg.Policy.uniform(game))


@pytest.mark.parametrize("states", [2, 80])
@pytest.mark.parametrize("rare", [1e-7, 1e-16, 1e-40])
def test_the_long_run_keeps_very_rare_moves(states, rare):
    """Play circles until it leaves for one of two traps, or ends, at odds of 1 to 3 to 4."""
    moves = np.zeros((states + 2, 2, states + 2))
    moves[:states, 0, :states] = (np.eye(states) + np.roll(np.eye(states), 1, axis=1)) / 2
    moves[:states, 1, states:] = 1 / 8, 3 / 8
    moves[states:, :, states:] = np.eye(2)[:, None]
    game = mg.TabularGame(np.zeros((states + 2, 2, 1)), moves, discount=0.5, start=0, may_end=True)
    policy = mg.Policy.from_marginals([np.tile([1 - rare, rare], (states + 2, 1))])
    assert mg.long_run(game, policy) == pytest.approx([0] * states + [1 / 8, 3 / 8], abs=1e-12)


def test_the_long_run_of_two_regimes_that_rarely_switch():
    moves = np.stack([np.eye(2), np.eye(2)[::-1]], axis=1)
    game = mg.TabularGame(np.zeros((2, 2, 1)), moves, discount=0.5, start=0)
    policy = mg.Policy.from_marginals([np.array([[1, 3e-30], [1, 1e-30]])])
    assert mg.long_run(game, policy) == pytest.approx([0.25, 0.75])
    with pytest.raises(mg.GameError, match="depends on the step"):
        mg.long_run(game, lambda t, state: t % 2)


@pytest.mark.parametrize("symmetric", [True, lambda state: state[::-1]])
def test_tuple_states_from_a_table_can_be_swapped(symmetric, tmp_path):
    mg.save(nash_games.entry_duopoly(), tmp_path / "entry.csv")
    solution = mg.solve(mg.load(tmp_path / "entry.csv"), symmetric=symmetric, shocks=mg.Probit(1))
    assert staying_out(solution) == pytest.approx(np.array(PUBLISHED[2]), abs=1e-6)
