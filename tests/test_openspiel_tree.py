"""Imported games against OpenSpiel's own tree, in this process and in another."""

import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import markovgames as mg
from markovgames.adapters import openspiel_driver, openspiel_states
from markovgames.execution.processes import start_pool

pyspiel = pytest.importorskip("pyspiel")
import open_spiel.python.games  # noqa: E402
from own_spiel_games import (  # noqa: E402
    COLUMN,
    ROW,
    child,
    own_dilemma,
    python_game,
    repeated,
    walk,
)

PATHS = "pathfinding(grid=AaBb\n,horizon=20)"
TINY_PITCH = "markov_soccer(grid=..\nAO\n.B,horizon={})"
NFG = 'NFG 1 R "Mine" { "Row" "Column" } { 3 2 }\n\n1 1 0 2 0 2 1 1 0 3 2 0\n'
CUBE = [np.arange(12.0).reshape(2, 3, 2) % k for k in (3, 5, 7)]

OBJECTS = {
    "own matrix": own_dilemma,
    "unnamed matrix": lambda: pyspiel.create_matrix_game(ROW, COLUMN),
    "tiny payoffs": lambda: pyspiel.create_matrix_game(
        np.multiply(ROW, 1e-9), np.multiply(COLUMN, 1e-9)
    ),
    "tensor": lambda: pyspiel.create_tensor_game(CUBE),
    "nfg": lambda: pyspiel.load_nfg_game(NFG),
    "repeated own": lambda: repeated(own_dilemma(), 3),
    "repeated tensor": lambda: repeated(pyspiel.create_tensor_game(CUBE), 2),
    "repeated by name": lambda: repeated("matrix_rps", 2),
    "python": python_game,
    "long parameter": lambda: pyspiel.load_game(
        "pathfinding", {"grid": "A.a", "horizon": 3, "step_reward": -1 / 3}
    ),
    "own network": lambda: open_spiel.python.games.dynamic_routing.DynamicRoutingGame(
        {"max_num_time_step": 3, "time_step_length": 2.0, "players": -1},
        vehicles=open_spiel.python.games.dynamic_routing_data.BRAESS_NETWORK_VEHICLES_DEMAND[:2],
    ),
}

# A game and its horizons. None plays on to the game's own end.
CASES = [
    (PATHS, [3]),
    ("pathfinding(grid=AaBb,horizon=2)", [None, 1, 3]),
    ("pathfinding(grid=aA\nBb,solve_reward=-3.0,step_reward=0.5,group_reward=-7.0)", [2]),
    ("pathfinding(grid=Aab\ncBC)", [1]),
    ("pathfinding(grid=A.a,horizon=4)", [None, 2, 3, 6]),
    ("laser_tag(grid=S\nS,horizon=1)", [None, 2]),
    ("laser_tag(grid=S\nS,horizon=-1,zero_sum=True)", [1]),
    ("laser_tag(grid=S\nS,horizon=2,zero_sum=True)", [None]),
    (TINY_PITCH.format(3), [None, 1]),
    (TINY_PITCH.format(4), [2]),
    ("oshi_zumo(coins=3,size=1,horizon=3)", [None, 1, 2, 4]),
    ("oshi_zumo(coins=3,size=1,horizon=2,alesia=True)", [None]),
    ("oshi_zumo(coins=5,size=1,min_bid=2)", [None]),
    ("goofspiel(num_cards=3)", [None]),
    ("goofspiel(num_cards=3,players=3,returns_type=point_difference)", [None]),
    ("goofspiel(num_cards=4,players=3,points_order=ascending,returns_type=point_difference)", [1]),
    ("goofspiel(num_cards=4,points_order=descending,returns_type=total_points)", [None]),
    ("goofspiel(num_cards=4,num_turns=2,egocentric=True)", [None]),
    ("snake(rows=4,columns=4,horizon=1)", [None, 2]),
    ("snake(rows=4,columns=4,horizon=2)", [None]),
    ("capture_the_flag(grid=a.b,horizon=2)", [None]),
    ("coop_box_pushing(fully_observable=True)", [1]),
    ("blotto(coins=3,fields=2,players=3)", [None]),
    ("misere(game=oshi_zumo(coins=2,size=1,horizon=3))", [None]),
    ("zerosum(game=matrix_pd())", [None]),
    ("repeated_game(stage_game=matrix_brps(),num_repetitions=2)", [None, 1]),
    ("normal_form_extensive_game(game=first_sealed_auction(max_value=2))", [None]),
    ("python_iterated_prisoners_dilemma(max_game_length=3)", [None, 2]),
    ("python_dynamic_routing(max_num_time_step=3)", [None, 2]),
    ("matching_pennies_3p", [None]),
    *((name, [None]) for name in pyspiel.registered_names() if name.startswith("matrix_")),
    *((name, [None]) for name in OBJECTS),
]


def given(name):
    return OBJECTS[name]() if name in OBJECTS else name


