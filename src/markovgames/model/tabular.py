"""Games whose model is known."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import Game, as_floats, rounding_of
from markovgames.model.outcomes import Outcomes, list_outcomes
from markovgames.model.space import Legal, Space, offsets
from markovgames.model.table import Rows, Table, checked_rewards, checked_rows, row_sums

TOO_LARGE_TO_STORE = "Describe it as a Simulator and use `learn`, which needs no table."


class TabularGame(Game):
    """A known model. It also serves as a simulator.

    Args:
        rewards: `(S, A1..Am, m)`, or `(H, S, A1..Am, m)` when they vary by step.
        transitions: Dense, `([H,] S, A1..Am, S)`, or a pair `(successors, probabilities)`, each
            `([H,] S, A1..Am, B)`. A successor may repeat. Play ends with the probability that a
            row leaves out, or gives to the successor -1.
        horizon: The number of steps. Arrays that vary by step imply it.
        discount: One for all, or one a player.
        start: A state, a dict of states and chances, or `(S,)` chances. By default all states.
        players, states, actions: Labels; `actions` has one list a player.
        legal: One `(S, Ai)` boolean array a player, or a function from a state to one list of
            actions a player. Entries for illegal actions are ignored.
        may_end: Whether probability that a row leaves out is the chance that play ends.

    Attributes:
        tables: One `Table` if the game is stationary, and one a step otherwise.
        known: None, or `(H, S)` booleans where only the pairs that play can reach are listed.
    """

    known: np.ndarray | None = None
    _rounding = float(np.finfo(np.float64).eps)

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
        shape = _shape_of(rewards)
        if getattr(rewards, "dtype", None) == np.float32:
            self._rounding = float(np.finfo(np.float32).eps)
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
        self._set_up(space, _tables(space, rewards, transitions), horizon, discount, start)

    @classmethod
    def from_tables(
        cls,
        space: Space,
        tables: Sequence[Table],
        *,
        horizon: int | None = None,
        discount: Any = None,
        start: Any = None,
    ) -> Self:
        """Wrap tables whose parts come from `checked_rewards` and `checked_rows`."""
        game = cls.__new__(cls)
        game._set_up(space, tables, horizon, discount, start)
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
        a move's outcomes. The other arguments are those of `Simulator`.
        """
        space = Space.of_start(start, actions, players, legal) if states is None else None
        outline = Game(space or Space.of(states, actions, players, legal), horizon, discount, start)
        room = max_states if states is None else 0
        space, tables, known = list_outcomes(outcomes, outline, legal, stationary, room)
        game = cls.from_tables(space, tables, horizon=horizon, discount=discount, start=start)
        game.known, game.stationary = known, stationary
        return game

    def _set_up(
        self, space: Space, tables: Sequence[Table], horizon: int | None, discount: Any, start: Any
    ) -> None:
        self.tables = tuple(tables)
        self.stationary = len(tables) == 1
        if horizon is None and len(tables) > 1:
            horizon = len(tables)
        Game.__init__(self, space, horizon, discount, start)
        self._check_steps()

    def _check_steps(self) -> None:
        if not self.stationary and self.horizon != len(self.tables):
            raise GameError(
                f"The horizon is {self.horizon}, but the model has {len(self.tables)} steps."
            )

    def replace(
        self, *, horizon: int | None = None, discount: Any = None, start: Any = None
    ) -> Self:
        game = super().replace(horizon=horizon, discount=discount, start=start)
        game._check_steps()
        if self.known is not None and (start is not None or game.horizon != self.horizon):
            raise GameError("This model was listed for its own start and horizon: build it anew.")
        vars(game).pop("zero_sum", None)
        return game

    def tabular(self) -> "TabularGame":
        return self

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
        if len(self.players) != 2 or self.discounts[0] != self.discounts[1]:
            return False
        if not any((table.rewards[:, 0] + table.rewards[:, 1]).any() for table in self.tables):
            return True
        low, high = self.reward_range.T
        slack = 1e-10 * (high - low).max() + 2 * self._rounding * np.abs(self.reward_range).max()
        total = np.zeros(len(self.states))
        for t in reversed(range(self.horizon or self.steps_for(1e-12))):
            table = self.table(t)
            sums = table.rewards[:, 0] + table.rewards[:, 1]
            if np.abs(total).max() > slack:
                onward = row_sums(table.row_start, table.probabilities * total[table.successors])
                sums += self.discounts[0] * onward
            first = table.cell_start[:-1]
            most, least = np.maximum.reduceat(sums, first), np.minimum.reduceat(sums, first)
            uneven = most - least if self.known is None else (most - least)[self.known[t]]
            if uneven.max(initial=0) > slack + 1e-14 * np.abs(total).max():
                return False
            # One more step adds nothing new once the sums are all 0, or twice the same everywhere.
            alike = np.ptp(most) <= slack and np.ptp(total) <= slack < np.abs(total).max()
            if self.stationary and self.known is None and (alike or np.abs(most).max() <= slack):
                break
            total = most
        return True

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


