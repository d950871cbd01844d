"""Count the moves of a learner that keeps no counts itself, to estimate its gap or reuse them."""

from dataclasses import dataclass

import numpy as np

from markovgames.estimation.counts import Counts
from markovgames.estimation.estimate import Estimate
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.grouping import Parts, grouped, joined, parts_of, parts_of_moves
from markovgames.model.game import Game

MOST_ROWS = 2_000_000
"""Nothing is recorded in a game with more cells, over all layers. They take about 300 MB."""
FEWEST_WAITING = 1 << 14
"""Moves wait until there are this many, or one for each cell, since counting visits every cell."""


@dataclass(frozen=True)
class Recorder:
    """It keeps all that it has seen in `arrays`, which may be those of a job.

    Attributes:
        game: Its states must be listed.
        steps: Later steps than these are counted with the last.
    """

    game: Game
    steps: int
    arrays: dict[str, np.ndarray]

    @property
    def _layers(self) -> int:
        return 1 if self.game.stationary else self.steps

    @property
    def has_room(self) -> bool:
        cells = self._layers * self.game.space.cell_counts.sum()
        return not self.game.discovers_states and cells <= MOST_ROWS

    def add(self, t: int, cells: np.ndarray, rewards: np.ndarray, successors: np.ndarray) -> None:
        """Note n moves at step `t`, with (n, m) rewards."""
        arrays = self.arrays
        layer_size = int(self.game.space.cell_start[-1])
        used = int(arrays.get("waiting_count", 0))
        if used + len(cells) > len(arrays.get("waiting_moves", ())):
            if used:
                counted = parts_of(self._counts())
                arrays.update({f"counted_{name}": own for name, own in counted._asdict().items()})
            size = max(FEWEST_WAITING, self._layers * layer_size, len(cells))
            arrays["waiting_moves"] = np.zeros((size, 2 + rewards.shape[1]))
            used = 0
        moves = arrays["waiting_moves"][used : used + len(cells)]
        moves[:, 0] = cells + min(t, self._layers - 1) * layer_size
        moves[:, 1] = successors
        moves[:, 2:] = rewards
        arrays["waiting_count"] = np.array(used + len(cells))

    def model(self) -> EstimatedGame | None:
        """The game as the recorded moves show it, or None if there are none."""
        if "waiting_count" not in self.arrays:
            return None
        return EstimatedGame.of(
            Estimate(self.game, self._counts(), self.steps, self.game.stationary)
        )

    def _counts(self) -> Counts:
        arrays = self.arrays
        moves = arrays["waiting_moves"][: arrays["waiting_count"]]
        rows, successors = moves[:, :2].T.astype(np.int64)
        parts = parts_of_moves(rows, moves[:, 2:], successors)
        if "counted_rows" in arrays:
            parts = joined(Parts(*(arrays[f"counted_{name}"] for name in Parts._fields)), parts)
        return grouped(self.game.space, self._layers, self.game.inverse_reward_ranges(), parts)
