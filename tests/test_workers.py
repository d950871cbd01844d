"""Processes and Ray give the result of one core."""

import json
import os
import sys
import threading
import time
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pytest
from loopback import two_nodes
from test_checkpoints import same

import markovgames as mg
from markovgames.comparison import task_pool
from markovgames.execution import backends


def make_game(marks, **options):
    """A closure over a local class, as a notebook has. Each process that calls it leaves a mark."""

    class Cell(NamedTuple):
        x: int

    seen = set()

    def step(t, cell, actions, rng):
        if os.getpid() not in seen:
            seen.add(os.getpid())
            (marks / str(os.getpid())).touch()
        if options.get("fails") and t == 0:
            raise ValueError("no fuel")
        if options.get("mortal") and os.getpid() != parent and (marks / "kill").exists():
            (marks / "kill").unlink()
            os._exit(1)
        r = rng.random() * (actions[0] == actions[1])
        return Cell(9 if rng.random() < 1e-3 else (cell.x + actions[0]) % 4), (r, -r)

    parent = os.getpid()
    start = {Cell(x): 0.5 for x in range(2)}
    return mg.Simulator(
        step, start=start, actions=(2, 2), horizon=3, reward_range=(-1, 1), zero_sum=True
    )


@pytest.fixture
def eager(monkeypatch):
    """Start the processes for any job, and wait until they are up."""
    start = backends.Processes.__init__

    def start_and_wait(self, *arguments):
        start(self, *arguments)
        self.ready.exception()

    monkeypatch.setattr(backends, "WORTH_PROCESSES", 0)
    monkeypatch.setattr(backends, "WORTH_SHIPPING", 0)
    monkeypatch.setattr(backends.Processes, "__init__", start_and_wait)


