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
    """A table that also knows its answer.

    Attributes:
        falls: (steps, S, A) the chance that each action of the first player leads to state 0.
    """

    falls: np.ndarray

    @property
    def hidden(self) -> np.ndarray:
        """(steps, S): the first player's best action. In state 0 none is better than another."""
        return self.falls.argmin(axis=2)

    def value(self, t: int = 0) -> float:
        """The first player's equilibrium value from step `t` on, in any state but 0."""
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

    The first player earns 1 a step, which the last player pays, until play falls to state 0. It
    falls with chance 1/H, less `edge`/H² for the hidden action and half as much less for action 0.
    Without a horizon, H is 1/(1 - discount) and the hidden actions stay the same at every step.

    Args:
        actions: The first player's. Nobody else's choice has any effect, as in (102).
        edge: From 0 to H/2, the default. The smaller it is, the harder the action is to find.
        other_actions: For each other player. With 1, the table does not grow with their number.
    """
    players = limits.whole_number(players, "The number of players", limits.MAX_PLAYERS)
    actions = limits.whole_number(actions, "`actions`", limits.MAX_ACTIONS, least=2)
    states = limits.whole_number(states, "`states`", limits.MAX_STATES, least=2)
    space = Space.of(states, [actions] + [other_actions] * (players - 1))
    outline = Game(space, start=None, **duration(horizon, discount, 10))
    shape = (outline.duration.horizon_or(1), states, *space.shape)
    limits.require_memory(
        math.prod(shape) * (64 + 16.0 * players),
        f"A table for {space}",
        "The other players' actions are all alike, so `other_actions=1` has the same values.",
    )
    falls = _falls(outline, edge, seed)
    chance = np.broadcast_to(falls.reshape(*falls.shape, *[1] * (players - 1)), shape)
    here = np.broadcast_to(np.arange(states).reshape(-1, *[1] * players), shape)
    signs = np.zeros(players)
    signs[-1], signs[0] = -1, 1
    game = Hard(
        (here[0, ..., None] > 0) * signs + 0.0,
        (np.stack([0 * here, here], axis=-1), np.stack([chance, 1 - chance], axis=-1)),
        horizon=outline.horizon,
        discount=discount,
    )
    game.falls = falls
    return game


def _falls(outline: Game, edge: float | None, seed: int) -> np.ndarray:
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
