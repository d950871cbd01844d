"""What a game's declared ranges say about returns, before any call.

A proof bounds 2m *columns* from above: each player's return, and then minus each player's return.
Rewards are divided by their largest size, so that no square overflows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from markovgames.model.game import Game
from markovgames.model.tabular import TabularGame
from markovgames.sampling.guard import TOLERANCE
from markovgames.sampling.tables import drawing_error

SLACK = 4 * TOLERANCE
"""A reward may pass its declared range by this share of the unit before the run refuses it."""
LAST_DIGITS = 1e-14
"""A bound that follows from the ranges alone is raised by this share, for its own rounding."""
ROUNDING_PER_STEP = 2e-9
"""The most that rounding can move a bound at each step, as a share of the return's range. A mean
goes through under ten million updates, each with a relative error of about 1e-16."""


@dataclass(frozen=True, eq=False)
class Promises:
    """The game's ranges by column, in units of each player's largest reward."""

    game: Game

    @cached_property
    def units(self) -> np.ndarray:
        """(m,): the size of each player's largest reward."""
        sizes = np.abs(self.game.reward_range).max(axis=1)
        return np.where(sizes > 0, sizes, 1)

    @cached_property
    def discounts(self) -> np.ndarray:
        return np.tile(self.game.discounts, 2)

    @cached_property
    def reward_tops(self) -> np.ndarray:
        """(2m,): the most that one move pays."""
        return self._by_column(self.game.reward_range) + SLACK

    def tops(self, t: ArrayLike, slack: float = SLACK) -> np.ndarray:
        """(…, 2m): the most that a play can earn from step `t` on. It is 0 at the horizon."""
        lengths = np.tile(self.game.duration.length_left(t), 2)
        rewards = self._by_column(self.game.reward_range) + slack
        # A play may end after any move, but not before one.
        tops = np.maximum(rewards * lengths, rewards * np.minimum(lengths, 1))
        if self.game.return_range is None:
            return tops
        promised = self._by_column(self.game.return_range) + slack * lengths
        return np.where(lengths > 0, np.minimum(tops, promised), 0)

    @cached_property
    def declared_tops(self) -> np.ndarray:
        """(2m,): `tops` at the start, for a simulator that keeps its ranges to the letter."""
        tops = self.tops(0, slack=0)
        return tops + LAST_DIGITS * np.abs(tops)

    @cached_property
    def widest_gains(self) -> np.ndarray:
        """(m,): the range of each player's return, which no gain can exceed."""
        return np.add(*np.split(self.declared_tops, 2))

    @property
    def widest_gap(self) -> float:
        """The largest of them, in reward units."""
        return float((self.widest_gains * self.units).max())

    @cached_property
    def rounding(self) -> np.ndarray:
        """(m,): the most that rounding can move a difference of two values."""
        tables = self.game.tables if isinstance(self.game, TabularGame) else ()
        per_step = ROUNDING_PER_STEP + max(map(drawing_error, tables), default=0.0)
        lengths = self.game.duration.length_left()
        return 2 * lengths * per_step * np.maximum(self.widest_gains, 1)

    def _by_column(self, ranges: np.ndarray) -> np.ndarray:
        low, high = ranges.T / self.units
        return np.concatenate([high, -low])
