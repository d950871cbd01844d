"""A model-based learner that spends its calls where an error would cost most."""

import math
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
from markovgames.collection.correction import EPISODE_SHARE, THIN_CALLS
from markovgames.collection.explore import has_few_starts
from markovgames.collection.finish import finish
from markovgames.estimation.counts import Counts
from markovgames.execution.run import Run
from markovgames.learners.method import model_based_solution
from markovgames.planning.allocation import allocate_calls
from markovgames.planning.influence import error_margins, influence
from markovgames.planning.plan import PLAN_PRECISION, Plan, draft_plan, request_for
from markovgames.results.solution import Solution
from markovgames.solvers.protocol import Request

# Unless it cites a measurement, each number in this file is a judgement, for the reason given.
# benchmarks/calls.py shows what a change does to the calls that are needed.

MOST_ROUNDS = 8
"""The most rounds of planning. In so many, each raises the calls by only a third."""
FIRST_SHARE = 0.1
"""The share of the budget that is spent evenly, so that the first plan knows each cell's noise."""
EVEN_SHARE = 0.05
"""The share of each later round that is spent evenly, since any cell may hide a rare event."""
INFLUENCE_POWER = 0.7
"""Calls go by influence to this power. The best power is 1 if errors fall as 1 / sqrt(calls), and
lower if they fall faster, as stratified ones do."""
LATE_STATES_SHARE = 0.03
"""The share of the budget that is held back to cover states that the last round may find."""
LATER_STEPS_SHARE = 0.1
"""The further share of each round for a last layer that stands for all later steps."""
MOST_PARTS = 4
"""A round goes in parts while its calls keep finding states, so that those can still be covered."""
CHEAP_COVERAGE = 16
"""One call to every cell, reachable or not, is cheap if the budget pays for this many."""
INFLUENCE_PRECISION = 0.02
"""Influence is traced until this share of a discounted return is left. It only guides the calls."""
FEWEST_TRACED_STEPS = 20
"""In an endless stationary game, a small budget never cuts that tracing below this many steps."""
CALLS_TO_REPEAT = 3
"""In a zero-sum game, every cell gets a second call if the budget has this many for each. In the
pursuits of benchmarks/models that cut gaps 2 to 7 times. A lone player's gaps grew instead."""
MOST_RARE_STATES = 0.1
"""That waits while a larger share of the states were reached by one call alone. Second calls would
find about as many more (Good and Turing's estimate), which the budget might not cover."""

# The cost model of `affordable_rounds`. Its times are rough figures in nanoseconds, and are fixed,
# so that no result depends on the machine.

NS_PER_CALL = 1000
"""The time for planning that each call of the budget allows."""
SMALL_BUDGET = 1e6
"""A smaller budget gets the time of this one, about a second, which nobody minds."""
NS_PER_TRANSITION = 4
"""The time to back up one player's value over one successor of a cell."""
PIVOT_ENTRIES_PER_NS = 3
"""The cells that one pivot of a stage's simplex passes over in a nanosecond."""
NS_PER_CELL = 200
"""The time to merge the counts of one cell in one layer, and to allocate its calls."""
NS_PER_LAYER = 5e5
"""The fixed cost in Python of each layer."""
NS_PER_STEP = 1e5
"""The fixed cost in Python of each step over which influence is traced."""
TIMED_SUCCESSORS = 4
"""The most successors that a cell is taken to have."""
STATIONARY_SOLVES = 8
"""A discounted zero-sum plan iterates on one rule. It is taken to solve each stage this often."""


