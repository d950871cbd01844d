"""Recorded moves, and what is made of those whose successor was not recorded.

To drop such a move would lose its reward, and would overstate how often play ends. So it takes the
successor of a move like it, drawn at random, which is known as hot-deck imputation.
"""

from typing import NamedTuple

import numpy as np

from markovgames.estimation.counts import Counts
from markovgames.estimation.grouping import grouped, parts_of_moves
from markovgames.model.game import END
from markovgames.model.space import Space, offsets

CUT_OFF = -2
"""The successor of a move after which play went on, but not the record."""
HIDDEN = -3
"""The successor of a move that the horizon followed, so that it may or may not end play."""

SEED = 0
"""The draws are fixed, so that one log always gives one model."""


class Moves(NamedTuple):
    """n moves in the numbering of a space."""

    steps: np.ndarray | None  # (n,), from 0. None if the log does not tell.
    states: np.ndarray  # (n,)
    cells: np.ndarray  # (n,)
    rewards: np.ndarray  # (n, m)
    successors: np.ndarray  # (n,): a state, END or CUT_OFF


def counts_of(moves: Moves, space: Space, layers: int, reward_scales: np.ndarray) -> Counts:
    """The counts of complete moves, by step if there are several `layers`."""
    rows = moves.cells
    if layers > 1 and moves.steps is not None:
        rows = moves.steps * space.cell_start[-1] + moves.cells
    parts = parts_of_moves(rows, moves.rewards, moves.successors)
    return grouped(space, layers, reward_scales, parts)


def completed(moves: Moves, horizon: int | None, by_step: bool) -> Moves:
    """The moves with a state or END for every successor."""
    successors = moves.successors.copy()
    rng = np.random.default_rng(SEED)
    groupings = [moves.cells, moves.states]
    is_last = np.zeros(len(successors), bool)
    is_final = False
    if moves.steps is not None:
        last = int(moves.steps.max())
        is_last = moves.steps == last
        all_end = (successors[is_last] == END).all()
        if all_end:
            successors[is_last] = HIDDEN
        # States that carry the time show that plays do end there, whatever the horizon.
        has_own_states = (
            all_end and not np.isin(moves.states[is_last], moves.states[~is_last]).any()
        )
        is_final = last + 1 == horizon or has_own_states
        if by_step:
            groupings.insert(0, moves.cells * (last + 1) + moves.steps)
    for groups in groupings:
        _borrow(successors, successors == CUT_OFF, moves.successors >= 0, groups, rng)
    ends_play = is_final & ~np.isin(moves.states, moves.states[~is_last], kind="table")
    alone = np.where(ends_play, END, moves.states)
    np.copyto(successors, alone, where=successors == CUT_OFF)
    is_known = successors != HIDDEN
    for groups in groupings[-2:]:
        _borrow(successors, successors == HIDDEN, is_known, groups, rng)
    np.copyto(successors, alone, where=successors == HIDDEN)
    return moves._replace(successors=successors)


def _borrow(
    successors: np.ndarray,
    lacks: np.ndarray,
    lends: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Give each move that `lacks` a successor that of one in its group that `lends`, if any."""
    takers = np.flatnonzero(lacks)
    if not len(takers):
        return
    lenders = np.flatnonzero(lends & np.isin(groups, groups[takers]))
    lenders = lenders[np.argsort(groups[lenders], kind="stable")]
    sizes = np.bincount(groups[lenders], minlength=groups.max() + 1)
    takers = takers[sizes[groups[takers]] > 0]
    own = groups[takers]
    places = (rng.random(len(takers)) * sizes[own]).astype(np.int64)
    successors[takers] = successors[lenders[offsets(sizes)[own] + places]]
