"""How much of the survey's width is noise, which falls only as 1 / sqrt(calls). For forecasts.

It is the mean of two figures. What the bets do not allow for unseen outcomes errs low, since a bet
that is held back now will be free later. The width that the payoffs' variance alone would give errs
high, since the flow seeks out the arms with few calls.
"""

import math

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames.certificates.proof.ceilings import Ceilings, free_regret
from markovgames.certificates.proof.flow import Flow
from markovgames.certificates.proof.graph import Graph
from markovgames.certificates.proof.nodes import Nodes
from markovgames.certificates.proof.outcomes import MEAN, SQUARES, Outcomes
from markovgames.certificates.proof.payoffs import CLOSED, TINY, Step


def noise_share(nodes: Nodes, outcomes: Outcomes, known: Ceilings, flow: Flow) -> float:
    """The share of the flow's stakes that is noise."""
    noise = 0.0
    for t in range(nodes.steps):
        step = nodes.step(t, known.values)
        own = nodes.of_step(t)
        noise += _noise_of_step(nodes.graph, outcomes, step, own, nodes.odds, known, flow.choices)
    return min(noise / (flow.stakes + TINY), 1)


@kernel_noalloc
def _noise_of_step(
    graph: Graph,
    outcomes: Outcomes,
    step: Step,
    nodes: np.ndarray,
    odds: np.ndarray,
    known: Ceilings,
    visits: np.ndarray,
) -> float:
    """The noise of some nodes' choices, weighted by their (choices,) `visits`."""
    columns = len(known.values)
    noise = 0.0
    for node in nodes:
        for column in range(columns):
            at = node * columns + column
            for choice in range(graph.choice_start[at], graph.choice_start[at + 1]):
                width = known.choice_widths[choice]
                if not (visits[choice] and width > 0):
                    continue
                variance = 0.0
                all_odds = odds[node]
                for link in range(graph.link_start[choice], graph.link_start[choice + 1]):
                    arm = graph.link_arms[link]
                    calls, own = _variance(outcomes, arm, column, step, known.estimates[column])
                    if calls:
                        variance += graph.link_weights[link] ** 2 * own / calls
                        all_odds += free_regret(calls)
                if variance:
                    by_bets = width * (1 - known.unseen_shares[choice])
                    by_variance = min(math.sqrt(2 * all_odds * variance), width)
                    noise += visits[choice] * (by_bets + by_variance) / 2
    return noise


@inline
def _variance(
    outcomes: Outcomes, arm: int, column: int, step: Step, estimates: np.ndarray
) -> tuple[float, float]:
    """An arm's calls, and its payoffs' variance under the (nodes,) `estimates`.

    What the ceilings add to that variance will fade.
    """
    players = outcomes.moments.shape[1]
    player = column % players
    sign = 1.0 if column < players else -1.0
    calls = total = squares = 0.0
    for entry in range(outcomes.start[arm], outcomes.start[arm + 1]):
        payoff = sign * outcomes.moments[entry, player, MEAN]
        state = outcomes.successors[entry]
        node = CLOSED if state < 0 else step.nodes[state]
        if node != CLOSED and not math.isnan(estimates[node]):
            payoff += step.discounts[column] * estimates[node]
        count = outcomes.counts[entry]
        calls += count
        total += count * payoff
        squares += count * payoff**2 + outcomes.moments[entry, player, SQUARES]
    if not calls:
        return 0.0, 0.0
    return calls, max(squares / calls - (total / calls) ** 2, 0.0)
