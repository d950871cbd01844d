"""How well `estimated_gap` follows the exact gap.

    python benchmarks/estimated_gap.py [tuning]

The targets: on each model the median of value ÷ gap lies between 0.5 and 2, `high` covers the gap
in 90% of runs, and the median of high ÷ gap is at most 3.
"""

import numpy as np
from realistic import exact_gap, floored, load, print_table, summary

import markovgames as mg

BUDGETS = 10_000, 50_000, 200_000
SEEDS = 10


def measure(name):
    rows = []
    for budget in BUDGETS:
        runs = [mg.learn(load(name)[0], budget, seed=seed, workers=1) for seed in range(SEEDS)]
        gaps = np.array([exact_gap(name, run) for run in runs])
        values = np.array([floored(name, run.estimated_gap.value) for run in runs]) / gaps
        highs = np.array([floored(name, run.estimated_gap.high) for run in runs]) / gaps
        route = "Q-FTRL" if runs[0].model is None else "partial" if runs[0].unlearnt else "model"
        cells = [
            f"`{name}`",
            f"{budget:,}",
            route,
            f"{np.median(gaps):.3f}",
            f"{np.median(values):.2f} ({values.min():.2f}–{values.max():.2f})",
            f"{np.median(highs):.2f}",
            f"{np.sum(highs >= 1)}/{SEEDS}",
        ]
        rows.append((cells, (np.median(values), np.median(highs), np.mean(highs >= 1))))
    return rows


if __name__ == "__main__":
    headings = [
        "Model",
        "Calls",
        "Route",
        "Gap ÷ uniform's",
        "`value` ÷ gap",
        "`high` ÷ gap",
        "Covered",
    ]
    values, highs, covered = np.array(print_table(headings, measure)).T
    print(f"value ÷ gap: {summary(values)}\nhigh ÷ gap: {summary(highs)}")
    print(f"high covers the gap in {covered.mean():.0%} of runs")
