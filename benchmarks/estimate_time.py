"""What the estimate of the gap adds to the time of a run whose step takes 20 microseconds.

    python benchmarks/estimate_time.py

The target is at most 25%. Each model's own step is timed alone, and 20 microseconds take its place.
"""

import numpy as np
from common import best_seconds
from models import HELD_OUT
from realistic import summary

import markovgames as mg
from markovgames.certificates.estimates import estimate_gap

BUDGETS = 10_000, 50_000, 200_000
STEP_SECONDS = 20e-6


def seconds_per_step(game):
    moves = mg.simulate(game, episodes=200, seed=0, workers=1)
    actions = moves.filter(regex="^a_").itertuples(index=False, name=None)
    calls = list(zip(moves.step.tolist(), moves.state.tolist(), actions, strict=True))
    rng = np.random.default_rng(0)
    [seconds] = best_seconds(lambda: [game.function(*call, rng) for call in calls])
    return seconds / len(calls)


def added_share(game, budget, own_step):
    run = mg.learn(game, budget, seed=0, workers=1)
    if run.model is None:
        return None
    whole, estimate = best_seconds(
        lambda: mg.learn(game, budget, seed=0, workers=1),
        lambda: estimate_gap(run.model, run.policy.rules, 1),
        repeats=1,
    )
    return estimate / (whole - estimate + (STEP_SECONDS - own_step) * run.samples)


if __name__ == "__main__":
    percents = []
    for name, module in HELD_OUT.items():
        game = module.simulator()
        own_step = seconds_per_step(game)
        shares = [added_share(game, budget, own_step) for budget in BUDGETS]
        print(
            name, *("Q-FTRL" if share is None else f"{share:.0%}" for share in shares), flush=True
        )
        percents += [100 * share for share in shares if share is not None]
    print(f"Added time in percent: {summary(percents)}")
