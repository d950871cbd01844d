"""Games given as a function that plays one move."""

import inspect
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.duration import implied_returns, return_bounds
from markovgames.model.game import END, Game, as_floats
from markovgames.model.space import Space
from markovgames.model.types import (
    ActionsLike,
    DiscountLike,
    Label,
    LabelsLike,
    LegalLike,
    RewardRangeLike,
    StartLike,
    StepFunction,
)

StepKind = Literal["plain", "compiled", "vectorized"]
"""How a step is written: in plain Python, with `numba.njit`, or on arrays of moves."""


class Simulator(Game):
    """A game given as a function that plays one move, also called a generative model.

    Args:
        step: The function `step(t, state, actions, rng)`, which returns `(next_state, rewards)`.
            `t` counts from 0, `actions` is a tuple with one action per player, and `rng` is the
            NumPy Generator from which it must draw all its random numbers. It returns one reward
            per player, and a next state of None to end the play. A plain Python function works on
            labels, and one compiled with `numba.njit` on positions.
        actions: For each player, a count of actions or a list of their labels.
        reward_range: The least and the most reward of one step: one pair, or one pair per player.
        return_range: The least and the most that a whole play earns, from any step and state on,
            with its discounts: one pair, or one pair per player. It can make proofs far cheaper.
            Episodes are checked against it. `replace` keeps as much of it as still holds.
        states: A count of states or a list of their labels. If you leave it out, the states are
            found by playing from `start`.
        start: A state, a dict of states and probabilities, or `(S,)` probabilities. By default all
            states are equally likely.
        horizon: The number of steps. Give this, `discount` or both.
        discount: A number from 0 to 1 for all players, or one per player.
        zero_sum: Declares that two players' rewards add up to a constant. Samples are checked
            against it.
        stationary: Declares that `step` ignores `t`, so that one sample can serve every step.
        players: The players' labels. By default 0 to m - 1.
        legal: A function from a state to one list of legal actions per player, or one `(S, Ai)`
            array of booleans per player. By default every action is legal.
        max_states: The most states to find by playing, before giving up.

    Raises:
        GameError: If an argument is invalid, or the arguments contradict each other.

    Example:
        >>> def pennies(t, state, actions, rng):
        ...     reward = 1 if actions[0] == actions[1] else -1
        ...     return state, (reward, -reward)
        >>> sides = ["heads", "tails"]
        >>> mg.Simulator(
        ...     pennies, actions=[sides, sides], reward_range=(-1, 1), states=1, horizon=3,
        ...     zero_sum=True,
        ... )
        <Simulator: 2 players, 1 state, 2x2 actions, horizon 3, zero-sum>
    """

    def __init__(
        self,
        step: StepFunction,
        *,
        actions: ActionsLike,
        reward_range: RewardRangeLike,
        states: LabelsLike | None = None,
        start: StartLike | None = None,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        zero_sum: bool = False,
        stationary: bool = False,
        players: LabelsLike | None = None,
        legal: LegalLike | None = None,
        max_states: int = limits.MAX_FOUND_STATES,
        return_range: RewardRangeLike | None = None,
    ) -> None:
        _check_signature(step)
        self.function = step
        self.kind: StepKind = "compiled" if hasattr(step, "py_func") else "plain"
        self.discovers_states = states is None
        if self.discovers_states and self.kind == "compiled":
            raise GameError("A compiled step works on numbered states: give `states`.")
        if self.discovers_states:
            space = Space.of_start(start, actions, players, legal)
        else:
            space = Space.of(states, actions, players, legal)
        if not space.states.numbered and None in space.states.positions:
            raise GameError("None cannot be a state: as a next state, it ends the play.")
        super().__init__(space, horizon, discount, start)
        self.legal = legal if callable(legal) and self.discovers_states else None
        self.max_states = limits.whole_number(max_states, "`max_states`", limits.MAX_STATES)
        self.reward_range = _checked_range(reward_range, len(space.players), "`reward_range`")
        self.return_range = self._promised(return_range)
        self.zero_sum = bool(zero_sum)
        self.stationary = bool(stationary)
        self._check_zero_sum()

    @classmethod
    def vectorized(
        cls,
        step: StepFunction,
        *,
        actions: ActionsLike,
        reward_range: RewardRangeLike,
        states: LabelsLike | None = None,
        start: StartLike | None = None,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        zero_sum: bool = False,
        stationary: bool = False,
        players: LabelsLike | None = None,
        legal: LegalLike | None = None,
        max_states: int = limits.MAX_FOUND_STATES,
        return_range: RewardRangeLike | None = None,
    ) -> Self:
        """Make a simulator from a function that plays n moves at once, on arrays of positions.

        Args:
            step: The function `step(t, states, actions, rng)`. `t` is one step for all n moves,
                `states` has shape `(n,)` and `actions` has shape `(n, m)`. It returns the next
                states, `(n,)` with `END` (-1) where play ends, and the rewards, `(n, m)`.
            actions: For each player, a count of actions or a list of their labels.
            reward_range: The least and the most reward of one step: one pair, or one per player.
            states: A count of states or a list of their labels. It must be given.
            start, horizon, discount, return_range: As for `Simulator`.
            zero_sum, stationary, players, legal, max_states: As for `Simulator`.

        Returns:
            The simulator. A batch of n moves counts as n calls.

        Raises:
            GameError: If `states` is left out, or an argument is invalid.

        Example:
            >>> def pennies(t, states, actions, rng):
            ...     reward = np.where(actions[:, 0] == actions[:, 1], 1.0, -1.0)
            ...     return states, np.stack([reward, -reward], axis=1)
            >>> game = mg.Simulator.vectorized(
            ...     pennies, actions=(2, 2), reward_range=(-1, 1), states=1, horizon=3
            ... )
            >>> game.step(0, 0, (1, 1), np.random.default_rng(0))
            (0, array([ 1., -1.]))
        """
        if states is None:
            raise GameError("A vectorised step works on numbered states: give `states`.")
        game = cls(
            step,
            actions=actions,
            reward_range=reward_range,
            states=states,
            start=start,
            horizon=horizon,
            discount=discount,
            zero_sum=zero_sum,
            stationary=stationary,
            players=players,
            legal=legal,
            max_states=max_states,
            return_range=return_range,
        )
        game.kind = "vectorized"
        return game

    def _promised(self, given: RewardRangeLike | None) -> np.ndarray | None:
        """A checked `return_range`. An infinite end promises no more than `reward_range` does."""
        if given is None:
            return None
        ends = as_floats(given, "`return_range`").clip(-limits.MAX_REWARD, limits.MAX_REWARD)
        low, high = _checked_range(ends.tolist(), len(self.players), "`return_range`").T
        least, most = return_bounds(self.reward_range, self.duration.length_left(), may_end=True)
        for i in np.flatnonzero((low > most) | (high < least)):
            raise GameError(
                f"No play can keep to `return_range`: by `reward_range`, player "
                f"{self.players[i]!r} earns between {least[i]:g} and {most[i]:g}."
            )
        return np.column_stack([np.maximum(low, least), np.minimum(high, most)])

    def _check_zero_sum(self) -> None:
        if self.zero_sum and len(self.players) != 2:
            raise GameError(
                f"`zero_sum` is for two players, and this game has {len(self.players)}."
            )
        if self.zero_sum and not self.duration.has_one_discount:
            raise GameError("A game with unequal discounts is never zero-sum: drop `zero_sum`.")

    def replace(
        self,
        *,
        horizon: int | None = None,
        discount: DiscountLike | None = None,
        start: StartLike | None = None,
        return_range: RewardRangeLike | None = None,
    ) -> Self:
        """Copy the simulator with another horizon, discount, start or `return_range`.

        Args:
            horizon, discount, start: As for `Game.replace`.
            return_range: The promise for the new game. By default it is what follows from the old
                one. That may be wider, and for a longer horizon it is nothing.

        Returns:
            A new simulator. This one does not change.

        Raises:
            GameError: If a value is invalid.

        Warns:
            UserWarning: If the old `return_range` is widened or dropped.

        Example:
            >>> game = mg.Simulator(
            ...     lambda *move: (None, 1), states=1, actions=[2], horizon=3, reward_range=(0, 1)
            ... )
            >>> game.replace(horizon=9, return_range=(0, 1)).return_range
            array([[0., 1.]])
        """
        game = self
        if self.discovers_states and start is not None:
            game = super().replace()
            game.space = Space.of_start(start, self.actions, self.players, self.legal)
        game = Game.replace(game, horizon=horizon, discount=discount, start=start)
        game._check_zero_sum()
        if return_range is not None:
            game.return_range = game._promised(return_range)
        elif self.return_range is not None and not game.duration.same_as(self.duration):
            implied = implied_returns(self.return_range, self.duration, game.duration)
            game.return_range = game._promised(implied)
            if loss := _loss_of_promise(self.return_range, game.return_range):
                warnings.warn(
                    f"`return_range` was declared for {self.duration}, and may not hold for "
                    f"{game.duration}. It is {loss}, so proofs may take more calls. Declare a new "
                    "one if you can.",
                    stacklevel=2,
                )
        return game

    def step(
        self, t: int, state: Hashable, actions: Sequence[Hashable], rng: np.random.Generator
    ) -> tuple[Label, Sequence[float]]:
        if self.kind == "plain":
            return self.function(t, state, tuple(actions), rng)
        s = self.states.index(state)
        joint = tuple(own.index(a) for own, a in zip(self.actions, actions, strict=True))
        if self.kind == "compiled":
            successor, rewards = self.function(t, s, joint, rng)
        else:
            successors, rewards = self.function(t, np.array([s]), np.array([joint]), rng)
            successor = None if successors[0] == END else successors[0]
            rewards = rewards[0]
        next_state = None if successor is None else self.states[int(successor)]
        return next_state, rewards


