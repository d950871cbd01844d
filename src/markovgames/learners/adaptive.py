"""A model-based learner that spends its calls where an error would cost most."""

from dataclasses import dataclass

import numpy as np

from markovgames._jit import fast
from markovgames.execution.run import Run
from markovgames.learners.estimate import Estimate, Plan
from markovgames.learners.influence import cautions, influence
from markovgames.learners.method import solution_of
from markovgames.model.results import Solution

PRECISION = 1e-5
"""The share of a discounted return that may lie past the steps that are solved."""
MOST_ROUNDS = 8
FIRST, FLOOR = 0.1, 0.05
"""The shares of the budget that are spent evenly: before the first round, and in each."""
POWER = 0.7
"""Calls go by influence to this power. Below 1, as errors fall faster than 1 / sqrt(calls)."""
RESERVE = 0.05
"""The share of the budget held back for states that the last round may find."""


@dataclass(frozen=True)
class Adaptive:
    """Cover every reachable joint action, then solve and sample in rounds, by influence on the gap.

    Args:
        stratified: Spread the random numbers of each cell's calls evenly.
    """

    stratified: bool = True

    @property
    def name(self) -> str:
        return "adaptive plug-in" if self.stratified else "adaptive plug-in (unstratified)"

    def fit(self, run: Run, samples: int, to_cover: int | None = None) -> Solution:
        """It gives up if covering the game takes more than `to_cover` calls."""
        game, before, stop = run.game, run.calls, run.calls + samples
        estimate = Estimate(run, steps_to_solve(run, samples), game.stationary, self.stratified)
        if not game.open_ended and estimate.calls.size <= samples / 16:
            # It is cheap to learn every state a little.
            estimate.sample(np.ones_like(estimate.calls))
        estimate.cover(stop if to_cover is None else before + to_cover)
        plan = self._refine(estimate, stop, samples)
        plan, unlearnt = estimate.solve(cautions(estimate, plan)), int(estimate.frontier().sum())
        return solution_of(run, estimate.policy(plan), plan.values, self.name, unlearnt=unlearnt)

    def _refine(self, estimate: Estimate, stop: int, samples: int) -> Plan | None:
        """Spend the rest of the budget. Returns the last plan that guided it."""
        run, game, plan = estimate.run, estimate.run.game, None
        steps, rounds = _steps_that_matter(run, samples), affordable_rounds(run, samples)
        # An even share shows each cell's noise. Each round then raises the total by one factor.
        first = max(FIRST, (samples - (stop - run.calls)) / samples) if rounds else 1.0
        for k, share in enumerate(np.geomspace(first, 1, rounds + 1)):
            covered = estimate.calls > 0
            priority = covered / covered.sum()
            if k:
                plan = estimate.solve(cautions(estimate, plan), PRECISION)
                weights = influence(estimate, plan, steps) ** POWER
                priority = FLOOR * priority + (1 - FLOOR) * weights / weights.sum()
            uncovered = np.inf if game.open_ended else (~covered).sum()
            target = stop - max((1 - share) * samples, min(uncovered, RESERVE * samples))
            estimate.sample(_top_up(estimate.calls, priority, int(target) - run.calls))
            estimate.cover_frontier(stop)
        return plan


def steps_to_solve(run: Run, samples: int) -> int:
    """All steps that count. Fewer, in a discounted game, if each needs calls of its own."""
    game, affordable = run.game, int(samples // run.space.cell_counts.sum())
    steps = game.steps_for(PRECISION)
    if game.stationary or (steps <= affordable and not game.open_ended):
        return steps
    return max(
        game.steps_for(0.1), min(steps, affordable // 2, game.steps_for(max(samples, 1) ** -0.5))
    )


def affordable_rounds(run: Run, samples: int) -> int:
    """As many rounds as keep the learner's own time near a microsecond a call.

    The times are rough figures for one cell, fixed so that results never depend on the machine.
    """
    space, game = run.space, run.game
    cells, players, steps = (
        space.cell_counts.sum(),
        len(space.players),
        _steps_that_matter(run, samples),
    )
    solves = steps_to_solve(run, samples)
    layers = 1 if game.stationary else solves
    width = min(4, len(space.states), 1 + samples / (layers * cells))
    pivots = space.counts.sum(axis=1).max()
    solving = 4 * width * players + (pivots / 3 if game.concept == "nash" else pivots**2 / 3)
    if game.has_stationary_nash:
        solves = 8
    nanoseconds = cells * (solves * solving + 4 * steps * width * players + 200 * layers)
    return int(
        min(MOST_ROUNDS, 1000 * max(samples, 1e6) // (nanoseconds + 5e5 * layers + 1e5 * steps))
    )


def _steps_that_matter(run: Run, samples: int) -> int:
    """How far ahead to trace influence."""
    steps = min(run.game.steps_for(0.02), steps_to_solve(run, samples))
    if run.game.horizon is None and run.game.stationary:
        return min(steps, max(20, int(samples / run.space.cell_counts.sum())))
    return steps


def _top_up(calls: np.ndarray, priority: np.ndarray, budget: int) -> np.ndarray:
    """More calls for each cell, within the budget, towards the shares in `priority`."""
    more, low, high = np.zeros(calls.size, np.int64), 0.0, 2.0 * (budget + calls.sum())
    for _ in range(40 if budget > 0 else 0):
        middle = (low + high) / 2
        total = _climb(calls.ravel(), priority.ravel(), middle, more)
        if 0.995 * budget < total <= budget:
            return more.reshape(calls.shape)
        low, high = (low, middle) if total > budget else (middle, high)
    _climb(calls.ravel(), priority.ravel(), low, more)
    return more.reshape(calls.shape)


@fast
def _climb(calls: np.ndarray, priority: np.ndarray, level: float, more: np.ndarray) -> int:
    """Totals stay on the ladder 1, 2, 3, 4, 6, 8, 12, …, where stratified draws are most even."""
    total = 0
    for cell in range(len(calls)):
        # Cells of equal priority must not all step up at once, or the budget could not be met.
        wanted = level * priority[cell] * (1 + (cell * 40503 & 65535) * 1e-6)
        rung = np.int64(np.float64(wanted).view(np.int64) >> 51 << 51).view(np.float64)
        more[cell] = max(np.int64(rung) - calls[cell], 0)
        total += more[cell]
    return total
