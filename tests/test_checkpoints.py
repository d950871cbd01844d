import os
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest
from test_found_states import simulator as found_states
from truth import as_simulator, joint_of

import markovgames as mg
from markovgames.execution import backends, store

TABLE = mg.games.random(6, (3, 2), horizon=3, seed=1, zero_sum=False)


@pytest.fixture(autouse=True)
def short_slices(monkeypatch):
    """Small runs are cut as finely as long ones are."""
    monkeypatch.setattr(backends.Inline, "slice_seconds", 0.001)


def crashing(game, after, calls):
    step, copy = game.function, game.replace()

    def counted(*move):
        if len(calls) == after:
            raise OSError("licence server is down")
        calls.append(1)
        return step(*move)

    copy.function = counted
    return copy


def same(one, other):
    if isinstance(one, mg.Certificate):
        return (one.lower, one.estimate, one.upper, one.samples) == (
            other.lower,
            other.estimate,
            other.upper,
            other.samples,
        )
    return (
        one.samples == other.samples
        and list(one.policy.space.states) == list(other.policy.space.states)
        and np.array_equal(one.step_values, other.step_values)
        and np.array_equal(joint_of(one.policy, 3), joint_of(other.policy, 3))
    )


VERBS = {
    "default": lambda game, **options: mg.learn(game, 60_000, **options),
    "qftrl": lambda game, **options: mg.learn(game, 60_000, method="qftrl", **options),
    "epsilon": lambda game, **options: mg.learn(
        game, 60_000, epsilon=1e-3, progress=False, **options
    ),
    "certify": lambda game, **options: mg.certify(game, mg.Policy.uniform(game), 60_000, **options),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("build", [lambda: as_simulator(TABLE, "plain"), found_states])
def test_a_simulator_that_raises_does_not_cost_the_run(tmp_path, build, verb):
    run, game, calls = VERBS[verb], build(), []
    whole = run(game, seed=5, workers=1)
    for after in (9_000, 40_000):
        with pytest.raises(mg.SimulatorError, match="licence"):
            run(crashing(game, after, calls), seed=5, workers=1, checkpoint=tmp_path)
    assert same(run(crashing(game, None, calls), seed=5, workers=1, checkpoint=tmp_path), whole)
    assert len(calls) < 1.25 * whole.samples


@pytest.mark.parametrize("verb", VERBS)
def test_a_result_says_that_it_comes_from_a_checkpoint(tmp_path, verb):
    fresh, again = (VERBS[verb](TABLE, checkpoint=tmp_path) for _ in range(2))
    assert fresh.resumed == 0
    assert "checkpoint" not in repr(fresh)
    assert again.resumed == again.samples
    assert f"{again.samples:,} of them from a checkpoint" in repr(again)


def test_a_comparison_says_that_it_comes_from_a_checkpoint(tmp_path):
    fresh, again = (mg.compare(TABLE, "plugin", 500, 2, checkpoint=tmp_path) for _ in range(2))
    assert fresh.attrs["resumed"] == 0
    assert again.attrs["resumed"] == again.samples.sum()


def test_without_a_seed_the_checkpoints_own_is_used(tmp_path):
    assert same(*(mg.learn(TABLE, 5000, method="qftrl", checkpoint=tmp_path) for _ in range(2)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_run_that_is_killed_again_and_again(tmp_path):
    script = (
        "import sys, markovgames as mg, markovgames.execution.store as c\n"
        "c.COMMIT_SECONDS = 0\n"
        "tell = lambda progress: progress.calls > float(sys.argv[1]) and print(flush=True)\n"
        "game = mg.games.random(300, horizon=3)\n"
        "mg.learn(game, 3e8, method='qftrl', seed=1, checkpoint='.', progress=tell)"
    )
    for k, calls in enumerate((2e7, 9e7, 2e8)):
        with subprocess.Popen(
            [sys.executable, "-c", script, str(calls)], cwd=tmp_path, stdout=subprocess.PIPE
        ) as run:
            run.stdout.readline()
            time.sleep(0.003 * k)
            os.kill(run.pid, signal.SIGKILL)
    game = mg.games.random(300, horizon=3)
    with sqlite3.connect(tmp_path / "checkpoint.sqlite") as database:
        assert database.execute("SELECT count(*) FROM records").fetchone()[0] > 10
    options = {"method": "qftrl", "seed": 1}
    assert same(mg.learn(game, 3e8, checkpoint=tmp_path, **options), mg.learn(game, 3e8, **options))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "another seed"),
        ({"method": "plugin"}, "another method"),
        ({"samples": 6000}, "another budget"),
        ({"game": as_simulator(TABLE.replace(horizon=4), "plain")}, "another game"),
        (
            {
                "game": as_simulator(
                    mg.games.random(6, (3, 2), 3, zero_sum=False), "plain", reward_range=(0, 1)
                )
            },
            "answers the same calls differently",
        ),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(tmp_path, change, message):
    game = as_simulator(TABLE, "plain", reward_range=(0, 1))
    options = {"game": game, "samples": 5000, "seed": 1, "checkpoint": tmp_path}
    mg.learn(**options)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(mg.GameError, match=message):
        mg.learn(**options | change)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_policy_that_differs_only_past_the_start_is_another_policy(tmp_path):
    game = found_states()
    mg.certify(game, lambda t, spot: ("left", "left"), 5000, seed=0, checkpoint=tmp_path)
    with pytest.raises(mg.GameError, match="another policy"):
        mg.certify(
            game,
            lambda t, spot: ("left", ["left", "right"][t == 2]),
            5000,
            seed=0,
            checkpoint=tmp_path,
        )


def test_a_simulator_that_differs_only_at_the_first_step_is_another_game(tmp_path):
    def game(prize):
        return mg.Simulator(
            lambda t, s, a, rng: (0, prize * a[0] * (t == 0)),
            states=1,
            actions=[2],
            horizon=30,
            reward_range=(-1, 1),
        )

    mg.learn(game(1), 6000, method="qftrl", seed=0, checkpoint=tmp_path)
    with pytest.raises(mg.GameError, match="another game"):
        mg.learn(game(-1), 6000, method="qftrl", seed=0, checkpoint=tmp_path)


def test_damage_anywhere_gives_an_error_or_the_same_result(tmp_path):
    whole, path = mg.learn(TABLE, 5000, seed=1, checkpoint=tmp_path), tmp_path / "checkpoint.sqlite"
    saved, refused = path.read_bytes(), 0
    for at in [0, None, *np.random.default_rng(0).integers(len(saved) - 8, size=40)]:
        damaged = (
            saved[: len(saved) // 2]
            if at is None
            else saved[:at] + b"\x01damage\x01" + saved[at + 8 :]
        )
        path.write_bytes(damaged)
        try:
            assert same(mg.learn(TABLE, 5000, seed=1, checkpoint=tmp_path), whole)
        except mg.GameError as error:
            assert "checkpoint" in str(error)
            assert path.read_bytes() == damaged
            refused += 1
    assert refused > 10


def test_a_full_disk_gives_an_error_and_destroys_nothing(tmp_path, monkeypatch):
    connect = sqlite3.connect

    def small_disk(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 16")
        return database

    with monkeypatch.context() as patch:
        patch.setattr(store.sqlite3, "connect", small_disk)
        with pytest.raises(mg.GameError, match="disk is full"):
            mg.learn(TABLE, 50_000, seed=1, checkpoint=tmp_path)
    assert same(
        mg.learn(TABLE, 50_000, seed=1, checkpoint=tmp_path), mg.learn(TABLE, 50_000, seed=1)
    )
