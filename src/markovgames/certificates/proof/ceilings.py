"""Upper bounds on every node's values, which hold all at once and at all times.

See "The survey" in docs/proof.md. Each choice's links are bet on together. The bets are chosen with
hindsight, and each link pays a *regret* for that.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames.certificates.proof.bets import Spread, best_centre, cautious_mean
from markovgames.certificates.proof.graph import Graph
from markovgames.certificates.proof.outcomes import Outcomes
from markovgames.certificates.proof.payoffs import TINY, Step, payoffs

BOLD_REGRET = math.log(2)
"""Half of each arm's wealth is staked as boldly as the declared range allows."""

LINK_FIGURES = 5
CALLS, MEAN, VARIANCE, RISE, REGRET = range(LINK_FIGURES)
"""What is noted of each link of the choice in hand: its `Spread`, and its free regret."""

# These affect how near the best bound comes, and not whether it holds. They are judgements.

MOST_TRIES = 8
"""The most prices that are tried for one choice."""
CLOSE_ENOUGH = 0.2
"""The search stops once the bound's slope in the price is within this share of the odds."""
LARGEST_MOVE = 1.0
"""The most by which one try changes the price's logarithm."""


class Ceilings(NamedTuple):
    """What the survey knows. Only `values` and `choices` are bounds; the rest guides its calls."""

    values: np.ndarray  # (2m, nodes)
    estimates: np.ndarray  # (2m, nodes), NaN where there is none
    choices: np.ndarray  # (choices,)
    choice_estimates: np.ndarray  # (choices,)
    choice_widths: np.ndarray  # (choices,): what the choice's own arms add to its bound
    unseen_shares: np.ndarray  # (choices,): the share of that width that allows for unseen outcomes
    link_gains: np.ndarray  # (links,): how far it falls with the logarithm of the link's calls

    @classmethod
    def at_tops(cls, graph: Graph, tops: np.ndarray) -> "Ceilings":
        """What is known before any call, from the (steps, 2m) most that play can earn."""
        values = tops[graph.steps]
        choices = np.repeat(values.ravel(), np.diff(graph.choice_start))
        return cls(
            values.T,
            np.full(values.T.shape, np.nan),
            choices,
            np.full(len(choices), np.nan),
            np.full(len(choices), np.nan),
            np.ones(len(choices)),
            np.zeros(len(graph.link_arms)),
        )

    def joined(self, other: "Ceilings") -> "Ceilings":
        pairs = zip(self, other, strict=True)
        return Ceilings(*(np.ascontiguousarray(np.hstack(pair)) for pair in pairs))


@inline
def free_regret(count: float) -> float:
    """The other half is spread over all stakes, as in Cover and Ordentlich's portfolio (1996)."""
    return math.log(2) + math.log(2 * math.sqrt(count + 1))


@inline
def _spread_in(links: np.ndarray, k: int) -> Spread:
    return Spread(links[k, CALLS], links[k, MEAN], links[k, VARIANCE], links[k, RISE])


@inline
def _bound_at(
    price: float,
    odds: float,
    links: np.ndarray,
    weights: np.ndarray,
    top: float,
    declared_top: float,
    gains: np.ndarray,
) -> tuple[float, float, float, float]:
    """A choice's bound at one price, the odds with all regrets, and two guides.

    Those are the curvature in the price, and the `gains` of the links whose bets are held back by
    the largest possible payoff. It fills in all the `gains`.
    """
    bound = curvature = held = 0.0
    for k, weight in enumerate(weights):
        spread = _spread_in(links, k)
        if not spread.calls:
            bound += weight * top
            gains[k] = 0
            continue
        rate = weight / (price * spread.calls)
        centre = max(best_centre(spread, rate), top - 1 / rate)
        is_held = centre == top - 1 / rate
        mean = cautious_mean(spread, centre, rate)
        regret = links[k, REGRET]
        bold_centre = declared_top - 1 / rate
        bold_mean = mean if bold_centre == centre else cautious_mean(spread, bold_centre, rate)
        if weight * bold_mean + price * BOLD_REGRET < weight * mean + price * regret:
            centre = bold_centre
            mean = bold_mean
            regret = BOLD_REGRET
            is_held = True
        bound += weight * mean
        odds += regret
        gains[k] = weight * (centre - mean)
        curvature += spread.calls if is_held else 2 * max(gains[k], 0.0) / price
        held += max(gains[k], 0.0) * is_held
    return bound + price * odds, odds, curvature, held


