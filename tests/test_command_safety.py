"""The command never replaces an input, loses a result, or prints a real number as 0."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import markovgames as mg
from markovgames.cli import main
from markovgames.cli.specs import _users_module

BOARDS = """
import markovgames as mg

class Board:
    def __init__(self, x):
        self.x = x
    def __eq__(self, other):
        return isinstance(other, Board) and self.x == other.x
    def __hash__(self):
        return self.x

def make(start):
    def step(t, state, actions, rng):
        print("called")
        return Board(1), (float(actions[0]),)
    return mg.Simulator(step, start=start, actions=[2], horizon=2, reward_range=(0, 1))

at_once, later = make(Board(0)), make("start")
"""
SITES = """
import dataclasses, enum, typing, numpy as np, markovgames as mg

Phase = enum.Enum("Phase", "DAY NIGHT")

class Spot(typing.NamedTuple):
    x: int
    y: int

@dataclasses.dataclass(frozen=True)
class Site:
    owned: frozenset
    phase: Phase
    spot: Spot

def step(t, site, actions, rng):
    return site, (len(site.owned) + 10 * site.phase.value + 100 * site.spot.x,)

start = Site(frozenset({"web", "db"}), Phase.DAY, Spot(np.int64(0), 0))
game = mg.Simulator(step, start=start, actions=[1], horizon=1, reward_range=(0, 999))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in a folder with a game `g.csv` and a policy `p.csv`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    _users_module.cache_clear()
    game = mg.games.big_match(horizon=2)
    mg.save(game, "g.csv")
    mg.Policy.uniform(game).save("p.csv")

    def command(*words, ok=True):
        words = words[0].split() + list(words[1:])
        monkeypatch.setattr(sys, "argv", ["markovgames", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert (ended.value.code == 0) == ok, printed.err
        return printed

    return command


@pytest.mark.parametrize(
    "line",
    [
        "solve g.csv --out g.csv",
        "solve g.csv --out sub/../g.csv",
        "solve g.csv --out soft.csv",
        "solve soft.csv --out hard.csv",
        "learn g.csv --samples 1e14 --out g.csv",
        "evaluate g.csv p.csv --out p.csv",
        "certify g.csv --policy p.csv --samples 1e14 --out p.csv",
        "simulate g.csv p.csv --out p.csv",
        "convert g.csv hard.csv",
        "plot g.csv --out soft.png",
        "compare big_match --model g.csv --samples 1e14 --out g.csv",
        "solve reader.py:game --out g.csv",
        "solve reader.py:game --out code.csv",
        "learn big_match --samples 1e14 --checkpoint sub --out store.npz",
    ],
)
def test_an_input_is_never_replaced(run, line):
    os.mkdir("sub")
    Path("reader.py").write_text("import markovgames as mg\ngame = mg.load('g.csv')")
    links = {"soft.csv": "g.csv", "soft.png": "g.csv", "code.csv": "reader.py"}
    for link, target in (links | {"store.npz": "sub/checkpoint.sqlite"}).items():
        os.symlink(target, link)
    os.link("g.csv", "hard.csv")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert "is an input of this command" in run(line, ok=False).err
    assert {path: path.read_bytes() for path in before} == before


def test_outputs_are_checked_before_the_work(run):
    os.symlink("a.csv", "a.png")
    line = "compare big_match --samples 1e14 --out a.csv --plot a.png"
    assert "are one file" in run(line, ok=False).err
    assert "must end in" in run("learn big_match --samples 1e14 --out a.json", ok=False).err


def test_a_replaced_file_keeps_its_permissions(run):
    Path("p.csv").chmod(0o600)
    run("solve g.csv --out p.csv")
    assert Path("p.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("solve g.csv", "exact"),
        ("evaluate g.csv", "best attack"),
        ("certify g.csv --samples 999 --workers 1", "bounds"),
        ("simulate g.csv", "mean return"),
        ("compare g.csv --samples 999 --method plugin --seeds 1 --workers 1", "plug-in"),
    ],
)
def test_a_result_outlives_an_output_that_fails_after_the_run(run, monkeypatch, line, result):
    replace = Path.replace

    def locked(scratch, target):
        if target.name == "out.csv":
            raise PermissionError(13, "it is open in a spreadsheet")
        return replace(scratch, target)

    monkeypatch.setattr(Path, "replace", locked)
    printed = run(f"{line} --out out.csv", ok=False)
    [spare] = Path().glob("out.rescued-*")
    assert result in printed.out
    assert "open in a spreadsheet" in printed.err and spare.name in printed.err


def test_states_that_cannot_be_saved_cost_no_work(run):
    Path("boards.py").write_text(BOARDS)
    line = "--samples 99 --workers 1 --out s.npz"
    early = run(f"learn boards.py:at_once {line}", ok=False)
    assert "__repr__" in early.err and "called" not in early.err
    assert "values" in run(f"learn boards.py:later {line}", ok=False).out
    [spare] = Path().glob("s.rescued-*.npz")
    assert mg.Solution.load(spare).policy.marginal(0, 1, "Board(x=1)").tolist() == [0, 1]


def test_states_have_one_text_in_options_and_outputs(run):
    Path("sites.py").write_text(SITES)
    typed = "Site(frozenset({'web', 'db', 'vpn'}), phase=<Phase.NIGHT: 2>, spot=(np.int64(3), 0))"
    text = "Site(owned=frozenset({'db', 'vpn', 'web'}), phase=Phase.NIGHT, spot=Spot(x=3, y=0))"
    run("simulate sites.py:game --workers 1 --out m.csv --start", typed)
    assert pd.read_csv("m.csv").loc[0, ["state", "next_state", "u_0"]].tolist() == [text, text, 323]
    run("learn sites.py:game --samples 9 --workers 1 --out s.npz --start", text)
    respelled = text.replace("'db', 'vpn'", "'vpn','db'").replace("x=3", "x=3.0")
    assert text in run("show s.npz --state", respelled).out
    run("simulate sites.py:game --start", "open('ran', 'w')", ok=False)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "source",
    [
        "def game(n=2, **more): return mg.games.big_match(**more)",
        "def game(n=2, **more): return mg.games.big_match(horizon=n, **more)",
        "def game(n=2, **more): return mg.games.big_match(n, **more)",
        "def game(**more): return (lambda: mg.games.big_match())(**more)",
        "def game(*args, **more): return mg.games.big_match()",
        "def game(*args, horizon): return mg.games.big_match(horizon=horizon)",
    ],
)
def test_a_game_function_is_called_and_gets_the_horizon(run, source):
    Path("maker.py").write_text(f"import markovgames as mg\n{source}")
    assert "horizon 7" in run("solve maker.py:game --horizon 7").out


