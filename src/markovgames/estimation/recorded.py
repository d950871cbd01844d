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
    """The moves with a state or END for every successor. A move that has no like stays put."""
    successors = moves.successors.copy()
    rng = np.random.default_rng(SEED)
    groupings = [moves.cells, moves.states]
    if by_step and moves.steps is not None:
        groupings.insert(0, moves.cells * (moves.steps.max() + 1) + moves.steps)
    # Play went on after these moves, so they borrow from those after which it did.
    is_cut_off = successors == CUT_OFF
    _borrow(successors, is_cut_off, successors >= 0, groupings, moves.states, rng)
    if moves.steps is None:
        return moves._replace(successors=successors)
    # If all plays stop at the last step, that shows the horizon, and not a chance of ending.
    is_last = moves.steps == moves.steps.max()
    if (successors[is_last] == END).all():
        # Plays do end there, whatever the horizon, if that step has states of its own.
        is_seen_before = np.isin(moves.states[is_last], moves.states[~is_last])
        is_final = moves.steps.max() + 1 == horizon or not is_seen_before.any()
        otherwise = successors if is_final else moves.states
        _borrow(successors, is_last, ~is_last, groupings[-2:], otherwise, rng)
    return moves._replace(successors=successors)


def _borrow(
    successors: np.ndarray,
    lacks: np.ndarray,
    lends: np.ndarray,
    groupings: list[np.ndarray],
    otherwise: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Each move that `lacks` a successor takes it from its first group with one that `lends`."""
    takers = np.flatnonzero(lacks)
    for groups in groupings:
        if not len(takers):
            return
        lenders = np.flatnonzero(lends & np.isin(groups, groups[takers]))
        lenders = lenders[np.argsort(groups[lenders], kind="stable")]
        sizes = np.bincount(groups[lenders], minlength=groups.max() + 1)
        is_served = sizes[groups[takers]] > 0
        own = groups[takers[is_served]]
        places = offsets(sizes)[own] + rng.integers(sizes[own])
        successors[takers[is_served]] = successors[lenders[places]]
        takers = takers[~is_served]
    successors[takers] = otherwise[takers]
