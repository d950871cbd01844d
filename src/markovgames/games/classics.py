"""Small zero-sum games with known values."""

import itertools
from typing import Any

import numpy as np

from markovgames.model.tabular import TabularGame


def duration(horizon: int | None, discount: Any, usual: int) -> dict[str, Any]:
    """The horizon and discount to use: the usual horizon, unless either is given."""
    return {
        "horizon": usual if horizon is None and discount is None else horizon,
        "discount": discount,
    }


def opposed(rewards: Any) -> np.ndarray:
    """Both players' rewards in a zero-sum game, from the first's."""
    rewards = np.asarray(rewards, np.float64)
    return np.stack([rewards, 0.0 - rewards], axis=-1)


def big_match(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """The Big Match: the top row freezes that step's payoff for good. Its value is H/2."""
    successors = np.array([[[1, 2], [0, 0]], np.full((2, 2), 1), np.full((2, 2), 2)])
    return TabularGame(
        opposed([np.eye(2), np.ones((2, 2)), np.zeros((2, 2))]),
        np.eye(3)[successors],
        players=["row", "column"],
        states=["live", "won", "lost"],
        actions=[["top", "bottom"], ["left", "right"]],
        start="live",
        **duration(horizon, discount, 10),
    )


def intrusion(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """A defender limits the damage of an attacker, and restores the system by matching its move."""
    damage = np.array([[[0, 1], [0.5, 0]], [[1, 2], [1.5, 1]]])
    return TabularGame(
        opposed(-damage),
        np.eye(2)[[[[0, 1], [1, 0]]] * 2],
        players=["defender", "attacker"],
        states=["healthy", "compromised"],
        actions=[["watch A", "watch B"], ["hit A", "hit B"]],
        start="healthy",
        **duration(horizon, discount, 10),
    )


def jamming(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """A radio user looks for a free channel, of four, that a jammer has not picked.

    A state shows each channel as busy (B) or free (F). Each flips with chance 0.75 a step.
    """
    free = np.array(list(itertools.product((0, 1), repeat=4)))
    moves = np.where(free[:, None] != free, 0.75, 0.25).prod(axis=2)
    user, jammer = [1, 2, 3], [2, 3, 4]
    scores = (moves @ free)[:, :3, None] * np.not_equal.outer(user, jammer)
    return TabularGame(
        opposed(scores),
        np.broadcast_to(moves[:, None, None], (16, 3, 3, 16)),
        players=["user", "jammer"],
        states=["".join("BF"[bit] for bit in row) for row in free],
        actions=[user, jammer],
        start="BBBB",
        **duration(horizon, discount, 5),
    )
