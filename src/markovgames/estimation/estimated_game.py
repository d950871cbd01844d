"""A game as its samples show it."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovgames.errors import GameError
from markovgames.estimation.counts import Counts
from markovgames.estimation.estimate import Estimate
from markovgames.estimation.grouping import pooled
from markovgames.estimation.unseen import Filled, filled
from markovgames.model.game import Game
from markovgames.model.model import Model
from markovgames.model.rows import row_sums
from markovgames.model.table import Table
from markovgames.model.tabular import TabularGame

REACH_PRECISION = 1e-3
"""Coverage counts the states that play reaches before only this share of a return is left."""


@dataclass(frozen=True)
class Origin:
    """What is known of the real game, beside its samples. Files store these fields by name.

    Attributes:
        is_log: Whether the samples are recorded play, which nobody chose so as to cover the game.
        has_more_states: Whether the real game may have states that the samples lack.
        is_opposed: Whether two players' rewards add up to a constant.
        most_steps: The longest horizon that the samples speak for, or None for any.
    """

    is_log: bool
    has_more_states: bool
    is_opposed: bool
    most_steps: int | None


class EstimatedGame(TabularGame):
    """A game that was estimated from samples: `Solution.model`, or the result of `from_log`.

    It is a `TabularGame`, so you can `solve` it, `evaluate` a policy in it, `save` it, and
    `replace` its horizon, discount or start. Every result is then labelled an estimate, and has an
    `estimated_gap`. Pass it as `learn(..., model=...)` to add more samples.

    A move that has no sample is taken to be the average of the sampled moves of its state. In a
    state that has none, play is taken to go on as in the states that led to it.

    Do not call this class yourself. Its arguments are the library's own values.

    Args:
        outline: A game that gives the start, the duration, the reward range and `stationary`.
        kept: The totals of each move's samples.
        origin: What is known of the real game, beside its samples.

    Example:
        >>> game = mg.games.jamming()
        >>> model = mg.learn(game, samples=20_000, seed=0).model
        >>> model.coverage
        1.0
        >>> mg.solve(model.replace(horizon=3)).exact
        False
    """

    def __init__(self, outline: Game, kept: Counts, origin: Origin) -> None:
        self.space = kept.space
        self.duration = outline.duration
        self.starts = outline.starts
        self.start_weights = outline.start_weights
        self.reward_range = outline.reward_range
        self.stationary = outline.stationary
        self.short_rows = {}
        # A log's counts are kept by step, even if they are pooled, for a simulator that needs them.
        self.kept = kept
        self.origin = origin
        self._check_steps()

    @classmethod
    def of(cls, estimate: Estimate) -> "EstimatedGame":
        """The game that a learner has estimated.

        :meta private:
        """
        game = estimate.game.outline()
        game.stationary = estimate.shared
        most_steps = None if estimate.shared else game.horizon
        origin = Origin(False, game.discovers_states, game.zero_sum, most_steps)
        return cls(game, estimate.counts, origin)

    @cached_property
    def counts(self) -> Counts:
        """The samples that the tables come from.

        :meta private:
        """
        return pooled(self.kept) if self.stationary else self.kept

    @property
    def samples(self) -> int:
        """The number of samples behind the whole model."""
        return int(self.kept.calls.sum())

    def sample_counts(self, t: int, state: Hashable) -> np.ndarray:
        """Count the samples behind each move of one state.

        Args:
            t: The step, counted from 0. In a stationary model all steps share their samples.
            state: The state's label.

        Returns:
            `(A1..Am)` the number of samples of each joint action. It is 0 for an illegal one.

        Raises:
            GameError: If the model has no such step or state.
        """
        space = self.space
        s = space.states.index(state)
        if not isinstance(t, int | np.integer) or not 0 <= t < self.duration.most_steps:
            raise GameError(f"There is no step {t!r} in a game with {self.duration}.")
        own = self.counts.calls[min(t, self.counts.layers - 1), slice(*space.cell_start[s : s + 2])]
        counts = np.zeros(space.shape, np.int64)
        legal = np.ix_(*(space.legal(s, i) for i in range(len(space.players))))
        counts[legal] = own.reshape(space.counts[s])
        return counts

    @property
    def coverage(self) -> float:
        """The share of moves that have a sample, in the states that play was seen to reach."""
        is_reached = self.counts.by_cell(self.reached)
        return float(np.count_nonzero(self.counts.calls[is_reached]) / is_reached.sum())

    @property
    def calls_for_caution(self) -> bool:
        """Whether it is a log, or has a state in which only some moves were sampled.

        :meta private:
        """
        return self.origin.is_log or bool((self.counts.visited & ~self.counts.covered).any())

    @property
    def reached(self) -> np.ndarray:
        """(layers, S): the states to which the samples lead from the start.

        :meta private:
        """
        steps = self.duration.steps_to_play(REACH_PRECISION)
        estimate = Estimate(self, self.counts, steps, shared=True)
        return estimate.first_visits < steps

    @property
    def unlearnt(self) -> int:
        """How many of those pairs of layer and state have no sample.

        :meta private:
        """
        return int((self.reached & ~self.counts.visited).sum())

    @cached_property
    def filled(self) -> Filled:
        """The rows of all layers.

        :meta private:
        """
        return filled(self.counts)

    @property
    def tables(self) -> tuple[Table, ...]:  # type: ignore[override]
        """One table, or one for each step. Without a horizon, the last one repeats.

        :meta private:
        """
        return self.tables_of(self.filled)

    def tables_of(self, rows: Filled) -> tuple[Table, ...]:
        """As `tables`, for other rewards and probabilities.

        :meta private:
        """
        layers = rows.tables(self.space)
        steps = 1 if self.stationary else self.duration.horizon_or(len(layers))
        return (*layers[:steps], *[layers[-1]] * (steps - len(layers)))

    def model_of(self, rows: Filled) -> Model:
        """As `as_model`, for other rewards and probabilities.

        :meta private:
        """
        return Model(self.space, self.tables_of(rows), self.duration, self.has_minimax_value)

    def table(self, t: int) -> Table:
        return self._layer_tables[min(t, self.counts.layers - 1)]

    @cached_property
    def _layer_tables(self) -> list[Table]:
        return self.filled.tables(self.space)

    @property
    def zero_sum(self) -> bool:  # type: ignore[override]
        """Whether the real game is zero-sum, as far as its samples or its simulator say."""
        return self.origin.is_opposed and self.duration.has_one_discount

    @cached_property
    def can_end(self) -> bool:  # type: ignore[override]
        """Whether some sample ended the play before the horizon."""
        counts = self.counts
        went_on = row_sums(counts.transitions.row_start, counts.transitions.times)
        ended = (counts.calls - went_on.reshape(counts.calls.shape)).any(axis=1)
        return any(own and not self.duration.is_last(t) for t, own in enumerate(ended))

    def _check_steps(self) -> None:
        most = self.origin.most_steps
        if most is not None and self.duration.most_steps > most:
            raise GameError(
                f"This model was sampled step by step, for {most:,} steps, so it says nothing "
                "about later ones. If the rules never change, make it anew with `stationary=True`."
            )

    @property
    def evidence(self) -> str:
        """The samples and their coverage, in words.

        :meta private:
        """
        kind = "recorded moves" if self.origin.is_log else "samples"
        shared = "shared by all steps" if self.stationary else "kept by step"
        # Rounded down, so that 100% means all.
        share = int(1000 * self.coverage) / 10
        return f"{self.samples:,} {kind}, {shared}, which cover {share:g}% of the moves in reach"

    def __str__(self) -> str:
        return f"{super().__str__()}; estimated from {self.evidence}"
