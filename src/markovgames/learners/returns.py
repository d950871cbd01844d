"""What the steps that are left can add to a return."""

from typing import Any

import numpy as np

from markovgames.model.game import Game


def discounted_length(discounts: np.ndarray, steps: Any) -> np.ndarray:
    """(..., m): the discounted sum of 1 a step, over each of `steps`, which may be infinite."""
    steps = np.asarray(steps, float)[..., None]
    # 1 - discount**steps would lose its digits near a discount of 1.
    rates = np.log(np.where(discounts < 1, np.maximum(discounts, 1e-300), 0.5))
    return np.where(discounts < 1, np.expm1(steps * rates) / np.expm1(rates), steps)


def steps_left(game: Game, steps: Any) -> np.ndarray:
    """How many moves remain, at most, when play stands at each of `steps`."""
    return (game.horizon or np.inf) - np.asarray(steps, float)


def return_bounds(
    reward_range: np.ndarray, lengths: np.ndarray, may_end: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that a play with these (..., m) discounted lengths can earn."""
    low, high = reward_range.T
    if not may_end:
        return low * lengths, high * lengths
    first = np.minimum(lengths, 1)  # A play may end after any move, but not before one.
    return np.minimum(low * first, low * lengths), np.maximum(high * first, high * lengths)