def _shape_of(rewards: Any) -> tuple[int, ...]:
    """(S, A1..Am), read off the rewards."""
    shape = (rewards if isinstance(rewards, np.ndarray) else as_floats(rewards, "`rewards`")).shape
    players = shape[-1] if shape else 0
    if 0 in shape or len(shape) - players not in (2, 3):
        raise GameError(
            f"`rewards` has shape {shape}. It must be (S, A1..Am, m) or (H, S, A1..Am, m), "
            "with one reward for each of the m players on the last axis."
        )
    limits.require_memory(
        16.0 * np.prod(shape, dtype=float), f"A table of shape {shape}", TOO_LARGE_TO_STORE
    )
    return shape[-players - 2 : -1]


def _tables(space: Space, rewards: Any, transitions: Any) -> list[Table]:
    shape = (len(space.states), *space.shape)
    cells = space.dense_cells()

    def by_step(array: np.ndarray, name: str, last: int | None = None) -> list[np.ndarray]:
        """The legal cells of an array, as (cells, last axis) for each of its steps."""
        ending = (*shape, last or (array.shape[-1] if array.ndim else 0))
        if array.shape not in (ending, (*array.shape[:1], *ending)) or not array.size:
            raise GameError(f"{name} has shape {array.shape}, not {ending} or (H, *{ending}).")
        steps = array if array.ndim > len(ending) else [array]
        return [step.reshape(-1, ending[-1])[cells] for step in steps]

    def checked(check: Callable[..., Any], *parts: list[np.ndarray]) -> list[Any]:
        varies = len(parts[0]) > 1
        return [
            check(t if varies else None, *step) for t, step in enumerate(zip(*parts, strict=True))
        ]

    successors, chances = transitions if _is_pair(transitions, shape) else (None, transitions)
    size = 12.0 * getattr(chances, "size", 0)
    limits.require_memory(
        size, f"Transitions of shape {getattr(chances, 'shape', '')}", TOO_LARGE_TO_STORE
    )
    chances, rounding = as_floats(chances, "`transitions`"), rounding_of(chances)
    if successors is None:
        rows = checked(
            lambda t, dense: checked_rows(space, t, _compressed(dense), rounding),
            by_step(chances, "`transitions`", shape[0]),
        )
    else:
        successors = np.asarray(successors)
        if successors.shape != chances.shape or successors.dtype.kind not in "iu":
            raise GameError(
                f"The successors must be integers of the probabilities' shape {chances.shape}; "
                f"they are {successors.dtype} of shape {successors.shape}."
            )
        rows = checked(
            lambda t, to, p: checked_rows(
                space, t, (np.arange(len(p) + 1) * p.shape[1], to.ravel(), p.ravel()), rounding
            ),
            by_step(successors, "`successors`"),
            by_step(chances, "`probabilities`"),
        )
    paid = checked(
        lambda t, step: checked_rewards(space, t, step),
        by_step(as_floats(rewards, "`rewards`"), "`rewards`"),
    )
    steps = max(len(paid), len(rows))
    if {len(paid), len(rows)} - {1, steps}:
        raise GameError(f"`rewards` has {len(paid)} steps, but `transitions` has {len(rows)}.")
    return [
        Table(space.cell_start, paid[t % len(paid)], *rows[t % len(rows)]) for t in range(steps)
    ]


def _is_pair(transitions: Any, shape: tuple[int, ...]) -> bool:
    """Tell `(successors, probabilities)` from a dense table of two states, typed as lists."""
    if not isinstance(transitions, tuple | list) or len(transitions) != 2:
        return False
    first = (
        transitions[0]
        if isinstance(transitions[0], np.ndarray)
        else as_floats(transitions[0], "`transitions`")
    )
    return first.ndim > len(shape) and (
        isinstance(transitions, tuple)
        or (first.dtype.kind in "iu" and isinstance(transitions[0], np.ndarray))
    )


def _compressed(dense: np.ndarray) -> Rows:
    row, column = np.nonzero(dense)
    return offsets(np.bincount(row, minlength=len(dense))), column, dense[row, column]
