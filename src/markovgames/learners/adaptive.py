"""A model-based learner that spends its calls where an error would cost most."""

from dataclasses import dataclass

import numpy as np

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.learners.estimate import Estimate
from markovgames.learners.influence import TUNE, influence
from markovgames.learners.method import require_budget, solution_of
from markovgames.model.results import Solution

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

    def fit(self, run: Run, samples: int) -> Solution:
        game, stop = run.game, run.calls + samples
        layers = 1 if game.stationary else game.steps_for(1e-5)
        first_cells = run.space.cell_counts[game.starts].sum()
        require_budget(samples, first_cells, "one call to each joint action at the start")
        estimate = Estimate(run, game.steps_for(1e-5), game.stationary, self.stratified)
        if not game.open_ended and layers * run.space.cell_counts.sum() <= samples / 16:
            estimate.sample(
                np.ones_like(estimate.calls)
            )  # It is cheap to learn every state a little.
        estimate.cover_frontier(stop)
        if estimate.frontier().any():
            raise BudgetError(
                f"{samples:,} calls are too few for one to each joint action that play can reach."
            )
        self._refine(estimate, stop, samples)
        plan, unlearnt = estimate.solve(TUNE["select"]), int(estimate.frontier().sum())
        return solution_of(run, estimate.policy(plan), plan.values, self.name, unlearnt=unlearnt)

    def _refine(self, estimate: Estimate, stop: int, samples: int) -> None:
        run, game = estimate.run, estimate.run.game
        steps = min(estimate.steps, game.steps_for(0.02))
        if game.horizon is None:
            steps = min(steps, max(20, samples // estimate.calls.size))
        rounds = _affordable_rounds(estimate, samples, steps)
        # A first even share shows each cell's noise. Later rounds each raise the total by one factor.
        first = max(TUNE["first"], (samples - (stop - run.calls)) / samples) if rounds else 1.0
        for k, share in enumerate(np.geomspace(first, 1, rounds + 1)):
            covered = estimate.calls > 0
            priority = covered / covered.sum()
            if k:
                weights = (
                    influence(estimate, estimate.solve(TUNE["select"], 1e-5), steps)
                    ** TUNE["power"]
                )
                priority = TUNE["floor"] * priority + (1 - TUNE["floor"]) * weights / weights.sum()
            uncovered = np.inf if game.open_ended else (~covered).sum()
            target = stop - max((1 - share) * samples, min(uncovered, RESERVE * samples))
            estimate.sample(_top_up(estimate.calls, priority, int(target) - run.calls))
            estimate.cover_frontier(stop)


def _affordable_rounds(estimate: Estimate, samples: int, steps: int) -> int:
    """As many rounds as keep the learner's own time to about a microsecond a call."""
    space, game = estimate.space, estimate.run.game
    cells, players = space.cell_counts.sum(), len(space.players)
    width = 1 + len(estimate.moves[1]) / estimate.calls.size
    width = max(width, min(4, samples / estimate.calls.size))
    pivots = space.counts.sum(axis=1).max()
    per_cell = 4 * width * players + (pivots / 3 if game.concept == "nash" else pivots**2 / 4)
    solves = 8 if game.horizon is None and game.concept == "nash" else estimate.steps
    nanoseconds = (
        cells * (solves * per_cell + 4 * steps * width * players)
        + 3e5 * estimate.layers
        + 1e5 * steps
    )
    return int(min(TUNE["rounds"], 1000 * max(samples, 1e6) // nanoseconds))


def _top_up(calls: np.ndarray, priority: np.ndarray, budget: int) -> np.ndarray:
    """More calls for each cell, within the budget, that bring `calls` towards `priority`'s shares.

    Totals stay on the ladder 1, 2, 3, 4, 6, 8, 12, …, where stratified draws are most even.
    """
    if budget <= 0:
        return np.zeros_like(calls)
    live = np.flatnonzero(priority)
    have, wanted = calls.ravel()[live], priority.ravel()[live]
    # Cells of equal priority must not all step up at once, or the budget could not be met.
    wanted = wanted * (1 + 0.05 * (live * 0.6180339887 % 1))
    low, high, best = 0.0, 2.0 * (budget + have.sum()), np.zeros_like(have)
    for _ in range(24):
        middle = (low + high) / 2
        mantissa, exponent = np.frexp(wanted * middle)
        more = np.maximum(np.ldexp(np.floor(mantissa * 4), exponent - 2).astype(np.int64) - have, 0)
        if more.sum() > budget:
            high = middle
            continue
        low, best = middle, more
        if more.sum() > 0.995 * budget:
            break
    repeats = np.zeros_like(calls)
    repeats.ravel()[live] = best
    return repeats
