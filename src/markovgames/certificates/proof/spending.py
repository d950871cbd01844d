"""Spend calls on the upper bounds: up to a budget, or until they reach a target.

The numbers affect a proof's cost, and not its truth. They are judgements, which were checked on the
tuning games of benchmarks/proofs.py.
"""

import math

import numpy as np

from markovgames.certificates.proof.bounds import Bounds
from markovgames.certificates.proof.forecasts import calls_for, likely_gap
from markovgames.certificates.proof.plans import Planner, may_gain
from markovgames.certificates.proof.sweep import Plan, Sweep

FIRST_ROUND = 128
GROWTH = 0.08, 0.5
"""The least and the most that a round of the survey adds, as a share of the calls so far."""
LEAST_BATCH = 0.25
"""Episodes wait until they can add this share to their calls, since a batch has a fixed cost."""
SHORTEST_LAST_ROUND = 0.3
"""A round takes all that is left of a budget, unless this share of a round would remain."""
SPENT_ENOUGH = 0.99
"""A round may leave calls unspent. No further round is made once this share of a budget is gone."""
PILOT_SHARE = 0.1
"""The share of a budget after which the rest may go to a sweep."""
THIN_PILOT = 50
LONG_PILOT_SHARE = 0.25
"""With fewer calls per arm than the first, it is the second. A thin pilot misses the late steps."""

COST_POWER = 1.6
"""A proof's calls grow as about this power of one over the room between the gap and the target."""
AIM = 0.8
"""Towards a target, a round takes at most this share of the calls that are forecast to be left."""
NEAR = 1.3
"""Within this factor of the target, the ceilings are settled after each round."""
LEAST_PILOT = 0.06
"""A sweep begins once the survey has made this share of its calls."""
REPLANNING = 2, 8
"""Until then it is planned again, each time that the survey has grown by between these factors."""
SWEEP_GAIN_POWER = 0.35
"""A plan from a thin pilot errs high. A sweep should save at least this power of the steps."""
SWEEP_ROUNDS = 0.15, 0.6
"""The least and the most share of its plan that one round carries out."""
LONGEST_SWEEP = 6
"""A sweep that is forecast to take this many times its plan gives way to the survey again."""


