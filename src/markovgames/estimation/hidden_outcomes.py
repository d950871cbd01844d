"""The outcomes that a cell's few calls may have missed.

A cell whose calls all led to one place shows no spread. In a variant it borrows one more outcome
from the sampled cells of its state.
"""

import numpy as np

from markovgames.estimation.counts import Counts
from markovgames.estimation.unseen import Filled

# These numbers were set by comparing with exact gaps, on benchmarks/models and on random games.

MOST_CALLS = 3
"""A cell with more calls borrows nothing. With 7 the estimates were no better."""
MOST_HIDDEN = 1 / 3
"""A cell with n calls borrows at most this over n, on average. A borrowed outcome lies further off
than the cell's own would, so more overstated the gaps of games with many outcomes."""
MOST_OUTCOMES = 10
"""The most outcomes that a cell is taken to hide. With 1, inventories' gaps were overstated."""
REPEAT_CONCENTRATION = 6
"""How much more evenly the hidden probability is shared among cells with several calls. Stratified
calls cannot all show a rare outcome. With 1, the gaps of pursuits were overstated."""
LARGEST_ENDING = 5.0
"""An ending is borrowed or lost only if its reward lies within this many times the range of the
rewards with which play goes on. Else one crash that is avoided would swamp the gap. A judgement."""


class HiddenOutcomes:
    """Draws the borrowed outcomes. Cells are named by their flat rows in the counts."""

    def __init__(self, counts: Counts) -> None:
        calls = counts.calls.ravel()
        row_start, successors, times = counts.transitions
        self._calls = calls
        self._successors = np.minimum(successors, len(counts.space.states) - 1)
        self._calls_before_entry = np.append(0, times.cumsum())
        self._calls_before_row = self._calls_before_entry[row_start]
        self._went_on = np.diff(self._calls_before_row)

        outcomes = np.diff(row_start) + (self._went_on < calls)
        surprises = _surprises(counts, calls - self._went_on)
        shapes = _beta_shapes(surprises)[np.minimum(calls, MOST_CALLS)]
        donors = counts.by_cell(counts.called_cells).ravel()
        borrows = (calls <= MOST_CALLS) & (outcomes <= 1) & (shapes[:, 0] > 0) & (donors > 0)
        self._borrowers = np.flatnonzero(borrows)
        self._shapes = shapes[borrows]
        # A state's sampled cells lie together in this list.
        self._sampled = np.flatnonzero(calls)
        ends = counts.called_cells.cumsum().reshape(counts.called_cells.shape)
        self._first_donors = (counts.by_cell(ends).ravel() - donors)[borrows]
        self._donors = donors[borrows]
        ordinary = counts.means.reshape(len(calls), -1)[(calls > 0) & (self._went_on == calls)]
        self._largest_ending = LARGEST_ENDING * np.ptp(ordinary, axis=0) if len(ordinary) else 0

    def added_to(self, rows: Filled, rng: np.random.Generator) -> Filled:
        """`rows`, in which each cell's last entry must be free to take the borrowed outcome."""
        borrowers = self._borrowers
        calls = self._calls[borrowers]
        # As in a Dirichlet process, most cells hide little. But a few have shown only their rare
        # outcome, and those are the ones that mislead a policy.
        hidden = np.where(calls > 0, rng.beta(*self._shapes.T), 1)
        donors = self._sampled[self._first_donors + rng.integers(self._donors)]
        picks = rng.integers(self._calls[donors])  # Calls that ended the play count last.
        goes_on = picks < self._went_on[donors]
        places = (self._calls_before_row[donors] + picks)[goes_on]
        entries = np.searchsorted(self._calls_before_entry, places, side="right") - 1

        # An ending has a reward of its own, such as that for a capture, which must move with it.
        rewards = rows.rewards.reshape(len(self._calls), -1).copy()
        has_ending = ~goes_on | (self._went_on[borrowers] < calls)
        differences = (rewards[donors] - rewards[borrowers]) * has_ending[:, None]
        hidden *= (np.abs(differences) <= self._largest_ending).all(axis=1)
        rewards[borrowers] += hidden[:, None] * differences

        kept = np.ones(len(self._calls))
        kept[borrowers] -= hidden
        probabilities = rows.probabilities * np.repeat(kept, np.diff(rows.row_start))
        successors = rows.successors.copy()
        spare = rows.row_start[borrowers[goes_on] + 1] - 1
        probabilities[spare] = hidden[goes_on]
        successors[spare] = self._successors[entries]
        by_layer = rewards.reshape(rows.rewards.shape)
        return Filled(by_layer, rows.row_start, successors, probabilities)


def _surprises(counts: Counts, endings: np.ndarray) -> np.ndarray:
    """For n from 1 to `MOST_CALLS`: how often n equal calls to a cell precede another outcome.

    It is 1 if no cell shows that. `endings` has the calls that ended the play, by flat row.
    """
    calls = counts.calls.ravel()
    row_start, _, times = counts.transitions
    # An outcome's count, and all the calls to its cell.
    times = np.append(times, endings[endings > 0])
    totals = np.append(np.repeat(calls, np.diff(row_start)), calls[endings > 0])
    agreeing = times / totals  # The probability that n of the cell's calls all have this outcome.
    surprises = np.ones(MOST_CALLS)
    for n in range(1, MOST_CALLS + 1):
        has_more = totals > n
        times = times[has_more]
        totals = totals[has_more]
        before = agreeing[has_more]
        agreeing = before * np.maximum(times - n, 0) / (totals - n)
        if before.any():
            surprises[n - 1 :] = 1 - agreeing.sum() / before.sum()
    return surprises


def _beta_shapes(surprises: np.ndarray) -> np.ndarray:
    """(MOST_CALLS + 1, 2): the Beta distribution of the probability that n equal calls hide.

    A cell with no call hides everything, so the first row is only a placeholder.
    """
    calls = np.arange(1, MOST_CALLS + 1)
    means = np.minimum(surprises, MOST_HIDDEN / calls)
    shapes = calls[:, None] * np.column_stack([means / (1 - means), np.ones(MOST_CALLS)])
    shapes[1:] *= REPEAT_CONCENTRATION
    # If cells have many outcomes, one call misses most of them in every cell, which varies less.
    other_outcomes = surprises[0] / max(1 - surprises[0], 1 / MOST_OUTCOMES)
    return np.vstack([np.ones(2), shapes * max(other_outcomes, 1)])
