"""Plan a sweep, with the survey's calls as a pilot.

The numbers affect a proof's cost, and not its truth. They were set on the tuning games of
benchmarks/proofs.py, where a factor of 2 in one of them changed the calls by under 10%.
"""

import numpy as np

from markovgames.certificates.proof.bounds import Bounds
from markovgames.certificates.proof.payoffs import TINY
from markovgames.certificates.proof.promises import SLACK
from markovgames.certificates.proof.survey import Survey
from markovgames.certificates.proof.sweep import Pairs, Plan, forecast

MOST_SHARING = 4
"""If the survey's calls serve more steps than this on average, no sweep is planned."""
FOCUS = 0.15
"""A node's calls grow as this power of its visits. It is low, since a sweep's bound must allow that
the best reply goes anywhere."""
DOUBT = 0.3
LEAST_NEED = 0.6
"""An action that trails the best by over `DOUBT` times its own width gets fewer calls, but at least
this share of the best one's."""
HOPELESS = 0.2
"""It gets none if its ceiling lies below the node's estimate by this share of the node's slack, and
by its own width besides. A lucky estimate leaves almost no slack."""
FEWEST_CALLS = 2
"""An arm that gets any call gets so many, if that takes under half of the budget."""
PRICE_RATIO = 1.6
MOST_TRIES = 16
"""The search for each column's price moves by this factor, at most so many times."""
FIRST_GUESS = 10
"""The search for a sweep's calls begins at this multiple of the survey's."""
RESIZINGS = 2
RESIZING_POWER = 1.6
WIDTH_RATIOS = 0.3, 30
"""So many times, it multiplies them by this power of a ratio of widths within these limits."""


def may_gain(survey: Survey) -> bool:
    """Whether a sweep could beat the survey, which it cannot where calls serve many steps."""
    if survey.nodes.repeats or not survey.calls:
        return False
    is_shared = survey.arms.is_listed & survey.subject.game.stationary
    served = np.where(is_shared, survey.nodes.steps, 1)
    return bool(np.average(served, weights=survey.arm_calls) <= MOST_SHARING)


