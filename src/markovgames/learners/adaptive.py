"""A model-based learner that spends its calls where an error would cost most."""

from dataclasses import dataclass

import numpy as np

from markovgames._jit import fast
from markovgames.execution.run import Run
from markovgames.learners.estimate import Estimate
from markovgames.learners.explore import has_few_starts
from markovgames.learners.influence import cautions, influence
from markovgames.learners.method import require_budget
from markovgames.learners.plans import PRECISION, Plan, Planner, covering_stop, least_to_begin
from markovgames.learners.unlearnt import FEWEST_CALLS, ROLLOUT_SHARE
from markovgames.model.results import Solution

MOST_ROUNDS = 8
FIRST, FLOOR = 0.1, 0.05
"""The shares of the budget that are spent evenly: before the first round, and in each."""
POWER = 0.7
"""Calls go by influence to this power. Below 1, as errors fall faster than 1 / sqrt(calls)."""
LATE_STATES = 0.03
"""The share of the budget held back to cover states that the last round may find."""
LATER_STEPS = 0.1
"""The share of each round for a last layer that stands for all later steps."""
MOST_PARTS = 4
"""A round goes in parts while its calls keep finding states, so that those can still be covered."""
CHEAP = 16
"""One call to every cell is cheap if the budget pays for this many."""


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
        stop = run.calls + samples
        return self.finish(self.cover(run, samples, samples), stop, samples)

    def cover(self, run: Run, samples: int, most: int) -> Estimate:
        """Call each joint action that play can reach, as far as `most` of the `samples` go."""
        game, before = run.game, run.calls
        if samples < least_budget(run):
            named = least_to_begin(run) if game.open_ended else cells_to_cover(run, 1)
            require_budget(samples, named, "one call to each joint action")
        estimate = Estimate(run, steps_to_solve(run, samples), game.stationary, self.stratified)
        is_sure = not game.open_ended and estimate.calls.size <= samples
        stop = before + samples if is_sure else covering_stop(run, samples)
        if is_sure and CHEAP * estimate.calls.size <= samples:
            estimate.sample(np.ones_like(estimate.calls))
        estimate.cover_frontier(min(stop, before + max(most, int(least_to_begin(run)))))
        return estimate

    def finish(self, estimate: Estimate, stop: int, samples: int) -> Solution:
        """Go on until the run has `stop` calls, of which `samples` are this method's."""
        planner = Planner(estimate)
        plan = self._refine(planner, stop, samples)
        return planner.solution(cautions(estimate, plan), stop, self.name)

    def _refine(self, planner: Planner, stop: int, samples: int) -> Plan | None:
        """Spend the budget, but for rollouts. Returns the last plan that guided it."""
        estimate, run, plan = planner.estimate, planner.run, None
        steps, rounds = _steps_that_matter(run, samples), affordable_rounds(run, samples)
        rollouts = max(FEWEST_CALLS, int(ROLLOUT_SHARE * samples))
        # If play reaches more states than can be covered, the calls do more good in the first ones.
        is_partial = estimate.unlearnt() > 0
        if is_partial:
            planner.price_exits(min(rollouts, (stop - run.calls) // 3))
        # An even share shows each cell's noise. Each round then raises the total by one factor.
        first = max(FIRST, (samples - (stop - run.calls)) / samples) if rounds else 1.0
        cost_of_finds = 0.0
        for k, share in enumerate(np.geomspace(first, 1, rounds + 1)):
            covered = estimate.calls > 0
            priority = covered / covered.sum()
            if k:
                plan = planner.draft(cautions(estimate, plan))
                weights = influence(estimate, plan, steps) ** POWER
                priority = FLOOR * priority + (1 - FLOOR) * weights / weights.sum()
            if not estimate.shared and estimate.depth > estimate.layers:
                priority[-1] += LATER_STEPS * covered[-1] / max(covered[-1].sum(), 1)
            planner.keep_episode_calls(samples, stop - run.calls)
            end = stop - planner.episode_calls
            late = min(_uncovered(estimate), LATE_STATES * samples + rollouts)
            reserve = rollouts if is_partial else late
            target = min(stop - (1 - share) * samples, end - reserve)
            for _ in range(MOST_PARTS):
                wanted = int(target) - run.calls
                affordable = int((end - run.calls) / (1 + cost_of_finds))
                before = run.calls
                estimate.sample(_top_up(estimate.calls, priority, min(wanted, affordable)))
                sampled = run.calls - before
                if not is_partial:
                    _cover_finds(estimate, stop, end, rollouts)
                if sampled and not run.game.open_ended:
                    cost_of_finds = (run.calls - before - sampled) / sampled
                if wanted <= affordable:
                    break
        return plan


def _cover_finds(estimate: Estimate, stop: int, end: int, rollouts: int) -> None:
    """Cover the states that sampling has found, and keep calls for rollouts if some may be left."""
    run = estimate.run
    if _uncovered(estimate) <= stop - run.calls:
        return estimate.cover_frontier(stop)
    estimate.cover_frontier(end - rollouts)
    frontier = estimate.frontier()
    # States of the last step lead to no others, so covering them all leaves nothing to price.
    are_last = (estimate.first_visits()[frontier] + 1 == run.game.horizon).all()
    if are_last and run.calls + (frontier * estimate.space.cell_counts).sum() <= end:
        estimate.cover_frontier(end)


def _uncovered(estimate: Estimate) -> float:
    """The most cells that may yet need their first call."""
    return np.inf if estimate.run.game.open_ended else int((estimate.calls == 0).sum())


def cells_to_cover(run: Run, samples: int) -> float:
    """The cells of an estimate of the states known so far."""
    layers = 1 if run.game.stationary else steps_to_solve(run, samples)
    return run.space.cell_counts.sum() * layers


def least_budget(run: Run) -> float:
    """Fewer calls are refused. Covering all the states that play reaches may take more."""
    if run.game.open_ended:
        return least_to_begin(run)
    everything = cells_to_cover(run, 1)
    return min(everything, least_to_begin(run)) if has_few_starts(run.game) else everything


def steps_to_solve(run: Run, samples: int) -> int:
    """All steps that count. Fewer, in a discounted game, if each needs calls of its own."""
    game, affordable = run.game, int(samples // run.space.cell_counts.sum())
    steps = game.steps_for(PRECISION)
    if game.stationary:
        return steps
    if not game.open_ended and CHEAP * (game.horizon or np.inf) <= affordable:
        return game.horizon or steps
    if not game.open_ended and steps <= affordable:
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
