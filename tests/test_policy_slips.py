"""A slip in a policy function or a policy table is never read as another policy."""

import itertools
import random
import secrets
import sys
from collections import defaultdict, namedtuple
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import markovgames as mg

SAVED = Path(__file__).parent / "saved"


def shop(horizon=2, actions=("hold", "sell"), states=(1, 2, 3), **more):
    """Selling pays the stock less 2.5, and the stock never changes."""
    rewards = np.array([[[0], [stock - 2.5]] for stock in (1, 2, 3)])
    moves = np.broadcast_to(np.eye(3)[:, None], (3, 2, 3))
    return mg.TabularGame(rewards, moves, horizon=horizon, states=states, actions=[actions], **more)


def pennies(**more):
    payoff = np.array([[[1.0, -1], [-1, 1]]])
    rewards = np.stack([payoff, -payoff], axis=-1)
    return mg.TabularGame(rewards, np.ones((1, 2, 2, 1)), horizon=1, **more)


def walk(horizon, last=None, **more):
    """States 0, 1, 2, ... are found by playing, and action `state % 2` pays 1."""

    def step(t, state, actions, rng):
        return None if state == last else state + 1, (float(actions[0] == state % 2),)

    return mg.Simulator(step, start=0, actions=[2], horizon=horizon, reward_range=(0, 1), **more)


def sell_above(state, threshold=2):
    return "sell" if state > threshold else "hold"


def sell_last(t, state):
    return "sell" if t == 1 and state > 2 else "hold"


class Seller:
    def rule(self, stock, threshold=2):
        return sell_above(stock, threshold)

    __call__ = rule


@pytest.mark.parametrize(
    "rule",
    [
        sell_above,
        Seller(),
        Seller().rule,
        partial(lambda threshold, state: sell_above(state, threshold), 2),
        partial(lambda state, t: sell_above(state, t), t=2),
        lambda state, *more: sell_above(state, *more),
        lambda state, *, threshold=2: sell_above(state, threshold),
        lambda *, state: sell_above(state),
        cache(sell_above),
        {1: "hold", 2: "hold", 3: "sell"}.get,
    ],
)
def test_a_function_of_the_state_gets_the_state(rule):
    assert mg.evaluate(shop(), rule).values.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    "rule",
    [
        lambda t, state=None: sell_last(t, state),
        lambda t, state, k=2: sell_last(t, state + k - 2),
        lambda t, s, step=1: sell_last(t, s * step),
        lambda day, stock: sell_last(day, stock),
        lambda state, t: sell_last(t, state),
        lambda state, t=0: sell_last(t, state),
        lambda state, *, t: sell_last(t, state),
        lambda *, t, state: sell_last(t, state),
        lambda *both: sell_last(*both),
    ],
)
def test_a_function_of_step_and_state_gets_both(rule):
    assert mg.evaluate(shop(), rule).values.tolist() == [[0, 0, 0.5]]


@pytest.mark.parametrize(
    "rule",
    [
        lambda state, threshold: "hold",
        lambda state, t=2: "hold",
        lambda stock, t: "hold",
        lambda t, threshold=2: "hold",
        lambda t: "hold",
        lambda t, state, more: "hold",
        lambda: "hold",
    ],
)
def test_parameters_with_two_readings_are_refused(rule):
    with pytest.raises(mg.GameError, match=r"Name its parameters \(t, state\)"):
        mg.evaluate(shop(), rule)


class Explorer:
    def __init__(self, rng, epsilon):
        self.parts = {"rng": rng}
        self.epsilon = epsilon

    def explores(self):
        return self.parts["rng"].random() < self.epsilon

    def act(self, state):
        return int(self.explores()), 0


def samplers():
    draw = np.random.default_rng(0).random
    turns = itertools.cycle([0, 1])
    return [
        Explorer(np.random.default_rng(0), 0.5).act,
        Explorer(np.random.default_rng(0), 0.002).act,
        Explorer(np.random.RandomState(0), 0.01).act,
        Explorer(random.Random(0), 0.01).act,
        Explorer(random.SystemRandom(), 0.02).act,
        Explorer(random, 0.02).act,
        Explorer(np.random, 0.02).act,
        lambda state: (int(draw() < 0.01), 0),
        lambda state: (int(np.random.default_rng().random() < 0.02), 0),
        lambda state: (int(secrets.randbelow(50) == 0), 0),
        lambda state: (next(turns), 0),
        lambda t, state, rng: (0, 0),
    ]


