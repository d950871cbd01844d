"""Whether recorded moves show that the rules change from step to step."""

from collections.abc import Iterator

import numpy as np

from markovgames.estimation.differences import FALSE_ALARM, ROUNDING, differing_cell
from markovgames.estimation.recorded import SEED, Moves, counts_of
from markovgames.model.space import Space

PERIODS = (2, 3, 4, 7, 12, 24)
"""The lengths of the seasons that are looked for: turns, shifts, quarters, days, months, hours."""
MOST_MOVES = 500_000
"""A larger log is tested on a random sample of this size, to bound the time."""
TINY = 1e-300
"""Stands for 0 in a divisor."""

Split = tuple[np.ndarray, np.ndarray]


def cell_that_changes(moves: Moves, space: Space, reward_scales: np.ndarray) -> int | None:
    """A cell whose outcomes depend on the step by more than chance explains, or None."""
    if moves.steps is None:
        return None
    rng = np.random.default_rng(SEED)
    chosen = np.sort(rng.choice(len(moves.steps), min(len(moves.steps), MOST_MOVES), replace=False))
    chosen = chosen[np.argsort(moves.cells[chosen], kind="stable")]
    steps = moves.steps[chosen]
    moves = _taken(moves, chosen)
    splits = [*_fixed_splits(steps), *_learnt_splits(moves, steps, reward_scales, rng)]
    splits = [split for split in splits if all(map(np.any, split))]
    false_alarm = FALSE_ALARM / (2 * max(len(splits), 1))
    for split in splits:
        first, second = (_taken(moves, own) for own in split)
        cell = _shifted_cell(first, second, reward_scales, false_alarm)
        if cell is None:
            counts = [counts_of(own, space, 1, reward_scales) for own in (first, second)]
            cell = differing_cell(counts[0], counts[1], false_alarm)
        if cell is not None:
            return cell
    return None


def _shifted_cell(
    first: Moves, second: Moves, reward_scales: np.ndarray, false_alarm: float
) -> int | None:
    """A cell whose outcomes are higher on one side, by a test of pairs of moves.

    It sees a shift in noisy outcomes sooner than `differing_cell`, above all if one side is small.
    If the sides are alike, a pair's difference is as likely to have either sign. By Hoeffding's
    inequality, the sum of those then passes x times their norm with probability 2 exp(-x² / 2).
    """
    keys, one, two = np.intersect1d(_keys(first), _keys(second), True, return_indices=True)
    if not len(keys):
        return None
    cells, owners = np.unique(first.cells[one], return_inverse=True)
    before = _outcomes(first, reward_scales)[:, one]
    after = _outcomes(second, reward_scales)[:, two]
    changes = np.where(np.abs(after - before) > ROUNDING * np.abs(before), after - before, 0)
    # Half of the risk goes to all cells together, and half to each on its own.
    threshold = 2 * np.log(4 * len(changes) / false_alarm)
    for own in changes:
        by_cell = np.bincount(owners, own) ** 2 / np.maximum(np.bincount(owners, own**2), TINY)
        overall = own.sum() ** 2 / max(own @ own, TINY)
        if overall > threshold or by_cell.max() > threshold + 2 * np.log(len(cells)):
            return int(cells[by_cell.argmax()])
    return None


def _keys(moves: Moves) -> np.ndarray:
    """A number for each move that tells its cell, and how many moves of that cell came before."""
    cells = moves.cells  # They are sorted.
    return cells * MOST_MOVES + np.arange(len(cells)) - np.searchsorted(cells, cells)


def _outcomes(moves: Moves, reward_scales: np.ndarray) -> np.ndarray:
    """(m + 1, n): the rewards, and the successor's position, which often rises with a quantity."""
    return np.vstack([(moves.rewards * reward_scales).T, moves.successors])


def _taken(moves: Moves, chosen: np.ndarray) -> Moves:
    return Moves(None, *(column[chosen] for column in moves[1:]))


def _fixed_splits(steps: np.ndarray) -> Iterator[Split]:
    last = steps.max()
    seasons = [steps % period < period // 2 for period in PERIODS if period < last]
    for chosen in (steps == last, steps == 0, steps <= np.median(steps), *seasons):
        yield chosen, ~chosen


def _learnt_splits(
    moves: Moves, steps: np.ndarray, reward_scales: np.ndarray, rng: np.random.Generator
) -> Iterator[Split]:
    """The steps at which a reward or the successor stands out, against the rest.

    Half of the moves pick the steps, and only the other half are tested, so no alarm is added.
    """
    picks = rng.random(len(steps)) < 0.5
    if not picks.any():
        return
    steps = np.unique(steps, return_inverse=True)[1]
    cells = np.unique(moves.cells[picks], return_inverse=True)[1]
    sizes = np.bincount(steps[picks], minlength=steps.max() + 1)
    for outcomes in _outcomes(moves, reward_scales):
        own = outcomes[picks]
        residuals = own - (np.bincount(cells, own) / np.bincount(cells))[cells]
        scores = np.bincount(steps[picks], residuals, len(sizes)) / np.sqrt(np.maximum(sizes, 1))
        extreme = scores[np.abs(scores).argmax()]
        chosen = (scores * np.sign(extreme) > np.abs(extreme) / 2)[steps]
        yield chosen & ~picks, ~chosen & ~picks