def loaded(spec):
    return pyspiel.load_game(spec) if isinstance(spec, str) else spec


def assert_plays_as_the_tree(spec, horizon):
    game = mg.from_openspiel(spec, horizon)
    uniform, replies, value = walk(loaded(spec).new_initial_state(), horizon or 99, game.zero_sum)
    report = mg.evaluate(game, mg.Policy.uniform(game))
    assert report.values @ game.start_weights == pytest.approx(uniform)
    assert (report.values + report.gains) @ game.start_weights == pytest.approx(replies)
    if game.zero_sum:
        assert mg.solve(game).values[0] @ game.start_weights == pytest.approx(value[0], abs=1e-8)
    return game


@pytest.mark.parametrize(("name", "horizons"), CASES, ids=[repr(name) for name, _ in CASES])
def test_tables_agree_with_the_tree(name, horizons):
    for horizon in horizons:
        assert_plays_as_the_tree(given(name), horizon)


def test_every_registered_game_is_among_the_cases():
    kinds = [kind for kind in pyspiel.registered_games() if kind.dynamics.name == "SIMULTANEOUS"]
    tested = {name.partition("(")[0] for name, _ in CASES} | {"nfg_game"}
    assert {kind.short_name for kind in kinds} <= tested


def test_a_goal_pays_once():
    game = mg.from_openspiel(PATHS, 3)
    assert mg.evaluate(game, mg.Policy.uniform(game)).values[0, 0] == pytest.approx(57.636, 1e-5)
    whole = mg.from_openspiel(PATHS)
    report = mg.evaluate(whole, mg.Policy.uniform(whole))
    assert 100 < (report.values + report.gains).max() <= 200


def test_a_text_that_is_not_the_state_is_noticed(monkeypatch):
    monkeypatch.setattr(openspiel_states, "goal_offsets", lambda game: {})
    assert "history" in mg.from_openspiel(PATHS, 3).states[0]
    assert "history" in mg.openspiel_simulator(PATHS, 3).states[0]
    game = mg.from_openspiel(PATHS, 3)
    assert mg.evaluate(game, mg.Policy.uniform(game)).values[0, 0] == pytest.approx(57.636, 1e-5)


def test_a_discount_keeps_the_limit_of_a_game_object():
    game = mg.from_openspiel(pyspiel.load_game("pathfinding(grid=A..a,horizon=2)"), discount=0.5)
    assert mg.solve(game).values[0, 0] == pytest.approx(-0.015)


def test_a_state_that_is_found_late_does_not_carry_the_limit():
    game = mg.openspiel_simulator("pathfinding(grid=A.....a,horizon=5)", horizon=3)
    state = game.states[0]
    for _ in range(5):
        state, _ = game.step(0, state, (1,), np.random.default_rng(0))
    assert state == ".0.....\n"


def test_a_huge_payoff_does_not_blur_later_ones():
    stage = pyspiel.create_matrix_game([[-1e15, 0.1]], [[0.0, 0.0]])
    game = mg.openspiel_simulator(repeated(stage, 2))
    state, _ = game.step(0, game.states[0], (0, 0), np.random.default_rng(0))
    assert game.step(1, state, (0, 1), np.random.default_rng(0))[1][0] == 0.1


def plays(game, episodes=40):
    """The states and rewards of some random plays."""
    game = pickle.loads(game) if isinstance(game, bytes) else game
    rng = np.random.default_rng(0)
    seen = []
    for _ in range(episodes):
        state = game.states[rng.integers(len(game.states))]
        for t in range(game.horizon):
            actions = [own[rng.integers(len(own))] for own in game.legal(state)]
            state, rewards = game.step(t, state, actions, rng)
            seen.append((state, list(rewards)))
            if state is None:
                break
    return seen


@pytest.mark.parametrize(
    "name",
    [
        "pathfinding(grid=aA\nBb,solve_reward=-3.0,step_reward=0.5,group_reward=-7.0,horizon=3)",
        "laser_tag(grid=S\nS,horizon=9,zero_sum=True)",
        "goofspiel(num_cards=4,players=3,returns_type=point_difference)",
        "python_dynamic_routing(max_num_time_step=3)",
        "tiny payoffs",
        "python",
    ],
)
def test_a_simulator_keeps_the_promises_that_it_makes(name):
    game = mg.openspiel_simulator(given(name))
    rewards = np.array([rewards for _, rewards in plays(game, 200)])
    low, high = game.reward_range.T
    assert ((low <= rewards) & (rewards <= high)).all()
    assert game.zero_sum == (len(game.players) == 2 and not rewards.sum(axis=1).any())


def test_an_exit_in_a_python_game_is_an_error():
    game = python_game()
    game.new_initial_state = sys.exit
    with pytest.raises(mg.GameError, match="SystemExit"):
        mg.from_openspiel(game)