@pytest.mark.parametrize(
    "verb",
    [mg.evaluate, partial(mg.certify, samples=100, workers=1), partial(mg.simulate, workers=1)],
)
def test_a_function_that_samples_is_refused(verb):
    for rule in samplers():
        with pytest.raises(mg.GameError, match="Return the probabilities"):
            verb(pennies(), rule)


def test_sampling_in_one_late_state_is_refused():
    rng = np.random.default_rng(0)
    for verb in (partial(mg.certify, samples=2000), mg.simulate):
        with pytest.raises(mg.GameError, match="state 37"):
            verb(walk(40), lambda t, s: int(s == 37 and rng.random() < 0.01), workers=1)


def test_a_deterministic_function_may_draw_or_be_noisy():
    rng = np.random.default_rng(0)
    fair = np.array([0.5, 0.5])
    assert mg.evaluate(pennies(), Explorer(rng, 0).act).gap == 2
    assert mg.evaluate(pennies(), cache(lambda state: (int(rng.integers(2)), 0))).gap == 2
    assert mg.evaluate(pennies(), lambda state: (fair + 1e-7 * rng.random(2), fair)).gap < 1e-6


def test_a_function_that_draws_nothing_is_hardly_asked_again():
    class Agent:
        rng = np.random.default_rng(0)
        calls = 0

        def act(self, t, state, explore=False):
            self.calls += 1
            return self.rng.choice(["hold", "sell"]) if explore else "hold"

    agent = Agent()
    mg.evaluate(shop(horizon=500), agent.act)
    assert 1500 < agent.calls < 1600


def test_exiting_in_a_function_is_an_error():
    with pytest.raises(mg.GameError, match="failed at step 0"):
        mg.evaluate(shop(), lambda state: sys.exit())


def test_a_policy_from_a_function_covers_states_that_are_found_later():
    policy = mg.Policy.from_function(lambda state: state % 2, walk(4))
    assert mg.simulate(walk(4), policy, 20, seed=0, workers=1).u_0.all()
    assert mg.certify(walk(4), policy, 2000, seed=0, workers=1).estimate == 0
    with pytest.raises(mg.GameError, match="cannot be listed"):
        policy.to_frame()


def test_an_action_is_not_mistaken_for_probabilities():
    game = shop(actions=[(0, 1), (1, 0)])
    assert mg.evaluate(game, lambda state: (0, 1)).values.tolist() == [[0, 0, 0]]
    with pytest.raises(mg.GameError, match="both an action and"):
        mg.evaluate(game, lambda state: np.array([0, 1]))
    game = shop(actions=[(0, -1), (1, 0)])
    assert mg.evaluate(game, lambda state: [0, -1]).values.tolist() == [[0, 0, 0]]
    with pytest.raises(mg.GameError, match="may be the action '1'"):
        mg.evaluate(shop(actions=["1", "2"]), lambda state: 1)


def test_entries_go_to_the_players_that_they_name():
    game = pennies(players=["ann", "bob"])
    Pair = namedtuple("Pair", "bob ann")
    for answer in (Pair(bob=1, ann=0), pd.Series({"bob": 1, "ann": 0})):
        policy = mg.Policy.from_function(lambda state, answer=answer: answer, game)
        assert policy.joint(0, 0)[0, 1] == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"ann": 0, "bob": 1, "Bob": 0}, "'Bob' is not a player"),
        (defaultdict(int, ann=1), "nothing for player 'bob'"),
        ({0, 1}, "nothing for player 'bob'"),
    ],
)
def test_entries_for_the_wrong_players_are_refused(answer, message):
    with pytest.raises(mg.GameError, match=message):
        mg.evaluate(pennies(players=["ann", "bob"]), lambda state: answer)


def test_labels_that_have_moved_are_not_matched_by_position():
    numbered = mg.solve(shop(states=3))
    assert mg.evaluate(shop(states=list("abc")), numbered).gap == 0
    assert mg.evaluate(shop(states=[1, 2, 3]), numbered).gap == 0
    assert mg.evaluate(shop(actions=[1, 2]), mg.solve(shop(actions=2))).gap == 0
    with pytest.raises(mg.GameError, match="says nothing for state 3"):
        mg.evaluate(shop(states=[1, 2, 3]), mg.solve(shop(states=[0, 1, 2])))
    with pytest.raises(mg.GameError, match="has the actions"):
        mg.evaluate(shop(actions=[1, 2]), mg.solve(shop(actions=[0, 1])))
    with pytest.raises(mg.GameError, match="has the players"):
        mg.evaluate(pennies(players=["bob", "cy"]), mg.solve(pennies(players=["ann", "bob"])))


