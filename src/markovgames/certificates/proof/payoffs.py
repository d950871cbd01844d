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
    lengths: np.ndarray  # the discounted length of play from the next step on
    declared_tops: np.ndarray  # the most that a payoff can be, by the game's declared ranges
    tops: np.ndarray  # the same, given the next step's values
    can_tighten: bool  # whether all the next step's states are known, so that `tops` can fall


@inline
def payoffs(
    outcomes: Outcomes,
    arm: int,
    column: int,
    step: Step,
    values: np.ndarray,
    cap: float,
    estimates: np.ndarray,
) -> tuple[Spread, float]:
    """The spread of an arm's payoffs under the (nodes,) `values`, and their mean under `estimates`.

    A next state's value is lowered as far as it would take some payoff past `cap`. If its estimate
    is NaN, it is taken to pay the move's reward for the rest of play.
    """
    players = outcomes.moments.shape[1]
    player = column % players
    sign, extreme = (1.0, MOST) if column < players else (-1.0, LEAST)
    discount = step.discounts[column]
    closed_value = step.closed_values[column]
    calls = total = squares = origin = likely = 0.0
    largest = -math.inf
    for entry in range(np.uint64(outcomes.start[arm]), np.uint64(outcomes.start[arm + 1])):
        reward = sign * outcomes.moments[entry, player, MEAN]
        most_reward = sign * outcomes.moments[entry, player, extreme]
        onward = estimate = 0.0
        if outcomes.successors[entry] >= 0:
            node = step.nodes[np.uint64(outcomes.successors[entry])]
            value = closed_value if node == CLOSED else values[np.uint32(node)]
            onward = min(discount * value, cap - most_reward)
            estimate = math.nan if node == CLOSED else estimates[np.uint32(node)]
            if math.isnan(estimate):
                estimate = min(reward * step.lengths[column], closed_value)
        if not calls:  # Distances from one payoff keep their digits, however large the values.
            origin = reward + onward
        count = outcomes.counts[entry]
        distance = reward + onward - origin
        calls += count
        total += count * distance
        squares += count * distance**2 + outcomes.moments[entry, player, SQUARES]
        largest = max(largest, most_reward + onward)
        likely += count * (reward + discount * estimate)
    if not calls:
        return Spread(0.0, 0.0, 0.0, 1.0), 0.0
    shift = total / calls
    mean = origin + shift
    rise = max(largest - mean, 0.0) + LEAST_RISE * (1 + abs(mean))
    return Spread(calls, mean, max(squares / calls - shift**2, 0.0), rise), likely / calls


@inline
def payoff_spread(
    outcomes: Outcomes, arm: int, column: int, step: Step, values: np.ndarray
) -> Spread:
    """The spread alone, with no cap."""
    return payoffs(outcomes, arm, column, step, values, math.inf, values)[0]
