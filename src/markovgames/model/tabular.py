"""Games whose model is known."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.arrays import shape_of, tables_of
from markovgames.model.constant_sum import is_constant_sum
from markovgames.model.game import Game
from markovgames.model.model import Model
from markovgames.model.outcomes import list_outcomes
from markovgames.model.rounding import endings
from markovgames.model.space import Space
from markovgames.model.table import ShortRows, Table, short_row_error
from markovgames.model.types import (
    ActionsLike,
    DiscountLike,
    Label,
    LabelsLike,
    LegalLike,
    OutcomesFunction,
    StartLike,
)


class TabularGame(Game):
    """A game whose rewards and transition probabilities are all known: a known model.

    It can be solved and evaluated exactly, and it also serves as a simulator. In the shapes,
    `[H,]` is a first axis that you add only if the array varies by step.

    Args:
        rewards: `([H,] S, A1..Am, m)` each player's reward for each state and joint action. A
            player's reward of -inf marks its action as illegal in that state.
        transitions: `([H,] S, A1..Am, S)` the probability of each next state. If a move has at most
            B next states, you may instead give a pair `(successors, probabilities)`, each of shape
            `([H,] S, A1..Am, B)`. A successor may repeat, and the successor -1 ends the play.
        horizon: The number of steps. Arrays that vary by step imply it.
        discount: A number from 0 to 1 for all players, or one per player.
        start: A state, a dict of states and probabilities, or `(S,)` probabilities. By default all
            states are equally likely.
        players: The players' labels. By default 0 to m - 1.
        states: The states' labels. By default 0 to S - 1.
        actions: One list of action labels per player. By default 0 to Ai - 1.
        legal: One `(S, Ai)` array of booleans per player, or a function from a state to one list of
            legal actions per player. The arrays' entries for illegal actions are ignored.
        may_end: Whether a move's probabilities may add up to less than 1, the rest being the
            probability that play ends. Otherwise that is an error, unless no step follows the move.

    Attributes:
        known: None if the model covers every step and state. Otherwise `(H, S)` booleans that mark
            the pairs that it covers, which are those that play can reach.

    Raises:
        TooLargeError: If the model would not fit in memory.
        GameError: If the shapes do not agree, or a reward or a probability is invalid.

    Example:
        >>> matched = np.array([[1, -1], [-1, 1]])  # Matching pennies, in a single state.
        >>> rewards = np.stack([matched, -matched], axis=-1)[np.newaxis]
        >>> game = mg.TabularGame(rewards, transitions=np.ones((1, 2, 2, 1)), horizon=3)
        >>> game.zero_sum
        True
    """

    known: np.ndarray | None = None
    _precision = float(np.finfo(np.float64).eps)

    def __init__(
        self,
        rewards: ArrayLike,
        transitions: ArrayLike | tuple[ArrayLike, ArrayLike],
        *,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        start: StartLike | None = None,
        players: LabelsLike | None = None,
        states: LabelsLike | None = None,
        actions: ActionsLike | None = None,
        legal: LegalLike | None = None,
        may_end: bool = False,
    ) -> None:
        shape = shape_of(rewards)
        if getattr(rewards, "dtype", None) == np.float32:
            self._precision = float(np.finfo(np.float32).eps)
        space = Space.of(
            shape[0] if states is None else states,
            shape[1:] if actions is None else actions,
            players,
            legal,
        )
        if (len(space.states), *space.shape) != shape:
            raise GameError(f"The labels are for {space}, but `rewards` is for the shape {shape}.")
        if horizon is None and discount is None and np.ndim(rewards) > len(shape) + 1:
            horizon = np.shape(rewards)[0]
        space, tables, short_rows = tables_of(space, rewards, transitions, horizon, may_end)
        self._set_up(space, tables, horizon, discount, start, short_rows)

    @classmethod
    def from_tables(
        cls,
        space: Space,
        tables: Sequence[Table],
        *,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        start: StartLike | None = None,
        known: np.ndarray | None = None,
        stationary: bool | None = None,
        short_rows: ShortRows | None = None,
    ) -> Self:
        """Wrap tables whose parts come from `checked_rewards` and `checked_rows`.

        Play ends with the probability that a row leaves out, unless it is among `short_rows`.
        By default, a game with one table is stationary.

        :meta private:
        """
        game = cls.__new__(cls)
        game.known = known
        game._set_up(space, tables, horizon, discount, start, short_rows or {}, stationary)
        return game

    @classmethod
    def from_outcomes(
        cls,
        outcomes: OutcomesFunction,
        *,
        actions: ActionsLike,
        start: StartLike | None = None,
        states: LabelsLike | None = None,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        players: LabelsLike | None = None,
        legal: LegalLike | None = None,
        stationary: bool = False,
        may_end: bool = False,
        max_states: int = limits.MAX_FOUND_STATES,
    ) -> Self:
        """Build a known model from a function that lists the outcomes of each move.

        Args:
            outcomes: The function `outcomes(t, state, actions)`, which works on labels. It returns
                or yields `(probability, next_state, rewards)` for each outcome. A state may be any
                hashable value, and a next state of None ends the play. The rewards are in the
                players' order, or in a dict by player. Only their mean over a move is stored.
            actions: For each player, a count of actions or a list of their labels.
            start: A state, a dict of states and probabilities, or `(S,)` probabilities. By default
                all of `states` are equally likely.
            states: A count of states or a list of their labels. If you leave it out, the states are
                those that can be reached from `start`.
            horizon: The number of steps. Give this, `discount` or both.
            discount: A number from 0 to 1 for all players, or one per player.
            players: The players' labels. By default 0 to m - 1.
            legal: The legal actions, as for `Simulator`. By default every action is legal.
            stationary: Declares that `outcomes` ignores `t`, so that one table serves every step.
                This is tested on a sample of the moves.
            may_end: Whether a move's probabilities may add up to less than 1. The rest is then the
                probability that the move pays nothing and ends the play.
            max_states: The most states to find from `start`, before giving up.

        Returns:
            The game, with every move's outcomes stored in tables.

        Raises:
            TooLargeError: If there are too many states, or the model would not fit in memory.
            GameError: If an argument is invalid, or `outcomes` fails or lists an invalid outcome.

        Example:
            >>> def outcomes(t, stock, actions):
            ...     if actions[0] == "sell":
            ...         return [(1.0, 0, [stock])]
            ...     return [(0.5, stock + 1, [0]), (0.5, stock, [0])]
            >>> game = mg.TabularGame.from_outcomes(
            ...     outcomes, actions=[["wait", "sell"]], start=0, horizon=3
            ... )
            >>> mg.solve(game).values
            array([[1.]])
        """
        if states is None:
            space = Space.of_start(start, actions, players, legal)
            room = max_states
        else:
            space = Space.of(states, actions, players, legal)
            room = 0
        outline = Game(space, horizon, discount, start)
        listed = list_outcomes(outcomes, outline, legal, stationary, room, may_end)
        return cls.from_tables(
            listed.space,
            listed.tables,
            horizon=horizon,
            discount=discount,
            start=start,
            known=listed.known,
            stationary=stationary,
            short_rows=listed.short_rows,
        )

    def _set_up(
        self,
        space: Space,
        tables: Sequence[Table],
        horizon: int | None,
        discount: DiscountLike | None,
        start: StartLike | None,
        short_rows: ShortRows,
        stationary: bool | None = None,
    ) -> None:
        self.tables = tuple(tables)  # One if the game is stationary, and otherwise one per step.
        self.stationary = len(tables) == 1 if stationary is None else stationary
        # The rows that leave out probability, and pass only because no step follows them.
        self.short_rows = {t: cells for t, cells in short_rows.items() if len(cells)}
        if horizon is None and len(tables) > 1:
            horizon = len(tables)
        Game.__init__(self, space, horizon, discount, start)
        self._check_steps()

    def _check_steps(self) -> None:
        """The model must say all that this horizon and discount ask of it."""
        if not self.stationary and self.horizon != len(self.tables):
            raise GameError(
                f"The horizon is {self.horizon}, but the model has {len(self.tables)} steps. "
                "Leave the horizon as it is, or build the model anew."
            )
        if not self.discounts.any():  # Nobody cares where a move leads.
            return
        for t, cells in self.short_rows.items():
            followed = cells[self._followed(t)[cells]]
            if len(followed):
                table = self.tables[t]
                first, last = table.row_start[followed[0] : followed[0] + 2]
                place = self.space.cell_place(None if self.stationary else t, followed[0])
                raise short_row_error(place, table.probabilities[first:last].sum())

    def _followed(self, t: int) -> np.ndarray:
        """(cells,): which cells of table t are ever played with another step to come."""
        states: Any
        if self.duration.is_last(t):
            states = np.zeros(len(self.states), bool)
        elif self.known is None:
            states = np.ones(len(self.states), bool)
        elif self.stationary:
            states = self.known[: self.duration.horizon_or(0) - 1].any(axis=0)
        else:
            states = self.known[t]
        return np.repeat(states, np.diff(self.space.cell_start))

    def replace(
        self,
        *,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        start: StartLike | None = None,
    ) -> Self:
        game = super().replace(horizon=horizon, discount=discount, start=start)
        if self.known is not None:
            is_covered = game.horizon == self.horizon and self.known[0, game.starts].all()
            if not is_covered:
                raise GameError(
                    "This model was listed for its own start and horizon: build it anew."
                )
        game._check_steps()
        # These cached answers depend on the horizon and the discount.
        vars(game).pop("zero_sum", None)
        vars(game).pop("can_end", None)
        return game

    def tabular(self) -> "TabularGame":
        return self

    def as_model(self) -> Model:
        """The plain value that solvers and exact evaluation work on.

        :meta private:
        """
        return Model(self.space, self.tables, self.duration, self.has_minimax_value)

    def table(self, t: int) -> Table:
        """The rewards and transitions of step `t`.

        :meta private:
        """
        return self.tables[min(t, len(self.tables) - 1)]

    @cached_property
    def reward_range(self) -> np.ndarray:  # type: ignore[override]
        """`(m, 2)`: the least and the most reward that each player gets in one step."""
        columns = [table.rewards.T for table in self.tables]
        ends = np.array([[(own.min(), own.max()) for own in step] for step in columns])
        return np.stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)], axis=1)

    @cached_property
    def zero_sum(self) -> bool:  # type: ignore[override]
        """Whether, in every state, the two players' returns have a sum that no action changes."""
        if len(self.players) != 2 or not self.duration.has_one_discount:
            return False
        return is_constant_sum(self, self._precision)

    @cached_property
    def can_end(self) -> bool:  # type: ignore[override]
        """Whether some move may end the play before the horizon."""
        for t, table in enumerate(self.tables):
            ends = endings(table.row_start, table.probabilities) > 0
            ends[self.short_rows.get(t, [])] = False
            if (ends & self._followed(t)).any():
                return True
        return False

    def step(
        self, t: int, state: Hashable, actions: Sequence[Hashable], rng: np.random.Generator
    ) -> tuple[Label, Sequence[float]]:
        table = self.table(t)
        s = self.states.index(state)
        ranks = self.space.ranks_of(s, actions)
        cell = table.cell_start[s] + np.ravel_multi_index(ranks, self.space.counts[s])
        first, last = table.row_start[cell : cell + 2]
        cumulative = table.probabilities[first:last].cumsum()
        entry = first + np.searchsorted(cumulative, rng.random(), "right")
        successor = self.states[int(table.successors[entry])] if entry < last else None
        return successor, tuple(table.rewards[cell].tolist())
