"""Games whose model is known."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.arrays import shape_of, tables_of
from markovgames.model.constant_sum import is_constant_sum
from markovgames.model.game import Game
from markovgames.model.model import Model
from markovgames.model.outcomes import Outcomes, list_outcomes
from markovgames.model.rounding import endings
from markovgames.model.space import Legal, Space
from markovgames.model.table import ShortRows, Table, short_row_error


class TabularGame(Game):
    """A known model. It also serves as a simulator.

    Args:
        rewards: `(S, A1..Am, m)`, or `(H, S, A1..Am, m)` when they vary by step. A player's
            reward of -inf marks its action as illegal in that state.
        transitions: Dense, `([H,] S, A1..Am, S)`, or a pair `(successors, probabilities)`, each
            `([H,] S, A1..Am, B)`. A successor may repeat, and the successor -1 ends the play.
        horizon: The number of steps. Arrays that vary by step imply it.
        discount: One for all, or one a player.
        start: A state, a dict of states and chances, or `(S,)` chances. By default all states.
        players, states, actions: Labels; `actions` has one list a player.
        legal: One `(S, Ai)` boolean array a player, or a function from a state to one list of
            actions a player. Entries for illegal actions are ignored.
        may_end: Whether probability that a row leaves out is the chance that play ends.
            Without it such a row is an error, unless no step follows it.

    Attributes:
        tables: One `Table` if the game is stationary, and one a step otherwise.
        known: None, or `(H, S)` booleans where only the pairs that play can reach are listed.
        short_rows: The rows that leave out probability, and pass only because no step follows.
    """

    known: np.ndarray | None = None
    _precision = float(np.finfo(np.float64).eps)

    def __init__(
        self,
        rewards: Any,
        transitions: Any,
        *,
        horizon: int | None = None,
        discount: Any = None,
        start: Any = None,
        players: Any = None,
        states: Any = None,
        actions: Any = None,
        legal: Legal = None,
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
            horizon = len(rewards)
        space, tables, short_rows = tables_of(space, rewards, transitions, horizon, may_end)
        self._set_up(space, tables, horizon, discount, start, short_rows)

    @classmethod
    def from_tables(
        cls,
        space: Space,
        tables: Sequence[Table],
        *,
        horizon: int | None = None,
        discount: Any = None,
        start: Any = None,
        known: np.ndarray | None = None,
        stationary: bool | None = None,
        short_rows: ShortRows | None = None,
    ) -> Self:
        """Wrap tables whose parts come from `checked_rewards` and `checked_rows`.

        Play ends with the probability that a row leaves out, unless it is among `short_rows`.
        By default, a game with one table is stationary.
        """
        game = cls.__new__(cls)
        game.known = known
        game._set_up(space, tables, horizon, discount, start, short_rows or {}, stationary)
        return game

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        *,
        actions: Any,
        start: Any = None,
        states: Any = None,
        horizon: int | None = None,
        discount: Any = None,
        players: Any = None,
        legal: Legal = None,
        stationary: bool = False,
        may_end: bool = False,
        max_states: int = limits.MAX_FOUND_STATES,
    ) -> Self:
        """A model written as `outcomes(t, state, actions)`, with states of any hashable kind.

        The function lists `(probability, next_state, rewards)`; a next state of None ends the
        play. Without `states`, they are found from `start`. Rewards are stored as their mean over
        a move's outcomes, and may be given by player. With `may_end`, the probability that a move
        leaves out pays nothing and ends the play. `stationary` is spot-checked. The other
        arguments are those of `Simulator`.
        """
        space = Space.of_start(start, actions, players, legal) if states is None else None
        outline = Game(space or Space.of(states, actions, players, legal), horizon, discount, start)
        room = max_states if states is None else 0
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
        discount: Any,
        start: Any,
        short_rows: ShortRows,
        stationary: bool | None = None,
    ) -> None:
        self.tables = tuple(tables)
        self.stationary = len(tables) == 1 if stationary is None else stationary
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
        for t, cells in self.short_rows.items() if self.discounts.any() else ():
            if len(followed := cells[self._followed(t)[cells]]):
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
        self, *, horizon: int | None = None, discount: Any = None, start: Any = None
    ) -> Self:
        game = super().replace(horizon=horizon, discount=discount, start=start)
        if self.known is not None:
            is_covered = game.horizon == self.horizon and self.known[0, game.starts].all()
            if not is_covered:
                raise GameError(
                    "This model was listed for its own start and horizon: build it anew."
                )
        game._check_steps()
        vars(game).pop("zero_sum", None)
        vars(game).pop("can_end", None)
        return game

    def tabular(self) -> "TabularGame":
        return self

    def as_model(self) -> Model:
        """The plain value that solvers and exact evaluation work on."""
        return Model(self.space, self.tables, self.duration, self.has_minimax_value)

    def table(self, t: int) -> Table:
        return self.tables[min(t, len(self.tables) - 1)]

    @cached_property
    def reward_range(self) -> np.ndarray:  # type: ignore[override]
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

    def step(self, t: int, state: Any, actions: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        table, s = self.table(t), self.states.index(state)
        ranks = self.space.ranks_of(s, actions)
        cell = table.cell_start[s] + np.ravel_multi_index(ranks, self.space.counts[s])
        first, last = table.row_start[cell : cell + 2]
        entry = first + np.searchsorted(
            table.probabilities[first:last].cumsum(), rng.random(), "right"
        )
        successor = self.states[int(table.successors[entry])] if entry < last else None
        return successor, tuple(table.rewards[cell].tolist())
