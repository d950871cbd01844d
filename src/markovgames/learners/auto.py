"""The default: pick a method from the game's sizes and the budget."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.learners.adaptive import Adaptive, affordable_rounds, steps_to_solve
from markovgames.learners.estimate import bytes_needed
from markovgames.learners.explore import explore, has_few_starts
from markovgames.learners.method import require_budget
from markovgames.learners.qftrl import QFTRL
from markovgames.learners.tally import Requests, tally
from markovgames.model.results import Solution
from markovgames.sampling.batch import deviation_groups
from markovgames.sampling.streams import keys_for

MOST_BYTES = 4e9
"""The largest estimate that is picked. Fixed, so that results do not depend on the machine."""
AMPLE_ROUNDS = 100
"""With this many rounds, Q-FTRL beats a noisy estimate that has hardly been refined."""
PROBES = 32


@dataclass(frozen=True)
class Auto:
    """`Adaptive` where the budget covers the joint actions, and coupled `QFTRL` where it cannot."""

    @property
    def name(self) -> str:
        return "default"

    def fit(self, run: Run, samples: int) -> Solution:
        game, stop = run.game, run.calls + samples
        cells = run.space.cell_counts.sum() * (
            1 if game.stationary else steps_to_solve(run, samples)
        )
        one_round = int(deviation_groups(run.space.counts).sum()) * game.steps_for(0.1)
        if _can_cover(run, samples, cells, one_round):
            left = stop - run.calls
            with contextlib.suppress(BudgetError):
                solution = Adaptive().fit(run, left, left - _kept_back(run, left, cells, one_round))
                return _because(solution, "the budget covers the joint actions")
        if not game.open_ended and stop - run.calls < one_round:
            # A look at what play can reach takes a share of any budget that is too small to cover.
            looks = _may_reach_few(run, one_round)
            least = min(cells, 1.04 * one_round + 1 if looks else one_round)
            require_budget(samples, max(least, samples + 1), "this game")
        # Only a correlated policy can be made smaller, so only that has a bound of its own.
        method = QFTRL(1e17, coupled=True) if game.concept == "nash" else QFTRL(coupled=True)
        solution = method.fit(run, stop - run.calls)
        if game.has_stationary_nash and not game.open_ended:
            # The first step's rule looks furthest ahead, and was learnt in every state.
            policy = replace(solution.policy, rules=solution.policy.rules[:1])
            solution = replace(solution, policy=policy, step_values=solution.step_values[:1])
        return _because(solution, "the joint actions are too many to cover well")


def _because(solution: Solution, reason: str) -> Solution:
    return replace(solution, method=f"{solution.method}, picked because {reason}")


def _kept_back(run: Run, left: int, cells: float, one_round: int) -> int:
    """The calls that let Q-FTRL take over, where covering all that play reaches is not sure."""
    if run.game.open_ended:
        return left // 3
    if cells <= left:
        return 0
    return left // 3 if left < one_round else max(left // 3, one_round)


def _may_reach_few(run: Run, samples: int) -> bool:
    return has_few_starts(run.game) and samples >= run.space.cell_counts[run.game.starts].sum()


def _can_cover(run: Run, samples: int, cells: float, one_round: int) -> bool:
    game, stop, reachable = run.game, run.calls + samples, cells
    if _may_reach_few(run, samples) and (game.open_ended or cells > samples):
        layers = explore(run, game.steps_for(0.01), samples // 32, "choose")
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
