"""Parts that the summaries of several results share."""

import numpy as np

from markovgames.model.labels import printable
from markovgames.model.space import Space


def per_player(space: Space, numbers: np.ndarray) -> str:
    """One number for each player, as in "row: 2, column: -2"."""
    names = (printable(space.players.text(i)) for i in range(len(numbers)))
    return ", ".join(f"{name}: {number:.6g}" for name, number in zip(names, numbers, strict=True))


def from_checkpoint(resumed: int) -> str:
    return f", {resumed:,} of them from a checkpoint" if resumed else ""
