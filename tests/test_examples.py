"""Each example runs, and exports a strategy that is as good as it says."""

import runpy
from pathlib import Path

import pytest

import markovgames as mg

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run an example. Returns its variables, and its exported policy as read back."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert Path(f"{name}.png").stat().st_size
        return names, mg.Policy.load(f"{name}.csv", names["game"])

    return run


def test_patrol(run):
    names, policy = run("patrol")
    game = names["game"]
    learnt = mg.certify(game, policy, 200_000, seed=2)
    assert learnt.upper < mg.certify(game, mg.Policy.uniform(game), 200_000, seed=2).lower


def test_pricing(run):
    names, policy = run("pricing")
    assert mg.evaluate(names["game"], policy).ce_gap < 1e-6
    assert mg.evaluate(names["game"], names["cost_plus_three"]).gap > 10


def test_trained_agent(run):
    pytest.importorskip("pettingzoo")
    names, policy = run("trained_agent")
    assert mg.evaluate(names["game"], policy).gap == pytest.approx(names["report"].gap)
    assert names["report"].gap > 0.5  # No pure strategy is safe in this game.


def test_oligopoly(capsys):
    runpy.run_path(str(EXAMPLES / "oligopoly.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.startswith("Nash equilibrium")
    mean_qualities = [float(line.split()[1]) for line in printed.splitlines()[-5:]]
    assert mean_qualities == sorted(mean_qualities, reverse=True)
    assert mean_qualities[0] > mean_qualities[-1] + 1
