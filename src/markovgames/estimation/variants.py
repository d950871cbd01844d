"""Variants of an estimated game, each about as far from the estimate as the real game is.

In a variant, every cell moves towards one half of its samples or the other, at random. To that
are added the errors that halves cannot show: those of `reward_noise` and of `hidden_outcomes`.
"""

import numpy as np

from markovgames.estimation.counts import Counts
from markovgames.estimation.hidden_outcomes import HiddenOutcomes
from markovgames.estimation.reward_noise import reward_noise
from markovgames.estimation.unseen import Filled

BREAKPOINTS = 3.0
"""About how many thresholds of its random draws decide a move's outcome. A judgement."""


class Variants:
    """Draws variants of `rows`, which are the counts' with stand-ins for what was not sampled.

    Attributes:
        centre: What the variants vary about. Each row has a last entry, which is kept at
            probability 0 for a borrowed outcome.
    """

    def __init__(self, counts: Counts, rows: Filled) -> None:
        calls = counts.calls
        late = counts.late
        has_halves = late.calls > 0
        self._late_shares = late.calls / np.maximum(calls, 1)
        self._reward_shifts = (late.means - counts.means) * has_halves[..., None]
        self._noise = reward_noise(counts, self._reward_shifts)
        self._reward_shifts *= np.sqrt(self._noise.trust)

        row_start, _, times = counts.transitions
        owners = np.repeat(np.arange(calls.size), np.diff(row_start))
        frequencies = times / calls.ravel()[owners]
        late_frequencies = late.times / np.maximum(late.calls, 1).ravel()[owners]
        shifts = (late_frequencies - frequencies) * has_halves.ravel()[owners]
        self._damping = _damping(counts, owners, frequencies, shifts)
        self._hidden = HiddenOutcomes(counts)

        ends = rows.row_start[1:]
        all_shifts = np.zeros(len(rows.probabilities))
        all_shifts[np.repeat(calls > 0, np.diff(rows.row_start))] = shifts
        self._probability_shifts = np.insert(all_shifts, ends, 0)
        self.centre = Filled(
            rows.rewards + self._noise.corrections,
            rows.row_start + np.arange(len(rows.row_start)),
            np.insert(rows.successors, ends, 0),
            np.insert(rows.probabilities, ends, 0),
        )

    def draw(self, centre: Filled, rng: np.random.Generator) -> Filled:
        """One variant of `self.centre`, or of the same rows with other numbers in them."""
        shares = self._late_shares
        # The odds of the two halves make the shifts average out to 0.
        sides = np.where(rng.random(shares.shape) < shares, 1, -shares / (1 - shares))
        sides *= self._damping
        rewards = centre.rewards + sides[..., None] * self._reward_shifts
        rewards += self._noise.draw(rng)

        lengths = np.diff(centre.row_start)
        probabilities = centre.probabilities + np.repeat(sides, lengths) * self._probability_shifts
        moved = centre._replace(rewards=rewards, probabilities=np.maximum(probabilities, 0))
        return self._hidden.added_to(moved, rng)


def _octaves(calls: np.ndarray) -> np.ndarray:
    """0 for up to 1 call, 1 for 2 or 3, 2 for 4 to 7, and so on."""
    return np.log2(np.maximum(calls, 1)).astype(np.int64)


def _damping(
    counts: Counts, owners: np.ndarray, frequencies: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """(layers, cells): the size of the error, as a share of how far the halves lie from the whole.

    It is 1 for independent calls. Perfectly stratified halves make up for each other's errors, and
    it is then 1 / sqrt(3). They show themselves by differing less than independent ones would.
    """
    calls = counts.calls.ravel()
    late_calls = counts.late.calls.ravel()
    observed = np.bincount(owners, shifts**2, len(calls))
    independent = np.bincount(owners, frequencies * (1 - frequencies), len(calls))
    rewards = (counts.late.means - counts.means) * counts.reward_scales
    observed = observed + (rewards**2).sum(axis=2).ravel()
    independent = independent + counts.squares.sum(axis=2).ravel() / np.maximum(calls, 1)
    varies = (late_calls > 0) & (independent > 0)
    odds = late_calls[varies] / (calls - late_calls)[varies]
    ratios = observed[varies] * odds * (calls[varies] - 1) / independent[varies]
    octaves = _octaves(calls)
    size = octaves.max() + 1
    cells = np.bincount(octaves[varies], minlength=size)
    ratio = np.bincount(octaves[varies], ratios, size) / np.maximum(cells, 1)
    # The ratio has an independent part, and a stratified part that falls as 1 / calls. Only a ratio
    # below 1 shows the second, which is then there with fewer calls too. Two calls never show it.
    stratified = np.minimum(ratio, 3 * BREAKPOINTS / 2.0 ** np.arange(size))
    stratified = np.minimum(stratified, 3 * np.maximum(1 - ratio, 0))
    shares = np.divide(stratified, ratio, out=np.zeros(size), where=ratio > 0) * cells / (cells + 1)
    shares = np.maximum.accumulate(shares[::-1])[::-1]
    return np.sqrt(1 - 2 / 3 * shares)[octaves].reshape(counts.calls.shape)
