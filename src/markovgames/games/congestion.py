"""A game for many players that is never stored as a table."""

import math
from functools import partial
from typing import Any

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
    rng: Any,
) -> tuple[np.ndarray, np.ndarray]:
    leader = (rng.random(len(states)) * actions.shape[1]).astype(np.int64)
    route = actions[np.arange(len(states)), leader]
    return leads_to[states, route], _rewards(worth, states, actions)


class Congestion(StructuredGame):
    worth: np.ndarray  # (S, m, A)
    leads_to: np.ndarray  # (S, A)

    def action_values(self, shares: np.ndarray, onward: np.ndarray) -> np.ndarray:
        players = shares.shape[2]
        others = shares.sum(axis=2, keepdims=True) - shares
        later = onward[self.leads_to].transpose(0, 2, 1)
        led_by_others = np.einsum("csia,sia->csi", others, later)[..., None]
        return self.worth * (1 - others / max(players - 1, 1)) + (later + led_by_others) / players

    def tabular(self) -> TabularGame:
        shape, players = (len(self.states), *self.space.shape), len(self.players)
        size = math.prod(shape) * players * 80.0
        limits.require_memory(size, f"A table for {self.space}", TOO_LARGE_TO_STORE)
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

    The route of one player, picked at random, sets the next state. The game needs no table of
    joint actions, yet `evaluate` is exact on it.
    """
    players = limits.whole_number(players, "The number of players", limits.MAX_PLAYERS)
    space = Space.of(states, [actions] * players)
    states, actions = len(space.states), space.shape[0]
    rng = np.random.default_rng(limits.whole_number(seed, "The seed", 2**128, least=0))
    worth = 0.7 * rng.random((states, 1, actions)) + 0.3 * rng.random((states, players, actions))
    leads_to = rng.integers(states, size=(states, actions))
    game = Congestion.vectorized(
        partial(_step, worth, leads_to),
        states=states,
        actions=space.shape,
        reward_range=(0, 1),
        stationary=True,
        **duration(horizon, discount, 10),
    )
    game.worth, game.leads_to = worth, leads_to
    return game
