"""Tell the rounding errors in an exact result from numbers that are merely small."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, cast

import markovgames as mg

if TYPE_CHECKING:
    import numpy as np


ROUNDING = 1e-12
"""The fraction of what is at stake below which a number is shown as 0."""


class Stakes:
    """What each player has at stake from each start: the sizes of the rewards that it is paid.

    Neither the value, in which rewards may cancel, nor the largest reward, which may never be
    paid, says how large the rounding errors are.
    """

    def __init__(self, game: mg.Game, report: mg.Report, workers: int | None = None) -> None:
        self.game = game
        self.report = report
        self.workers = workers

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """(players, starts) `numbers`, with 0 for those that are only rounding errors."""
        game = self.game
        most = abs(game.reward_range).max(axis=1) * game.duration.length_left()
        is_small = (numbers != 0) & (abs(numbers) < ROUNDING * most[:, None])
        is_in_doubt = is_small & (abs(numbers) >= ROUNDING * abs(self.report.values))
        if is_in_doubt.any() and isinstance(game, mg.TabularGame) and self.report.exact:
            is_small &= abs(numbers) < ROUNDING * self._sizes
        return numbers * ~is_small

    @cached_property
    def _sizes(self) -> np.ndarray:
        unsigned = copy.copy(cast("mg.TabularGame", self.game))
        unsigned.tables = tuple(
            table._replace(rewards=abs(table.rewards)) for table in unsigned.tables
        )
        policy = self.report.responses[0].against
        return mg.evaluate(unsigned, policy, workers=self.workers).values
