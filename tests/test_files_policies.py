"""Policy tables, `show` and `convert`."""

import json
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from test_files import EDITS, edited, found_game, odd_game

import markovgames as mg
from markovgames.policies.rules import Joint, Mixture

TYPED = """step,state,player,action,probability
,calm,guard,north,0.33
,calm,guard,south,0.33
,calm,guard,rest,0.33
,calm,thief,go,1
1,calm,guard,rest,100%
,alarm,guard,north,1
,alarm,thief,wait,1
"""
Spot = namedtuple("Spot", "x y")


def patrol():
    return mg.TabularGame(
        np.arange(36.0).reshape(3, 3, 2, 2) % 7,
        np.broadcast_to([0.5, 0.5, 0], (3, 3, 2, 3)),
        horizon=3,
        start="calm",
        players=["guard", "thief"],
        states=["calm", "alarm", "unused"],
        actions=[["north", "south", "rest"], ["go", "wait"]],
    )


def random_rule(space, kind, seed=0):
    rng, count = np.random.default_rng(seed), 1 if kind == "product" else 3
    shares = rng.random((count, space.slots))
    sums = np.add.reduceat(shares, space.layout.slot_start[:-1], axis=1)
    weights = np.ascontiguousarray(rng.dirichlet(np.ones(count), len(space.states)).T)
    rule = Mixture(weights, shares / np.repeat(sums, space.counts.ravel(), axis=1))
    if kind != "joint":
        return rule
    return Joint.from_dense(
        space, np.concatenate([rule.joint(space, s) for s in range(len(space.states))])
    )


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    def load(text):
        path = tmp_path_factory.getbasetemp() / "policy.csv"
        path.write_bytes(text.encode())
        return mg.Policy.load(path, patrol())

    return load


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "kinds", [["product"], ["mixture", "product"], ["joint", "joint"], ["mixture", "joint"]]
)
def test_round_trip_keeps_the_correlation(tmp_path, kinds, suffix):
    game = odd_game()
    policy = mg.Policy(
        game.space, [random_rule(game.space, kind, t) for t, kind in enumerate(kinds)]
    )
    policy.save(tmp_path / f"p.{suffix}")
    for again in (
        mg.Policy.load(tmp_path / f"p.{suffix}", game),
        mg.Policy.from_frame(policy.to_frame(), game),
    ):
        for t in range(2):
            for state in game.states:
                np.testing.assert_allclose(
                    again.joint(t, state), policy.joint(t, state), atol=1e-14
                )


def test_a_mixture_of_many_players_stays_small():
    game = mg.Simulator(lambda *_: None, states=2, actions=[4] * 40, horizon=2, reward_range=(0, 1))
    rule = random_rule(game.space, "mixture")
    frame = mg.Policy(game.space, [rule]).to_frame()
    assert len(frame) == 2 * 3 * 40 * 4
    np.testing.assert_allclose(
        mg.Policy.from_frame(frame, game).rules[0].probabilities, rule.probabilities
    )


def test_unknown_pairs_are_left_out():
    game = found_game()
    frame = mg.solve(game).policy.to_frame()
    assert len(frame) == 2 * game.known.sum()
    np.testing.assert_array_equal(mg.Policy.from_frame(frame, game).known, game.known)


def test_a_typed_policy(typed):
    policy = typed(TYPED)
    played = np.array([policy.marginal("guard", t, "calm") for t in range(3)])
    np.testing.assert_allclose(played, [[1 / 3] * 3, [0, 0, 1], [1 / 3] * 3])
    assert policy.marginal("thief", 1, "calm").tolist() == [1, 0]


def test_joint_actions_beside_rows_by_player(typed):
    rows = "calm,,,north,go,1/2\ncalm,,,rest,wait,1/2\nalarm,guard,south,,,1\nalarm,thief,go,,,1"
    policy = typed("state,player,action,a_guard,a_thief,probability\n" + rows)
    assert policy.joint(2, "calm").tolist() == [[0.5, 0], [0, 0], [0, 0.5]]
    assert policy.joint(0, "alarm")[1, 0] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",alarm,thief,wait,1", "", "nothing for player 'thief' at every step, state 'alarm'"),
        (",alarm,", ",unused,", "no rows for step 1, state 'alarm'"),
        ("south,0.33", "south,0.2", "row 2, column probability.*0.86"),
        ("wait", "nap", "row 8, column action: unknown action 'nap'"),
        ("1,calm", "3,calm", "row 6, column step.*0 to 2"),
    ],
)
def test_faults_are_named(typed, old, new, message):
    with pytest.raises(mg.GameError, match=message):
        typed(TYPED.replace(old, new))


@settings(max_examples=200)
@given(EDITS)
def test_any_text_gives_a_policy_or_a_clear_error(typed, edits):
    try:
        policy = typed(edited(TYPED, edits))
    except mg.GameError:
        return
    assert policy.joint(0, "calm").sum() == pytest.approx(1)


def test_states_found_by_playing_are_matched_by_text():
    def step(t, state, actions, rng):
        return Spot(1, 0), (float(actions[0] == "b" and state.x == 1),)

    game = mg.Simulator(
        step, start=Spot(0, 0), actions=[["a", "b"]], horizon=2, reward_range=(0, 1)
    )
    for action, gap in (("a", 1), ("b", 0)):
        frame = pd.DataFrame({"state": ["Spot(x=0, y=0)", "(1,0)"], "player": 0, "action": action})
        policy = mg.Policy.from_frame(frame, game)
        assert policy.sample(1, Spot(1, 0), np.random.default_rng(0)) == (action,)
        assert mg.certify(game, policy, 4000, seed=0).estimate == pytest.approx(gap, abs=0.05)
    with pytest.raises(mg.GameError, match=r"state Spot\(x=0, y=0\)"):
        mg.Policy.from_frame(frame[1:], game)
    misspelt = frame.replace("(1,0)", "(1,9)")
    with pytest.raises(mg.GameError, match=r"nothing for step 1, state Spot\(x=1, y=0\)"):
        mg.certify(game, mg.Policy.from_frame(misspelt, game), 4000)
    lenient = mg.Policy.from_frame(misspelt.assign(otherwise="uniform"), game)
    assert mg.certify(game, lenient, 4000, seed=0).estimate == pytest.approx(0.5, abs=0.1)


def test_show_and_convert(command, tmp_path):
    game = patrol()
    solution = mg.solve(game, "ce")
    solution.save(tmp_path / "s.npz")
    text = command("show", "s.npz", "--out", "p.csv").stdout
    assert "state calm" in text and "shared draw" in text
    assert mg.Policy.load(tmp_path / "p.csv", game).correlated
    shown = command("show", "s.npz", "--state", "alarm", "--step", 2, "--player", "thief", "--json")
    actions = json.loads(shown.stdout)["states"][0]["players"]["thief"]["actions"]
    assert [actions["go"], actions["wait"]] == solution.policy.marginal(
        "thief", 2, "alarm"
    ).tolist()
    assert "'calm'" in command("show", "s.npz", "--state", "clam", ok=False).stderr
    command("convert", "big_match", "g.csv", "--horizon", 4)
    assert mg.load(tmp_path / "g.csv").horizon == 4
