"""A model-based learner that spends its calls where an error would cost most."""

from dataclasses import dataclass

import numpy as np

from markovgames.collection.budgets import (
    COARSEST,
    covering_stop,
    least_to_begin,
    require_budget,
    rollout_calls,
)
from markovgames.collection.collector import Collector
from markovgames.collection.correction import EPISODE_SHARE, THIN
from markovgames.collection.explore import has_few_starts
from markovgames.collection.finish import finish
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.planning.allocation import allocate_calls
from markovgames.planning.influence import error_margins, influence
from markovgames.planning.plan import PLAN_PRECISION, Plan, draft_plan
from markovgames.results.solution import Solution

MOST_ROUNDS = 8
FIRST_SHARE = 0.1
"""The share of the budget that is spent evenly, before the first plan."""
EVEN_SHARE = 0.05
"""The share of each later round that is spent evenly, since any cell may hide a rare event."""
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
        return self.refine(self.cover(run, samples, samples), stop, samples)

    def cover(self, run: Run, samples: int, most: int) -> Collector:
        """Call each joint action that play can reach, as far as `most` of the `samples` go."""
        game = run.game
        before = run.calls
        if samples < least_budget(run):
            named = least_to_begin(run) if game.discovers_states else cells_to_cover(run, 1)
            require_budget(samples, named, "one call to each joint action")
        collector = Collector(run, steps_to_solve(run, samples), game.stationary, self.stratified)
        calls = collector.counts.calls
        can_cover_all = not game.discovers_states and calls.size <= samples
        stop = before + samples if can_cover_all else covering_stop(run, samples)
        if can_cover_all and CHEAP * calls.size <= samples:
            collector.sample(np.ones_like(calls))
        collector.cover_frontier(min(stop, before + max(most, int(least_to_begin(run)))))
        return collector

    def refine(self, collector: Collector, stop: int, samples: int) -> Solution:
        """Go on until the run has `stop` calls, of which `samples` are this method's."""
        rounds = _Rounds(collector, stop, samples)
        plan = rounds.play()
        margins = error_margins(collector.estimate, plan)
        policy, values, unlearnt = finish(collector, stop, margins, rounds.episode_calls)
        return solution_of(collector.run, policy, values, self.name, unlearnt=unlearnt)