def spend(bounds: Bounds, budget: int) -> None:
    """Make the bounds as tight as up to `budget` calls can."""
    bounds.episodes.try_promise(int(PILOT_SHARE * budget) // 2)
    _survey_up_to(bounds, int(PILOT_SHARE * budget), budget)
    if bounds.survey.calls < THIN_PILOT * len(bounds.survey.arms.steps):
        _survey_up_to(bounds, int(LONG_PILOT_SHARE * budget), budget)
    fresh = (1 - bounds.episode_share()) * budget - bounds.survey.calls
    if may_gain(bounds.survey) and fresh > bounds.survey.calls:
        planner = Planner(bounds)
        if (share := _start_sweep(bounds, planner, planner.for_calls(fresh))) is not None:
            _sweep_round(bounds, budget - bounds.calls, budget, share)
            return
    _survey_up_to(bounds, budget, budget)
    bounds.survey.settle()


class Pursuit:
    """Rounds of calls that bring the bound down to a target.

    Attributes:
        forecast: The calls that the bounds are likely to take in all. It may be infinite.
        with_no_gap: The same for a policy whose gap is at most 0.
        gap: The likely gap of the policy.
    """

    def __init__(self, bounds: Bounds, target: float, gap: float) -> None:
        """`gap` is what the policy's learner takes its gap to be."""
        self.bounds = bounds
        self.forecast = self.with_no_gap = float(FIRST_ROUND)
        self.gap = self._learners_gap = gap
        self._target = target
        self._is_sweeping = False
        self._episode_share = 0.0
        self._next_plan = 0.0
        self._by_sweep = math.inf  # The forecast for a sweep that has not begun.

    @property
    def has_arrived(self) -> bool:
        return self.bounds.upper <= self._target

    def advance(self, most: int) -> None:
        """Make one round of at least one call, and of at most so many."""
        bounds = self.bounds
        to_go = self.forecast - bounds.calls
        if self._is_sweeping:
            assert bounds.sweep is not None
            planned = bounds.sweep.plan.calls.sum() / (1 - self._episode_share)
            calls = math.ceil(planned * np.clip(to_go / planned, *SWEEP_ROUNDS))
            _sweep_round(bounds, min(calls, most), bounds.calls + calls, self._episode_share)
            needed = calls_for(bounds, self._target, self.gap, is_sweeping=True)
            self._is_sweeping = needed < LONGEST_SWEEP * planned
        else:
            calls = max(int(np.clip(AIM * to_go, *np.multiply(GROWTH, bounds.calls))), FIRST_ROUND)
            outlook = max(self.forecast, bounds.calls + calls)
            _survey_round(bounds, min(calls, most), outlook, forecasts=True)
        if self._target < bounds.upper < NEAR * self._target:
            bounds.survey.settle()
        self.gap = likely_gap(bounds, self._target, self._learners_gap)
        self.forecast, self.with_no_gap = (
            calls_for(bounds, target, self.gap, self._is_sweeping)
            for target in (self._target, self._target + max(self.gap, 0))
        )
        if bounds.sweep is None and self.gap < self._target and not self.has_arrived:
            self._consider_a_sweep()
        if self.gap < self._target:
            room = 1 - max(self.gap, 0) / self._target
            self.with_no_gap = min(self.with_no_gap, self.forecast * room**COST_POWER)

    def _consider_a_sweep(self) -> None:
        bounds = self.bounds
        pilot = bounds.survey.calls
        if pilot >= self._next_plan and may_gain(bounds.survey):
            planner = Planner(bounds)
            plan = planner.for_target(self._target, self.gap)
            needed = LEAST_PILOT * plan.calls.sum()
            self._next_plan = pilot * np.clip(needed / pilot / 2, *REPLANNING)
            self._by_sweep = bounds.calls + plan.calls.sum() / (1 - bounds.episode_share())
            if pilot >= needed:
                share = _start_sweep(bounds, planner, plan)
                if share is not None:
                    self._is_sweeping = True
                    self._episode_share = share
                    self.forecast = bounds.calls + plan.calls.sum() / (1 - share)
                    return
                self._by_sweep = math.inf
        if self._by_sweep < math.inf:
            hoped = self.forecast / bounds.survey.nodes.steps**SWEEP_GAIN_POWER
            self.forecast = max(min(hoped, self._by_sweep), bounds.calls)


def _start_sweep(bounds: Bounds, planner: Planner, plan: Plan) -> float | None:
    """Adopt the plan if it beats the survey, and then return the episodes' share beside it."""
    narrowing = planner.width_without(plan) / planner.width(plan)
    if narrowing <= 1:
        return None
    bounds.sweep = Sweep(bounds.survey, plan)
    return bounds.episode_share(narrowing)


def _survey_up_to(bounds: Bounds, calls: int, outlook: int) -> None:
    while bounds.calls < SPENT_ENOUGH * calls:
        left = calls - bounds.calls
        # A round's own time grows with the links, so where those are many the rounds are fewer.
        links = len(bounds.survey.nodes.graph.link_arms)
        wanted = max(FIRST_ROUND, int(GROWTH[1] * bounds.calls), min(links // 2, 2 * bounds.calls))
        is_last = left < (1 + SHORTEST_LAST_ROUND) * wanted
        _survey_round(bounds, left if is_last else wanted, outlook)


def _survey_round(bounds: Bounds, calls: int, outlook: float, forecasts: bool = False) -> None:
    """Spend up to `calls`, and at least one, on the episodes and the survey."""
    stop = bounds.calls + calls
    share = bounds.episode_share()
    owed = _owed_to_episodes(bounds, calls, share)
    is_due = owed > LEAST_BATCH * bounds.episode_calls or stop >= AIM * outlook
    if is_due and bounds.survey.calls:  # `RowKeeper` knows a proof by its first calls to arms.
        bounds.play(owed, share * outlook)
    bounds.survey.sample(stop - bounds.calls, outlook, bounds.weights(), bounds.upper, forecasts)


def _sweep_round(bounds: Bounds, calls: int, outlook: float, share: float) -> None:
    """Spend up to `calls` on the sweep, and on the episodes up to their `share` of all calls."""
    assert bounds.sweep is not None
    stop = bounds.calls + calls
    bounds.sweep.sample(calls - _owed_to_episodes(bounds, calls, share))
    bounds.play(stop - bounds.calls, share * outlook)


def _owed_to_episodes(bounds: Bounds, calls: int, share: float) -> int:
    """Their part of a round of so many calls, which is at most half of it."""
    owed = int(share * (bounds.calls + calls)) - bounds.episode_calls
    return min(max(owed, 0), calls // 2)
