import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import markovgames as mg

PENNIES = """
import markovgames as mg

def step(t, state, actions, rng):
    print("chatter")
    r = [[3, -1], [-2, 1]][actions[0]][actions[1]]
    return 0, (r, -r)

game = mg.Simulator(step, states=1, actions=(2, 2), horizon=2, reward_range=(-3, 3), zero_sum=True)
broken = lambda: 1 / 0
"""


def test_learn_save_and_evaluate(command):
    learnt = json.loads(
        command(
            "learn", "jamming", "--method", "qftrl", "--samples", "2M", "--out", "j.npz", "--json"
        ).stdout
    )
    assert learnt["samples"] <= 2e6
    assert learnt["gap"] < 0.02 < learnt["uniform_gap"]
    assert learnt["values"][0][0] == pytest.approx(2.726039886476, abs=0.01)
    assert (
        json.loads(command("evaluate", "jamming", "j.npz", "--json").stdout)["gap"] == learnt["gap"]
    )
    assert (
        "horizon of 5" in command("evaluate", "jamming", "j.npz", "--horizon", 6, ok=False).stderr
    )


def test_a_users_own_file(command, tmp_path):
    (tmp_path / "own.py").write_text(PENNIES)
    learnt = json.loads(
        command(
            "learn", "own.py:game", "--samples", 500, "--horizon", 7, "--out", "own.npz", "--json"
        ).stdout
    )
    assert learnt["values"][0][0] == pytest.approx(1)
    assert (learnt["gap"], learnt["values_are_exact"]) == (None, False)
    proof = json.loads(
        command(
            "certify", "own.py:game", "own.npz", "--samples", 5000, "--horizon", 7, "--json"
        ).stdout
    )
    assert proof["lower"] == 0 < proof["upper"]
    assert (
        "own.py, line 10: ZeroDivisionError"
        in command("learn", "own.py:broken", "--samples", 9, ok=False).stderr
    )
    assert "own.py:game" in command("learn", "own.py:gme", "--samples", 9, ok=False).stderr
    assert "certify" in command("evaluate", "own.py:game", ok=False).stderr


def test_a_cce_is_never_called_nash(command):
    for verb in (["solve"], ["learn", "--samples", 5000]):
        text = command(*verb, "random(states=2,actions=(2,2,2))").stdout
        assert "CCE gap" in text
        assert "Nash" not in text


def test_games_lists_every_built_in(command):
    assert list(json.loads(command("games", "--json").stdout)) == list(mg.games.REGISTRY)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn socer --samples 9", "soccer"),
        ("learn soccer", "--samples"),
        ("learn soccer --samples lots", "whole number"),
        ("learn jamming --samples 9 --method qftrl", "least that works is 480"),
        ("learn jamming --samples 1e14 --out no/such/folder.npz", "Cannot write"),
        ("solve random(sates=3)", "states=20"),
        ("solve congestion --concept nash --select worst", "equilibria"),
        ("evaluate jamming absent.npz", "Cannot read absent.npz"),
    ],
)
def test_mistakes_get_a_message(command, line, message):
    assert message in command(*line.split(), ok=False).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_run_that_would_take_days(tmp_path):
    script = (
        "import markovgames as mg, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "tell = lambda progress: progress.calls > 1e7 and print(flush=True)\n"
        "mg.learn(mg.games.random(), 1e14, method='qftrl', progress=tell)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in run.communicate(timeout=60)[1]


@pytest.mark.parametrize("method", ["qftrl", "qftrl-paper", "plugin"])
@pytest.mark.parametrize("name", ["big_match", "congestion"])
def test_a_solution_comes_back_whole(tmp_path, name, method):
    game = mg.games.REGISTRY[name](horizon=2)
    saved = mg.learn(game, 200_000, epsilon=0.5, method=method, seed=0, progress=False)
    saved.save(tmp_path / "saved.npz")
    loaded = mg.Solution.load(tmp_path / "saved.npz")
    assert repr(loaded) == repr(saved)
    assert np.array_equal(loaded.step_values, saved.step_values)
    for pick in (lambda s: s.policy, lambda s: s.certificate.attack):
        assert np.array_equal(
            mg.evaluate(game, pick(loaded)).gains, mg.evaluate(game, pick(saved)).gains
        )


def test_a_damaged_or_foreign_file_is_refused(tmp_path):
    path = tmp_path / "saved.npz"
    mg.solve(mg.games.random(2, (2, 2, 2), horizon=2)).save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    changes = [
        {"format_version": 3},
        {"rule0_cells": arrays["rule0_cells"] + 8},
        {"slot_action": arrays["slot_action"] * 2},
        {"starts": np.array([object()])},
    ]
    for change in changes:
        np.savez(path, **arrays | change)
        with pytest.raises(mg.GameError, match="saved.npz"):
            mg.Solution.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(mg.GameError, match="damaged"):
        mg.Solution.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path, solution = tmp_path / "saved.npz", mg.solve(mg.games.big_match())
    path.write_text("earlier work")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(mg.GameError, match="No space left"):
        solution.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier work"]
