"""How long play lasts, and how much each of its steps counts."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

_TINY = 1e-300
"""Stands for 0 where a logarithm is taken."""


@dataclass(frozen=True, eq=False)
class Duration:
    """A horizon, a discount, or both.

    Attributes:
        horizon: The number of steps, or None if discounted play may go on for ever.
        discounts: (m,) each player's discount; 1 where there is none.
    """

    horizon: int | None
    discounts: np.ndarray

    def with_horizon(self, horizon: int | None) -> "Duration":
        return replace(self, horizon=horizon)

    def same_as(self, other: "Duration") -> bool:
        return self.horizon == other.horizon and np.array_equal(self.discounts, other.discounts)

    @property
    def is_endless(self) -> bool:
        return self.horizon is None

    @property
    def is_discounted(self) -> bool:
        """Whether some player discounts."""
        return bool(self.discounts.min() < 1)

    @property
    def fades(self) -> bool:
        """Whether every player discounts, so that late steps hardly count."""
        return bool(self.discounts.max() < 1)

    @property
    def has_one_discount(self) -> bool:
        return bool((self.discounts == self.discounts[0]).all())

    @property
    def has_a_future(self) -> bool:
        """Whether any player cares where the first move leads."""
        return self.horizon != 1 and bool(self.discounts.any())

    @property
    def most_steps(self) -> float:
        """The horizon, or infinity."""
        return self.horizon_or(math.inf)  # type: ignore[arg-type]

    def horizon_or(self, steps: int) -> int:
        """The horizon or, in an endless game, `steps`."""
        return steps if self.horizon is None else self.horizon

    def capped(self, steps: int) -> int:
        """`steps`, or the horizon if that comes sooner."""
        return min(steps, self.horizon_or(steps))

    def is_last(self, t: int) -> bool:
        return t + 1 == self.horizon

    def truncation_horizon(self, share: float) -> int:
        """The fewest steps after which at most `share` of any player's return is still to come."""
        largest = float(self.discounts.max())
        if largest == 1:
            return self.horizon_or(1)
        if largest == 0 or share >= 1:
            return 1
        return self.capped(math.ceil(math.log(max(share, _TINY)) / math.log(largest)))

    def steps_to_play(self, share: float) -> int:
        """Every step up to the horizon or, in an endless game, the `truncation_horizon`."""
        return self.truncation_horizon(share) if self.horizon is None else self.horizon

    def discounted_length(self, steps: ArrayLike) -> np.ndarray:
        """(..., m): the discounted sum of 1 per step, over `steps`, which may be infinite."""
        steps = np.asarray(steps, float)[..., None]
        is_discounted = self.discounts < 1
        # 1 - discount**steps would lose its digits near a discount of 1.
        rates = np.log(np.where(is_discounted, np.maximum(self.discounts, _TINY), 0.5))
        return np.where(is_discounted, np.expm1(steps * rates) / np.expm1(rates), steps)

    def length_left(self, t: ArrayLike = 0) -> np.ndarray:
        """(..., m): the `discounted_length` of the rest of a play that stands at step `t`."""
        return self.discounted_length(self.most_steps - np.asarray(t, float))

    def __str__(self) -> str:
        parts = [] if self.horizon is None else [f"horizon {self.horizon:,}"]
        if self.is_discounted:
            shown = self.discounts[:1] if self.has_one_discount else self.discounts
            parts.append("discount " + "/".join(f"{discount:g}" for discount in shown))
        return ", ".join(parts)


def return_bounds(
    reward_range: np.ndarray, lengths: np.ndarray, may_end: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that a play with these (..., m) discounted lengths can earn."""
    low, high = reward_range.T
    if not may_end:
        return low * lengths, high * lengths
    first = np.minimum(lengths, 1)  # A play may end after any move, but not before one.
    return np.minimum(low * first, low * lengths), np.maximum(high * first, high * lengths)


def implied_returns(returns: np.ndarray, old: Duration, new: Duration) -> np.ndarray | None:
    """The (m, 2) range of returns under `new` that follows from their range under `old`.

    Each holds from every step on. It is None if `new` has steps that `old` says nothing of.
    """
    if new.most_steps > old.most_steps:
        return None
    # Write G[k] for the old return from k steps on, which is 0 once play has ended, and g and h
    # for the old and the new discount. A reward is G[k] - g * G[k + 1], so n steps now earn
    #     G[0] + (h - g) * (G[1] + h * G[2] + … + h**(n - 2) * G[n - 1]) - g * h**(n - 1) * G[n].
    weight = (new.discounts - old.discounts) * new.length_left(1)
    added = np.maximum(weight, 0)
    # The last term is 0 at the old horizon. With it, the negative weights add up to at most g.
    taken = old.discounts if new.most_steps < old.most_steps else np.maximum(-weight, 0)
    low, high = returns.T
    least = np.minimum(low, 0)
    most = np.maximum(high, 0)
    return np.column_stack(
        [low + added * least - taken * most, high + added * most - taken * least]
    )
