"""The sweep: fresh calls from the last step to the first, with one bet on the whole return.

The survey pays for the risk of every node, and adds its widths up along a path. The sweep pays
once, so errors of different steps cancel. But it needs a plan in advance, and cannot share calls
between steps. See "The sweep" in docs/proof.md.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames.certificates.proof.allocation import whole_calls
from markovgames.certificates.proof.bets import MOST_STAKE, Spread, best_centre, cautious_mean
from markovgames.certificates.proof.calls import call_arms
from markovgames.certificates.proof.graph import Graph
from markovgames.certificates.proof.nodes import Nodes
from markovgames.certificates.proof.outcomes import Entries, Outcomes, by_arm, pooled
from markovgames.certificates.proof.payoffs import Step, payoff_spread
from markovgames.certificates.proof.survey import Survey

LUCK = 0.5
"""A forecast allows this many standard errors for a deviator who picks the luckiest action. It was
set on the tuning games of benchmarks/proofs.py."""
LARGEST_RATE = 1e9
"""An arm whose bets would need a higher rate, for payoffs of size 1, counts as unsampled."""
LEAST_WEIGHT = 1e-12
"""Bets take a step's discount to be at least this, which only makes them more cautious."""


class Pairs(NamedTuple):
    """The pairs of step and arm that links use, in the order of their steps."""

    step_start: np.ndarray  # (steps + 1,)
    arms: np.ndarray  # (pairs,)
    of_links: np.ndarray  # (links,)


class Plan(NamedTuple):
    pairs: Pairs
    calls: np.ndarray  # (pairs,), which need not be whole
    prices: np.ndarray  # (2m,): what each unit of the odds adds to a column's bound
    stops: np.ndarray  # (choices,): whether the choice keeps its ceiling, and takes no calls
    bounds: np.ndarray  # (2m, starts): the forecast, without the price of the odds


@inline
def _is_usable(rate: float, top: float) -> bool:
    """An arm with no calls has an infinite rate, and a nearly infinite one loses all digits."""
    return rate * (1 + abs(top)) < LARGEST_RATE


@inline
def _centre(pilot: Spread, rate: float, top: float) -> float:
    """Near the pilot's mean, but so high that no payoff up to `top` can lose the whole stake."""
    safe = top - MOST_STAKE / rate
    return max(safe, best_centre(pilot, rate)) if pilot.calls else safe


@kernel_noalloc
def _forecast_step(
    graph: Graph,
    pilot: Outcomes,
    step: Step,
    nodes: np.ndarray,
    link_calls: np.ndarray,
    doubts: np.ndarray,
    prices: np.ndarray,
    ceilings: np.ndarray,
    stops: np.ndarray,
    values: np.ndarray,
) -> None:
    """`_sweep_step` as if the fresh calls were like the pilot's. It also sets `stops`."""
    columns = len(values)
    for node in nodes:
        for column in range(columns):
            top = step.tops[column]
            best = -math.inf
            at = node * columns + column
            for choice in range(graph.choice_start[at], graph.choice_start[at + 1]):
                bound = variance = hope = 0.0
                for link in range(graph.link_start[choice], graph.link_start[choice + 1]):
                    weight = graph.link_weights[link]
                    arm = graph.link_arms[link]
                    seen = payoff_spread(pilot, arm, column, step, values[column])
                    rate = weight / (prices[column] * link_calls[link])
                    if not (seen.calls and _is_usable(rate, top)):
                        bound += weight * top
                        continue
                    bound += weight * cautious_mean(seen, _centre(seen, rate, top), rate)
                    variance += weight**2 * seen.variance / link_calls[link]
                    hope += weight * doubts[column] / seen.calls
                bound += LUCK * math.sqrt(variance)
                stops[choice] = not bound - hope < ceilings[choice]
                best = max(best, ceilings[choice] if stops[choice] else bound)
            values[column, node] = best


