"""What every kind of game has."""

import copy
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.display import card
from markovgames.model.duration import Duration
from markovgames.model.labels import Labels
from markovgames.model.rewards import rewards_by_player
from markovgames.model.rounding import scaled
from markovgames.model.space import Space
from markovgames.model.types import DiscountLike, Label, StartLike

if TYPE_CHECKING:
    from markovgames.model.tabular import TabularGame

END = -1
"""The successor of a move that ends the play."""

_OUTLINE = (
    "space",
    "duration",
    "starts",
    "start_weights",
    "reward_range",
    "zero_sum",
    "stationary",
    "discovers_states",
)


def as_floats(given: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(given)
        if array.dtype.kind in "USc" or given is None:
            raise TypeError(f"it holds {array.dtype.name}")
        if np.ma.is_masked(given):  # What lies under a mask is no number of the user's.
            return given.astype(np.float64).filled(np.nan)
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise GameError(f"{name} must be real numbers in a regular array: {error}") from None


class Game:
    """A Markov game: its players, states and actions, where play starts and how long it lasts.

    This is the base class of `Simulator` and `TabularGame`. Build one of those, or take a game from
    `mg.games`, and do not call this class itself.

    Args:
        space: The players, the states and the legal actions.
        horizon: The number of steps, or None for discounted play that may go on for ever.
        discount: One discount for all players, or one per player. None for no discount.
        start: A state, a dict of states and probabilities, or `(S,)` probabilities. None makes all
            states equally likely.

    Attributes:
        duration: The horizon and the discounts, as one value.
        starts: The positions of the start states in `states`, in increasing order.
        start_weights: The probability of each of `starts`.
        reward_range: `(m, 2)` the least and the most reward that each player gets in one step.
        return_range: `(m, 2)` the least and the most that a whole play earns, from any step and
            state on. None unless a `Simulator` declares it.
        zero_sum: Whether there are two players, whose returns add up to the same whatever they do.
        stationary: Whether the rewards and transitions are the same at every step.
        can_end: Whether a move may end the play before the horizon. None if that is not known.
        discovers_states: Whether `states` holds only the starts, and the rest are found by playing.
    """

    zero_sum: bool
    stationary: bool
    reward_range: np.ndarray
    return_range: np.ndarray | None = None
    can_end: bool | None = None
    discovers_states = False

    def __init__(
        self,
        space: Space,
        horizon: int | None,
        discount: DiscountLike | None,
        start: StartLike | None,
    ) -> None:
        self.space = space
        self.duration = _checked_duration(horizon, discount, space.players)
        self.starts, self.start_weights = _start_distribution(start, space.states)

    def replace(
        self,
        *,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        start: StartLike | None = None,
    ) -> Self:
        """Copy the game with another horizon, discount or start. What you leave out stays as it is.

        Args:
            horizon: The number of steps.
            discount: One discount for all players, or one per player.
            start: A state, a dict of states and probabilities, or `(S,)` probabilities.

        Returns:
            A new game of the same class. This one does not change.

        Raises:
            GameError: If a value is invalid, or a known model does not cover the new horizon or
                start.

        Example:
            >>> mg.games.big_match(horizon=4).replace(horizon=20).horizon
            20
        """
        game = copy.copy(self)
        game.duration = _checked_duration(
            self.horizon if horizon is None else horizon,
            self.discounts if discount is None else discount,
            self.players,
        )
        if start is not None:
            game.starts, game.start_weights = _start_distribution(start, self.states)
        return game

    @property
    def players(self) -> Labels:
        """The players' labels, as a sequence of length m."""
        return self.space.players

    @property
    def states(self) -> Labels:
        """The states' labels, as a sequence of length S. See also `discovers_states`."""
        return self.space.states

    @property
    def actions(self) -> tuple[Labels, ...]:
        """For each player, the labels of all its actions, whether or not they are legal."""
        return self.space.actions

    @property
    def horizon(self) -> int | None:
        """The number of steps, or None if discounted play may go on for ever."""
        return self.duration.horizon

    @property
    def discounts(self) -> np.ndarray:
        """`(m,)`: each player's discount, which is 1 where none was given."""
        return self.duration.discounts

    @property
    def has_minimax_value(self) -> bool:
        """Whether there is one player or a zero-sum pair, so that all equilibria pay the same."""
        return self.zero_sum or len(self.players) == 1

    @property
    def is_discounted_zero_sum(self) -> bool:
        """Whether it has a minimax value, no horizon and fixed rules, so one rule always serves.

        :meta private:
        """
        return self.duration.is_endless and self.stationary and self.has_minimax_value

    @property
    def concept(self) -> str:
        """The kind of equilibrium that `learn` finds by default: "nash" or "cce".

        So does `solve`, except that it first looks for a Nash equilibrium if there is no horizon.
        """
        return "nash" if self.has_minimax_value else "cce"

    def outline(self) -> "Game":
        """What is known of this game before any call: a copy with no tables and no step.

        :meta private:
        """
        outline = Game.__new__(Game)
        vars(outline).update({name: getattr(self, name) for name in _OUTLINE})
        return outline

    def tabular(self) -> "TabularGame":
        """The game as a known model, for `solve` and `evaluate`.

        Returns:
            The game itself if it is a `TabularGame`. A built-in simulator that knows its model
            builds the table.

        Raises:
            GameError: If the game is a simulator whose model is not known.
        """
        raise GameError(
            "This game is a simulator, so its model is not known. "
            "Use `learn` to find a policy, and `certify` to bound its gap. If you can list each "
            "move's outcomes, TabularGame.from_outcomes gives a known model."
        )

    def step(
        self, t: int, state: Hashable, actions: Sequence[Hashable], rng: np.random.Generator
    ) -> tuple[Label, Sequence[float]]:
        """Play one move, with the state and the actions given by label.

        Args:
            t: The step, counted from 0.
            state: The state in which the move is played.
            actions: One action per player.
            rng: The source of the move's random numbers.

        Returns:
            The next state, or None if the move ends the play, and the players' rewards.

        Example:
            >>> game = mg.games.big_match()
            >>> game.step(0, "live", ("top", "left"), np.random.default_rng(0))
            ('won', (1.0, -1.0))
        """
        raise NotImplementedError

    def inverse_reward_ranges(self) -> np.ndarray:
        """(m,): the factors that give each player's rewards a range of 1.

        :meta private:
        """
        spans = np.ptp(self.reward_range, axis=1)
        sizes = np.abs(self.reward_range).max(axis=1)
        # A constant reward has no range, so it is scaled by its size, or not at all if that is 0.
        return 1 / np.where(spans > 1e-300, spans, np.where(sizes > 1e-300, sizes, 1))

    def reward_bounds(self) -> np.ndarray:
        """(m, 2): `reward_range` widened to hold 0, which is what a play that has ended earns.

        :meta private:
        """
        low, high = self.reward_range.T
        return np.stack([np.minimum(low, 0), np.maximum(high, 0)], axis=1)

    def __str__(self) -> str:
        parts = [str(self.space)]
        if self.discovers_states:
            parts = [re.sub(r"[\d,]+ states?", "states found in play", parts[0], count=1)]
        parts.append(str(self.duration))
        if len(self.players) > 1:
            parts.append("zero-sum" if self.zero_sum else "general-sum")
        if self.can_end is not None:
            early = "" if self.duration.is_endless else " early"
            parts.append(f"play {'can' if self.can_end else 'cannot'} end{early}")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self}>"

    def _repr_html_(self) -> str:
        columns = {
            "player": self.players.texts(),
            "actions": [repr(own) for own in self.actions],
            "reward a step": [f"{low:g} to {high:g}" for low, high in self.reward_range],
        }
        return card(f"{type(self).__name__}: {self}", columns, [f"States: {self.states}"])


