"""`compare`, users' learners, the plot and the command."""

import _thread
import json
import os
import signal
import subprocess
import sys
import threading
import time

import numba
import numpy as np
import pandas as pd
import pytest
from truth import as_simulator, dense_game

import markovgames as mg
from markovgames.comparison import task_pool
from markovgames.plots.curves import gap_curves

GAME = mg.games.random(4, (2, 2), 3)


class Probing:
    """Makes `more` calls beyond its budget, then plays uniformly."""

    name = "probing"

    def __init__(self, more=0):
        self.more = more

    def learn(self, game, samples, seed):
        rng = np.random.default_rng(seed)
        for _ in range(samples + self.more):
            game.step(0, 0, [own[-1] for own in game.legal_actions(0)], rng)
        return mg.Policy.uniform(game)


def assert_same(first, second):
    pd.testing.assert_frame_equal(
        first.drop(columns="seconds"), second.drop(columns="seconds"), check_exact=True
    )


def test_rows_are_what_learn_and_evaluate_give_in_the_order_asked():
    methods = [mg.QFTRL(), "plugin", mg.NashVI()]
    frame = mg.compare(GAME, methods, [1000, 3000], [5, 2], workers=3)
    assert list(frame) == ["method", "budget", "seed", "samples", "gap", "seconds", "note"]
    wanted = [(m, budget, seed) for m in methods for budget in (1000, 3000) for seed in (5, 2)]
    for row, (method, budget, seed) in zip(frame.itertuples(), wanted, strict=True):
        solution = mg.learn(GAME, budget, method=method, seed=seed)
        assert (row.budget, row.seed, row.samples) == (budget, seed, solution.samples)
        assert row.gap == mg.evaluate(GAME, solution).gap
    assert frame.attrs["uniform_gap"] == mg.evaluate(GAME, mg.Policy.uniform(GAME)).gap


def test_methods_that_cannot_run_are_marked_and_namesakes_stay_apart():
    game = mg.games.random(4, (2, 2), 3, zero_sum=False)
    frame = mg.compare(game, ["plugin", "plugin", "vlearning"], [5, 500], 1)
    assert list(frame.method.unique()) == ["plug-in", "plug-in (2)", "V-learning"]
    assert frame.gap.isna().tolist() == [True, False, True, False, True, True]
    assert (frame.gap.isna() == (frame.note != "")).all()


def test_a_simulator_is_scored_exactly_only_against_a_model():
    box = as_simulator(GAME, "vectorized")
    exact = mg.compare(box, "plugin", 500, 2, model=GAME)
    bounded = mg.compare(box, "plugin", 500, 2, certify_samples=20_000)
    assert bounded.gap.isna().all() and not bounded.attrs["exact"]
    assert exact.gap.between(bounded.gap_lower, bounded.gap_upper).all()
    assert "estimated" in gap_curves(bounded).axes[0].get_ylabel()


def test_a_users_learner_is_counted_capped_and_shown_no_model():
    game = dense_game(0, 3, (3, 3), 2).game()
    frame = mg.compare(game, {"thrifty": Probing(-3), "greedy": Probing(1)}, [100], 1)
    assert frame.samples[0] == 97 and frame.gap[0] == frame.attrs["uniform_gap"]
    assert "more than its 100 calls" in frame.note[1]
    assert mg.learn(game, 50, method=Probing()).samples == 50

    class Peeking(Probing):
        def learn(self, game, samples, seed):
            return mg.solve(game)

    with pytest.raises(mg.GameError, match=r"'probing' failed.*model is not known"):
        mg.compare(game, [Peeking()], [100], 1)


def test_a_users_learner_may_call_the_library():
    class Wrapping(Probing):
        def learn(self, game, samples, seed):
            return mg.learn(game, samples + self.more, method="plugin", seed=seed)

    frame = mg.compare(GAME, [Wrapping(), Wrapping(16)], [3200], 1)
    assert frame.samples[0] == 3200 and frame.gap[0] < frame.attrs["uniform_gap"] / 4
    assert "more than its 3,200 calls" in frame.note[1]


def test_seconds_leave_compilation_out():
    class Compiling(Probing):
        def learn(self, game, samples, seed):
            started = time.perf_counter()
            numba.njit(lambda x: np.sort(x)[0])(np.ones(2))
            self.compiling = time.perf_counter() - started
            return mg.Policy.uniform(game)

    learner = Compiling()
    assert mg.compare(GAME, [learner], [1], 1).seconds[0] < learner.compiling / 2


def test_python_simulators_use_other_processes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(task_pool, "PATIENCE", 0)
    home, sign, deadline = os.getpid(), tmp_path / "away", time.time() + 30

    def step(t, state, actions, rng):
        if os.getpid() != home:
            sign.touch()
        while not sign.exists() and time.time() < deadline:
            time.sleep(0.01)
        return GAME.step(t, state, actions, rng)

    shape = {"states": 4, "actions": (2, 2), "horizon": 3, "reward_range": (-1, 1)}
    box = mg.Simulator(step, zero_sum=True, **shape)
    spread = mg.compare(box, ["plugin"], [500], 4, model=GAME, workers=2)
    assert sign.exists()
    assert_same(spread, mg.compare(box, ["plugin"], [500], 4, model=GAME, workers=1))