@kernel_noalloc
def _sweep_step(
    graph: Graph,
    pilot: Outcomes,
    fresh: Outcomes,
    step: Step,
    nodes: np.ndarray,
    fresh_arms: np.ndarray,
    prices: np.ndarray,
    ceilings: np.ndarray,
    stops: np.ndarray,
    round_weight: float,
    totals: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add this round's bounds to the choices' `totals`, and set this round's `values`.

    A node's value is the rise in its best total. So a deviator cannot pick a lucky action in each
    round, but only one for all of them.

    Args:
        fresh_arms: (links,) each link's arm in `fresh`, for the links of this step.
    """
    columns = len(values)
    for node in nodes:
        for column in range(columns):
            top = step.tops[column]
            before = after = -math.inf
            at = node * columns + column
            for choice in range(graph.choice_start[at], graph.choice_start[at + 1]):
                bound = ceilings[choice] if stops[choice] else 0.0
                first = graph.link_start[choice]
                for link in range(first, first if stops[choice] else graph.link_start[choice + 1]):
                    weight = graph.link_weights[link]
                    own = values[column]
                    new = payoff_spread(fresh, fresh_arms[link], column, step, own)
                    rate = round_weight * weight / (prices[column] * new.calls)
                    if not _is_usable(rate, top):
                        bound += weight * top
                        continue
                    seen = payoff_spread(pilot, graph.link_arms[link], column, step, own)
                    bound += weight * cautious_mean(new, _centre(seen, rate, top), rate)
                before = max(before, totals[choice])
                totals[choice] += round_weight * bound
                after = max(after, totals[choice])
            values[column, node] = (after - before) / round_weight


def _step_and_prices(
    nodes: Nodes, t: int, values: np.ndarray, prices: np.ndarray
) -> tuple[Step, np.ndarray]:
    """A sweep's values may pass the declared range, so its `tops` follow from them alone."""
    step = nodes.step(t, values)._replace(tops=nodes.payoff_tops(t, values))
    return step, prices / np.maximum(step.discounts**t, LEAST_WEIGHT)


def forecast(survey: Survey, pairs: Pairs, calls: np.ndarray, prices: np.ndarray) -> Plan:
    """The plan with these calls and prices. It stops wherever the ceiling looks the lower bound."""
    nodes = survey.nodes
    values = np.empty_like(survey.known.values)
    stops = np.empty(len(survey.known.choices), bool)
    link_calls = calls[pairs.of_links]
    for t in reversed(range(nodes.steps)):
        step, own_prices = _step_and_prices(nodes, t, values, prices)
        _forecast_step(
            nodes.graph,
            survey.outcomes,
            step,
            nodes.of_step(t),
            link_calls,
            survey.doubts,
            own_prices,
            survey.known.choices,
            stops,
            values,
        )
    return Plan(pairs, calls, prices, stops, nodes.at_starts(values, nodes.tops[0]))


class Sweep:
    """Carries out a plan, in rounds. The survey must open no node until the last of them.

    Attributes:
        share: The share of the plan that has been carried out, which may pass 1.
    """

    def __init__(self, survey: Survey, plan: Plan) -> None:
        self.plan = plan
        self.share = 0.0
        self._survey = survey
        self._ceilings = survey.known.choices.copy()
        self._weights = 0.0  # The sum of the rounds' weights,
        self._totals = np.zeros(len(plan.stops))  # and the weighted sums of their bounds.
        self._at_starts = np.zeros(plan.bounds.shape)
        self._made = np.zeros(len(plan.calls), np.int64)
        step_start, _, of_links = plan.pairs
        first_pairs = np.repeat(step_start[:-1], np.diff(step_start))
        self._fresh_arms = of_links - first_pairs[of_links]

    def sample(self, calls: int) -> None:
        """Make one round of so many calls. The survey then keeps them too."""
        survey = self._survey
        nodes = survey.nodes
        game = survey.subject.game
        pairs = self.plan.pairs
        share = calls / self.plan.calls.sum()
        repeats = whole_calls(share * self.plan.calls)
        self.share += share
        weight = share / max(self.share, 1)  # More calls than planned call for smaller bets.
        values = np.empty_like(survey.known.values)
        kept: list[Entries] = []
        for t in reversed(range(nodes.steps)):
            own = slice(*pairs.step_start[t : t + 2])
            arms = survey.arms.take(pairs.arms[own])
            arms.steps[:] = t
            entries = call_arms(survey.subject, arms, repeats[own], "sweep", self._made[own])
            self._back_up(t, by_arm(entries, len(arms.steps))[1], weight, values)
            if t and game.stationary and game.duration.is_last(t):
                # Such a step may end play here alone, and a listed arm serves earlier steps too.
                entries = entries.take(~arms.is_listed[entries.arms])
            kept.append(entries.renamed(pairs.arms[own][entries.arms], entries.successors))
            if sum(len(part.codes) for part in kept) > 2 * len(kept[0].codes):
                kept = [pooled(kept)]
        self._made += repeats
        self._weights += weight
        self._at_starts += weight * nodes.at_starts(values, nodes.tops[0])
        survey.add(pooled(kept))

    def upper(self, odds: float) -> np.ndarray:
        """(2m, starts): bounds of which each fails with probability exp(-odds) at most."""
        if not self._weights:
            return np.full(self._at_starts.shape, np.inf)
        return (self._at_starts + odds * self.plan.prices[:, None]) / self._weights

    def _back_up(self, t: int, fresh: Outcomes, weight: float, values: np.ndarray) -> None:
        nodes = self._survey.nodes
        nodes.make_room()
        step, prices = _step_and_prices(nodes, t, values, self.plan.prices)
        _sweep_step(
            nodes.graph,
            self._survey.outcomes,
            fresh,
            step,
            nodes.of_step(t),
            self._fresh_arms,
            prices,
            self._ceilings,
            self.plan.stops,
            weight,
            self._totals,
            values,
        )
