"""The time and the peak memory of `from_log`, each in a fresh process.

The log has two players with five actions each, 2,500 states that are pairs, and episodes of 20
steps. Its rewards have all their digits. A DataFrame's own memory counts towards the peak.

Usage: python benchmarks/log_size.py [ROWS] [frame] [csv] [parquet]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import markovgames as mg

SIDE = 50
HORIZON = 20
ACTIONS = ["north", "east", "south", "west", "stay"]
FORMATS = ["frame", "csv", "parquet"]


def random_walks(rows):
    """The log as `simulate` would return it."""
    rng = np.random.default_rng(0)
    episodes = rows // HORIZON
    strides = rng.choice([-SIDE, -1, 0, 1, SIDE], (episodes, HORIZON + 1))
    paths = (rng.integers(SIDE**2, size=(episodes, 1)) + strides.cumsum(axis=1)) % SIDE**2
    states = np.fromiter((divmod(k, SIDE) for k in range(SIDE**2)), object)
    rewards = rng.random(episodes * HORIZON)
    actions = np.array(ACTIONS, object)
    columns = {
        "episode": np.repeat(np.arange(episodes), HORIZON),
        "step": np.tile(np.arange(HORIZON), episodes),
        "state": states[paths[:, :-1].ravel()],
        "a_hunter": pd.Series(rng.choice(actions, len(rewards)), dtype=object),
        "a_prey": pd.Series(rng.choice(actions, len(rewards)), dtype=object),
        "u_hunter": rewards,
        "u_prey": -rewards,
        "next_state": states[paths[:, 1:].ravel()],
        "known": True,
    }
    return pd.DataFrame(columns, copy=False)


def write(rows, path):
    moves = random_walks(rows)
    if path.suffix == ".csv":
        moves.to_csv(path, index=False)
    else:
        moves.to_parquet(path)


def measure(rows, path):
    """Seconds on the clock, seconds of CPU time, and the process's peak memory in GB."""
    moves = random_walks(rows) if path is None else path
    started = time.perf_counter(), time.process_time()
    model = mg.from_log(moves, horizon=HORIZON)
    ended = time.perf_counter(), time.process_time()
    assert model.samples == rows // HORIZON * HORIZON
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    return *np.subtract(ended, started), peak / 1e9


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(arguments):
    rows = int(float(next((word for word in arguments if word not in FORMATS), 1e7)))
    in_fresh_process(measure, 1000, None)  # Fills Numba's cache.
    print(f"{'source':10}{'rows':>12}{'seconds':>10}{'CPU s':>10}{'peak GB':>10}")
    for kind in [word for word in arguments if word in FORMATS] or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            path = None if kind == "frame" else Path(folder, f"log.{kind}")
            if path is not None:
                in_fresh_process(write, rows, path)
            seconds, cpu_seconds, peak = in_fresh_process(measure, rows, path)
        print(f"{kind:10}{rows:12,}{seconds:10.1f}{cpu_seconds:10.1f}{peak:10.2f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
