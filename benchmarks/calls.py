"""The calls that each method needs to bring the mean gap to 5% of the uniform policy's.

    python benchmarks/calls.py [tuning]

A method's budget rises by steps of sqrt(2) until the mean gap over the seeds is low enough, and
the crossing is interpolated. Q-FTRL gets the best of a grid of fixed constants, or its own.
Where neither baseline gets there within MOST calls, the factor is a lower bound.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
import suite

import markovgames as mg

SHARE, SEEDS, MOST = 0.05, 6, 2e7
GRID = [
    mg.QFTRL(),
    *(mg.QFTRL.paper(c_alpha, 0, c_eta) for c_alpha in (0.2, 0.5) for c_eta in (3, 15, 75)),
]


def gaps_of(table, game, method):
    @cache
    def gaps(budget, seeds=SEEDS):
        try:
            runs = [
                mg.learn(game, int(budget), method=method, seed=seed, workers=1)
                for seed in range(seeds)
            ]
        except mg.BudgetError:
            return np.full(seeds, np.inf)
        return np.maximum([mg.evaluate(table, run, workers=1).gap for run in runs], 0)

    return gaps


def calls_needed(gaps, target, most=MOST):
    """The crossing, and the gaps over the seeds just past it; infinite if past `most`."""
    budget = 16.0
    while gaps(budget).mean() > target:
        if budget > most:
            return np.inf, gaps(budget)
        budget *= 2
    if gaps(budget / 2**0.5).mean() <= target:
        budget /= 2**0.5
    low, high = budget / 2**0.5, budget
    before, after = gaps(low).mean(), gaps(high).mean()
    if np.isfinite(before) and after > 1e-9 * target:
        return low * 2 ** (0.5 * np.log(before / target) / np.log(before / after)), gaps(high)
    while high > 1.02 * low:  # The gap drops all at once, as when a budget first covers the game.
        middle = (low * high) ** 0.5
        low, high = (middle, high) if gaps(middle).mean() > target else (low, middle)
    return high, gaps(high)


def score(gaps, budget, seeds):
    return gaps(budget, seeds).mean()


def baselines(table, game, target):
    plug_in = calls_needed(gaps_of(table, game, mg.PlugIn()), target)[0]
    cap = min(plug_in, MOST)
    curves = [gaps_of(table, game, method) for method in GRID]
    trial = partial(score, budget=cap, seeds=int(np.clip(1e6 / cap, 1, SEEDS)))
    best = min(curves, key=trial)
    wins = trial(best) <= 2 * target and best(cap).mean() <= target
    return plug_in, calls_needed(best, target, cap)[0] if wins else np.inf


def measure(name):
    """One row of the table, and its factors."""
    build, noise = (suite.TUNING | suite.HELD_OUT)[name]
    table = build()
    target = SHARE * mg.evaluate(table, mg.Policy.uniform(table)).gap
    games = [suite.black_box(table, noise, kind) for kind in ("plain", "compiled", "vectorized")]
    games.append(without_rng(games[2]))
    plug_in, qftrl = baselines(table, games[1], target)
    ours = [calls_needed(gaps_of(table, game, None), target) for game in games]
    best = min(plug_in, qftrl)
    ratios = [(best if np.isfinite(best) else MOST) / calls for calls, _ in ours]
    shown = [f"{n:,.0f}" if np.isfinite(n) else "more" for n in (plug_in, qftrl, ours[0][0])]
    factors = [f"{'' if np.isfinite(best) else '≥ '}{ratio:.1f}×" for ratio in ratios]
    spread = ours[0][1] / target
    cells = [
        name,
        *shown,
        ", ".join(factors[:3]),
        factors[3],
        f"{spread.min():.1f}–{spread.max():.1f}",
    ]
    return "| " + " | ".join(cells) + " |", ratios


def main():
    print("| Game | Plug-in | Q-FTRL | Default | Fewer calls: plain, compiled, vectorised ", end="")
    print("| Without `rng` | Gap ÷ target, over seeds |\n|---|--:|--:|--:|--:|--:|--:|")
    ratios = []
    with ProcessPoolExecutor() as pool:
        for row, factors in pool.map(
            measure, suite.TUNING if "tuning" in sys.argv else suite.HELD_OUT
        ):
            print(row, flush=True)
            ratios.append(factors)
    means = [f"{ratio:.1f}×" for ratio in np.exp(np.log(ratios).mean(axis=0))]
    print(f"| **Geometric mean** | | | | **{', '.join(means[:3])}** | **{means[3]}** | |")
    medians = [f"{ratio:.1f}×" for ratio in np.median(ratios, axis=0)]
    print(f"| Median | | | | {', '.join(medians[:3])} | {medians[3]} | |")


def without_rng(game):
    """The same vectorised game on a generator of its own, which the learner cannot stratify."""
    own, step, copy = np.random.default_rng(0), game.function, game.replace()
    copy.function = lambda t, states, actions, rng: step(t, states, actions, own)
    return copy


if __name__ == "__main__":
    main()
