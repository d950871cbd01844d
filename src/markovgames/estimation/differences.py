"""Whether two sets of counts come from different games."""

from typing import NamedTuple

import numpy as np
import scipy

from markovgames.estimation.counts import Counts

FALSE_ALARM = 1e-6
"""The most often that samples of one game are said to differ."""
STEEPNESS = 0.4
"""exp(this x score) has a finite mean for a squared normal score, as it has for any below 1/2."""
NORMAL_COUNT = 10
"""An outcome's count is as good as normal if both sets expect it, and its absence, this often."""
BETS = np.array([0.02, 0.1, 0.4, 0.9])
"""The shares of the evidence so far that are staked on each cell. Small ones find a change in a
few cells, and large ones a slight change in all."""
ROUNDING = 1e-6
"""Mean rewards that differ by less than this share of their size are equal, as after printing."""


class _Scores(NamedTuple):
    owners: np.ndarray  # the place of each score's cell among the rows that are compared
    scores: np.ndarray
    is_normal: np.ndarray  # whether the score is the square of a nearly normal number


def differing_cell(first: Counts, second: Counts, false_alarm: float = FALSE_ALARM) -> int | None:
    """The flat row that differs most, if the two differ by more than chance explains, else None.

    Both must have the same space, layers and reward scales.

    If the games are the same, a cell's calls are split between the two as if at random. Any
    squared difference of means, divided by its variance under such splits, then has mean 1. So has
    the product of bets on these over the cells, which by Markov's inequality is rarely large.
    """
    rows = np.flatnonzero((first.calls > 0) & (second.calls > 0))
    if not len(rows):
        return None
    one = first.calls.ravel()[rows].astype(float)
    two = second.calls.ravel()[rows].astype(float)
    balance = 4 * one * two / (one + two) ** 2
    # At worst, n stratified calls have this many times the variance of independent ones.
    inflation = 1 + np.minimum(1, 2 / np.sqrt(np.minimum(one, two)))
    log_evidence = []
    for owners, scores, is_normal in (
        _reward_scores(first, second, rows, one, two),
        _outcome_scores(first, second, rows, one, two),
    ):
        scores = scores / inflation[owners]
        # This second measure grows faster. Its mean is at most 1 too, by Hoeffding's lemma.
        exponents = STEEPNESS * scores * np.where(is_normal, 1, balance[owners])
        steep = np.exp(np.minimum(exponents, 500)) * np.sqrt(1 - 2 * STEEPNESS)
        features = np.bincount(owners, minlength=len(rows))
        evidence = np.bincount(owners, (scores + steep) / 2, len(rows)) / np.maximum(features, 1)
        log_evidence.append(np.log(np.where(features > 0, evidence, 1)))
    by_cell = np.array(log_evidence)
    bets = BETS[:, None, None]
    products = np.logaddexp(np.log1p(-bets), np.log(bets) + by_cell).sum(axis=2)
    one_cell = scipy.special.logsumexp(by_cell, axis=1) - np.log(len(rows))
    tests = np.vstack([products, one_cell])
    if scipy.special.logsumexp(tests) - np.log(tests.size) < -np.log(false_alarm):
        return None
    return int(rows[by_cell.max(axis=0).argmax()])


def _reward_scores(
    first: Counts, second: Counts, rows: np.ndarray, one: np.ndarray, two: np.ndarray
) -> _Scores:
    """A score for each reward that varies within a cell."""
    players = len(first.space.players)
    old, new = (counts.means.reshape(-1, players)[rows] for counts in (first, second))
    within = sum(counts.squares.reshape(-1, players)[rows] for counts in (first, second))
    change = np.where(np.abs(new - old) > ROUNDING * np.abs(old), new - old, 0)
    between = (change * first.reward_scales) ** 2 * (one * two / (one + two))[:, None]
    owners, player = np.nonzero(between + within)
    shares = between[owners, player] / (between + within)[owners, player]
    # A reward may have a rare and huge value, so it never counts as normal.
    return _Scores(owners, shares * (one + two - 1)[owners], np.zeros(len(owners), bool))


def _outcome_scores(
    first: Counts, second: Counts, rows: np.ndarray, one: np.ndarray, two: np.ndarray
) -> _Scores:
    """The same for how often each successor, or the end of play, came."""
    states = max(first.states_named, second.states_named)
    early = _outcomes(first, rows, states)
    both = (early + _outcomes(second, rows, states)).tocoo()
    total = (one + two)[both.row]
    varies = (both.data > 0) & (both.data < total)
    owners = both.row[varies]
    if not len(owners):
        return _Scores(owners, np.zeros(0), np.zeros(0, bool))
    total = total[varies]
    frequency = both.data[varies] / total
    excess = early[owners, both.col[varies]] - one[owners] * frequency
    variance = one[owners] * two[owners] * frequency * (1 - frequency) / (total - 1)
    expected = np.minimum(one, two)[owners] * np.minimum(frequency, 1 - frequency)
    return _Scores(owners, excess**2 / variance, expected >= NORMAL_COUNT)


def _outcomes(counts: Counts, rows: np.ndarray, states: int) -> "scipy.sparse.csr_array":
    """(len(rows), states + 1): the times of each successor, and then of an ending."""
    row_start, successors, times = counts.transitions
    moves = scipy.sparse.csr_array((times, successors, row_start), (counts.calls.size, states))[
        rows
    ]
    endings = counts.calls.ravel()[rows] - moves.sum(axis=1)
    return scipy.sparse.hstack([moves, scipy.sparse.csr_array(endings[:, None])], format="csr")