def test_a_fault_on_another_thread_reaches_the_caller():
    def work(task, tick):
        if threading.current_thread() is not threading.main_thread():
            raise mg.GameError("broken")
        while True:
            tick()

    with pytest.raises(mg.GameError, match="broken"):
        task_pool.TaskPool(work, [1, 2], print).run(2, threads=True)


def test_ctrl_c_stops_all_runs_within_a_second():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    mg.compare(GAME, ["vlearning"], [100], 1)
    before, started = set(threading.enumerate()), time.monotonic()
    (timer := threading.Timer(0.3, _thread.interrupt_main)).start()
    with pytest.raises(KeyboardInterrupt):
        mg.compare(GAME, ["vlearning"], [10**10], 4, workers=2)
    assert time.monotonic() - started < 1.3
    assert set(threading.enumerate()) <= before | {timer}


KILLED = """
import os, sys
import markovgames as mg
table, calls = mg.games.random(4, (2, 2), 3), []
def step(t, state, actions, rng):
    calls.append(1)
    if len(calls) == int(sys.argv[-1]):
        os._exit(9)
    return table.step(t, state, actions, rng)
box = mg.Simulator(step, states=4, actions=(2, 2), horizon=3, reward_range=(-1, 1), zero_sum=True)
def run(**more):
    return mg.compare(box, ["qftrl"], [3000], 3, model=table, workers=1, **more)
"""


def test_a_killed_comparison_carries_on(tmp_path, monkeypatch):
    line = [sys.executable, "-c", KILLED + "run(checkpoint='saved')", "5500"]
    assert subprocess.run(line, cwd=tmp_path, check=False).returncode == 9
    monkeypatch.setattr(sys, "argv", ["0"])
    exec(KILLED, script := {})
    resumed = script["run"](checkpoint=tmp_path / "saved")
    assert len(script["calls"]) < 5500  # One run, and a step of the next, were kept.
    assert_same(resumed, script["run"]())
    assert not list((tmp_path / "saved" / "running").iterdir())


def test_another_comparisons_checkpoint_is_refused_untouched(tmp_path):
    other = mg.games.random(4, (2, 2), 3, seed=1)
    box, twin = (as_simulator(g, "plain", reward_range=(-1, 1)) for g in (GAME, other))
    given = {"game": box, "methods": ["plugin"], "samples": [100], "seeds": 2, "model": GAME}
    mg.compare(**given, checkpoint=tmp_path)
    saved = (tmp_path / "checkpoint.sqlite").read_bytes()
    for change, cause in [
        ({"game": GAME}, "game"),
        ({"game": twin}, "game: the simulator now answers"),
        ({"seeds": [0, 2]}, "seed"),
        ({"methods": [mg.PlugIn(share=False)]}, "list of methods"),
        ({"model": other}, "way to score"),
    ]:
        with pytest.raises(mg.GameError, match=f"another {cause}"):
            mg.compare(**given | change, checkpoint=tmp_path)
    assert (tmp_path / "checkpoint.sqlite").read_bytes() == saved


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": []}, "empty"),
        ({"methods": [object()]}, "learn\\(game, samples, seed\\)"),
        ({"samples": [100, 100]}, "no repeats"),
        ({"seeds": 0}, "`seeds`"),
        ({"model": mg.games.random(4, (2, 2), 5)}, "horizon"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(mg.GameError, match=message):
        mg.compare(**{"game": GAME, "methods": ["plugin"], "samples": [100]} | change)


def test_the_plot_shows_medians_zeros_and_text_as_they_are(tmp_path):
    gaps = [0.1, 0.2, 0.9, -0.01, 0.0, 0.02]
    frame = pd.DataFrame({"method": r"_$\bad$", "budget": [10] * 3 + [100] * 3, "gap": gaps})
    figure = gap_curves(frame, uniform=1.0, title=r"$\worse$")
    figure.savefig(tmp_path / "gaps.png")
    [ax] = figure.axes
    curve, uniform = ax.lines
    assert list(curve.get_ydata()) == [0.2, ax.get_yticks()[0]]
    assert ax.get_yticklabels()[0].get_text() == "≤ 0"
    assert list(uniform.get_ydata()) == [1, 1]
    with pytest.raises(mg.GameError, match="no method ran"):
        gap_curves(frame.assign(gap=np.nan))


def test_the_command(command, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import markovgames as mg\n"
        "class Idle:\n"
        "    name = 'idle'\n"
        "    def learn(self, game, samples, seed):\n"
        "        print('hello')\n"
        "        return mg.Policy.uniform(game)\n"
    )
    line = "compare intrusion --method plugin,mine.py:Idle --samples 1,2,000 --seeds 2"
    shown = json.loads(command(*line.split(), "--json", "--out=t.csv", "--plot=p.png").stdout)
    table = pd.read_csv(tmp_path / "t.csv")
    assert table.budget.tolist() == [1, 1, 2000, 2000] * 2
    assert shown["rows"][0]["gap"] is None
    assert table.gap.iloc[-1] == pytest.approx(shown["uniform_gap"])
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert "2 of 2 did not run" in command(*line.split()).stdout
    assert "Cannot write" in command(*line.split(), "--out=no/t.csv", ok=False).stderr