@inline
def _first_price(odds: float, links: np.ndarray, weights: np.ndarray, top: float) -> float:
    """The best price if either the variance or an unseen outcome decides the bound."""
    variance = unseen = regrets = 0.0
    for k, weight in enumerate(weights):
        spread = _spread_in(links, k)
        if spread.calls:
            variance += weight**2 * spread.variance / spread.calls
            unseen = max(
                unseen, weight * max(top - spread.mean, spread.rise) / (spread.calls + odds)
            )
            regrets += links[k, REGRET]
    return max(math.sqrt(variance / (2 * (odds + regrets))), unseen)


@inline
def _choice_bound(
    odds: float,
    links: np.ndarray,
    weights: np.ndarray,
    top: float,
    declared_top: float,
    gains: np.ndarray,
) -> tuple[float, float]:
    """The least bound that Newton's method finds, and its unseen share. Any price gives a bound."""
    price = _first_price(odds, links, weights, top)
    least = top
    if not price:
        gains[:] = 0
        return least, 1.0
    for _ in range(MOST_TRIES):
        bound, all_odds, curvature, held = _bound_at(
            price, odds, links, weights, top, declared_top, gains
        )
        if bound < least:
            least = bound
        slope = all_odds - gains.sum() / price
        if not abs(slope) > CLOSE_ENOUGH * all_odds:
            break
        price *= math.exp(min(max(-slope / curvature, -LARGEST_MOVE), LARGEST_MOVE))
    return least, min(held / max(gains.sum(), TINY), 1.0)


@kernel_noalloc
def lower_ceilings(
    graph: Graph,
    outcomes: Outcomes,
    step: Step,
    nodes: np.ndarray,
    odds: np.ndarray,
    boost: float,
    known: Ceilings,
    links: np.ndarray,
) -> None:
    """Back up some nodes of one step, in place. A bound that is lower already stays.

    Args:
        odds: (nodes,) the logarithm of one over the probability that a node's bound may fail.
        boost: 1 for real bounds. A forecast takes each arm to have so many times its calls.
        links: (MOST_LISTED, LINK_FIGURES) room for the links of one choice.
    """
    columns = len(known.values)
    for node in nodes:
        for column in range(columns):
            values = known.values[column]
            estimates = known.estimates[column]
            top = step.tops[column]
            declared_top = step.declared_tops[column]
            value = estimate = -math.inf
            at = node * columns + column
            # A choice whose ceiling is below another's likely value needs no more work.
            hopeless = np.minimum(estimates[node], values[node])
            for choice in range(graph.choice_start[at], graph.choice_start[at + 1]):
                if known.choices[choice] < hopeless:
                    value = max(value, known.choices[choice])
                    continue
                first = graph.link_start[choice]
                weights = graph.link_weights[first : graph.link_start[choice + 1]]
                gains = known.link_gains[first : first + len(weights)]
                seen = sampled = likely = 0.0
                for k, weight in enumerate(weights):
                    arm = graph.link_arms[first + k]
                    spread, mean = payoffs(
                        outcomes, arm, column, step, values, declared_top, estimates
                    )
                    links[k, CALLS] = boost * spread.calls
                    links[k, MEAN] = spread.mean
                    links[k, VARIANCE] = spread.variance
                    links[k, RISE] = spread.rise
                    links[k, REGRET] = free_regret(links[k, CALLS]) if spread.calls else 0.0
                    if spread.calls:
                        seen += weight
                        sampled += weight * spread.mean
                        likely += weight * mean
                bound, unseen = _choice_bound(odds[node], links, weights, top, declared_top, gains)
                known.choices[choice] = min(known.choices[choice], bound)
                value = max(value, known.choices[choice])

                known.choice_estimates[choice] = likely / seen
                known.choice_widths[choice] = bound - sampled / seen
                known.unseen_shares[choice] = unseen
                if seen:
                    estimate = max(estimate, likely / seen)
            values[node] = value
            estimates[node] = estimate if estimate > -math.inf else math.nan
