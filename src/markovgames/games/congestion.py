"""A game for many players that is never stored as a table."""

import math
from functools import partial

import numpy as np

from markovgames.games.classics import duration
from markovgames.model import limits
from markovgames.model.arrays import TOO_LARGE_TO_STORE
from markovgames.model.space import Space
from markovgames.model.structured import StructuredGame
from markovgames.model.tabular import TabularGame


def _rewards(worth: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """(n, m): a route's worth to a player, less the share of the others who take it too."""
    _, players, routes = worth.shape
    taken = actions + routes * np.arange(len(actions))[:, None]
    others = np.bincount(taken.ravel())[taken] - 1
    own = worth.ravel()[(states[:, None] * players + np.arange(players)) * routes + actions]
    return own * (1 - others / max(players - 1, 1))


def _step(
    worth: np.ndarray,
    leads_to: np.ndarray,
    t: int,
    states: np.ndarray,
    actions: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    leader = (rng.random(len(states)) * actions.shape[1]).astype(np.int64)
    route = actions[np.arange(len(states)), leader]
    return leads_to[states, route], _rewards(worth, states, actions)


class Congestion(StructuredGame):
    """A simulator whose structure lets `evaluate` score a policy exactly, without a table.

    Attributes:
        worth: `(S, m, A)`: what each route earns each player, if no other player takes it.
        leads_to: `(S, A)`: the next state that each route leads to.
    """

    worth: np.ndarray
    leads_to: np.ndarray

    def action_values(self, probabilities: np.ndarray, onward: np.ndarray) -> np.ndarray:
        players = probabilities.shape[2]
        others = probabilities.sum(axis=2, keepdims=True) - probabilities
        later = onward[self.leads_to].transpose(0, 2, 1)
        led_by_others = np.einsum("csia,sia->csi", others, later)[..., None]
        return self.worth * (1 - others / max(players - 1, 1)) + (later + led_by_others) / players

    def tabular(self) -> TabularGame:
        shape = (len(self.states), *self.space.shape)
        players = len(self.players)
        peak_bytes = math.prod(shape) * players * 80.0
        limits.require_memory(peak_bytes, f"A table for {self.space}", TOO_LARGE_TO_STORE)
        states, actions = self.space.cells()
        successors = self.leads_to[states[:, None], actions].reshape(*shape, players)
        return TabularGame(
            _rewards(self.worth, states, actions).reshape(*shape, players),
            (successors, np.full(successors.shape, 1 / players)),
            horizon=self.horizon,
            discount=self.discounts,
            start=dict(zip(self.starts.tolist(), self.start_weights, strict=True)),
        )


def congestion(
    players: int = 6,
    actions: int = 3,
    states: int = 10,
    horizon: int | None = None,
    discount: float | None = None,
    *,
    seed: int = 0,
) -> Congestion:
    """Many players pick routes, which are worth less the more of them take the same one.

    A route has a random worth from 0 to 1, for each state and player. A player earns that worth,
    times the fraction of the other players who take a different route. The route of one player,
    picked at random, sets the next state.

    Args:
        players: The number of players.
        actions: The number of routes.
        states: The number of states.
        horizon: The number of steps. It is 10 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.
        seed: The same seed gives the same game.

    Returns:
        A general-sum simulator, in which play may start in any state. It stores no table of joint
        actions, yet `evaluate` is exact on it.

    Raises:
        GameError: If an argument is out of range.

    Example:
        >>> len(mg.games.congestion(players=20).players)
        20
    """
    players = limits.whole_number(players, "The number of players", limits.MAX_PLAYERS)
    space = Space.of(states, [actions] * players)
    states = len(space.states)
    actions = space.shape[0]
    rng = np.random.default_rng(limits.whole_number(seed, "The seed", 2**128, least=0))
    worth = 0.7 * rng.random((states, 1, actions)) + 0.3 * rng.random((states, players, actions))
    leads_to = rng.integers(states, size=(states, actions))
    game = Congestion.vectorized(
        partial(_step, worth, leads_to),
        states=states,
        actions=space.shape,
        reward_range=(0, 1),
        stationary=True,
        **duration(horizon, discount),
    )
    game.worth = worth
    game.leads_to = leads_to
    return game
