"""The calls of `learn(epsilon=…, prove=False)`, and the gap of two runs that share their samples.

    python benchmarks/stopping.py [tuning]

Epsilon is a tenth of the uniform policy's gap. The fixed budget is the smallest whose median gap is
that small, from budgets that rise by steps of sqrt(2). The targets: at most 4 times its calls
(geometric mean), and an exact gap within epsilon in 90% of runs.
"""

from functools import cache

import numpy as np
from realistic import exact_gap, geometric_mean, load, print_table, summary

import markovgames as mg

SHARE = 0.1
SEEDS = 8
FIXED_SEEDS = 3
MOST_CALLS = 2_000_000


def fixed_budget(name):
    @cache
    def gap(budget):
        try:
            runs = [
                mg.learn(load(name)[0], round(budget), seed=k, workers=1)
                for k in range(FIXED_SEEDS)
            ]
        except mg.BudgetError:
            return np.inf
        return np.median([exact_gap(name, run) for run in runs])

    budget = 250.0
    while gap(budget) > SHARE and budget < MOST_CALLS:
        budget *= 2
    return round(budget / 2**0.5 if gap(budget / 2**0.5) <= SHARE else budget)


def two_runs_over_one(name, half):
    """The gap of two runs of `half` calls, over that of one run of both."""
    game = load(name)[0]
    ratios = []
    for seed in range(FIXED_SEEDS):
        first = mg.learn(game, half, method="adaptive", seed=seed, workers=1)
        second = mg.learn(game, half, model=first.model, seed=seed, workers=1)
        whole = mg.learn(game, 2 * half, method="adaptive", seed=seed, workers=1)
        ratios.append(exact_gap(name, second) / exact_gap(name, whole))
    return geometric_mean(ratios)


def measure(name):
    game, exact, uniform_gap = load(name)
    fixed = fixed_budget(name)
    options = {"epsilon": SHARE * uniform_gap, "prove": False, "workers": 1, "progress": False}
    runs = [mg.learn(game, MOST_CALLS, seed=100 + seed, **options) for seed in range(SEEDS)]
    calls = np.array([run.samples for run in runs])
    within = sum(exact_gap(name, run) <= SHARE for run in runs)
    ratio = geometric_mean(calls) / fixed
    # The first run must keep a model, so it must be able to cover a listed game.
    cells = sum(len(table.rewards) for table in exact.tables)
    resumed = two_runs_over_one(name, fixed if game.discovers_states else max(fixed, 2 * cells))
    row = [
        f"`{name}`",
        f"{fixed:,}",
        f"{np.median(calls):,.0f} ({calls.min():,}–{calls.max():,})",
        f"{ratio:.1f}×",
        f"{within}/{SEEDS}",
        f"{resumed:.2f}",
    ]
    return [(row, (ratio, within / SEEDS, resumed))]


if __name__ == "__main__":
    headings = [
        "Model",
        "Fixed budget",
        "Calls",
        "Ratio",
        "Within epsilon",
        "Gap of two runs ÷ one",
    ]
    ratios, within, resumed = np.array(print_table(headings, measure)).T
    print(f"Calls ÷ fixed budget: {summary(ratios)}; within epsilon in {within.mean():.0%} of runs")
    print(f"Gap of two runs ÷ one: {summary(resumed)}")
