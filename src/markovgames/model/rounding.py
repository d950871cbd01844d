"""The one rule for probabilities that do not add up to exactly 1.

It looks only at the numbers, so arrays, outcomes, tables and `start` are all read alike.
A row's *miss* is the distance of its sum from 1. The limits below were chosen by judgement.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.rows import entries_of, reduce_rows, row_sums

EXACT = 1e-15
"""A miss so small that scaling the row would not reduce it."""
COMPUTED = 1e-9
"""A miss that a long calculation in double precision may leave."""
ONCE_SINGLE = 5e-7
"""The miss of numbers that were in single precision before they were printed or multiplied."""
SINGLE = 1e-5
"""A miss that a calculation in single precision may leave."""
FEWEST_DIGITS = 3
"""With fewer, a shortfall may well be meant: 0.33 three times leaves out a round 1%."""
MOST_DIGITS = 9
"""With more, any rounding is within `COMPUTED`."""
MOST_UNITS = 20
"""The largest miss, in units of the last digit. Past it, a missing entry is the likelier cause."""
LARGEST_MISS = 0.1
"""A miss this large is never put down to rounding."""


class Scaled(NamedTuple):
    """Rows of probabilities, after those that were rounded have been scaled to add up to 1."""

    probabilities: np.ndarray
    missed: np.ndarray  # The rows that still do not add up to 1
    totals: np.ndarray  # What each of those adds up to


def scaled(row_start: np.ndarray, probabilities: np.ndarray, may_end: bool = False) -> Scaled:
    """Scale the rows whose miss is rounding. With `may_end`, a shortfall is meant as it stands."""
    sums = row_sums(row_start, probabilities)
    inexact = ~(np.abs(sums - 1) <= EXACT)
    if inexact.any():
        doubtful = inexact & ~_meant_short(row_start, probabilities, sums) if may_end else inexact
        rounded = _rounded(row_start, probabilities, sums, doubtful, FEWEST_DIGITS)
        if rounded.any():
            divisors = np.repeat(np.where(rounded, sums, 1), np.diff(row_start))
            probabilities = np.divide(probabilities, divisors, out=divisors)
            inexact &= ~rounded
    missed = np.flatnonzero(inexact)
    return Scaled(probabilities, missed, sums[missed])


def _meant_short(row_start: np.ndarray, probabilities: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The rows that fall short of 1 by more than floating point explains."""
    short = 1 - sums > float_error(np.diff(row_start))
    barely = np.flatnonzero(short & (1 - sums < SINGLE))
    start, entries = entries_of(row_start, barely)
    precision = _precision(start, probabilities[entries])
    short[barely] = 1 - sums[barely] > float_error(np.diff(start), precision)
    return short


def float_error(lengths: np.ndarray, precision: np.ndarray | float = 2.0**-52) -> np.ndarray:
    """How far from 1 floating point alone takes the sums of rows of these lengths."""
    return precision * (4 + np.sqrt(lengths))