@dataclass(frozen=True)
class Adaptive:
    """Estimate the model, and sample most where an error would add most to the gap.

    It first calls every joint action that play can reach. Then, in up to eight rounds, it solves
    the estimate, and lets that solution direct the next calls. In a stationary game all steps
    share their samples. If play reaches more states than the budget can cover, the policy is
    uniform in the rest, and the solution's `unlearnt` counts those that were met.

    Args:
        stratified: Spread the random numbers of the calls to each state and joint action evenly
            over their range, which usually reduces the sampling error.

    Example:
        >>> game = mg.games.random(3, (2, 2), horizon=2)
        >>> solution = mg.learn(game, 5_000, method=mg.Adaptive(), seed=0)
        >>> solution.method
        'adaptive plug-in'
        >>> mg.evaluate(game, solution).gap < 0.1
        True
    """

    stratified: bool = True

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""
        return "adaptive plug-in" if self.stratified else "adaptive plug-in (unstratified)"

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls.

        :meta private:
        """
        stop = run.calls + samples
        collector = self.cover(run, samples, samples)
        return self.refine(collector, stop, samples)

    def resume(self, run: Run, samples: int, earlier: Counts, kept: int = 0) -> Solution:
        """As `fit`, with samples in hand. `kept` calls do not go to covering new states.

        :meta private:
        """
        stop = run.calls + samples
        total = samples + int(earlier.calls.sum())
        steps = steps_to_solve(run, total)
        if not run.game.stationary:  # No step that has samples is given up.
            steps = max(steps, run.game.duration.capped(earlier.layers))
        collector = Collector(run, steps, run.game.stationary, self.stratified, earlier)
        is_new = collector.counts.calls == 0
        can_cover_all = not run.game.discovers_states and is_new.sum() <= samples
        if can_cover_all and CHEAP_COVERAGE * is_new.sum() <= samples:
            collector.sample(is_new.astype(np.int64))
        held_back = 0 if can_cover_all else max(kept, rollout_calls(samples))
        collector.cover_frontier(stop - held_back)
        return self.refine(collector, stop, samples, total)

    def cover(self, run: Run, samples: int, most: int) -> Collector:
        """Call each joint action that play can reach, using up to `most` of the `samples`.

        :meta private:
        """
        game = run.game
        before = run.calls
        if samples < least_budget(run):
            named = least_to_begin(run) if game.discovers_states else cells_to_cover(run, 1)
            require_budget(samples, named, "one call to each joint action")
        collector = Collector(run, steps_to_solve(run, samples), game.stationary, self.stratified)
        calls = collector.counts.calls
        can_cover_all = not game.discovers_states and calls.size <= samples
        stop = before + samples if can_cover_all else covering_stop(run, samples)
        if can_cover_all and CHEAP_COVERAGE * calls.size <= samples:
            collector.sample(np.ones_like(calls))
        allowance = max(most, int(least_to_begin(run)))
        collector.cover_frontier(min(stop, before + allowance))
        return collector

    def refine(self, collector: Collector, stop: int, samples: int, total: int = 0) -> Solution:
        """Sample in rounds until the run has `stop` calls, of which `samples` are this method's.

        If it began with samples in hand, `total` counts those too.

        :meta private:
        """
        rounds = _Rounds(collector, stop, samples, max(total, samples))
        plan = rounds.play()
        learnt = finish(collector, stop, rounds.request_after(plan), rounds.episode_calls)
        return model_based_solution(collector.run, learnt, self.name)


class _Rounds:
    """Spends a budget in rounds, apart from the calls that rollouts and episodes will need.

    Attributes:
        samples: The calls of this budget. `total` adds the samples that were in hand before.
        is_partial: Whether play reaches more states than can be covered. The calls then do more
            good in the first ones, and no more are covered.
        cost_of_finds: The calls that covering new states took, for each call of the last sampling.
    """

    def __init__(self, collector: Collector, stop: int, samples: int, total: int) -> None:
        self.collector = collector
        self.run = collector.run
        self.stop = stop
        self.samples = samples
        self.total = total
        self.rollout_calls = rollout_calls(samples)
        self.episode_calls = 0
        self.is_partial = collector.estimate.unlearnt > 0
        self.cost_of_finds = 0.0

    @property
    def calls_left(self) -> int:
        return self.stop - self.run.calls

    def play(self) -> Plan | None:
        """Play all the rounds, and return the last plan that guided the calls."""
        collector = self.collector
        steps = _steps_that_matter(self.run, self.total)
        rounds = affordable_rounds(self.run, self.total)
        if self.is_partial:
            # A third, so that as many are left for the final rollouts and for episodes.
            collector.price_exits(min(self.rollout_calls, self.calls_left // 3))
        # An even share shows each cell's noise. Each round then raises the total by one factor.
        spent = (self.total - self.calls_left) / self.total
        first_share = max(FIRST_SHARE, spent) if rounds else 1.0
        if self.total > self.samples:  # Fewer rounds raise the total by the usual factor.
            rounds = min(rounds, math.ceil(MOST_ROUNDS * math.log(first_share, FIRST_SHARE)))
        plan = None
        for number, share in enumerate(np.geomspace(first_share, 1, rounds + 1)):
            if number:
                self._repeat_single_calls()
                request = self.request_after(plan)
                plan = draft_plan(collector.estimate, collector.exit_values, request)
            self._keep_episode_calls()
            self._sample_up_to(self._target(share), self._priorities(plan, steps))
        return plan

    def request_after(self, plan: Plan | None) -> Request:
        """What to ask of the solver, for the plan that follows this one."""
        margins = error_margins(self.collector.estimate, plan)
        return request_for(self.run.aim, self.run.threads, margins, plan)

    def _repeat_single_calls(self) -> None:
        """Call again each cell that has one call, since that may have shown a slip.

        A plan would take the slip for a sure block, so influence would never lead back to it. But
        an opponent would find the way open. A general-sum plan has error margins against this.
        """
        counts = self.collector.counts
        is_single = counts.calls == 1
        is_ample = self.total >= CALLS_TO_REPEAT * np.count_nonzero(counts.calls)
        fits = 0 < is_single.sum() <= self._target(1) - self.run.calls
        if self.is_partial or not (self.run.game.zero_sum and is_ample and fits):
            return
        _, successors, times = counts.transitions
        arrivals = np.bincount(successors, times)
        if np.count_nonzero(arrivals == 1) <= MOST_RARE_STATES * np.count_nonzero(arrivals):
            self.collector.sample(is_single.astype(np.int64))
            self._cover_finds()

    def _priorities(self, plan: Plan | None, steps: int) -> np.ndarray:
        """(layers, cells): the share of all calls that each cell should have."""
        estimate = self.collector.estimate
        is_covered = estimate.counts.calls > 0
        priorities = is_covered / is_covered.sum()
        if plan is not None and estimate.counts.covered[0, estimate.game.starts].any():
            weights = influence(estimate, plan, steps, self.run.threads) ** INFLUENCE_POWER
            priorities = EVEN_SHARE * priorities + (1 - EVEN_SHARE) * weights / weights.sum()
        if estimate.last_layer_repeats:
            priorities[-1] += LATER_STEPS_SHARE * is_covered[-1] / max(is_covered[-1].sum(), 1)
        return priorities

    def _keep_episode_calls(self) -> None:
        """Set calls aside for episodes, if the budget leaves the found states thin on average."""
        counts = self.collector.counts
        is_thin = self.total < THIN_CALLS * np.count_nonzero(counts.calls)
        is_needed = self.run.game.discovers_states and is_thin and not counts.is_deterministic()
        wanted = min(int(EPISODE_SHARE * self.samples), self.calls_left // 2)
        self.episode_calls = wanted if is_needed else 0

    @property
    def _end(self) -> int:
        """The run's calls at which the episodes begin."""
        return self.stop - self.episode_calls

    def _target(self, share: float) -> int:
        """The run's calls once `share` of the budget is spent, or sooner if a reserve begins."""
        most_for_late_states = LATE_STATES_SHARE * self.samples + self.rollout_calls
        for_late_states = min(self._uncovered(), most_for_late_states)
        reserve = self.rollout_calls if self.is_partial else for_late_states
        return int(min(self.stop - (1 - share) * self.total, self._end - reserve))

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
        frontier_cells = (frontier * estimate.space.cell_counts).sum()
        if are_last and self.run.calls + frontier_cells <= self._end:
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
    """The smallest budget that is accepted. Covering all that play reaches may take more."""
    if run.game.discovers_states:
        return least_to_begin(run)
    everything = cells_to_cover(run, 1)
    return min(everything, least_to_begin(run)) if has_few_starts(run.game) else everything