def test_unequal_discounts_and_endless_games():
    assert not mg.openspiel_simulator("markov_soccer", discount=(0.5, 0.9)).zero_sum
    with pytest.raises(mg.GameError, match="need never end"):
        mg.openspiel_simulator("laser_tag(horizon=-1)")


def test_objects_play_the_same_in_another_process():
    names = [*OBJECTS, PATHS, "python_iterated_prisoners_dilemma"]
    games = [mg.openspiel_simulator(given(name), 3) for name in names]
    by_value = cloudpickle.loads(cloudpickle.dumps(plays))
    with start_pool(1, b"") as pool:
        for game in games:
            assert pool.submit(by_value, cloudpickle.dumps(game)).result() == plays(game)


def test_a_game_that_cannot_be_copied_stays_in_this_process():
    game = mg.openspiel_simulator("add_noise(game=matrix_rps(),epsilon=0.5,seed=1)")
    with pytest.raises(mg.GameError, match="does not play as the original"):
        cloudpickle.dumps(game)


@pytest.mark.parametrize("name", ["own matrix", "repeated own", "python", PATHS])
def test_bots_play_the_policy(name):
    spec = given(name)
    game = mg.from_openspiel(spec, 3)
    rng = np.random.default_rng(0)
    legal = game.space.legal
    choices = {
        state: [game.actions[i][rng.choice(legal(s, i))] for i in range(2)]
        for s, state in enumerate(game.states)
    }
    policy = mg.Policy.from_function(lambda t, state: tuple(choices[state]), game)
    bots = [mg.openspiel_bot(policy, player, seed=0) for player in range(2)]

    def returns(state, moves):
        if state.is_terminal() or (moves == 0 and not state.is_chance_node()):
            return np.array(state.returns())
        if state.is_chance_node():
            return sum(p * returns(state.child(a), moves) for a, p in state.chance_outcomes())
        return returns(child(state, [bot.step(state) for bot in bots]), moves - 1)

    expected = mg.evaluate(game, policy).values @ game.start_weights
    assert returns(loaded(spec).new_initial_state(), 3) == pytest.approx(expected)


def test_bots_share_a_signal_after_one_has_sat_out_a_turn():
    spiel = python_game()
    game = mg.from_openspiel(spiel)
    alone = game.space.counts[:, 0] == 1
    joint = np.where(alone[:, None, None], [[0.5, 0.5], [0, 0]], [[0.5, 0], [0, 0.5]])
    shared = mg.Policy.from_function(
        lambda t, state: {a: p for a, p in np.ndenumerate(joint[game.states.index(state)]) if p},
        game,
    )
    bots = [mg.openspiel_bot(shared, player, seed=0) for player in range(2)]
    endings = set()
    for seed in range(20):
        state = spiel.new_initial_state()
        pyspiel.evaluate_bots(state, bots, seed)
        endings.add(tuple(state.history()[-2:]))
    assert endings == {(0, 0), (1, 1)}


def test_a_bot_knows_who_has_been_paid():
    game = mg.from_openspiel(PATHS, 4)
    right, left, stay = 3, 1, 0
    policy = mg.Policy.from_function(lambda t, s: (right if "paid" in s else stay, stay), game)
    state = pyspiel.load_game(PATHS).new_initial_state()
    for actions in ([left, stay], [right, stay]):
        state.apply_actions(actions)
    assert mg.openspiel_bot(policy, 0).step(state) == right


@pytest.mark.parametrize(
    ("file", "spec", "horizon"),
    [
        ("soccer", "markov_soccer", 2),
        ("soccer_limit", "markov_soccer(horizon=3)", None),
        ("oshi_zumo", "oshi_zumo(coins=5,size=1,min_bid=1)", None),
        ("goofspiel", "goofspiel(num_cards=3)", None),
    ],
)
def test_saved_policies_still_match(file, spec, horizon):
    saved = mg.Solution.load(Path(__file__).parent / "saved" / f"openspiel_{file}.npz")
    game = mg.from_openspiel(spec, horizon)
    assert list(saved.policy.space.states) == list(game.states)
    assert mg.evaluate(game, saved).gap < 1e-9


@pytest.mark.parametrize(
    ("spec", "most_moves"),
    [
        ("snake", 10_000),
        ("python_iterated_prisoners_dilemma", 5_000),
        ("capture_the_flag", 10_000),
        ("oshi_zumo", 20_000),
        ("blotto(coins=15,fields=5)", 2_000),
    ],
)
def test_a_large_game_is_a_simulator_after_little_work(spec, most_moves, monkeypatch):
    after = openspiel_driver.Node.after
    moves = iter(range(most_moves))

    def counted(node, actions):
        if next(moves, None) is None:
            pytest.fail("The import goes on for too long.")
        return after(node, actions)

    monkeypatch.setattr(openspiel_driver.Node, "after", counted)
    assert isinstance(mg.from_openspiel(spec), mg.Simulator)
