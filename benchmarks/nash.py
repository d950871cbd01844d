"""How often and how soon `solve(game, "nash")` succeeds, on one core, beside sgamesolver.

Pass `random`, `models` or `sparse` to run one part. Pass `tuning` for the seeds and parameters on
which the search's constants were set. Times are CPU seconds, and include the exact check.

sgamesolver is needed for its column only. It builds with
`pip install cython wheel && pip install --no-build-isolation sgamesolver`.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import contextlib
import io
import resource
import signal
import sys
import time

import nash_games
import numpy as np
from models import HELD_OUT, TUNING, UNSEEN
from realistic import summary

import markovgames as mg

IS_TUNING = "tuning" in sys.argv
FIRST_SEED = 0 if IS_TUNING else 1000
SEEDS = 100
SIZES = (20, 3, 4), (20, 4, 4), (64, 2, 4), (50, 4, 4), (100, 3, 4), (200, 2, 4), (400, 2, 4)
BASELINE_SIZES = SIZES[:3]
"""By its authors' figures, each of the others takes sgamesolver from 8 to over 40 minutes."""
BASELINE_SEEDS = 3
BASELINE_SECONDS = 90
SPARSE = (1000, 10, 10), (3000, 10, 4), (10_000, 10, 2), (1000, 2, 3), (10_000, 2, 1)
"""States, successors and seeds."""


def seconds_to_solve(game, **options):
    """Infinity if the search fails. An answer is checked again, from every state."""
    started = time.process_time()
    try:
        solution = mg.solve(game, "nash", workers=1, progress=False, **options)
    except mg.NotConvergedError:
        return np.inf
    seconds = time.process_time() - started
    report = mg.evaluate(game, solution)
    assert report.step_gains.max() <= 1e-8 * np.abs(report.step_values).max()
    return seconds


def seconds_for_log_tracing(rewards, transitions, discount=0.95):
    """Its compiled LogTracing with default settings. Infinity if it fails or runs out of time."""
    np.NaN = np.nan  # It was written for NumPy 1.
    import sgamesolver

    def stop(*_):
        raise TimeoutError

    game = sgamesolver.SGame(list(np.moveaxis(rewards, -1, 1)), list(transitions), discount)
    signal.signal(signal.SIGALRM, stop)
    signal.alarm(BASELINE_SECONDS)
    started = time.process_time()
    with contextlib.suppress(TimeoutError), contextlib.redirect_stdout(io.StringIO()):
        homotopy = sgamesolver.homotopy.LogTracing(game, implementation="cython")
        homotopy.solver_setup()
        homotopy.solver.verbose = 0
        homotopy.solve()
        signal.alarm(0)
        if homotopy.equilibrium is not None:
            return time.process_time() - started
    return np.inf


def row(name, seconds, *more):
    solved = [own for own in seconds if own < np.inf]
    times = [f"{pick(solved):.2g}" if solved else "" for pick in (np.median, max)]
    cells = name, f"{len(solved)} of {len(seconds)}", *times, *more
    print("| " + " | ".join(cells) + " |", flush=True)


def heading(*names):
    print("\n| " + " | ".join(names) + " |\n|---|" + "--:|" * (len(names) - 1))


def random_games():
    heading("States, players, actions", "Solved", "Median s", "Slowest s", "LogTracing s", "Ratio")
    ratios = []
    for size in SIZES:
        seeds = range(FIRST_SEED, FIRST_SEED + SEEDS)
        ours = [seconds_to_solve(nash_games.dense_random(*size, seed)) for seed in seeds]
        more = "", ""
        if size in BASELINE_SIZES:
            arrays = (nash_games.random_arrays(*size, seed) for seed in seeds[:BASELINE_SEEDS])
            theirs = np.median([seconds_for_log_tracing(*own) for own in arrays])
            ratios.append(theirs / np.median(ours[:BASELINE_SEEDS]))
            more = f"{theirs:.3g}", f"{ratios[-1]:,.0f}×"
        row(", ".join(map(str, size)), ours, *more)
    print("\nTimes the speed of LogTracing, on the same seeds:", summary(ratios))


def discounted_suite():
    """The general-sum models of the realistic suite whose rules never change, with no horizon."""
    for module in (TUNING | HELD_OUT | UNSEEN).values():
        if module.SETTINGS.get("stationary") and not module.simulator().has_minimax_value:
            game = module.exact()
            for discount in 0.9, 0.95, 0.99:
                yield mg.TabularGame.from_tables(game.space, game.tables, discount=discount)


def economists_models():
    heading("Games", "Solved", "Median s", "Slowest s")
    ladders = [(3.0, 0.7)] if IS_TUNING else [(2.5, 0.6), (3.5, 0.75), (2.0, 0.5)]
    rates = (
        (0, 0.02, 0.03, 0.05, 0.1, 0.2) if IS_TUNING else (0.005, 0.0275, 0.045, 0.07, 0.13, 0.18)
    )
    discounts = (0.9, 0.95, 0.99) if IS_TUNING else (0.85, 0.93, 0.97)
    families = {
        "Quality ladder, 2 firms, 10,000 states": (
            nash_games.quality_ladder(2, 100, 6, *own) for own in ladders
        ),
        "Quality ladder, 3 firms, 10,648 states": (
            nash_games.quality_ladder(3, 22, 5, *own) for own in ladders
        ),
        "Learning by doing, 900 states, 17 prices": map(nash_games.learning_by_doing, rates),
        "Maskin–Tirole, 4 to 21 prices": (
            nash_games.maskin_tirole(prices, own) for prices in range(4, 22) for own in discounts
        ),
        "Realistic models, discounted": discounted_suite(),
    }
    for name, games in families.items():
        row(name, list(map(seconds_to_solve, games)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"\nPeak memory, with the building of the games: {peak:.2f} GB")


def sparse_games():
    heading("States, successors", "Solved", "Median s", "Slowest s")
    for states, successors, seeds in SPARSE:
        games = (nash_games.sparse_random(states, successors, FIRST_SEED + k) for k in range(seeds))
        row(f"{states:,}, {successors}", list(map(seconds_to_solve, games)))


if __name__ == "__main__":
    for warm_up in nash_games.dense_random(100, 2, 4, 0), nash_games.quality_ladder(2, 18, 6):
        seconds_to_solve(warm_up)
    parts = {"models": economists_models, "random": random_games, "sparse": sparse_games}
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name]()
