"""Whether two sets of counts come from different games."""

import numpy as np
import scipy

from markovgames.estimation.counts import Counts

FALSE_ALARM = 1e-6
"""The most often that samples of one game are said to differ."""
STRATIFIED_VARIANCE = 2.0
"""Stratified calls have at most this many times the variance of independent ones."""
BETS = np.array([0.02, 0.1, 0.4, 0.9])
"""The shares of the evidence so far that are staked on each cell. Small ones find a change in a
few cells, and large ones a slight change in all."""
ROUNDING = 1e-6
"""Mean rewards that differ by less than this share of their size are equal, as after printing."""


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
    log_evidence = []
    for owners, scores in (
        _reward_scores(first, second, rows, one, two),
        _outcome_scores(first, second, rows, one, two),
    ):
        scores = scores / STRATIFIED_VARIANCE
        # By Hoeffding's lemma, this second measure has a mean of at most 1 too. It grows faster.
        steep = np.exp(np.minimum(balance[owners] * scores / 4, 500)) / np.sqrt(2)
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
) -> tuple[np.ndarray, np.ndarray]:
    """A score for each reward that varies within a cell, and its cell's place among `rows`."""
    players = len(first.space.players)
    old, new = (counts.means.reshape(-1, players)[rows] for counts in (first, second))
    within = sum(counts.squares.reshape(-1, players)[rows] for counts in (first, second))
    change = np.where(np.abs(new - old) > ROUNDING * np.abs(old), new - old, 0)
    between = (change * first.reward_scales) ** 2 * (one * two / (one + two))[:, None]
    owners, player = np.nonzero(between + within)
    shares = between[owners, player] / (between + within)[owners, player]
    return owners, shares * (one + two - 1)[owners]


def _outcome_scores(
    first: Counts, second: Counts, rows: np.ndarray, one: np.ndarray, two: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same for how often each successor, or the end of play, came."""
    states = max(first.states_named, second.states_named)
    early = _outcomes(first, rows, states)
    both = (early + _outcomes(second, rows, states)).tocoo()
    total = (one + two)[both.row]
    varies = (both.data > 0) & (both.data < total)
    owners = both.row[varies]
    if not len(owners):
        return owners, np.zeros(0)
    total = total[varies]
    frequency = both.data[varies] / total
    excess = early[owners, both.col[varies]] - one[owners] * frequency
    variance = one[owners] * two[owners] * frequency * (1 - frequency) / (total - 1)
    return owners, excess**2 / variance


def _outcomes(counts: Counts, rows: np.ndarray, states: int) -> "scipy.sparse.csr_array":
    """(len(rows), states + 1): the times of each successor, and then of an ending."""
    row_start, successors, times = counts.transitions
    moves = scipy.sparse.csr_array((times, successors, row_start), (counts.calls.size, states))[
        rows
    ]
    endings = counts.calls.ravel()[rows] - moves.sum(axis=1)
    return scipy.sparse.hstack([moves, scipy.sparse.csr_array(endings[:, None])], format="csr")
