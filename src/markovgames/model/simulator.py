"""Games given as a function that plays one move."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import END, Game, as_floats
from markovgames.model.space import Legal, Space


class Simulator(Game):
    """A generative model: `step(t, state, actions, rng)` returns `(next_state, rewards)`.

    `t` counts from 0, `actions` is a tuple, `rng` is a NumPy Generator and a next state of None
    ends the play. A plain Python step works on labels, and a `numba.njit` step on positions.

    Args:
        actions: A count or a list of labels for each player.
        reward_range: The least and the most reward of one step: one pair, or one a player.
        states: A count or a list of labels. Left out, the states are found from `start`.
        start: A state, a dict of states and chances, or `(S,)` chances. By default all states.
        horizon, discount: One or both. There may be a discount for each player.
        zero_sum: Two players' rewards add up to a constant. Samples are checked against it.
        stationary: `step` ignores `t`, so samples can be shared across steps.
        players: Labels.
        legal: A function from a state to one list of actions a player, or one `(S, Ai)` boolean
            array a player.
        max_states: The most states to find before giving up.
    """

    def __init__(
        self,
        step: Callable[..., Any],
        *,
        actions: Any,
        reward_range: Any,
        states: Any = None,
        start: Any = None,
        horizon: int | None = None,
        discount: Any = None,
        zero_sum: bool = False,
        stationary: bool = False,
        players: Any = None,
        legal: Legal = None,
        max_states: int = limits.MAX_FOUND_STATES,
    ) -> None:
        _check_signature(step)
        self.function = step
        self.kind = "compiled" if hasattr(step, "py_func") else "plain"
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
        self.reward_range = _checked_range(reward_range, len(space.players))
        self.zero_sum = bool(zero_sum)
        self.stationary = bool(stationary)
        self._check_zero_sum()

    @classmethod
    def vectorized(cls, step: Callable[..., Any], **options: Any) -> Self:
        """A simulator that plays n moves at once, on positions.

        `step(t, states, actions, rng)` gets an int, `(n,)` and `(n, m)`. It returns the next
        states `(n,)`, with -1 where play ends, and the rewards `(n, m)`.
        """
        if options.get("states") is None:
            raise GameError("A vectorised step works on numbered states: give `states`.")
        game = cls(step, **options)
        game.kind = "vectorized"
        return game

    def _check_zero_sum(self) -> None:
        if self.zero_sum and len(self.players) != 2:
            raise GameError(
                f"`zero_sum` is for two players, and this game has {len(self.players)}."
            )
        if self.zero_sum and not self.duration.has_one_discount:
            raise GameError("A game with unequal discounts is never zero-sum: drop `zero_sum`.")

    def replace(
        self, *, horizon: int | None = None, discount: Any = None, start: Any = None
    ) -> Self:
        game = self
        if self.discovers_states and start is not None:
            game = super().replace()
            game.space = Space.of_start(start, self.actions, self.players, self.legal)
        game = Game.replace(game, horizon=horizon, discount=discount, start=start)
        game._check_zero_sum()
        return game

    def step(self, t: int, state: Any, actions: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        if self.kind == "plain":
            return self.function(t, state, tuple(actions), rng)
        s = self.states.index(state)
        joint = tuple(own.index(a) for own, a in zip(self.actions, actions, strict=True))
        if self.kind == "compiled":
            successor, rewards = self.function(t, s, joint, rng)
        else:
            successors, rewards = self.function(t, np.array([s]), np.array([joint]), rng)
            successor, rewards = None if successors[0] == END else successors[0], rewards[0]
        return None if successor is None else self.states[int(successor)], rewards


def _check_signature(step: Any) -> None:
    try:
        inspect.signature(getattr(step, "py_func", step)).bind(0, 0, 0, 0)
    except TypeError as error:
        raise GameError(
            f"The step must be a function of (t, state, actions, rng): {error}."
        ) from None


def _checked_range(given: Any, players: int) -> np.ndarray:
    ends = as_floats(given, "`reward_range`")
    if (
        ends.shape not in ((2,), (players, 2))
        or not (np.abs(ends) <= limits.MAX_REWARD).all()
        or (ends[..., 0] > ends[..., 1]).any()
    ):
        raise GameError(
            f"`reward_range` must be a finite (least, most), or one for each of the {players} "
            f"players, not {given!r}."
        )
    return np.broadcast_to(ends, (players, 2)).copy()
