"""Game tables, Gambit files and the native file."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markovgames as mg
from markovgames.io.loading import to_frame

TABLE = """state,a_Ann,a_Bob,u_Ann,u_Bob,to_state
delta,,,0.5,0.5,
café,NA,x,1.5,-1.5,007
café,NA,y,0.25,2,"café: 0.25, 007: 0.75"
007,None,,3,4,
"""
NFG = 'NFG 1 R "t" { "A" "B \\"q\\"" } { 2 2 } "" { { "" 1e1, 1/2 } { "" 3 4 } } 1 0 2 1'
ODD = ["=1+1", "-x", "@a", " pad ", "a: 1, b", "delta", '"q"', "", "two\nlines", "#N/A", "{é"]


@pytest.fixture(scope="module")
def load_text(tmp_path_factory):
    def load(text, name="game.csv", **options):
        path = tmp_path_factory.getbasetemp() / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return mg.load(path, **options)

    return load


def assert_same(game, other):
    pairs = zip(
        (game.players, game.states, *game.actions),
        (other.players, other.states, *other.actions),
        strict=True,
    )
    assert all(mine.texts() == theirs.texts() for mine, theirs in pairs)
    assert game.horizon == other.horizon
    for name in ("discounts", "starts", "start_weights"):
        np.testing.assert_allclose(getattr(game, name), getattr(other, name), rtol=1e-15)
    for t in range(game.horizon or 1):
        np.testing.assert_array_equal(game.table(t).rewards, other.table(t).rewards)
        for mine, theirs in zip(game.table(t), other.table(t), strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=1e-14)


def test_public_gambit_files(shared_files):
    expected = pd.read_csv(shared_files / "nfg" / "expected.csv")
    assert len(expected) == len(list(shared_files.glob("nfg/*.nfg")))
    for name, _, shape, value, ce, cce, payoffs in expected.itertuples(index=False):
        game = mg.load(shared_files / "nfg" / name)
        assert "x".join(map(str, game.space.shape)) == shape
        actions = [own[int(i == 0)] for i, own in enumerate(game.actions)]
        paid = game.step(0, 0, actions, np.random.default_rng(0))[1]
        assert paid == pytest.approx(list(map(float, payoffs.split())))
        assert game.zero_sum == (value == value)
        if game.zero_sum:
            assert mg.solve(game).values[0, 0] == pytest.approx(value, abs=1e-7)
        for concept, welfare in (("ce", ce), ("cce", cce)):
            assert mg.solve(game, concept, "welfare").values.sum() == pytest.approx(
                welfare, abs=1e-6
            )


def test_public_tables(shared_files):
    games = {path.stem: mg.load(path) for path in shared_files.glob("tables/*.csv")}
    assert_same(games["dynamic_rps_phi"], games["dynamic_rps_to_state"])
    assert mg.solve(games["dynamic_rps_phi"]).values[0] == pytest.approx(
        [0, 1 / 9, -1 / 9], abs=1e-6
    )
    for name, values in (("prisoners_dilemma", [1, 1]), ("stag_hunt", [10, 10])):
        assert mg.solve(games[name], "ce", "welfare").values[:, 0] == pytest.approx(values)
    assert games["two_state_phi"].table(0).row_start.tolist() == [0, 1, 3, 5, 6, 6, 8, 10, 10]


def test_a_table_is_read_by_label(load_text):
    game = load_text(TABLE)
    assert (game.states, game.actions[0], game.actions[1]) == (
        ["café", "007"],
        ["NA", "None"],
        ["x", "y", ""],
    )
    assert game.table(0).rewards.tolist() == [[1.5, -1.5], [0.25, 2], [3, 4]]
    assert game.table(0).probabilities.tolist() == [1, 0.25, 0.75]
    assert load_text(TABLE, horizon=3, discount=1, start="007").starts.tolist() == [1]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy game,,\n\n" + TABLE.replace("\n", "\r\n,,,,,\r\n"),
        TABLE.replace(",", ";").replace(".", ",").replace("25; 007", "25, 007"),
        TABLE.replace("state,a_", "STATE ,A_").replace("u_Bob", "U_BOB").replace(",", " , "),
        TABLE.replace("café", "cafe\u0301", 1),
        TABLE.replace("0.25", "1/4").replace("0.75", "75%").replace("delta", "Delta"),
        TABLE.replace("café: 0.25, 007: 0.75", "{'café': .25, '007': 7.5e-1,}"),
        pd.read_csv(io.StringIO(TABLE), dtype=str, na_filter=False)
        .iloc[:, [4, 5, 1, 0, 3, 2]]
        .to_csv(),
    ],
)
def test_spreadsheet_habits_give_the_same_game(load_text, text):
    assert_same(load_text(text, "GAME.CSV"), load_text(TABLE))


def test_faults_are_reported_together(load_text):
    rows = ["s,a,x,1,oops,s", "s,a,y,1,1,nowhere", "s,b,x,1,1,s: 3", "s,a,x,1,1,"]
    with pytest.raises(mg.GameError) as caught:
        load_text("\n".join(["title", TABLE.splitlines()[0], *rows]), horizon=2)
    for part in (
        "5 faults",
        "row 3, column u_Bob: 'oops'",
        "row 4, column to_state: unknown state 'nowhere'",
        "row 5, column to_state: the probabilities add up to 3",
        "row 6: it repeats row 3",
        "no row for state 's', actions ('b', 'y')",
    ):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("1.5,-", '"1,500",-'), "thousands separator"),
        (TABLE.replace('"', ""), "row 4: it has more cells"),
        (TABLE.replace("u_Bob", "u_Rob"), "rewards for"),
        (TABLE.replace("delta,,,0.5,0.5,", ""), "how long play lasts"),
        (TABLE + "Total,,,4.75,4.5,", "row 6, column state: this looks like a row of totals"),
        ("state;a_p;u_p;to_state\ns;a;1.500;", "thousands separator"),
        (TABLE.encode("cp1252"), "line 3.*UTF-8"),
        ("step,state,a_p,u_p,to_state\n1,s,a,0,s\n2,s,a,0,s", "no rows for step 0"),
    ],
)
def test_clear_refusals(load_text, text, message):
    with pytest.raises(mg.GameError, match=message):
        load_text(text)


def odd_game():
    rng, n = np.random.default_rng(0), len(ODD)
    chances = rng.dirichlet(np.ones(n + 1), (2, n, n, 2))[..., :n]
    chances[:, 0], chances[:, 1], chances[:, 2] = [0.333] * 3 + [0] * (n - 3), 0, np.eye(n)[:, None]
    legal = [~np.eye(n, dtype=bool), np.ones((n, 2), bool)]
    return mg.TabularGame(
        rng.normal(size=(2, n, n, 2, 2)),
        chances,
        horizon=2,
        discount=(0.9, 1),
        legal=legal,
        states=ODD,
        actions=[ODD, 2],
        players=["=p", " q"],
        start={"delta": 0.3, "": 0.7},
        may_end=True,
    )


def found_game():
    def outcomes(t, state, actions):
        return [(0.5, (state[0] + k, 0), (actions[0] - k,)) for k in (1, 2)]

    return mg.TabularGame.from_outcomes(outcomes, actions=[2], start=(0, 0), horizon=3)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "npz"])
@pytest.mark.parametrize("build", [odd_game, found_game, mg.games.big_match])
def test_round_trip(tmp_path, build, suffix):
    game = build()
    mg.save(game, tmp_path / f"game.{suffix}")
    for again in (mg.load(tmp_path / f"game.{suffix}"), mg.load(to_frame(game))):
        assert_same(game, again)
        np.testing.assert_array_equal(game.known, again.known)


def test_text_is_never_a_formula(tmp_path):
    import openpyxl

    for name in ("game.csv", "game.xlsx"):
        mg.save(odd_game(), tmp_path / name)
    texts = pd.read_csv(tmp_path / "game.csv", na_filter=False)[["state", "a_=p", "to_state"]]
    assert not [x for x in texts.to_numpy().ravel() if x.startswith(tuple("=+-@"))]
    page = openpyxl.load_workbook(tmp_path / "game.xlsx").active
    assert {cell.data_type for row in page for cell in row} == {"s", "n"}


def test_a_formula_with_no_saved_value_is_not_a_blank(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["state", "a_p", "u_p", "to_state"])
    book.active.append(["here", "stay", 1, "=A2"])
    book.save(tmp_path / "game.xlsx")
    with pytest.raises(mg.GameError, match="cell D2.*no saved value"):
        mg.load(tmp_path / "game.xlsx", horizon=2)


def test_gambit_forms_and_round_trip(load_text, tmp_path):
    game = load_text(NFG, "game.nfg")
    assert game.players == ["A", 'B "q"']
    assert game.table(0).rewards.tolist() == [[10, 0.5], [3, 4], [0, 0], [10, 0.5]]
    mg.save(game, tmp_path / "game.nfg")
    assert_same(game, mg.load(tmp_path / "game.nfg"))
    with pytest.raises(mg.GameError, match="one state and one step"):
        mg.save(mg.games.big_match(), tmp_path / "game.nfg")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{ 2 2 }" + " 1" * 7, "7 payoffs.*needs 8"),
        ("{ 2 2 }" + " 1" * 9, "9 payoffs.*needs 8"),
        ("{ 99999 99999 } 1", "needs 19,999,600,002"),
        ("{ 1 1 }\n1\nx", "line 3"),
        ('{ 1 1 } { { "" 1 1 } } 2', "outcomes are 0 to 1"),
    ],
)
def test_gambit_faults(load_text, body, message):
    with pytest.raises(mg.GameError, match=message):
        load_text('NFG 1 R "" { "a" "b" } ' + body, "game.nfg")


@pytest.mark.parametrize(
    "name", ["table0_successors", "table0_row_start", "table0_probabilities", "starts"]
)
def test_a_damaged_native_file_is_refused(tmp_path, name):
    mg.save(mg.games.big_match(), tmp_path / "game.npz")
    arrays = dict(np.load(tmp_path / "game.npz"))
    arrays[name][0] += 1000
    np.savez(tmp_path / "game.npz", **arrays)
    with pytest.raises(mg.GameError):
        mg.load(tmp_path / "game.npz")


PIECES = [
    *',;:"{}\n\r \0/-%',
    "",
    "0",
    "1e999",
    "1e300",
    "nan",
    "delta",
    "step,",
    "phi_007",
    "9" * 30,
]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 150), st.integers(0, 8), st.sampled_from(PIECES) | st.text(max_size=3)
    ),
    min_size=1,
    max_size=3,
)


def edited(text, edits):
    for at, length, piece in edits:
        at %= len(text) + 1
        text = text[:at] + piece + text[at + length :]
    return text


@settings(max_examples=300)
@given(st.sampled_from([(TABLE, "f.csv"), (NFG, "f.nfg"), (NFG, "f.xlsx")]), EDITS)
def test_any_text_gives_a_game_or_a_clear_error(load_text, sample, edits):
    try:
        game = load_text(edited(sample[0], edits), sample[1])
    except mg.GameError:
        return
    assert_same(game, mg.load(to_frame(game)))


@pytest.mark.parametrize("suffix", ["xlsx", "npz"])
@given(at=st.integers(0, 10_000), piece=st.binary(max_size=4))
def test_any_bytes_give_a_game_or_a_clear_error(load_text, suffix, at, piece):
    data = (Path(__file__).parent / "saved" / f"intrusion.{suffix}").read_bytes()
    at %= len(data)
    with contextlib.suppress(mg.GameError):
        game = load_text(data[:at] + piece + data[at + len(piece) :], f"f.{suffix}")
        assert game.states == ["healthy", "compromised"]


def test_a_frame_of_any_types():
    frame = pd.DataFrame(
        {"State": [1, 2], "a_p": [None, True], "u_p": np.float32([0.1, 2]), "to_state": [2.0, None]}
    )
    for moves in (frame.to_state, [{2: 1}, {}], pd.array([2, None], "Int64")):
        game = mg.load(frame.assign(to_state=moves).set_index("State"), horizon=2, start="1")
        assert mg.solve(game).values[0, 0] == 2.1
