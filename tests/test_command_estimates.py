"""The command on logs and saved samples: it says what is an estimate, and loses no samples."""

import json
import shlex

import pytest

import markovgames as mg
from markovgames.cli import main

GAME = mg.games.jamming(horizon=3)
JAMMING = "jamming --horizon 3"

DICE = """
import markovgames as mg

def step(t, state, actions, rng):
    pay = rng.random() * [[3, -1], [-2, 1]][actions[0]][actions[1]]
    return 0, (pay, -pay)

game = mg.Simulator(step, states=1, actions=(2, 2), horizon=3, reward_range=(-3, 3), zero_sum=True)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Call the command in this process. It returns what was printed, or the error's message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.addaudithook", lambda hook: None)  # One could never be removed.

    def call(line, ok=True):
        monkeypatch.setattr("sys.argv", ["markovgames", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert (stop.value.code == 0) == ok, printed.err
        if "--json" in line:
            return json.loads(printed.out, parse_constant=pytest.fail)
        return printed.out if ok else printed.err

    return call


@pytest.fixture
def files(run):
    """One file of each kind that holds samples."""
    run(f"learn {JAMMING} --samples 5000 --out run.npz")
    run("convert run.npz model.npz")
    run("convert run.npz model.csv")
    run(f"simulate {JAMMING} --episodes 500 --out log.csv")


SOURCES = ["run.npz", "model.npz", "model.csv", "log.csv"]


@pytest.fixture
def dice(tmp_path):
    (tmp_path / "dice.py").write_text(DICE)
    return f"{tmp_path}/dice.py:game"


def test_learn_prints_its_estimated_gap_beside_the_exact_one(run):
    truth = mg.learn(GAME, 5000, seed=0)
    text = run(f"learn {JAMMING} --samples 5000")
    assert f"estimated gap  {truth.estimated_gap}" in text
    assert "(exact; the uniform policy has" in text
    facts = run(f"learn {JAMMING} --samples 5000 --json")
    assert facts["gap"] == mg.evaluate(GAME, truth).gap
    assert facts["estimated_gap"]["high"] == truth.estimated_gap.high
    assert facts["estimated_gap"]["uniform"] == truth.estimated_gap.uniform


def test_learn_stops_on_the_estimate(run, dice):
    text = run(f"learn {dice} --epsilon 0.1 --no-proof --out run.npz")
    assert "exact" not in text
    for printed in (text, run("show run.npz")):
        assert "0.1 is likely, but not proved" in printed
        assert "estimated gap" in printed
    facts = run(f"learn {dice} --epsilon 1e-9 --no-proof --samples 500 --json")
    assert (facts["proved"], facts["likely_reached"], facts["gap"]) == (False, False, None)


def test_the_cheap_way_to_stop_is_offered_first(run):
    assert run("learn jamming", ok=False).split("--")[1:3] == [
        "epsilon E ",
        "no-proof  once the gap is likely under E\n  ",
    ]
    assert "needs --epsilon" in run("learn jamming --samples 500 --no-proof", ok=False)


@pytest.mark.parametrize("source", SOURCES)
def test_results_from_samples_are_called_estimates(run, files, source):
    for verb in ("solve", "evaluate", "simulate"):
        line = f"{verb} {source} --horizon 3"
        text = run(line)
        assert "exact" not in text.lower()
        assert "% of the moves" in text
        facts = run(f"{line} --json")
        assert facts["exact"] is False
        assert 0 < facts["coverage"] <= 1
        if verb != "simulate":
            assert "estimated" in text.lower().splitlines()[0]
            assert (facts["values_are_exact"], facts["gap"]) == (False, None)
            assert facts["estimated_gap"]["high"] >= facts["estimated_gap"]["value"]


@pytest.mark.parametrize("source", SOURCES)
def test_commands_that_need_a_simulator_say_what_to_do(run, files, source):
    for verb in ("learn", "certify", "check", "compare"):
        message = run(f"{verb} {source} --samples 999", ok=False)
        assert f"markovgames solve {source}" in message
        assert f"--model {source}" in message


@pytest.mark.parametrize("source", SOURCES)
def test_learn_starts_from_any_samples(run, files, source):
    facts = run(f"learn {JAMMING} --model {source} --samples 1000 --json")
    assert facts["samples"] <= 1000
    assert facts["model_samples"] > 2000


def test_only_a_solution_is_carried_on_in_place(run, files, command, tmp_path):
    before = mg.Solution.load("run.npz").model.samples
    command(*f"learn {JAMMING} --samples 1000 --model run.npz --out ./run.npz".split())
    assert before + 800 < mg.Solution.load("run.npz").model.samples <= before + 1000
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for source in SOURCES[1:]:
        line = f"learn {JAMMING} --samples 1000 --model {source} --out {source}"
        assert "is an input" in run(line, ok=False)
    assert "is an input" in run("solve run.npz --out run.npz", ok=False)
    assert contents == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_samples_that_a_run_cannot_use_are_not_overwritten(run, dice, tmp_path):
    run(f"learn {dice} --samples 1000 --out run.npz")
    before = (tmp_path / "run.npz").read_bytes()
    line = f"learn {dice} --horizon 2 --samples 2000 --model run.npz --out run.npz"
    assert "would be lost" in run(line, ok=False)
    assert (tmp_path / "run.npz").read_bytes() == before
    [rescued] = tmp_path.glob("run.rescued-*.npz")
    assert mg.Solution.load(rescued).model.horizon == 2


def test_a_log_with_its_own_headings(run, files):
    import pandas as pd

    log = pd.read_csv("log.csv").rename(columns={"state": "Before", "next_state": "After"})
    log.to_csv("own.csv", index=False)
    own = "own.csv --column state=Before --column next_state=After"
    values = set()
    for options in ("--stationary", "--by-step", "--stationary --no-cautious"):
        facts = run(f"solve {own} --horizon 3 {options} --json")
        assert facts["values"] == run(f"solve log.csv --horizon 3 {options} --json")["values"]
        values.add(facts["values"][0][0])
    assert len(values) == 3
    assert run(f"learn {JAMMING} --samples 1000 --model {own} --json")["model_samples"] > 2000


def test_several_columns_make_one_state(run, tmp_path):
    rows = ["day,x,y,action,reward", "0,1,2,go,1", "1,1,3,go,5", "2,1,2,go,1"]
    (tmp_path / "own.csv").write_text("\n".join(rows))
    columns = "--column step=day --column state=x --column state=y"
    facts = run(f"evaluate own.csv --horizon 2 {columns} --json")
    assert (facts["starts"], facts["values"]) == (["(1, 2)"], [[6]])


def test_parquet_is_a_log(run, files):
    pytest.importorskip("pyarrow")
    import pandas as pd

    pd.read_csv("log.csv").to_parquet("log.parquet")
    assert run("solve log.parquet --horizon 3 --json")["model_samples"] == 1500


def test_mistakes_get_a_message(run, files):
    run(f"solve {JAMMING} --out exact.npz")
    run(f"convert {JAMMING} known.npz")
    mistakes = {
        "solve exact.npz": "with no samples",
        "solve jamming --cautious": "This one is known",
        "solve run.npz --by-step": "run.npz is not one",
        "solve log.csv --horizon 3 --column After": "NAME=HEADING",
        "solve log.csv": "Give --horizon or --discount",
        "solve absent.csv": "Cannot read absent.csv",
        "learn jamming --samples 999 --model known.npz": "holds a known game",
        "learn jamming --samples 999 --model absent.npz": "Cannot read absent.npz",
        "learn soccer --samples 999 --model run.npz": "not a model of this game",
        "compare jamming --samples 999 --model run.npz": "holds only samples",
    }
    for line, message in mistakes.items():
        assert message in run(line, ok=False), line
