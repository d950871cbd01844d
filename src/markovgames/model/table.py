"""The one stored form of a known model, and the checks on what goes into it."""

from typing import NamedTuple

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import END
from markovgames.model.space import Space, offsets


class Table(NamedTuple):
    """One step of a game in compressed rows, one row a cell. Missing mass ends the play."""

    cell_start: np.ndarray  # int64 (S + 1,); a state's cells are in C order
    rewards: np.ndarray  # float64 (cells, m)
    row_start: np.ndarray  # int64 (cells + 1,)
    successors: np.ndarray  # int32
    probabilities: np.ndarray  # float64


Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""`row_start`, `successors` and `probabilities`."""


def row_sums(row_start: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The sum of each row, also of an empty one."""
    filled = row_start[1:] > row_start[:-1]
    if filled.all():
        return np.add.reduceat(entries, row_start[:-1])
    sums = np.zeros((len(filled), *entries.shape[1:]))
    sums[filled] = np.add.reduceat(entries, row_start[:-1][filled])
    return sums


def checked_rewards(space: Space, t: int | None, rewards: np.ndarray) -> np.ndarray:
    """A private copy of (cells, m) rewards."""
    if not max(-rewards.min(), rewards.max()) <= limits.MAX_REWARD:
        cell, player = np.argwhere(~(np.abs(rewards) <= limits.MAX_REWARD))[0]
        raise GameError(
            f"The reward of player {space.players[player]!r} is {rewards[cell, player]} at "
            f"{space.cell_place(t, cell)}. Rewards must be finite, and under {limits.MAX_REWARD:g}."
        )
    return np.array(rewards, np.float64, order="C")


def checked_rows(space: Space, t: int | None, rows: Rows, rounding: float = 1e-9) -> Rows:
    """A private copy of the transitions, with no zero entry and no `END`.

    A row within `rounding` of 1 is scaled to add up to 1.
    """
    row_start, successors, probabilities = rows

    def place(entry: np.integer) -> str:
        return space.cell_place(t, int(np.searchsorted(row_start, entry, side="right")) - 1)

    if not (valid := probabilities >= 0).all():
        entry = valid.argmin()
        raise GameError(f"A probability is {probabilities[entry]} at {place(entry)}.")
    sums = row_sums(row_start, probabilities)
    if sums.max() > 1 + rounding:
        where = space.cell_place(t, int((sums > 1 + rounding).argmax()))
        total = sums[sums > 1 + rounding][0]
        raise GameError(f"The probabilities add up to {total:.12g}, over 1, at {where}.")
    keep = (probabilities > 0) & (successors != END)
    if (unknown := keep & ((successors < 0) | (successors >= len(space.states)))).any():
        entry = unknown.argmax()
        raise GameError(
            f"The successor {successors[entry]} at {place(entry)} is not a state: "
            f"use 0 to {len(space.states) - 1}, or {END} to end the play."
        )
    if keep.all():
        successors, probabilities = successors.astype(np.int32), probabilities.astype(np.float64)
    else:
        row_start = offsets(keep)[row_start]
        successors, probabilities = successors[keep].astype(np.int32), probabilities[keep]
    if (rounded := (np.abs(sums - 1) <= rounding) & (np.abs(sums - 1) > 1e-15)).any():
        probabilities /= np.repeat(np.where(rounded, sums, 1), np.diff(row_start))
    return row_start, successors, probabilities
