"""Check plays against the `return_range` that their game declares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovgames.errors import SimulatorError
from markovgames.model.game import END, Game
from markovgames.model.space import Space
from markovgames.sampling.guard import TOLERANCE


class Moves(NamedTuple):
    """One step of the episodes that are still going."""

    t: int
    episodes: np.ndarray  # (n,)
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    rewards: np.ndarray  # (n, m)
    successors: np.ndarray  # (n,)


def require_promised_returns(game: Game, space: Space, played: Sequence[Moves]) -> None:
    """Raise if, from one of its steps on, an episode earned what the `return_range` rules out.

    One that was cut short is refused only if no way of going on could bring it into the range.
    """
    if game.return_range is None or not played:
        return
    promised = game.return_range.T[:, None, :]  # (2, 1, m), like the bounds below
    room = TOLERANCE * np.abs(game.reward_range).max(axis=1) * game.duration.length_left()
    # The least and the most that each episode can have earned from the current step on.
    earned = np.repeat(promised, len(played[0].episodes), axis=1)
    for moves in reversed(played):
        goes_on = (moves.successors != END) & (not game.duration.is_last(moves.t))
        onward = game.discounts * earned[:, moves.episodes] * goes_on[:, None]
        least, most = earned[:, moves.episodes] = moves.rewards + onward
        is_above = least > promised[1] + room
        for k, i in np.argwhere(is_above | (most < promised[0] - room))[:1]:
            amount = f"{least[k, i]:.7g} or more" if is_above[k, i] else f"{most[k, i]:.7g} or less"
            low, high = game.return_range[i]
            raise SimulatorError(
                f"In a play from {space.place(moves.t, moves.states[k], moves.ranks[k])}, player "
                f"{game.players[i]!r} earned {amount}, outside its return_range "
                f"({low:g}, {high:g}). That range must hold from every step and state on.",
                "return_range",
            )
