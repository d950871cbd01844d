"""Parts that the summaries of several results share."""

import numpy as np

from markovgames.model.labels import printable
from markovgames.model.space import Space


def per_player(space: Space, numbers: np.ndarray) -> str:
    return ", ".join(f"{printable(space.players.text(i))}: {x:.6g}" for i, x in enumerate(numbers))


def from_checkpoint(resumed: int) -> str:
    return f", {resumed:,} of them from a checkpoint" if resumed else ""
