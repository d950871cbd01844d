"""Small zero-sum games with known values."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.model.tabular import TabularGame

USUAL_HORIZON = 10
"""The horizon of most built-in games, if none is given. Chosen by judgement, to solve quickly."""


def duration(
    horizon: int | None, discount: float | None, usual: int = USUAL_HORIZON
) -> dict[str, Any]:
    """The horizon and discount to use: the usual horizon, unless either is given."""
    return {
        "horizon": usual if horizon is None and discount is None else horizon,
        "discount": discount,
    }


def opposed(rewards: ArrayLike) -> np.ndarray:
    """Both players' rewards in a zero-sum game, from the first's."""
    rewards = np.asarray(rewards, np.float64)
    return np.stack([rewards, 0.0 - rewards], axis=-1)


def big_match(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """The Big Match: the top row freezes that step's payoff for good. Its value is H/2.

    In the state "live", the row player earns 1 for top against left, or for bottom against right,
    and otherwise 0. Bottom stays in "live". Top leads to "won" if it earned 1, and to "lost" if it
    did not. From then on, the row player earns that same amount at every step.

    Args:
        horizon: The number of steps. It is 10 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.

    Returns:
        A zero-sum game with 3 states and 2 actions per player. Play starts in "live".

    Raises:
        GameError: If `horizon` or `discount` is out of range.

    Example:
        >>> solution = mg.solve(mg.games.big_match(horizon=4))
        >>> round(float(solution.values[0, 0]), 6)
        2.0
    """
    successors = np.array([[[1, 2], [0, 0]], np.full((2, 2), 1), np.full((2, 2), 2)])
    return TabularGame(
        opposed([np.eye(2), np.ones((2, 2)), np.zeros((2, 2))]),
        np.eye(3)[successors],
        players=["row", "column"],
        states=["live", "won", "lost"],
        actions=[["top", "bottom"], ["left", "right"]],
        start="live",
        **duration(horizon, discount),
    )


def intrusion(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """A defender limits the damage of an attacker, and restores the system by matching its move.

    The defender watches target A or B, and the attacker hits one. An unwatched hit does a damage of
    0.5 on A or 1 on B, and leaves the system "compromised". A watched hit leaves it "healthy". Each
    step that begins in "compromised" does a further damage of 1. The defender pays the damage to
    the attacker.

    Args:
        horizon: The number of steps. It is 10 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.

    Returns:
        A zero-sum game with 2 states and 2 actions per player. Play starts in "healthy".

    Raises:
        GameError: If `horizon` or `discount` is out of range.

    Example:
        >>> list(mg.games.intrusion().states)
        ['healthy', 'compromised']
    """
    damage = np.array([[[0, 1], [0.5, 0]], [[1, 2], [1.5, 1]]])
    return TabularGame(
        opposed(-damage),
        np.eye(2)[[[[0, 1], [1, 0]]] * 2],
        players=["defender", "attacker"],
        states=["healthy", "compromised"],
        actions=[["watch A", "watch B"], ["hit A", "hit B"]],
        start="healthy",
        **duration(horizon, discount),
    )


def jamming(horizon: int | None = None, discount: float | None = None) -> TabularGame:
    """A radio user looks for a free channel, of four, that a jammer has not picked.

    A state shows each channel as busy (B) or free (F). At each step, each channel flips with
    probability 0.75. The user picks one of channels 1 to 3, and the jammer one of 2 to 4. If they
    differ, the user earns the probability that its channel is free after the flip.

    Args:
        horizon: The number of steps. It is 5 if neither it nor `discount` is given.
        discount: The factor by which a reward shrinks for each step of delay. Given alone, it
            makes a game with no horizon.

    Returns:
        A zero-sum game with 16 states and 3 actions per player. Play starts in "BBBB".

    Raises:
        GameError: If `horizon` or `discount` is out of range.
    """
    free = np.array(list(itertools.product((0, 1), repeat=4)))
    transitions = np.where(free[:, None] != free, 0.75, 0.25).prod(axis=2)
    user = [1, 2, 3]
    jammer = [2, 3, 4]
    scores = (transitions @ free)[:, :3, None] * np.not_equal.outer(user, jammer)
    return TabularGame(
        opposed(scores),
        np.broadcast_to(transitions[:, None, None], (16, 3, 3, 16)),
        players=["user", "jammer"],
        states=["".join("BF"[bit] for bit in row) for row in free],
        actions=[user, jammer],
        start="BBBB",
        **duration(horizon, discount, usual=5),
    )