class _Rounds:
    """Spends a budget, but for the calls that rollouts and episodes will need.

    Attributes:
        is_partial: Whether play reaches more states than can be covered. The calls then do more
            good in the first ones, and no more are covered.
        cost_of_finds: The calls that covering new states took, for each call of the last sampling.
    """

    def __init__(self, collector: Collector, stop: int, samples: int) -> None:
        self.collector = collector
        self.run = collector.run
        self.stop = stop
        self.samples = samples
        self.rollout_calls = rollout_calls(samples)
        self.episode_calls = 0
        self.is_partial = collector.estimate.unlearnt > 0
        self.cost_of_finds = 0.0

    @property
    def calls_left(self) -> int:
        return self.stop - self.run.calls

    def play(self) -> Plan | None:
        """Returns the last plan that guided the calls."""
        collector = self.collector
        steps = _steps_that_matter(self.run, self.samples)
        rounds = affordable_rounds(self.run, self.samples)
        if self.is_partial:
            # A third, so that as many are left for the final rollouts and for episodes.
            collector.price_exits(min(self.rollout_calls, self.calls_left // 3))
        # An even share shows each cell's noise. Each round then raises the total by one factor.
        spent = (self.samples - self.calls_left) / self.samples
        first_share = max(FIRST_SHARE, spent) if rounds else 1.0
        plan = None
        for number, share in enumerate(np.geomspace(first_share, 1, rounds + 1)):
            if number:
                margins = error_margins(collector.estimate, plan)
                plan = draft_plan(
                    collector.estimate, collector.exit_values, margins, self.run.threads
                )
            self._keep_episode_calls()
            self._sample_up_to(self._target(share), self._priorities(plan, steps))
        return plan

    def _priorities(self, plan: Plan | None, steps: int) -> np.ndarray:
        """(layers, cells): the shares of all calls that the cells should have."""
        estimate = self.collector.estimate
        is_covered = estimate.counts.calls > 0
        priorities = is_covered / is_covered.sum()
        if plan is not None:
            weights = influence(estimate, plan, steps, self.run.threads) ** POWER
            priorities = EVEN_SHARE * priorities + (1 - EVEN_SHARE) * weights / weights.sum()
        if estimate.last_layer_repeats:
            priorities[-1] += LATER_STEPS * is_covered[-1] / max(is_covered[-1].sum(), 1)
        return priorities

    def _keep_episode_calls(self) -> None:
        """Set calls aside for episodes, if the budget leaves the found states thin on average."""
        counts = self.collector.counts
        is_thin = self.samples < THIN * np.count_nonzero(counts.calls)
        is_needed = self.run.game.discovers_states and is_thin and not counts.is_deterministic()
        wanted = min(int(EPISODE_SHARE * self.samples), self.calls_left // 2)
        self.episode_calls = wanted if is_needed else 0

    @property
    def _end(self) -> int:
        """The run's calls at which the episodes begin."""
        return self.stop - self.episode_calls

    def _target(self, share: float) -> int:
        """The run's calls at which so large a share of the budget is spent, or a reserve begins."""
        for_late_states = min(self._uncovered(), LATE_STATES * self.samples + self.rollout_calls)
        reserve = self.rollout_calls if self.is_partial else for_late_states
        return int(min(self.stop - (1 - share) * self.samples, self._end - reserve))

    def _sample_up_to(self, target: int, priorities: np.ndarray) -> None:
        run = self.run
        for _ in range(MOST_PARTS):
            wanted = target - run.calls
            affordable = int((self._end - run.calls) / (1 + self.cost_of_finds))
            before = run.calls
            budget = min(wanted, affordable)
            self.collector.sample(allocate_calls(self.collector.counts.calls, priorities, budget))
            sampled = run.calls - before
            if not self.is_partial:
                self._cover_finds()
            if sampled and not run.game.discovers_states:
                self.cost_of_finds = (run.calls - before - sampled) / sampled
            if wanted <= affordable:
                return

    def _cover_finds(self) -> None:
        """Cover the states that sampling found, and keep calls for rollouts if some may be left."""
        collector = self.collector
        if self._uncovered() <= self.calls_left:
            return collector.cover_frontier(self.stop)
        collector.cover_frontier(self._end - self.rollout_calls)
        estimate = collector.estimate
        frontier = estimate.frontier
        # States of the last step lead to no others, so covering them all leaves nothing to price.
        are_last = (estimate.first_visits[frontier] + 1 == estimate.game.duration.most_steps).all()
        if are_last and self.run.calls + (frontier * estimate.space.cell_counts).sum() <= self._end:
            collector.cover_frontier(self._end)

    def _uncovered(self) -> float:
        """The most cells that may yet need their first call."""
        if self.run.game.discovers_states:
            return np.inf
        return int((self.collector.counts.calls == 0).sum())


def cells_to_cover(run: Run, samples: int) -> float:
    """The cells of an estimate of the states known so far."""
    layers = 1 if run.game.stationary else steps_to_solve(run, samples)
    return run.space.cell_counts.sum() * layers


def least_budget(run: Run) -> float:
    """Fewer calls are refused. Covering all the states that play reaches may take more."""
    if run.game.discovers_states:
        return least_to_begin(run)
    everything = cells_to_cover(run, 1)
    return min(everything, least_to_begin(run)) if has_few_starts(run.game) else everything


def steps_to_solve(run: Run, samples: int) -> int:
    """All steps that count. Fewer, in a discounted game, if each needs calls of its own."""
    game, affordable = run.game, int(samples // run.space.cell_counts.sum())
    steps = game.duration.truncation_horizon(PLAN_PRECISION)
    if game.stationary:
        return steps
    if not game.discovers_states and CHEAP * game.duration.most_steps <= affordable:
        return game.duration.horizon_or(steps)
    if not game.discovers_states and steps <= affordable:
        return steps
    return max(
        game.duration.truncation_horizon(COARSEST),
        min(steps, affordable // 2, game.duration.truncation_horizon(max(samples, 1) ** -0.5)),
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
    solving = 4 * width * players + (pivots / 3 if game.has_minimax_value else pivots**2 / 3)
    if game.is_discounted_zero_sum:
        solves = 8
    nanoseconds = cells * (solves * solving + 4 * steps * width * players + 200 * layers)
    return int(
        min(MOST_ROUNDS, 1000 * max(samples, 1e6) // (nanoseconds + 5e5 * layers + 1e5 * steps))
    )


def _steps_that_matter(run: Run, samples: int) -> int:
    """How far ahead to trace influence."""
    steps = min(run.game.duration.truncation_horizon(0.02), steps_to_solve(run, samples))
    if run.game.duration.is_endless and run.game.stationary:
        return min(steps, max(20, int(samples / run.space.cell_counts.sum())))
    return steps
