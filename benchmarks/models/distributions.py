"""Probability formulas for the exact twins. No step function uses them."""

import math
from functools import cache


@cache
def binomial(trials, chance):
    """The probabilities of 0 to `trials` successes."""
    return tuple(
        math.comb(trials, count) * chance**count * (1 - chance) ** (trials - count)
        for count in range(trials + 1)
    )


def poisson(mean, count):
    """The probability of exactly `count` arrivals."""
    return math.exp(-mean) * mean**count / math.factorial(count)
