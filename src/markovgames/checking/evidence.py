"""Tests that hold for any independent, identically distributed outcomes."""

import math

import numpy as np

from markovgames.checking.probes import Outcome

FALSE_ALARM = 1e-12
"""The probability that one test accuses a sound step. A run makes up to about a thousand tests."""

LONGEST_PERIOD = 256
"""The longest cycle of outcomes to look for. It is a judgement, which bounds the search's time."""

_DECIMALS = 9
"""The decimal places of a reward that count. It is a judgement, well above float64's noise."""

_LARGEST_EXPONENT = 100
"""Keeps `exp` finite. Any bound above 1 says nothing anyway."""


def rounded(rewards: np.ndarray) -> np.ndarray:
    """Rewards without their last digits, whose noise must not count as evidence."""
    with np.errstate(over="ignore"):
        return rewards.round(_DECIMALS).astype(np.float32)


def differ_in_distribution(one: Outcome, other: Outcome, with_successors: bool = True) -> bool:
    """Kolmogorov and Smirnov's test of two samples of one size, on each part of the outcome."""
    size = len(one.successors)
    pairs = list(zip(rounded(one.rewards).T, rounded(other.rewards).T, strict=True))
    if with_successors:
        pairs.append((one.successors, other.successors))
    for first, second in pairs:
        points = np.union1d(first, second)
        below = [np.searchsorted(np.sort(own), points, side="right") for own in (first, second)]
        distance = np.abs(below[0] - below[1]).max() / size
        if 2 * math.exp(-size * distance**2) < FALSE_ALARM:
            return True
    return False


def pattern_probability(values: np.ndarray) -> float:
    """A bound on the probability that values in random order repeat themselves, or climb, so well.

    All orders of independent values are equally likely. So by Kraft's inequality, a code describes
    the order in b nats fewer than it takes to number the orders with probability at most exp(-b).
    This code gives a lag and a rise in rank over that lag, and then lists the exceptions.
    """
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    size = len(ranks)
    kinds = len(counts)
    orders = math.lgamma(size + 1) - sum(math.lgamma(count + 1) for count in counts)
    header = math.log(2 * kinds * (size + 1))
    shortest = math.inf
    for lag in range(1, min(LONGEST_PERIOD, size // 2) + 1):
        earlier = np.concatenate([np.full(lag, counts.argmax()), ranks[:-lag]])
        exceptions = size - np.bincount(ranks - earlier + kinds).max()
        length = header + math.log(lag * (lag + 1)) + exceptions * math.log(size * kinds)
        shortest = min(shortest, length)
    return math.exp(min(shortest - orders, _LARGEST_EXPONENT))