def _check_signature(step: Any) -> None:
    try:
        inspect.signature(getattr(step, "py_func", step)).bind(0, 0, 0, 0)
    except TypeError as error:
        raise GameError(
            f"The step must be a function of (t, state, actions, rng): {error}."
        ) from None


def _checked_range(given: Any, players: int, name: str) -> np.ndarray:
    ends = as_floats(given, name)
    if (
        ends.shape not in ((2,), (players, 2))
        or not (np.abs(ends) <= limits.MAX_REWARD).all()
        or (ends[..., 0] > ends[..., 1]).any()
    ):
        raise GameError(
            f"{name} must be a finite (least, most), or one for each of the {players} "
            f"players, not {given!r}."
        )
    return np.broadcast_to(ends, (players, 2)).copy()


def _loss_of_promise(old: np.ndarray, new: np.ndarray | None) -> str | None:
    """What has become of a `return_range`, in words, or None if it is as tight as it was."""
    if new is None:
        return "dropped"
    if (new[:, 0] >= old[:, 0]).all() and (new[:, 1] <= old[:, 1]).all():
        return None
    pairs = [f"({low + 0.0:g}, {high + 0.0:g})" for low, high in new]
    return "widened to " + (pairs[0] if len(set(pairs)) == 1 else ", ".join(pairs))
