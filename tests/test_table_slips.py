"""Tables and Gambit files that could pass for another game."""

import datetime
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import markovgames as mg

HEADER = ["state", "a_p", "u_p", "to_state"]
ROWS = [["calm", "wait", 0.5, "calm"], ["calm", "work", 1, "calm"], ["busy", "wait", 0, "calm"]]
FRAME = pd.DataFrame(ROWS, columns=HEADER)


def load(frame, **options):
    return mg.load(frame, **{"horizon": 10} | options)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("discount", 0.9),
        ("Start", ["here", "", ""]),
        ("probability", 0.5),
        ("discuont", "0.9 a year"),
        ("horizn", 3),
        ("start_probabilty", [1, 1, 0]),
        ("rabais", 0.9),
        ("final?", ["no", "no", "yes"]),
        ("then", "busy"),
        ("start id", [1, 1, 0]),
    ],
)
def test_a_column_that_could_change_the_game_is_refused(heading, cells):
    with pytest.raises(mg.GameError, match=f"column {heading[:-1]}.* could change the game"):
        load(FRAME.assign(**{heading: cells}))


def test_notes_are_ignored():
    notes = {"Notes": 3, "row id": 7, "No.": [1, 2, 3], "state name": "as agreed", "discount": None}
    assert load(FRAME.assign(**notes)).table(0).rewards.tolist() == [[0.5], [1], [0]]


def test_headings_as_people_type_them():
    game = load(FRAME.set_axis(["State", "A Night Guard", "u_night_guard", "To-State"], axis=1))
    assert game.players == ["Night Guard"]


@pytest.mark.parametrize(
    ("row", "column", "typo"),
    [(1, "state", "Calm"), (1, "state", "ca lm"), (1, "to_state", "Calm")],
)
def test_a_label_in_another_case_is_refused(row, column, typo):
    frame = FRAME.copy()
    frame.loc[row, column] = typo
    with pytest.raises(mg.GameError, match=f"column {column}.*'{typo}'"):
        load(frame)


def test_distinct_labels_may_differ_only_in_case():
    legal = [np.eye(2, dtype=bool)]
    labels = {"states": ["a", "A"], "actions": [["go", "Go"]], "legal": legal}
    game = mg.TabularGame(np.ones((2, 2, 1)), np.eye(2)[[[0, 0], [1, 1]]], horizon=2, **labels)
    again = mg.load(mg.to_frame(game))
    assert (again.states, again.actions[0]) == (["a", "A"], ["go", "Go"])


def test_a_start_that_is_a_number_goes_by_its_text():
    frame = FRAME.replace({"calm": 1, "busy": 2})
    assert load(frame, start=1).starts.tolist() == load(frame, start={1: 1}).starts.tolist() == [0]


def test_discounts_go_by_player():
    game = mg.games.big_match().replace(discount=pd.Series({"column": 0.5, "row": 0.9}))
    assert game.discounts.tolist() == [0.9, 0.5]


def test_a_state_named_delta_is_not_a_discount():
    with pytest.raises(mg.GameError, match='Write a state as "delta"'):
        load(FRAME.replace("busy", "delta"))


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("horizon", [1, 3])
def test_a_listing_serves_only_its_own_horizon_and_start(suffix, stationary, horizon, tmp_path):
    path = tmp_path / f"game.{suffix}"
    game = mg.TabularGame.from_outcomes(
        lambda t, s, a: [(1, s + 1, 1)],
        start=0,
        actions=[1],
        horizon=horizon,
        stationary=stationary,
    )
    mg.save(game, path)
    assert mg.load(path, horizon=horizon, start=0).horizon == horizon
    for change in (lambda: mg.load(path, horizon=6), lambda: mg.load(path).replace(horizon=6)):
        with pytest.raises(mg.GameError, match="anew"):
            change()
    with pytest.raises(mg.GameError, match="start|step 0|Unknown state"):
        mg.load(path, start=1)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["2,000", "1,250.25", "0.5"], [2000, 1250.25, 0.5]),
        (["2.000", "1.250,25", "0,5"], [2000, 1250.25, 0.5]),
        (["2.000", "1.000.000", "3"], [2000, 1e6, 3]),
        (["(3)", "(1,250.25)", "(1/2)"], [-3, -1250.25, -0.5]),
        ([1.234, "1,250.25", 2], [1.234, 1250.25, 2]),
        ([1.234, "0,5", 2], [1.234, 0.5, 2]),
    ],
)
def test_numbers_as_people_type_them(typed, meant):
    assert load(FRAME.assign(u_p=typed)).table(0).rewards.ravel().tolist() == meant


