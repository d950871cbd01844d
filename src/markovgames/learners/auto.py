"""The default: pick a method from the game's sizes and the budget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners import adaptive
from markovgames.learners.adaptive import Adaptive, affordable_rounds, steps_to_solve
from markovgames.learners.estimate import bytes_needed
from markovgames.learners.explore import explore, has_few_starts
from markovgames.learners.method import require_budget
from markovgames.learners.qftrl import QFTRL
from markovgames.learners.qftrl.steps import Steps
from markovgames.learners.tally import Requests, tally
from markovgames.model.results import Solution
from markovgames.sampling.batch import deviation_groups
from markovgames.sampling.streams import keys_for

MOST_BYTES = 4e9
"""The largest estimate that is picked. Fixed, so that results do not depend on the machine."""
AMPLE_ROUNDS = 100
"""With this many rounds, Q-FTRL beats a noisy estimate that has hardly been refined."""
PROBES = 32
LOOK = 32
"""One call in this many goes to a look at which states play can reach."""
FEWEST_ROUNDS = 4
"""Where states are found, Q-FTRL gains only if a state's joint actions would pay for these."""


@dataclass(frozen=True)
class Auto:
    """`Adaptive` where the budget covers the joint actions, and coupled `QFTRL` where it cannot."""

    @property
    def name(self) -> str:
        return "default"

    def fit(self, run: Run, samples: int) -> Solution:
        game, stop = run.game, run.calls + samples
        fallback = _fallback(run, samples)
        least = _least_for_estimate(run, fallback.least_budget)
        if samples < min(least, fallback.least_budget):
            # Name a budget that covers the game, where that is known.
            covers = least if game.open_ended else max(least, adaptive.cells_to_cover(run, 1))
            require_budget(samples, min(covers, fallback.least_budget), "this game")
        # No call is made unless one of the methods is sure to have enough left.
        may_estimate = samples >= least
        may_fall_back = samples >= fallback.least_budget and _may_gain_by_falling_back(
            run, fallback
        )
        if may_estimate and not may_fall_back and _fits(run, samples):
            # Found states may have no end, and the first ones need more than a call a cell.
            most = samples - samples // 3 if game.open_ended else samples
            return _covered(Adaptive().finish(Adaptive().cover(run, samples, most), stop, samples))
        spare = samples - fallback.least_budget
        if may_estimate and _can_cover(run, samples, spare, fallback.least_budget):
            left = stop - run.calls
            most = left - _kept_back(run, left, fallback.least_budget)
            if most >= adaptive.least_budget(run):
                estimate = Adaptive().cover(run, left, most)
                if not estimate.unlearnt():
                    return _covered(Adaptive().finish(estimate, stop, left))
        solution = _fallback(run, stop - run.calls).learn()
        return _because(solution, "the joint actions are too many to cover well")


def _fallback(run: Run, samples: int) -> Steps:
    game = run.game
    # Only a correlated policy can be made smaller, so only that has a bound of its own.
    method = QFTRL(1e17, coupled=True) if game.concept == "nash" else QFTRL(coupled=True)
    return Steps(method, run, samples, single_rule=game.has_stationary_nash and not game.open_ended)


def _because(solution: Solution, reason: str) -> Solution:
    return replace(solution, method=f"{solution.method}, picked because {reason}")


def _covered(solution: Solution) -> Solution:
    if solution.unlearnt:
        return _because(solution, "the budget covers the joint actions near the start")
    return _because(solution, "the budget covers the joint actions")


def _fits(run: Run, samples: float) -> bool:
    """Whether an estimate of the states known so far is small enough."""
    cells = adaptive.cells_to_cover(run, int(samples))
    return bytes_needed(run, cells, samples, steps_to_solve(run, int(samples))) <= MOST_BYTES


def _least_for_estimate(run: Run, fallback_least: int) -> float:
    """From here on, every budget that is too small for Q-FTRL works for `Adaptive`."""
    return adaptive.least_budget(run) if _fits(run, fallback_least) else np.inf


def _may_gain_by_falling_back(run: Run, fallback: Steps) -> bool:
    """Q-FTRL saves on joint actions, and not on states, which it learns anew at every step."""
    game = run.game
    if not game.open_ended:
        return True
    steps = fallback.timeline.steps if game.stationary else 1
    shape = run.space.shape
    return math.prod(shape) > FEWEST_ROUNDS * steps * int(deviation_groups(np.array(shape)))


def _kept_back(run: Run, left: int, fallback_least: int) -> int:
    """The calls that let Q-FTRL take over, where covering all that play reaches is not sure."""
    is_sure = not run.game.open_ended and adaptive.cells_to_cover(run, left) <= left
    return 0 if is_sure else max(left // 3, fallback_least)


def _can_cover(run: Run, samples: int, spare: int, one_round: int) -> bool:
    """Whether an estimate is likely to beat Q-FTRL. It makes at most `spare` calls to find out."""
    game, stop = run.game, run.calls + samples
    cells = reachable = adaptive.cells_to_cover(run, samples)
    if has_few_starts(game) and (game.open_ended or cells > samples):
        layers = explore(run, game.steps_for(0.01), min(samples // LOOK, spare), "choose")
        if game.stationary:
            layers = [np.unique(np.concatenate(layers))]
        # Twice what was seen, for the states that so short a look missed.
        reachable = 2 * sum(run.space.cell_counts[layer].sum() for layer in layers)
        cells = max(cells, run.space.cell_counts.sum() * len(layers))
    size = bytes_needed(run, cells, samples, steps_to_solve(run, samples))
    if reachable > stop - run.calls or size > MOST_BYTES:
        return False
    barely = samples < 1.25 * reachable or affordable_rounds(run, samples) < 2
    ample = samples >= AMPLE_ROUNDS * one_round and not game.open_ended and game.concept != "nash"
    return not (barely and ample and samples >= reachable + 2 * PROBES and _is_noisy(run))


def _is_noisy(run: Run) -> bool:
    """Whether a few cells, called twice each, ever answer differently."""
    key, zeros = run.key("probe", run.calls), np.zeros(PROBES, np.int64)
    rng = np.random.default_rng(key)
    states = rng.choice(run.game.starts, PROBES)
    ranks, keys = rng.integers(run.space.counts[states]), keys_for(key, np.arange(PROBES))
    totals = tally(run, Requests(zeros, states, ranks, keys, zeros, zeros + 2), stratified=True)
    return len(totals.times) > PROBES or bool(totals.squares.any())
