"""An arm's sampled payoffs: the reward, plus the discounted value of the next state."""

import math
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline
from markovgames.certificates.proof.bets import Spread
from markovgames.certificates.proof.outcomes import LEAST, MEAN, MOST, SQUARES, Outcomes

CLOSED = -1
"""The node of a step and state that the proof has not opened."""
TINY = 1e-200
"""Keeps a divisor above 0."""
LEAST_RISE = 1e-12
"""Added to the largest payoff, as a share of its size, to cover its rounding."""


class Step(NamedTuple):
    """What one step needs to know of the next. The arrays other than `nodes` are by column."""

    nodes: np.ndarray  # (S,): the next step's node for each state, or CLOSED
    discounts: np.ndarray
    closed_values: np.ndarray  # what a closed node is taken to be worth
    declared_tops: np.ndarray  # the most that a payoff can be, by the game's declared ranges
    tops: np.ndarray  # the same, given the next step's values
    doubts: np.ndarray  # how far an outcome that was not seen is hoped to lower a payoff
    can_tighten: bool  # whether all the next step's states are known, so that `tops` can fall


@inline
def payoff_spread(
    outcomes: Outcomes, arm: int, column: int, step: Step, values: np.ndarray, cap: float
) -> Spread:
    """The spread of an arm's payoffs, under the (nodes,) `values`.

    A next state's value is lowered as far as it would take some payoff past `cap`.
    """
    players = outcomes.moments.shape[1]
    player = column % players
    is_negated = column >= players
    discount = step.discounts[column]
    count = total = squares = origin = 0.0
    largest = -math.inf
    for entry in range(outcomes.start[arm], outcomes.start[arm + 1]):
        moments = outcomes.moments[entry, player]
        reward = -moments[MEAN] if is_negated else moments[MEAN]
        most_reward = -moments[LEAST] if is_negated else moments[MOST]
        onward = 0.0
        if outcomes.successors[entry] >= 0:
            node = step.nodes[outcomes.successors[entry]]
            onward = discount * (step.closed_values[column] if node == CLOSED else values[node])
            onward = min(onward, cap - most_reward)
        if not count:  # Distances from one payoff keep their digits, however large the values.
            origin = reward + onward
        distance = reward + onward - origin
        count += outcomes.counts[entry]
        total += outcomes.counts[entry] * distance
        squares += outcomes.counts[entry] * distance**2 + moments[SQUARES]
        largest = max(largest, most_reward + onward)
    if not count:
        return Spread(0.0, 0.0, 0.0, 1.0)
    shift = total / count
    mean = origin + shift
    rise = max(largest - mean, 0.0) + LEAST_RISE * (1 + abs(mean))
    return Spread(count, mean, max(squares / count - shift**2, 0.0), rise)


@inline
def payoff_estimate(
    outcomes: Outcomes, arm: int, column: int, step: Step, estimates: np.ndarray, length: float
) -> float:
    """The mean payoff of a sampled arm, under the (nodes,) `estimates`, which may be NaN.

    A state with no estimate is taken to pay the move's reward for the `length` of the rest of play.
    """
    players = outcomes.moments.shape[1]
    count = total = 0.0
    for entry in range(outcomes.start[arm], outcomes.start[arm + 1]):
        reward = outcomes.moments[entry, column % players, MEAN] * (-1 if column >= players else 1)
        onward = 0.0
        if outcomes.successors[entry] >= 0:
            node = step.nodes[outcomes.successors[entry]]
            onward = math.nan if node == CLOSED else estimates[node]
            if math.isnan(onward):
                onward = min(reward * length, step.closed_values[column])
        count += outcomes.counts[entry]
        total += outcomes.counts[entry] * (reward + step.discounts[column] * onward)
    return total / count
