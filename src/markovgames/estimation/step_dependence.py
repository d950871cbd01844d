"""Whether recorded moves show that the rules change from step to step."""

from collections.abc import Iterator

import numpy as np

from markovgames.estimation.differences import FALSE_ALARM, differing_cell
from markovgames.estimation.recorded import SEED, Moves, counts_of
from markovgames.model.space import Space

PERIODS = (2, 3, 4, 7, 12, 24)
"""The lengths of the seasons that are looked for: turns, shifts, quarters, days, months, hours."""
MOST_MOVES = 500_000
"""A larger log is tested on a random sample of this size, to bound the time."""

Split = tuple[np.ndarray, np.ndarray]


def cell_that_changes(moves: Moves, space: Space, reward_scales: np.ndarray) -> int | None:
    """A cell whose outcomes depend on the step by more than chance explains, or None."""
    if moves.steps is None:
        return None
    rng = np.random.default_rng(SEED)
    steps = moves.steps
    if len(steps) > MOST_MOVES:
        chosen = np.sort(rng.choice(len(steps), MOST_MOVES, replace=False))
        moves = _taken(moves, chosen)
        steps = steps[chosen]
    splits = [*_fixed_splits(steps), *_learnt_splits(moves, steps, reward_scales, rng)]
    splits = [split for split in splits if all(map(np.any, split))]
    for split in splits:
        first, second = (counts_of(_taken(moves, own), space, 1, reward_scales) for own in split)
        if (cell := differing_cell(first, second, FALSE_ALARM / len(splits))) is not None:
            return cell
    return None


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
    for outcomes in (*(moves.rewards * reward_scales).T, moves.successors):
        own = outcomes[picks]
        residuals = own - (np.bincount(cells, own) / np.bincount(cells))[cells]
        scores = np.bincount(steps[picks], residuals, len(sizes)) / np.sqrt(np.maximum(sizes, 1))
        extreme = scores[np.abs(scores).argmax()]
        chosen = (scores * np.sign(extreme) > np.abs(extreme) / 2)[steps]
        yield chosen & ~picks, ~chosen & ~picks
