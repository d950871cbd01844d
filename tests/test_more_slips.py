"""Slips in spreadsheets, labelled arrays and functions that a new user made."""

import numpy as np
import pandas as pd
import pytest

import markovgames as mg

HEADER = "state,a_p,u_p,to_state\n"


def value_of(tmp_path, text, **options):
    (tmp_path / "game.csv").write_text(text)
    return mg.solve(mg.load(tmp_path / "game.csv", **options)).values[0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("discount,0.9,,\n\n" + HEADER + "a,x,1,a\n", "'discount' is outside"),
        ("state,a_p,u_p,to_state,,\na,x,1,a,Gamma:,0.9\n", "'Gamma:' is outside"),
        ("state,a_p,u_p,to_state,tax\na,x,1,a,$0\na,y,2,a,5 EUR\n", "column tax"),
        ("state;a_p;u_p;to_state\na;x;1,500;a\na;y;250;a: 0.5, : 0.5\n", "thousands"),
        (HEADER + "calm,rest,1,calm\nclam,work,2,calm\n", "row 3.*'clam' looks like"),
        (HEADER + "a,x,1,a\na,y,2,a\na,Subtotal,3,\nb,x,0,a\n", "row 4.*sum of the rows"),
        (HEADER + "a,x,1,a\na,y,2,a\na Total,,3,\nb,x,0,a\n", "row 4.*sum of the rows"),
        (HEADER + "a,x,1,a\na,y,2", "row 3: the file stops"),
    ],
)
def test_numbers_that_would_be_lost_or_misread_are_refused(tmp_path, text, message):
    with pytest.raises(mg.GameError, match=message):
        value_of(tmp_path, text, horizon=5)


def test_labels_that_only_look_alike_are_read(tmp_path):
    text = HEADER + "1_11,C,1,11_1\n1_11,S,0,\n11_1,c,2,\n11_1,s,3,\n"
    assert value_of(tmp_path, "A game with a discount of 1\n" + text, horizon=2) == 4


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ("a,x,1,a\nDiscount,,0.5,\n", 1.5),
        ("a,x,1,gamma\ngamma,,0.5,\n", 1.5),
        ("a,x,1,a\na,total,5,\n", 6),
        ("a,x,1,a\na,y,2\n", 3),
        ("room a,x,1,\nroom b,y,2,\n", 1),
        ('calm,rest,1,calm\n"""clam""",work,2,calm\n', 2),
    ],
)
def test_rows_that_only_look_like_slips_are_read(tmp_path, rows, value):
    assert value_of(tmp_path, HEADER + rows, horizon=2) == value


def test_a_saved_game_that_looks_like_a_slip_loads_back(tmp_path):
    moves = {("calm", "rest"): "calm", ("calm", "total"): None, ("clam", "work"): "calm"}
    game = mg.TabularGame.from_outcomes(
        lambda t, state, actions: [(1, moves[state, actions[0]], 1)],
        states=["calm", "clam"],
        actions=[["rest", "total", "work"]],
        legal=lambda state: [[action for own, action in moves if own == state]],
        discount=0.5,
        stationary=True,
    )
    mg.save(game, tmp_path / "game.csv")
    assert mg.solve(mg.load(tmp_path / "game.csv")).values == pytest.approx(2)


@pytest.mark.parametrize("successor", [np.nan, (1, np.float32("nan"))])
def test_a_next_state_that_is_not_a_number_is_refused(successor):
    options = {"start": 0, "actions": [2], "horizon": 3}
    with pytest.raises(mg.GameError, match="step 0, state 0.*not a number"):
        mg.TabularGame.from_outcomes(lambda *_: [(1, successor, 1)], **options)
    with pytest.raises(mg.SimulatorError, match="not a number"):
        mg.learn(mg.Simulator(lambda *_: (successor, 1), reward_range=(0, 1), **options), 1000)


def test_a_hidden_worksheet_gives_way_to_a_visible_one(tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name, paid in (("old", 1), ("current", 7)):
            rows = pd.DataFrame({"state": ["a"], "a_p": "x", "u_p": paid, "to_state": "a"})
            rows.to_excel(book, sheet_name=name, index=False)
        book.book["old"].sheet_state = "hidden"
        book.book.active = 1
    assert mg.solve(mg.load(tmp_path / "two.xlsx", horizon=1)).values[0, 0] == 7


def one_choice(**options):
    rewards, moves = [[[1], [5], [9]]], np.ones((1, 3, 1))
    return mg.TabularGame(rewards, moves, horizon=1, actions=[["a", "b", "c"]], **options)


def test_labelled_flags_and_probabilities_go_by_their_labels():
    only_a = pd.DataFrame({"c": [0], "b": [0], "a": [1]})
    assert mg.solve(one_choice(legal=[only_a])).values[0, 0] == 1
    assert mg.solve(one_choice(legal=lambda s: [{"a": 1, "b": 1, "c": 0}])).values[0, 0] == 5
    game = one_choice()
    assert mg.evaluate(game, mg.Policy.from_marginals([only_a], game)).values[0, 0] == 1


@pytest.mark.parametrize("policy", [lambda week, stock=3: "a", lambda stock, day: "a"])
def test_a_policy_whose_parameters_may_be_in_either_order_is_refused(policy):
    with pytest.raises(mg.GameError, match="Cannot tell how to call"):
        mg.evaluate(one_choice(), policy)


def test_unnamed_players_take_a_series_in_order():
    paid = pd.Series({"profit_a": 1, "profit_b": 2})
    game = mg.TabularGame.from_outcomes(
        lambda *_: [(1, 0, paid)], start=0, actions=(1, 1), horizon=1
    )
    assert mg.solve(game).values[:, 0].tolist() == [1, 2]


def test_a_function_that_draws_its_outcomes_is_refused():
    rng = np.random.default_rng(0)
    options = {"start": 0, "actions": [2], "horizon": 3}
    with pytest.raises(mg.GameError, match="differ from one call to the next"):
        mg.TabularGame.from_outcomes(lambda *_: [(1, 0, rng.poisson(3))], **options)
    shuffled = mg.TabularGame.from_outcomes(
        lambda *_: [(0.5, int(s), int(s)) for s in rng.permutation(2)], **options
    )
    assert mg.solve(shuffled).values[0, 0] == 1.5


def test_a_file_that_a_policy_reads_when_called_is_not_replaced(command, tmp_path):
    (tmp_path / "rules.csv").write_text("top")
    (tmp_path / "own.py").write_text("rule = lambda state: (open('rules.csv').read(), 'left')")
    result = command("evaluate", "big_match", "own.py:rule", "--out", "rules.csv", ok=False)
    assert "would replace" in result.stderr
    assert (tmp_path / "rules.csv").read_text() == "top"
    assert len(list(tmp_path.glob("rules.rescued-*"))) == 1