class Planner:
    """Makes plans for any number of calls, from the survey as it stands."""

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._survey = survey = bounds.survey
        weights = bounds.weights()
        if bounds.losses is not None:  # The episodes bound the policy's value.
            weights[len(weights) // 2 :] = 0
        self._start_shares = weights / (weights.sum(axis=1, keepdims=True) + TINY)
        self._pairs, self._needs = _needs_of_pairs(survey, weights)
        self._latest: Plan | None = None

    def for_calls(self, calls: float) -> Plan:
        """A plan for so many calls."""
        shares = self._needs / self._needs.sum()
        least = min(FEWEST_CALLS / calls, 1 / 2 / len(shares))
        shares = np.where(shares > 0, np.maximum(shares, least), 0)
        self._latest = self._priced(calls * shares / shares.sum())
        return self._latest

    def for_target(self, target: float, gap: float) -> Plan:
        """A plan that is likely to bring the bound down to `target`, if the gap is `gap`."""
        plan = self.for_calls(FIRST_GUESS * self._survey.calls)
        for _ in range(RESIZINGS):
            factor = np.clip(self.width(plan, gap) / (target - gap), *WIDTH_RATIOS)
            factor **= RESIZING_POWER
            plan = self.for_calls(factor * plan.calls.sum())
        return plan

    def width(self, plan: Plan, gap: float = np.inf) -> float:
        """How far the plan would leave the gap's bound above the pilot's estimate.

        Where the pilot shows a gain above `gap`, the excess is taken to be that start's own luck.
        Otherwise the luckiest start would hide the widths of all the others.
        """
        return self._width_of(np.fmin(self._upper(plan), self._survey.ceilings), gap)

    def width_without(self, plan: Plan) -> float:
        """The same if the plan's calls went to the survey."""
        return self._width_of(self._survey.forecast(1 + plan.calls.sum() / self._survey.calls))

    def _width_of(self, columns: np.ndarray, gap: float = np.inf) -> float:
        bounds = self._bounds
        if bounds.losses is not None:
            players = len(columns) // 2
            columns = np.vstack([columns[:players], np.nan_to_num(bounds.estimates()[players:])])
        luck = np.fmax(bounds.gains(bounds.estimates()) - gap, 0)
        upper = float((bounds.gains(columns) - luck).max())
        return max(upper - min(bounds.estimate, gap), TINY)

    def _upper(self, plan: Plan) -> np.ndarray:
        return plan.bounds + self._bounds.odds * plan.prices[:, None]

    def _priced(self, calls: np.ndarray) -> Plan:
        """Lower each column's price for as long as that helps. Columns do not affect each other."""
        prices = tried = self._highest_prices(calls.sum())
        least = np.full(len(prices), np.inf)
        is_falling = np.ones(len(prices), bool)
        for _ in range(MOST_TRIES):
            bounds = self._mean(self._upper(forecast(self._survey, self._pairs, calls, tried)))
            is_falling &= bounds < least
            if not is_falling.any():
                break
            prices = np.where(is_falling, tried, prices)
            least = np.where(is_falling, bounds, least)
            tried = tried / PRICE_RATIO
        return forecast(self._survey, self._pairs, calls, prices)

    def _highest_prices(self, calls: float) -> np.ndarray:
        """At higher ones, the odds alone would cost about as much as the survey's whole width."""
        survey = self._survey
        widths = survey.ceilings - survey.estimates
        widths = np.where(np.isnan(widths), survey.nodes.ranges[0][:, None], widths)
        prices = np.maximum(self._mean(widths), SLACK) / self._bounds.odds / PRICE_RATIO
        if self._latest is None:
            return prices
        shrinkage = max(1, self._latest.calls.sum() / calls)
        return np.minimum(prices, self._latest.prices * PRICE_RATIO * shrinkage)

    def _mean(self, by_start: np.ndarray) -> np.ndarray:
        return (self._start_shares * by_start).sum(axis=1)


def _needs_of_pairs(survey: Survey, weights: np.ndarray) -> tuple[Pairs, np.ndarray]:
    """The pairs of step and arm, and the calls that each needs beside the others."""
    graph = survey.nodes.graph
    known = survey.known
    groups = np.repeat(np.arange(len(graph.choice_start) - 1), np.diff(graph.choice_start))
    nodes, columns = np.divmod(groups, len(weights))  # Those of each choice.
    discounts = survey.subject.promises.discounts[columns] ** graph.steps[nodes]
    visits = survey.flow(weights).visits[columns, nodes]
    needs = discounts ** (1 - FOCUS) * visits**FOCUS

    best = known.estimates[columns, nodes]
    trails = (best - known.choice_estimates) / np.maximum(known.choice_widths, TINY)
    needs *= np.maximum(1 / np.fmax(trails / DOUBT, 1), LEAST_NEED)
    slacks = known.values[columns, nodes] - best
    needs[known.choices < best - HOPELESS * slacks - known.choice_widths] = 0

    choices = np.repeat(np.arange(len(groups)), np.diff(graph.link_start))  # Those of each link.
    arms = len(survey.arms.steps)
    codes = graph.steps[nodes][choices] * arms + graph.link_arms
    codes, of_links = np.unique(codes, return_inverse=True)
    step_start = np.searchsorted(codes, arms * np.arange(survey.nodes.steps + 1))
    # An arm that serves several columns adds to all their widths. Widths of c / sqrt(calls) add up
    # to the least if the calls go as c**(2/3), so it is the needs' powers of 3/2 that add up.
    link_needs = needs[choices] * graph.link_weights
    pair_needs = np.bincount(of_links, link_needs ** (3 / 2)) ** (2 / 3)
    pair_needs[:] += not pair_needs.any()
    return Pairs(step_start, codes % arms, of_links), pair_needs
