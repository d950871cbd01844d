"""Counts, read as an estimate of a game: which states play can reach, and which are unlearnt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovgames.estimation.counts import Counts
from markovgames.estimation.transitions import first_steps
from markovgames.model.game import Game
from markovgames.model.space import Space

TYPICAL_SUCCESSORS = 16
"""How many distinct successors of a cell to allow for, when memory is forecast. A guess."""

# Round upper figures for the arrays that are alive in one round of sampling and planning.
BYTES_PER_CELL = 120
BYTES_PER_CELL_AND_PLAYER = 64
BYTES_PER_TRANSITION = 80
BYTES_PER_SLOT_AND_RULE = 48.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """A game as its counts show it. It never changes: more calls make a new estimate.

    Attributes:
        game: The game's outline, which cannot be called.
        counts: One layer if the steps share samples, and else one per step. The last layer stands
            for all later steps too.
        steps: The steps that matter from the start.
        shared: Whether the steps share samples.
    """

    game: Game
    counts: Counts
    steps: int
    shared: bool

    @property
    def space(self) -> Space:
        return self.counts.space

    @property
    def depth(self) -> int:
        """The steps over which states are followed."""
        # The last layer needs the states that play goes on to, if it is to look ahead.
        return self.steps if self.shared else self.game.duration.capped(2 * self.steps)

    @property
    def last_layer_repeats(self) -> bool:
        """Whether steps have layers of their own, but the last layer serves several."""
        return not self.shared and self.depth > self.counts.layers

    @cached_property
    def first_visits(self) -> np.ndarray:
        """(layers, S): the first step at which play can reach each state, or `depth` if never."""
        row_start, successors, _ = self.counts.transitions
        return first_steps(
            self.space.cell_start,
            row_start,
            successors,
            self.game.starts,
            self.counts.layers,
            self.depth,
        )

    @property
    def frontier(self) -> np.ndarray:
        """(layers, S): the states that play can reach, and that are not covered."""
        return (self.first_visits < self.depth) & ~self.counts.covered

    @property
    def unlearnt(self) -> int:
        """How many states play can reach that are not covered, or for which there is no room."""
        successors = self.counts.transitions.successors
        beyond = successors[successors >= len(self.space.states)]
        return int(self.frontier.sum()) + len(np.unique(beyond))


def bytes_needed(game: Game, space: Space, cells: float, samples: float, steps: int) -> float:
    """The memory, at its peak, of an estimate with so many cells, and of its plans."""
    for_cells = cells * (BYTES_PER_CELL + BYTES_PER_CELL_AND_PLAYER * len(space.players))
    transitions = min(samples, cells * min(len(space.states) + 1, TYPICAL_SUCCESSORS))
    rules = 1 if game.is_discounted_zero_sum else steps
    # Several plans are in memory while sampling, but only the last spans a whole long horizon.
    per_slot = max(BYTES_PER_SLOT_AND_RULE * rules, 8.0 * game.duration.horizon_or(0))
    for_plans = per_slot * (space.slots + space.counts.size)
    return for_cells + BYTES_PER_TRANSITION * transitions + for_plans