RUNS = {
    "default": lambda game, workers: mg.learn(game, 100_000, seed=0, workers=workers),
    "qftrl": lambda game, workers: mg.learn(game, 100_000, method="qftrl", seed=0, workers=workers),
    "certify": lambda game, workers: mg.certify(
        game, mg.Policy.uniform(game), 100_000, seed=0, workers=workers
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_processes_change_nothing(eager, tmp_path, name):
    game = make_game(tmp_path)
    assert same(RUNS[name](game, 2), RUNS[name](game, 1))
    assert len(list(tmp_path.iterdir())) > 1


def own_noise(name):
    """A source of random numbers that a copy of the step would repeat."""
    held = {"deep": [[(np.random.default_rng(42),)]]}
    sources = {
        "held": np.random.default_rng(42).random,
        "legacy": np.random.RandomState(42).rand,
        "list": iter(np.random.default_rng(42).random(10**5).tolist()).__next__,
        "deep": lambda: held["deep"][0][0][0].random(),
    }
    return sources[name]


def logging_game(folder, noise, draws_at=range(3)):
    files = {}

    def step(t, state, actions, rng):
        if t not in draws_at:
            return state, 0.0
        if os.getpid() not in files:
            files[os.getpid()] = os.open(folder / str(os.getpid()), os.O_CREAT | os.O_WRONLY)
        os.write(files[os.getpid()], f"{(drawn := noise())}\n".encode())
        return state, drawn

    return mg.Simulator(step, states=64, actions=[2], horizon=9, reward_range=(0, 1))


def assert_distinct_draws(folder):
    draws = [line for file in folder.iterdir() for line in file.read_text().split()]
    assert len(set(draws)) == len(draws) > 1000


@pytest.mark.parametrize("name", ["held", "legacy", "list"])
def test_workers_never_repeat_a_steps_own_random_numbers(eager, tmp_path, name):
    mg.learn(logging_game(tmp_path, own_noise(name)), 30_000, method="qftrl", seed=0, workers=2)
    assert_distinct_draws(tmp_path)


def test_a_generator_that_no_check_sees_is_seeded_afresh_in_each_worker(eager, tmp_path):
    game = logging_game(tmp_path, own_noise("deep"), draws_at=range(5, 8))
    mg.learn(game, 30_000, method="qftrl", seed=0, workers=2)
    assert len(list(tmp_path.iterdir())) > 1
    assert_distinct_draws(tmp_path)


def test_a_comparison_never_repeats_them_either(tmp_path, monkeypatch):
    monkeypatch.setattr(task_pool, "PATIENCE", 0)
    start = task_pool.start_pool
    started = threading.Event()

    def start_and_tell(*arguments):
        pool = start(*arguments)
        pool.submit(task_pool._settle_in).exception()
        started.set()
        return pool

    monkeypatch.setattr(task_pool, "start_pool", start_and_tell)
    game = logging_game(tmp_path, own_noise("deep"), draws_at=range(5, 8))
    options = {"certify_samples": 2000, "workers": 2, "progress": lambda _: started.wait(60)}
    mg.compare(game, "qftrl", 20_000, 4, **options)
    assert len(list(tmp_path.iterdir())) > 1
    assert_distinct_draws(tmp_path)


def test_a_small_job_starts_no_process(tmp_path):
    mg.learn(make_game(tmp_path), 3000, workers=2)
    assert [mark.name for mark in tmp_path.iterdir()] == [str(os.getpid())]


def test_a_fault_in_a_worker_is_named(eager, tmp_path):
    (tmp_path / "kill").touch()
    with pytest.raises(mg.SimulatorError, match="worker process died"):
        RUNS["qftrl"](make_game(tmp_path, mortal=True), 2)


def test_a_step_that_cannot_be_sent_runs_here_unless_workers_were_asked_for(eager, monkeypatch):
    lock = threading.Lock()
    game = mg.Simulator(
        lambda t, s, a, rng: (s, 1.0 * lock.locked()),
        states=40,
        actions=[2],
        horizon=9,
        reward_range=(0, 1),
    )
    monkeypatch.setattr(backends, "worker_count", lambda workers: 2)
    assert mg.learn(game, 100_000, method="qftrl").samples > 90_000
    with pytest.raises(mg.GameError, match="cannot be sent.*workers=1"):
        mg.learn(game, 100_000, method="qftrl", workers=2)


def test_a_users_file_runs_in_other_processes(command, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, pathlib, time, markovgames as mg\n"
        "open('loads', 'a').write('x')\n"
        "def step(t, s, a, rng):\n"
        "    time.sleep(0.0005)\n"
        "    pathlib.Path(f'{os.getpid()}.mark').touch()\n"
        "    return s, rng.random() * a[0]\n"
        "game = mg.Simulator(step, states=300, actions=[2], horizon=2, reward_range=(0, 1))\n"
    )
    result = command("learn", "slow.py:game", "--samples", 20_000, "--workers", 2, "--json")
    assert json.loads(result.stdout)["samples"] <= 20_000
    assert len(list(tmp_path.glob("*.mark"))) > 1
    assert (tmp_path / "loads").read_text() == "x"


@pytest.fixture
def cluster():
    if find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    with two_nodes() as nodes:
        yield nodes


@pytest.mark.skipif(sys.platform != "linux", reason="Ray runs several nodes on Linux only")
def test_a_ray_cluster_gives_the_result_of_one_core_though_a_worker_dies(cluster, tmp_path):
    game, killed = make_game(tmp_path, mortal=True), []

    def kill_a_worker(progress):
        if progress.calls > 30_000 and not killed:
            killed.append(time.time())
            (tmp_path / "kill").touch()

    away = mg.learn(game, 100_000, method="qftrl", seed=0, workers="ray", progress=kill_a_worker)
    assert killed
    assert not (tmp_path / "kill").exists()
    assert len(list(tmp_path.iterdir())) >= 3
    assert same(away, RUNS["qftrl"](game, 1))
    for name in ("default", "certify"):
        assert same(RUNS[name](game, "ray"), RUNS[name](game, 1))
    table = mg.games.random(300, horizon=3)
    assert same(RUNS["qftrl"](table, "ray"), RUNS["qftrl"](table, 1))
    (logs := tmp_path / "logs").mkdir()
    noisy = logging_game(logs, own_noise("deep"), draws_at=range(5, 8))
    mg.learn(noisy, 30_000, method="qftrl", seed=0, workers="ray")
    assert_distinct_draws(logs)
    with pytest.raises(mg.SimulatorError, match=r"^At step 0, state .* no fuel"):
        mg.learn(
            make_game(tmp_path, fails=True).replace(horizon=3),
            20_000,
            method="qftrl",
            workers="ray",
        )