@pytest.mark.parametrize("discount", [None, 0.5])
@pytest.mark.parametrize("more", [{}, {"otherwise": "uniform"}])
def test_a_table_for_four_steps_is_refused_for_eight(discount, more):
    listed = mg.solve(shop(4, discount=discount))
    found = mg.learn(walk(4, discount=discount), 200, seed=0, workers=1, progress=False)
    for solution, make in ((listed, shop), (found, walk)):
        frame = solution.policy.to_frame().drop(columns="otherwise", errors="ignore").assign(**more)
        mg.Policy.from_frame(frame, make(4, discount=discount))
        with pytest.raises(mg.GameError, match="horizon of 4, but the game has 8"):
            mg.Policy.from_frame(frame, make(8, discount=discount))


def test_a_table_may_stop_where_play_does():
    game = walk(8, last=2)
    frame = mg.learn(game, 400, seed=0, workers=1, progress=False).policy.to_frame()
    assert frame.step.max() == 2
    for policy in (
        mg.Policy.from_frame(frame, game),
        mg.Policy.load(SAVED / "early_end_policy.csv", game),
    ):
        assert mg.simulate(game, policy, seed=0, workers=1).u_0.tolist() == [1, 1, 1]
    with pytest.raises(mg.GameError, match="horizon of 8, but the game has 9"):
        mg.Policy.from_frame(frame, walk(9, last=2))


@pytest.mark.parametrize("legal", [None, lambda state: [[0, 1]]])
def test_a_state_listed_for_other_steps_is_not_played_by_those_rows(legal):
    game = walk(2, legal=legal)
    frame = pd.DataFrame({"step": [0, 0, 1], "state": [0, 1, 5], "player": 0, "action": [0, 1, 1]})
    with pytest.raises(mg.GameError, match="nothing for step 1, state 1"):
        mg.simulate(game, mg.Policy.from_frame(frame, game), workers=1)
    lenient = mg.Policy.from_frame(frame.assign(otherwise="uniform"), game)
    assert mg.certify(game, lenient, 4000, seed=0, workers=1).estimate == pytest.approx(
        0.5, abs=0.1
    )


TABLE = pd.DataFrame({"state": [1, 2, 3], "player": 0, "action": ["hold", "hold", "sell"]})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"prob": [1, 1, 0]}, "name it `probability`"),
        ({"Probabilty": "high"}, "name it `probability`"),
        ({"how often": [1, 1, 0.5]}, "name it `probability`"),
        ({"time": 0}, "name it `step`"),
        ({"Zeit": [0, 1, 1]}, "name it `step`"),
        ({"a_thief": "sell"}, "no player 'thief'"),
        ({"a_0": "sell"}, "row 0, column a_0"),
    ],
)
def test_a_column_that_could_change_the_policy_is_refused(columns, message):
    with pytest.raises(mg.GameError, match=message):
        mg.Policy.from_frame(TABLE.assign(**columns), shop())


def test_notes_are_ignored():
    notes = {
        "why": "my guess",
        "value": [0, -1.5, 7],
        "note on time": 1,
        "A comment": "x",
        "Unnamed: 0": range(3),
    }
    assert mg.evaluate(shop(), mg.Policy.from_frame(TABLE.assign(**notes), shop())).gap == 0


def test_a_repeated_row_is_refused():
    frame = pd.concat([TABLE, TABLE], ignore_index=True).assign(probability=0.5)
    with pytest.raises(mg.GameError, match="row 3: an earlier row has the same"):
        mg.Policy.from_frame(frame, shop())


def test_an_export_with_merged_cells_is_the_same_policy(tmp_path):
    pytest.importorskip("openpyxl")
    game = mg.games.big_match(horizon=3)
    frame = mg.solve(game).policy.to_frame()
    frame.set_index(["step", "state", "player", "action"]).to_excel(tmp_path / "p.xlsx")
    again = mg.Policy.load(tmp_path / "p.xlsx", game).to_frame()
    pd.testing.assert_frame_equal(again, frame)


def test_a_policy_for_one_start_is_refused_for_another():
    one_start = mg.Policy.from_frame(TABLE[:1], shop(start=1))
    with pytest.raises(mg.GameError, match="nothing for step 0, state 3"):
        mg.evaluate(shop(start=3), one_start)
    lenient = mg.Policy.from_frame(TABLE[:1].assign(otherwise="uniform"), shop(start=1))
    assert mg.evaluate(shop(start=3), lenient).gap == 0.5
