"""A type checker accepts a right use of the package, and catches each kind of wrong one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import markovgames as mg

pytest.importorskip("mypy")

RIGHT = """\
from typing import assert_type

import numpy as np

import markovgames as mg


def step(
    t: int, state: str, actions: tuple[str, ...], rng: np.random.Generator
) -> tuple[str | None, list[float]]:
    return state, [1.0, -1.0]


game = mg.games.big_match(horizon=4)
simulator = mg.Simulator(step, actions=(2, ["a", "b"]), reward_range=(-1, 1), start="s", horizon=3)
solution = mg.learn(simulator, samples=1e4, method=mg.QFTRL(), workers="ray", progress=print)
assert_type(solution, mg.Solution)
assert_type(mg.evaluate(game, solution).gap, float)
assert_type(mg.certify(game, lambda state: ("top", "left"), 10_000).upper, float)
assert_type(mg.solve(game, "cce").policy.marginal("row", 0, "live"), np.ndarray)
assert_type(mg.check(simulator).ok, bool)
assert_type(game.replace(discount=[0.9, 0.5], start={"live": 1.0}), mg.TabularGame)
mg.TabularGame(np.zeros((1, 2, 1)), ([[[0], [mg.END]]], np.ones((1, 2, 1))), discount=0.9)
mg.Policy.from_marginals([np.ones((3, 2)) / 2, [[1, 0]] * 3], game)
mg.compare(game, ["plugin", mg.QFTRL()], samples=[1000, 1e4])
"""

ERROR_CODE_OF_MISTAKE = {
    "mg.lern(game, samples=1000)": "attr-defined",
    "mg.games.socer()": "attr-defined",
    "mg.learn(game, sampels=1000)": "call-arg",
    "mg.Simulator.vectorized(step, actions=[2], reward_range=(0, 1), horizn=3)": "call-arg",
    'mg.learn(game, samples="many")': "arg-type",
    'mg.learn(game, samples=1000, workers="all")': "arg-type",
    'mg.solve(game, "nahs")': "arg-type",
    'mg.evaluate(game, "uniform")': "arg-type",
    "solution.polcy": "attr-defined",
    "mg.evaluate(game, solution).gapp": "attr-defined",
}


def test_mypy_reports_each_mistake_and_nothing_else(tmp_path):
    program = RIGHT + "\n".join(ERROR_CODE_OF_MISTAKE)
    (tmp_path / "program.py").write_text(program)
    # On PYTHONPATH, the package counts as installed, so mypy reads it only if it has `py.typed`.
    environment = {**os.environ, "PYTHONPATH": str(Path(mg.__file__).parents[1])}
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "program.py"]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    lines = program.splitlines()
    errors = re.findall(r"^program\.py:(\d+): error: .*\[([\w-]+)\]$", run.stdout, re.MULTILINE)
    found = {lines[int(number) - 1]: code for number, code in errors}
    assert found == ERROR_CODE_OF_MISTAKE, run.stdout + run.stderr