def steps_to_solve(run: Run, samples: int) -> int:
    """All the steps that count, or fewer in a discounted game if each needs calls of its own."""
    game = run.game
    duration = game.duration
    steps = duration.truncation_horizon(PLAN_PRECISION)
    if game.stationary:
        return steps
    affordable = int(samples // run.space.cell_counts.sum())
    if not game.discovers_states:
        if CHEAP_COVERAGE * duration.most_steps <= affordable:
            return duration.horizon_or(steps)
        if steps <= affordable:
            return steps
    # Keep two calls for each cell, and stop where the sampling error outweighs what is left.
    above_noise = duration.truncation_horizon(max(samples, 1) ** -0.5)
    useful = min(steps, affordable // 2, above_noise)
    return max(duration.truncation_horizon(COARSEST), useful)


def affordable_rounds(run: Run, samples: int) -> int:
    """As many rounds as keep the learner's own time near a microsecond per call."""
    allowed = NS_PER_CALL * max(samples, SMALL_BUDGET)
    return int(min(MOST_ROUNDS, allowed // _nanoseconds_per_round(run, samples)))


def _nanoseconds_per_round(run: Run, samples: int) -> float:
    """A rough time to solve the estimate, trace the influence and allocate the calls."""
    game = run.game
    space = run.space
    cells = space.cell_counts.sum()
    players = len(space.players)
    traced_steps = _steps_that_matter(run, samples)
    solved_steps = steps_to_solve(run, samples)
    layers = 1 if game.stationary else solved_steps
    solves = STATIONARY_SOLVES if game.is_discounted_zero_sum else solved_steps
    successors = min(TIMED_SUCCESSORS, len(space.states), 1 + samples / (layers * cells))
    # A stage takes about one pivot per action. For a CCE, each pivot has a row per action too.
    actions = space.counts.sum(axis=1).max()
    pivoting = (actions if game.has_minimax_value else actions**2) / PIVOT_ENTRIES_PER_NS
    solving = NS_PER_TRANSITION * successors * players + pivoting
    tracing = NS_PER_TRANSITION * traced_steps * successors * players
    per_cell = solves * solving + tracing + NS_PER_CELL * layers
    return cells * per_cell + NS_PER_LAYER * layers + NS_PER_STEP * traced_steps


def _steps_that_matter(run: Run, samples: int) -> int:
    """How far ahead to trace influence."""
    duration = run.game.duration
    steps = min(duration.truncation_horizon(INFLUENCE_PRECISION), steps_to_solve(run, samples))
    if duration.is_endless and run.game.stationary:
        calls_per_cell = int(samples / run.space.cell_counts.sum())
        return min(steps, max(FEWEST_TRACED_STEPS, calls_per_cell))
    return steps
