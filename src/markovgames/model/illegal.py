"""Actions that a reward of -inf marks as illegal."""

from collections.abc import Sequence

import numpy as np

from markovgames.errors import GameError
from markovgames.model.space import Space

PARTLY_MARKED = (
    "A reward of -inf marks a player's own action as illegal in a state, so it must hold at every "
    "step and whatever the others do. For anything else, use a large finite penalty."
)


def legal_slots(space: Space, slots: np.ndarray, steps: Sequence[np.ndarray]) -> np.ndarray:
    """(slots,): False for an action that pays its player -inf, and never a finite reward.

    Only moves of legal actions count. So a zero-sum game's mirrored +inf does no harm, and nor
    does whatever is written where two illegal actions meet.

    Args:
        space: The game, with the marked actions still in it.
        slots: (n, m), each player's slot in each move.
        steps: The moves' (n, m) rewards at each step.
    """
    marked = np.zeros(slots.shape, bool)
    finite = np.zeros(slots.shape, bool)
    for rewards in steps:
        marked |= rewards == -np.inf
        finite |= np.isfinite(rewards)
    legal = np.ones(space.slots, bool)
    while True:
        playable = legal[slots].all(axis=1, keepdims=True)
        illegal = np.zeros(space.slots, bool)
        illegal[slots[marked & playable]] = True
        illegal[slots[finite & playable]] = False
        if not illegal.any():
            return legal
        legal &= ~illegal


def without_illegal(space: Space, steps: Sequence[np.ndarray]) -> tuple[Space, np.ndarray]:
    """The space without the marked actions, and which cells remain.

    `steps` has the (cells, m) rewards of each step.
    """
    slots = space.cell_slots()
    legal = legal_slots(space, slots, steps)
    narrowed = space.restricted(legal)
    remains = legal[slots].all(axis=1)
    for t, rewards in enumerate(steps):
        stray = np.argwhere((rewards == -np.inf) & remains[:, None])
        if len(stray):
            cell, player = stray[0]
            place = space.cell_place(t if len(steps) > 1 else None, cell)
            raise GameError(
                f"The reward of player {space.players[player]!r} is -inf at {place}, "
                f"but not wherever that action is played in that state. {PARTLY_MARKED}"
            )
    return narrowed, np.flatnonzero(remains)
