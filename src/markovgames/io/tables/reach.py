"""Which pairs of step and state a table has to cover."""

import itertools
from collections.abc import Iterator

import numpy as np

from markovgames.model.space import runs
from markovgames.model.tabular import TabularGame


def first_uncovered(game: TabularGame, covered: np.ndarray) -> tuple[int, np.ndarray] | None:
    """The first step at which play can reach states that are not covered, and those states.

    `covered` is (steps, S), and its last row repeats.
    """
    if covered.all():
        return None
    for t, layer in enumerate(_layers(game, len(covered) - 1)):
        if len(missed := layer[~covered[min(t, len(covered) - 1), layer]]):
            return t, missed
    return None


def _layers(game: TabularGame, settled: int) -> Iterator[np.ndarray]:
    """The states that any play can reach at each step; from `settled` on, only the new ones."""
    layer = game.starts
    seen = np.zeros(len(game.states), bool)
    for t in itertools.islice(itertools.count(), game.horizon):
        if game.stationary and t >= settled:
            layer = layer[~seen[layer]]
            seen[layer] = True
        if not len(layer):
            return
        yield layer
        table = game.table(t)
        first, last = (table.row_start[table.cell_start[at]] for at in (layer, layer + 1))
        layer = np.unique(table.successors[runs(first, last - first)])