def endings(row_start: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The probability that each stored row ends the play."""
    left = 1 - row_sums(row_start, probabilities)
    return np.where(left > float_error(np.diff(row_start)), left, 0)


def rounded_to_one(
    row_start: np.ndarray, probabilities: np.ndarray, fewest_digits: int = FEWEST_DIGITS
) -> np.ndarray:
    """Which rows miss a sum of 1 by no more than the rounding of their numbers explains."""
    sums = row_sums(row_start, probabilities)
    return _rounded(row_start, probabilities, sums, np.ones(len(sums), bool), fewest_digits)


def _rounded(
    row_start: np.ndarray,
    probabilities: np.ndarray,
    sums: np.ndarray,
    candidates: np.ndarray,
    fewest_digits: int,
) -> np.ndarray:
    """Try the cheap explanations first, and each further one on the rows that remain."""
    misses = np.abs(sums - 1)
    candidates = candidates & (misses < LARGEST_MISS)
    if not candidates.any():
        return candidates
    first = probabilities.take(row_start[:-1], mode="clip")
    # A row is split if more than one of its entries has any probability.
    is_split = (first > 0) & (first < sums)
    rounded = candidates & ((misses <= COMPUTED) | (is_split & (misses <= ONCE_SINGLE)))
    for explains in (_by_single_precision, _by_decimals, _by_significant_digits):
        doubtful = np.flatnonzero(candidates & ~rounded)
        if len(doubtful):
            start, entries = entries_of(row_start, doubtful)
            own = probabilities[entries]
            rounded[doubtful] = explains(start, own, misses[doubtful], fewest_digits)
    return rounded


def _precision(start: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each row's machine epsilon: that of single precision, if it holds all the row's numbers."""
    needs_double = _count(start, probabilities.astype(np.float32) != probabilities) > 0
    return np.where(needs_double, 2.0**-52, 2.0**-23)


def _count(start: np.ndarray, holds: np.ndarray) -> np.ndarray:
    """How many of each row's entries `holds` is true for."""
    return row_sums(start, holds.astype(np.float64))


def _by_single_precision(
    start: np.ndarray, probabilities: np.ndarray, misses: np.ndarray, _: int
) -> np.ndarray:
    """Which rows miss by no more than numbers that were once in single precision may."""
    is_single = _precision(start, probabilities) > COMPUTED
    is_split = _count(start, probabilities > 0) > 1
    return (is_split | is_single) & (misses <= np.where(is_split & is_single, SINGLE, ONCE_SINGLE))


def _by_decimals(
    start: np.ndarray, probabilities: np.ndarray, misses: np.ndarray, fewest_digits: int
) -> np.ndarray:
    """0.333 three times: each of the longest numbers may be off by half of its last digit."""
    digits, longest = _digits(start, probabilities, probabilities, fewest_digits)
    unit = 10.0**-digits
    plausible = (digits >= fewest_digits) & (digits <= MOST_DIGITS) & (misses < MOST_UNITS * unit)
    # A tie, as in 0.333 + 0.666, is rounding only where nobody would mean the remainder.
    tie = np.where(digits >= 6, 0.01, -0.01)
    rounded = plausible & (misses < (_count(start, longest) / 2 + tie) * unit)
    # Where other rows were rounded to as many decimals, so was a number that ends in 0.
    like_others = plausible & np.isin(digits, np.unique(digits[rounded]))
    return rounded | like_others & (misses < (_count(start, probabilities > 0) / 2 + tie) * unit)


def _by_significant_digits(
    start: np.ndarray, probabilities: np.ndarray, misses: np.ndarray, fewest_digits: int
) -> np.ndarray:
    """0.333, 0.0667 and 0.6, as `%.3g` prints them."""
    sizes = 10.0 ** np.ceil(np.log10(np.maximum(probabilities, 1e-30)))
    digits, longest = _digits(start, probabilities, probabilities / sizes, fewest_digits)
    unit = 10.0**-digits
    plausible = (digits >= fewest_digits) & (digits <= MOST_DIGITS) & (misses < MOST_UNITS * unit)
    slack = 0.99 * row_sums(start, longest * sizes) * unit / 2
    return plausible & (_count(start, longest) > 1) & (misses < slack)


def _digits(
    start: np.ndarray, probabilities: np.ndarray, numbers: np.ndarray, fewest_digits: int
) -> tuple[np.ndarray, np.ndarray]:
    """The most decimals among each row's `numbers`, and which entries have that many."""
    lengths = np.diff(start)
    noise = np.maximum(np.repeat(_precision(start, probabilities), lengths) * numbers, 1e-13)
    decimals = np.full(len(numbers), fewest_digits - 1, np.int8)
    for places in range(fewest_digits - 1, MOST_DIGITS + 1):
        has_more = np.abs(numbers - numbers.round(places)) > noise
        if not has_more.any():
            break
        decimals += has_more
    most = reduce_rows(np.maximum, start, decimals)
    return most.astype(np.int64), decimals == np.repeat(most, lengths)
