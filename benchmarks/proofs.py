"""The calls that `learn(epsilon=…)` takes to prove a gap, beside those that reach it.

    PYTHONPATH=earlier/src python benchmarks/proofs.py record [tuning] > earlier.json
    python benchmarks/proofs.py [tuning] [earlier.json]

The first line measures a checkout of an earlier commit, to compare with. The targets: 20 times
fewer calls than commit 9f294c1 (geometric mean) and more on no game; `certify` as tight as it at
every budget; forecasts within a factor of 3 after a tenth of a run; 2 microseconds of own time.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from proof_games import HELD_OUT, TUNING, load
from realistic import summary

import markovgames as mg

SEEDS = 3
MOST_CALLS = 2e10
BUDGETS = 1e3, 1e4, 1e5, 1e6, 1e7
GAMES = TUNING if "tuning" in sys.argv else HELD_OUT


def prove(name, seed):
    """The calls, and the forecasts that were made after the first tenth of them."""
    game, known, epsilon = load(name)
    notes = []
    solution = mg.learn(
        game, MOST_CALLS, epsilon=epsilon, seed=seed, workers=1, progress=notes.append
    )
    assert mg.evaluate(known, solution).gap <= solution.certificate.upper
    forecasts = [note.expected for note in notes if note.calls > solution.samples / 10]
    return solution.samples, np.array(forecasts) / solution.samples


def reach(name):
    """The smallest budget, within a factor of sqrt(2), whose median gap is at most epsilon."""
    game, known, epsilon = load(name)
    for budget in np.round(2 ** np.arange(4, 30, 0.5)):
        try:
            runs = [mg.learn(game, budget, seed=seed, workers=1) for seed in range(SEEDS)]
        except mg.BudgetError:
            continue
        if np.median([mg.evaluate(known, run).gap for run in runs]) <= epsilon:
            return budget


def excesses(name):
    """For an equilibrium and for uniform play: how far `upper` lies above the gap, by budget."""
    game, known, _ = load(name)
    for policy in mg.solve(known).policy, mg.Policy.uniform(known):
        gap = mg.evaluate(known, policy).gap
        for budget in BUDGETS:
            started = time.process_time()
            try:
                excess = mg.certify(game, policy, budget, seed=0, workers=1).upper - gap
            except mg.BudgetError:
                excess = np.nan
            yield excess, (time.process_time() - started) / budget


def record(name):
    return {
        "calls": [prove(name, seed)[0] for seed in range(SEEDS)],
        "excesses": [excess for excess, _ in excesses(name)],
    }


def compare(earlier):
    print(
        "| Game | To reach | To prove | Before | Fewer calls | Forecast ÷ calls | Width ÷ before |"
    )
    print("|---|" + "--:|" * 6)
    ratios, widths, times = [], [], []
    for name in GAMES:
        calls, forecasts = zip(*(prove(name, seed) for seed in range(SEEDS)), strict=True)
        forecasts = np.concatenate(forecasts)
        own, seconds = np.array(list(excesses(name))).T
        before = earlier.get(name, {"calls": np.nan, "excesses": np.nan})
        ratios.append(np.median(before["calls"]) / np.median(calls))
        widths.append(own / before["excesses"])
        times.append(seconds[np.tile(BUDGETS, 2) >= 1e6].max() * 1e6)
        print(
            f"| {name} | {reach(name):,.0f} | {np.median(calls):,.0f} | "
            f"{np.median(before['calls']):,.0f} | {ratios[-1]:.1f}× | "
            f"{forecasts.min():.2f}–{forecasts.max():.2f} | "
            f"{np.nanmin(widths[-1]):.2f}–{np.nanmax(widths[-1]):.2f} |",
            flush=True,
        )
    widths = np.concatenate(widths)
    print(f"Fewer calls: {summary(ratios)}\nWidth ÷ before: {summary(widths[widths > 0])}")
    print(f"Microseconds per call, from a million calls up: {summary(times)}")
    print(f"The slowest is {list(GAMES)[np.argmax(times)]}")


if __name__ == "__main__":
    if "record" in sys.argv:
        print(json.dumps({name: record(name) for name in GAMES}))
    else:
        files = [name for name in sys.argv if name.endswith(".json")]
        compare(json.loads(Path(files[0]).read_text()) if files else {})
