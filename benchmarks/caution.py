"""The exact gap of solving a log cautiously, against that of solving its plain averages.

    python benchmarks/caution.py [tuning]

An *expert* log plays the equilibrium's marginals, and a random action a fifth of the time. A
*habit* log plays an arbitrary skewed mix in each state, and a random action a tenth of the time.
The target: caution has the smaller gap (geometric mean).
"""

import numpy as np
from realistic import exact_gap, geometric_mean, load, print_table, summary

import markovgames as mg
from markovgames.policies.rules import Mixture

ROWS = 5_000, 50_000
SEEDS = 4
ENDLESS_STEPS = 40


def behaviour(exact, kind, seed):
    space = exact.space
    counts = space.counts.ravel()
    uniform = np.repeat(1 / counts, counts)
    if kind == "expert":
        mixes = [
            0.8 * rule.marginals(space) + 0.2 * uniform for rule in mg.solve(exact).policy.rules
        ]
    else:
        weights = np.random.default_rng(seed).gamma(0.5, size=space.slots) + 1e-9
        weights /= np.repeat(np.add.reduceat(weights, space.layout.slot_start[:-1]), counts)
        mixes = [0.9 * weights + 0.1 * uniform]
    return mg.Policy(space, [Mixture.product(mix, len(space.states)) for mix in mixes])


def gaps(name, kind, rows, seed):
    game, exact, _ = load(name)
    steps = game.horizon or ENDLESS_STEPS
    log = mg.simulate(
        game, behaviour(exact, kind, seed), rows // steps, steps=steps, seed=seed, workers=1
    )
    model = mg.from_log(log, horizon=game.horizon, discount=game.discounts)
    solutions = [mg.solve(model, cautious=cautious, workers=1) for cautious in (False, True)]
    return [exact_gap(name, solution) for solution in solutions]


def measure(name):
    cells = [f"`{name}`"]
    ratios = []
    for kind in "expert", "habit":
        for rows in ROWS:
            by_seed = np.array([gaps(name, kind, rows, seed) for seed in range(SEEDS)])
            plain, cautious = map(geometric_mean, by_seed.T)
            cells.append(f"{plain:.3f} → {cautious:.3f}")
            ratios.append(cautious / plain)
    return [(cells, ratios)]


if __name__ == "__main__":
    headings = [f"{kind}, {rows:,} moves" for kind in ("Expert", "Habit") for rows in ROWS]
    ratios = np.array(print_table(["Model", *headings], measure))
    for kind, own in ("expert", ratios[:, :2]), ("habit", ratios[:, 2:]), ("all", ratios):
        print(f"Cautious ÷ plain, {kind}: {summary(own.ravel())}")