def test_merged_cells_hold_their_value_in_every_row(tmp_path):
    FRAME.set_index(["to_state", "state", "a_p"]).to_excel(tmp_path / "game.xlsx")
    assert len(openpyxl.load_workbook(tmp_path / "game.xlsx").active.merged_cells.ranges) == 2
    game = load(tmp_path / "game.xlsx")
    assert game.table(0).successors.tolist() == [0, 0, 0]
    policy = {"state": ["calm", "calm", "busy"], "player": "p", "action": ["wait", "work", "wait"]}
    frame = pd.DataFrame(policy | {"probability": [0.25, 0.75, 1]})
    frame.set_index(list(policy)).to_excel(tmp_path / "policy.xlsx")
    assert mg.Policy.load(tmp_path / "policy.xlsx", game).joint(0, "calm").tolist() == [0.25, 0.75]


def workbook(path, cell, value, saved=b"", calculation=b"<calcPr/>"):
    """The table with one cell changed. A formula gets the `saved` value."""
    book = openpyxl.Workbook()
    for row in [[*HEADER, "notes"], *ROWS]:
        book.active.append(row)
    book.active[cell] = value
    book.calculation = None
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            part = source.read(name).replace(b"</workbook>", calculation + b"</workbook>")
            for empty in (b"<v />", b"<v/>", b"<v></v>"):
                part = part.replace(empty, b"<v>" + saved + b"</v>")
            target.writestr(name, part)
    return path


XLSXWRITER = b'<calcPr calcId="124519" fullCalcOnLoad="1"/>'
EXCEL = b'<calcPr calcId="191029"/>'


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("C3", "=-C2", b"0", XLSXWRITER), "cell C3.*placeholder"),
        (("C3", "=-C2", b"0", b'<calcPr calcMode="manual" calcOnSave="0"/>'), "placeholder"),
        (("C3", "=-C2", b"7", b'<calcPr calcId="191029" fullCalcOnLoad="1"/>'), "out of date"),
        (("B3", "#REF!"), "cell B3.*error #REF!"),
        (("C3", datetime.datetime(2026, 1, 2)), "row 3.*is a date"),
    ],
)
def test_a_cell_that_cannot_be_trusted_is_refused(tmp_path, change, message):
    with pytest.raises(mg.GameError, match=message):
        load(workbook(tmp_path / "game.xlsx", *change))


@pytest.mark.parametrize(
    ("change", "reward"),
    [
        (("C3", "=C4", b"0", EXCEL), 0),
        (("C3", "=-C2", b"-0.5", XLSXWRITER), -0.5),
        (("E3", "=-C2", b"0", XLSXWRITER), 1),
        (("E3", "#REF!"), 1),
    ],
)
def test_computed_formulas_and_notes_pass(tmp_path, change, reward):
    assert load(workbook(tmp_path / "game.xlsx", *change)).table(0).rewards[1, 0] == reward


def test_gambit_escapes_only_quotes(tmp_path):
    path = tmp_path / "game.nfg"
    labels = r'{ "a\b" "c\\d" "e\"f" }'
    path.write_text(f'NFG 1 R "" {{ "p" }} {{ {labels} }} 1 2 3')
    game = mg.load(path)
    mg.save(game, path)
    assert labels in path.read_text()
    assert game.actions[0] == mg.load(path).actions[0] == [r"a\b", r"c\\d", 'e"f']
    with pytest.raises(mg.GameError, match="horizon is 5"):
        mg.load(path, horizon=5)
    unclosed = mg.TabularGame([[[0]]], [[[1]]], horizon=1, players=["p\\"])
    with pytest.raises(mg.GameError, match="ends in a backslash"):
        mg.save(unclosed, path)