def require_game(game: object) -> Game:
    if not isinstance(game, Game):
        raise GameError(
            f"Expected a game, such as mg.Simulator or mg.TabularGame, not {type(game).__name__}."
        )
    return game


def _checked_duration(horizon: int | None, discount: Any, players: Labels) -> Duration:
    if hasattr(discount, "keys"):  # A dict or a Series, whose order need not be the players'.
        discount = _by_player(discount, players)
    given = as_floats(1.0 if discount is None else discount, "`discount`")
    if given.shape not in ((), (len(players),)) or not ((given >= 0) & (given <= 1)).all():
        raise GameError(
            f"`discount` must be one number from 0 to 1, or one for each of the {len(players)} "
            f"players, not {discount!r}."
        )
    if horizon is None and given.max() == 1:
        raise GameError("Play would never end: give a `horizon`, or a `discount` below 1.")
    if horizon is not None:
        horizon = limits.whole_number(horizon, "The horizon", limits.MAX_HORIZON)
    return Duration(horizon, np.full(len(players), given))


def _by_player(discounts: Any, players: Labels) -> list[float]:
    try:
        return rewards_by_player(discounts, players)
    except GameError:
        raise GameError(f"`discount` needs one number for each of the players {players}.") from None


def _position(state: Any, states: Labels) -> int:
    """A table's states are text, so there 1 is the state "1", and not the second state."""
    if state not in states and str(state) in states:
        return states.index(str(state))
    return states.index(state)


def _start_distribution(start: Any, states: Labels) -> tuple[np.ndarray, np.ndarray]:
    if start is None:
        return np.arange(len(states)), np.full(len(states), 1 / len(states))
    weights = np.zeros(len(states))
    # Among states that are tuples, any other tuple is a mistyped state.
    is_sequence = isinstance(start, list | np.ndarray) or (
        isinstance(start, tuple)
        and len(start) == len(states)
        and not any(isinstance(state, tuple) for state in states)
    )
    if isinstance(start, Mapping):
        where = [_position(state, states) for state in start]
        np.add.at(weights, where, as_floats(list(start.values()), "The chances in `start`"))
    elif is_sequence:
        weights = as_floats(start, "`start`")
    else:
        weights[_position(start, states)] = 1
    if weights.shape != (len(states),):
        raise GameError(
            f"`start` has shape {weights.shape}. Give one state, a dict of states and chances, "
            f"or one chance for each of the {len(states)} states."
        )
    if not (weights >= 0).all() or len(scaled(np.array([0, len(weights)]), weights).missed):
        raise GameError(
            f"The chances in `start` must be 0 or more and add up to 1; they add up to "
            f"{weights.sum():.12g}, and the least is {weights.min():g}."
        )
    starts = np.flatnonzero(weights)
    return starts, weights[starts] / weights.sum()
