"""QFTRL() against fixed constants and the paper's, and what the memory bound costs."""

import resource
import sys

import numpy as np

import markovgames as mg

GAMES = {
    "random 4×4": lambda: mg.games.random(12, (4, 4), 8, seed=31),
    "random 15×15": lambda: mg.games.random(4, (15, 15), 4, seed=32),
    "random 2×9, varying": lambda: mg.games.random(10, (2, 9), 5, stationary=False, seed=33),
    "intrusion": mg.games.intrusion,
    "4 players, random": lambda: mg.games.random(6, (3,) * 4, 5, seed=34),
    "8 players, congestion": lambda: mg.games.congestion(8, 4, 5, 5, seed=35),
}
GRID = [
    mg.QFTRL.paper(c_alpha, 0, c_eta)
    for c_alpha in (0.15, 0.3, 0.6, 2)
    for c_eta in (1, 3, 10, 30, 100, 300)
]


def mean_gap(game, method, rounds, seeds):
    calls = rounds * game.space.slots * game.horizon
    return np.mean(
        [mg.evaluate(game, mg.learn(game, calls, method=method, seed=seed)).gap for seed in seeds]
    )


def constants():
    print(
        "game | QFTRL() ÷ the grid's best, at 200 and 3,000 rounds | "
        "paper() at 100× the calls ÷ QFTRL() at 200"
    )
    for name, build in GAMES.items():
        game, ratios = build(), []
        for rounds in (200, 3000):
            # The grid is searched on other seeds than those that score it.
            best = min(
                GRID, key=lambda method, k=rounds: mean_gap(game, method, k, range(100, 103))
            )
            ours, theirs = (
                mean_gap(game, method, rounds, range(12)) for method in (mg.QFTRL(), best)
            )
            ratios.append(f"{ours:.4f}/{theirs:.4f} = {ours / theirs:.2f}")
        paper = mean_gap(game, mg.QFTRL.paper(memory=5e7), 20_000, range(2)) / mean_gap(
            game, mg.QFTRL(), 200, range(12)
        )
        print(name, "|", ", ".join(ratios), f"| {paper:.1f}", flush=True)


def memory():
    game = mg.games.congestion(10, 5, 100, 10)
    print(
        "10 players, 5 actions, 100 states, H = 10, 1e9 calls; uniform gap",
        mg.evaluate(game, mg.Policy.uniform(game)).gap,
    )
    for method in (mg.QFTRL(), mg.QFTRL(memory=5e6), mg.QFTRL(memory=4e9)):
        solution = mg.learn(game, 1e9, method=method, seed=0, workers=1)
        gap = mg.evaluate(game, solution).gap
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"bound {method.memory:.0e}: policy {solution.policy.nbytes / 1e6:.0f} MB, "
            f"peak so far {peak:.2f} GB, gap {gap:.5f}",
            flush=True,
        )
        del solution


if __name__ == "__main__":
    if "constants" not in sys.argv:
        memory()
    if "memory" not in sys.argv:
        constants()
