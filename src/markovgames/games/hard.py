"""The games behind the paper's lower bound (Theorem 4)."""

import math
from numbers import Real

import numpy as np

from markovgames.errors import GameError
from markovgames.games.classics import duration
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.space import Space
from markovgames.model.tabular import TabularGame


class Hard(TabularGame):
    """What `hard` returns: a known model that also knows its own solution.

    Attributes:
        falls: `(H, S, A)`: the probability that each action of the first player leads to state 0.
            In a game with no horizon, the first axis has length 1.
    """

    falls: np.ndarray

    @property
    def hidden(self) -> np.ndarray:
        """`(H, S)`: the first player's best action. In state 0, all actions are equally good.

        In a game with no horizon, the first axis has length 1.
        """
        return self.falls.argmin(axis=2)

    def value(self, t: int = 0) -> float:
        """Compute the first player's equilibrium value, by its closed formula.

        Args:
            t: The step from which rewards are counted.

        Returns:
            The value, which is the same in every state but 0.

        Raises:
            GameError: If `t` is negative or past the horizon.
        """
        last = self.duration.most_steps
        keep = self.discounts[0] * (1 - self.falls.min())
        return float((1 - keep ** (last - limits.whole_number(t, "`t`", last, 0))) / (1 - keep))


def hard(
    players: int = 2,
    actions: int = 4,
    states: int = 5,
    horizon: int | None = None,
    discount: float | None = None,
    *,
    edge: float | None = None,
    other_actions: int = 1,
    seed: int = 0,
) -> Hard:
    """The worst case for learning: at each step and state, one hidden action is a little better.

    These are the games behind the paper's lower bound, Theorem 4. At each step the last player pays
    1 to the first, until play falls into the absorbing state 0. As in equation (102), only the
    first player's action matters. Play falls with probability 1/H − `edge`/H² after the hidden
    action, 1/H − `edge`/(2H²) after action 0, and 1/H after any other.

    In a game with no horizon, H stands for 1/(1 − discount), and the hidden actions are the same at
    every step.

    Args:
        players: The number of players.
        actions: The number of the first player's actions, at least 2.
        states: The number of states, at least 2.
        horizon: The number of steps. It is 10 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.
        edge: Above 0 and at most H/2, which is the default. The smaller it is, the harder the
            hidden action is to find.
        other_actions: The number of actions of each other player. With 1, the table does not grow
            with the number of players.
        seed: It picks the hidden actions.

    Returns:
        A `TabularGame` that also knows its solution. `hidden`, of shape `(H, S)`, lists the hidden
        actions, and `value(t)` is the first player's equilibrium value from step `t` on.

    Raises:
        GameError: If an argument is out of range.
        TooLargeError: If the table would not fit in memory.

    Example:
        >>> game = mg.games.hard(players=12, horizon=10, edge=0.5)
        >>> round(game.value(), 6)
        6.646937
    """
    players = limits.whole_number(players, "The number of players", limits.MAX_PLAYERS)
    actions = limits.whole_number(actions, "`actions`", limits.MAX_ACTIONS, least=2)
    states = limits.whole_number(states, "`states`", limits.MAX_STATES, least=2)
    space = Space.of(states, [actions] + [other_actions] * (players - 1))
    outline = Game(space, start=None, **duration(horizon, discount))
    shape = (outline.duration.horizon_or(1), states, *space.shape)
    limits.require_memory(
        math.prod(shape) * (64 + 16.0 * players),
        f"A table for {space}",
        "The other players' actions are all alike, so `other_actions=1` has the same values.",
    )
    falls = _falls(outline, edge, seed)
    fall = np.broadcast_to(falls.reshape(*falls.shape, *[1] * (players - 1)), shape)
    here = np.broadcast_to(np.arange(states).reshape(-1, *[1] * players), shape)
    signs = np.zeros(players)
    signs[-1] = -1
    signs[0] = 1
    game = Hard(
        (here[0, ..., None] > 0) * signs + 0.0,
        (np.stack([0 * here, here], axis=-1), np.stack([fall, 1 - fall], axis=-1)),
        horizon=outline.horizon,
        discount=discount,
    )
    game.falls = falls
    return game


def _falls(outline: Game, edge: float | None, seed: int) -> np.ndarray:
    """The probability of falling into state 0, by step, state and the first player's action."""
    length = float(outline.duration.horizon_or(outline.duration.length_left()[0]))
    edge = length / 2 if edge is None else edge
    if not (isinstance(edge, Real) and 0 < edge <= length / 2):
        raise GameError(f"`edge` must be above 0 and at most H/2 = {length / 2:g}, not {edge!r}.")
    rng = np.random.default_rng(limits.whole_number(seed, "The seed", 2**128, least=0))
    actions = outline.space.shape[0]
    hidden = rng.integers(1, actions, size=(outline.duration.horizon_or(1), len(outline.states), 1))
    merit = np.where(np.arange(actions) == hidden, 1.0, 0.0)
    merit[..., 0] = 0.5
    falls = 1 / length - merit * edge / length**2
    falls[:, 0] = 1
    return falls
