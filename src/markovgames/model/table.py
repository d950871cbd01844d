"""The one stored form of a known model, and the checks on what goes into it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import END
from markovgames.model.rounding import scaled
from markovgames.model.rows import Rows
from markovgames.model.space import Space, offsets

MAY_END = "pass `may_end=True` (`--may-end` in the command)"


class Table(NamedTuple):
    """One step of a game in compressed rows, one row per cell. Missing mass ends the play."""

    cell_start: np.ndarray  # int64 (S + 1,); a state's cells are in C order
    rewards: np.ndarray  # float64 (cells, m)
    row_start: np.ndarray  # int64 (cells + 1,)
    successors: np.ndarray  # int32
    probabilities: np.ndarray  # float64


ShortRows = Mapping[int, np.ndarray]
"""By table, the cells whose rows leave out probability without saying that play may end."""


def checked_rewards(space: Space, t: int | None, rewards: np.ndarray) -> np.ndarray:
    """A private copy of (cells, m) rewards."""
    if not max(-rewards.min(), rewards.max()) <= limits.MAX_REWARD:
        cell, player = np.argwhere(~(np.abs(rewards) <= limits.MAX_REWARD))[0]
        raise GameError(
            f"The reward of player {space.players[player]!r} is {rewards[cell, player]} at "
            f"{space.cell_place(t, cell)}. Rewards must be finite, and under {limits.MAX_REWARD:g}."
        )
    return np.array(rewards, np.float64, order="C")


def checked_rows(space: Space, t: int | None, rows: Rows, may_end: bool) -> tuple[Rows, np.ndarray]:
    """A private copy of the transitions, and the cells that are short unless `may_end`.

    Rounded rows are scaled to add up to 1. Entries of 0 and moves to `END` are left out.
    """
    row_start, successors, probabilities = rows
    valid = probabilities >= 0
    if not valid.all():
        entry = valid.argmin()
        raise GameError(
            f"A probability is {probabilities[entry]} at {_place(space, t, rows, entry)}. "
            "If the action is not available there, say so with `legal`."
        )
    probabilities, missed, totals = scaled(row_start, probabilities, may_end)
    over = totals > 1
    if over.any():
        where = space.cell_place(t, missed[over][0])
        raise GameError(f"The probabilities add up to {totals[over][0]:.12g}, over 1, at {where}.")
    short = missed[:0] if may_end else missed
    row_start, successors, probabilities = stored_rows(
        space, t, (row_start, successors, probabilities)
    )
    is_users_array = probabilities is rows[2]
    return (row_start, successors, probabilities.astype(np.float64, copy=is_users_array)), short


def stored_rows(space: Space, t: int | None, rows: Rows) -> Rows:
    """Rows whose probabilities are sound, as a `Table` holds them."""
    row_start, successors, probabilities = rows
    keep = (probabilities > 0) & (successors != END)
    unknown = keep & ((successors < 0) | (successors >= len(space.states)))
    if unknown.any():
        entry = unknown.argmax()
        raise GameError(
            f"The successor {successors[entry]} at {_place(space, t, rows, entry)} is not a state: "
            f"use 0 to {len(space.states) - 1}, or {END} to end the play."
        )
    if keep.all():
        return row_start, successors.astype(np.int32), probabilities
    return offsets(keep)[row_start], successors[keep].astype(np.int32), probabilities[keep]


def _place(space: Space, t: int | None, rows: Rows, entry: np.integer) -> str:
    return space.cell_place(t, int(np.searchsorted(rows[0], entry, side="right")) - 1)


def short_row_error(place: str, total: float) -> GameError:
    """The refusal of a row that adds up to `total`, where nothing says that play may end."""
    if total == 0:
        return GameError(
            f"No next state has any probability at {place}. If the action is not available there, "
            f"say so with `legal`. If it ends the play, {MAY_END}."
        )
    return GameError(
        f"The probabilities of the next states add up to {total:.12g} at {place}. "
        f"Correct them, or {MAY_END} if play ends with the probability that is left out."
    )