def test_a_game_functions_own_type_error_is_not_hidden_by_a_retry(run):
    source = """import markovgames as mg
def game(**more):
    if more:
        raise TypeError("'horizon' is mishandled")
    return mg.games.big_match()
"""
    Path("faulty.py").write_text(source)
    assert "line 4: TypeError" in run("solve faulty.py:game --horizon 7", ok=False).err


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("sys.exit()", "solve exits.py:game"),
        ("game = lambda: sys.exit(0)", "solve exits.py:game"),
        ("rule = lambda state: sys.exit()", "evaluate g.csv exits.py:rule"),
    ],
)
def test_exiting_in_a_users_file_is_an_error(run, source, line):
    Path("exits.py").write_text(f"import sys\n{source}")
    assert "exit" in run(line, ok=False).err.lower().replace("exits.py", "")


@pytest.mark.parametrize("encoding", ["ascii", "cp1251"])
def test_any_encoding_can_be_printed_to(run, monkeypatch, encoding):
    game = mg.TabularGame(np.ones((1, 2, 1)), np.ones((1, 2, 1)), horizon=1, players=["警備"])
    mg.save(game, "g.npz")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    run("solve g.npz")
    assert b"gap" in sys.stdout.buffer.getvalue()


def test_an_unplayed_penalty_hides_no_number(run):
    rewards = np.array([[[56.28], [56.78], [-1e15]]])
    mg.save(mg.TabularGame(rewards, np.ones((1, 3, 1)), horizon=1), "g.npz")
    Path("p.csv").write_text("state,player,action\n0,0,0")
    text = run("evaluate g.npz p.csv").out
    assert "player 0: 56.28" in text and "0.5  (exact" in text and "opening with 1" in text


def test_rounding_errors_are_shown_as_zero(run):
    rewards = np.array([[[0.1], [0.2], [-0.3]]])
    mg.save(mg.TabularGame(rewards, np.ones((1, 3, 1)), horizon=1), "g.npz")
    assert json.loads(run("evaluate g.npz --json").out)["values"] != [[0]]
    assert "player 0: 0\n" in run("evaluate g.npz").out


@pytest.mark.parametrize("verb", ["learn", "certify", "compare --method plugin --seeds 1"])
def test_a_result_from_a_checkpoint_says_so(run, verb):
    line = f"{verb} g.csv --samples 5000 --workers 1 --checkpoint run"
    assert "checkpoint" not in run(line).out
    assert "from the checkpoint" in run(line).out
    assert json.loads(run(f"{line} --json").out)["resumed"] > 0


@pytest.mark.parametrize(
    "line",
    [
        "solve leaky.csv",
        "learn leaky.csv --samples 99 --workers 1",
        "evaluate leaky.csv",
        "certify leaky.csv --samples 99 --workers 1",
        "check leaky.csv --samples 99",
        "simulate leaky.csv --workers 1",
        "plot leaky.csv",
        "convert leaky.csv out.npz",
        "compare leaky.csv --model leaky.csv --samples 99 --method plugin --seeds 1 --workers 1",
    ],
)
def test_every_verb_takes_may_end(run, line):
    Path("leaky.csv").write_text("state,a_me,u_me,to_state,horizon\nx,go,1,x: 0.6,3\n")
    assert "may_end" in run(line, ok=False).err
    run(f"{line} --may-end")
