"""The outcomes of moves as a user's function listed them, and their mean rewards."""

import math
from array import array

import numpy as np

from markovgames.model.rounding import scaled
from markovgames.model.rows import Rows, reduce_rows, row_sums
from markovgames.model.space import Space, offsets, runs

CANCELLED = 1e-4
"""A sum that is this small a share of its terms has lost four digits, and is added up exactly."""


class Listing:
    """The cells of one step, in the order in which their states were listed."""

    def __init__(self) -> None:
        self.states: list[int] = []
        self.lengths = array("q")  # The number of outcomes of each cell
        self.successors = array("q")
        self.probabilities = array("d")
        self.rewards = array("d")  # One for each outcome and player

    def cells(self, space: Space) -> np.ndarray:
        """Where the listed cells are among all cells."""
        states = np.array(self.states, np.int64)
        return runs(space.cell_start[states], np.diff(space.cell_start)[states])

    def rows(self) -> Rows:
        row_start = offsets(np.asarray(self.lengths))
        return row_start, np.asarray(self.successors), np.asarray(self.probabilities)

    def mean_rewards(self, players: int, may_end: bool) -> tuple[np.ndarray, np.ndarray]:
        """(listed cells, m) rewards, and the cells whose reward depends on a missing outcome.

        With `may_end`, the probability that a move leaves out pays nothing.
        """
        row_start, _, probabilities = self.rows()
        rewards = np.reshape(self.rewards, (-1, players))
        with np.errstate(invalid="ignore", over="ignore"):
            probabilities, short, totals = scaled(row_start, probabilities, may_end)
            means = _accurate_sums(row_start, rewards * probabilities[:, None])
        least = reduce_rows(np.fmin, row_start, rewards)
        most = reduce_rows(np.fmax, row_start, rewards)
        # Rounding must not take a mean outside its outcomes, so a sure reward stays as it is.
        bounded = np.clip(means, least, most)
        if may_end:
            bounded[short] = means[short]
        bounded[least == -np.inf] = -np.inf  # Whatever the probabilities of such a move are.
        if may_end:
            return bounded, short[:0]
        unsure = (least[short] < most[short]).any(axis=1) | (totals == 0)
        return bounded, short[unsure]


def _accurate_sums(row_start: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """(rows, m) sums, in which large terms that cancel do not swallow small ones."""
    sums = row_sums(row_start, terms)
    sizes = row_sums(row_start, np.abs(terms))
    cancelled = (np.abs(sums) < CANCELLED * sizes) & np.isfinite(sizes)
    cancelled &= np.diff(row_start)[:, None] > 2
    for row, player in np.argwhere(cancelled).tolist():
        sums[row, player] = math.fsum(terms[row_start[row] : row_start[row + 1], player].tolist())
    return sums
