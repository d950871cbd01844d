"""A model as a plain value: all that a solver needs, whether it is known or estimated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from markovgames.model.duration import Duration
from markovgames.model.space import Space
from markovgames.model.table import Table


@dataclass(frozen=True, eq=False)
class Model:
    """Rewards and transitions over a space, for a duration.

    Attributes:
        tables: One for each step. The last repeats until the horizon, or for ever.
        has_minimax_value: Whether there is one player, or a zero-sum pair.
        calls: For an estimate, (layers, cells): the calls behind each row. The last layer repeats.
    """

    space: Space
    tables: Sequence[Table]
    duration: Duration
    has_minimax_value: bool
    calls: np.ndarray | None = None

    def table(self, t: int) -> Table:
        return self.tables[min(t, len(self.tables) - 1)]
