"""The value of play once it takes an *exit*: a move out of the states that were learnt.

A policy is uniform in those states. Rollouts of uniform play price the moves that lead to them,
for the plan.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from markovgames.model.duration import Duration, return_bounds

# Each of these numbers is a judgement.

FEWEST_ROLLOUTS = 4
"""Rollouts are cut short, and their returns scaled up, rather than fall below this number."""
KEPT_ROLLOUTS = 1 << 15
"""So many of the latest rollouts are kept for the next fit. This bounds the time of a fit."""
LEAST_LENGTH_SPREAD = 1 / 8
"""A line gets an intercept only if its lengths deviate by more than this share of their mean."""
ASSUMED_NOISE = 0.8
"""The share of the rollouts' variance that counts as noise, if too few moves have two to tell."""


class Exits(NamedTuple):
    """Moves that were seen to lead to a state that is not learnt."""

    steps: np.ndarray  # (n,)
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    successors: np.ndarray  # (n,)

    def take(self, which: np.ndarray) -> "Exits":
        return Exits(*(column[which] for column in self))


class _Lines(NamedTuple):
    """For each key, a return as a straight line in the discounted length that is left.

    The slope is a reward per step. The intercept holds what is paid once, on arrival or at the end.
    """

    keys: np.ndarray  # (k,), rising
    intercepts: np.ndarray  # (k, m)
    slopes: np.ndarray  # (k, m)
    trust: np.ndarray  # (k, m): the weight on a key's own line, against that of a coarser grouping

    def refine(self, coarser: np.ndarray, keys: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(n, m) `coarser` returns, moved towards those of the keys that have a line."""
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        trust = self.trust[at] * (self.keys[at] == keys)[:, None]
        return (1 - trust) * coarser + trust * (self.intercepts[at] + self.slopes[at] * lengths)

    @classmethod
    def fitted(
        cls, keys: np.ndarray, lengths: np.ndarray, returns: np.ndarray, coarser: np.ndarray | None
    ) -> "_Lines":
        """Least squares for each key. `coarser` holds the returns that a coarser fit predicts."""
        distinct, group, counts = np.unique(keys, return_inverse=True, return_counts=True)

        def mean(columns: np.ndarray) -> np.ndarray:
            return np.stack([np.bincount(group, own) / counts for own in columns.T], axis=1)

        mean_length = mean(lengths)
        mean_return = mean(returns)
        centred = lengths - mean_length[group]
        variance = mean(centred**2)
        covariance = mean(centred * (returns - mean_return[group]))
        # Few lengths, or nearly equal ones, cannot tell the intercept from the slope.
        has_enough = counts[:, None] >= FEWEST_ROLLOUTS
        is_spread = has_enough & (variance > (LEAST_LENGTH_SPREAD * mean_length) ** 2)
        slopes = np.divide(covariance, variance, out=mean_return / mean_length, where=is_spread)
        intercepts = np.where(is_spread, mean_return - slopes * mean_length, 0)
        if coarser is None:
            return cls(distinct, intercepts, slopes, np.ones_like(slopes))
        residuals = returns - intercepts[group] - slopes[group] * lengths
        return cls(distinct, intercepts, slopes, _trust(counts, residuals, returns - coarser))


def _trust(counts: np.ndarray, own_errors: np.ndarray, coarser_errors: np.ndarray) -> np.ndarray:
    """(k, m): the share of each group's departure from the coarser fit that is not noise.

    A plan would chase the moves whose one rollout was lucky. This is the empirical Bayes weight.
    """
    size = np.abs(coarser_errors).max(axis=0) + 1e-300  # Squares of rewards may overflow.
    total = ((coarser_errors / size) ** 2).mean(axis=0)
    repeats = counts.sum() - len(counts)
    noise = ASSUMED_NOISE * total
    if repeats >= FEWEST_ROLLOUTS:
        noise = ((own_errors / size) ** 2).sum(axis=0) / repeats
    signal = counts[:, None] * np.maximum(total - noise, 0)
    return np.divide(signal, signal + noise, out=np.ones_like(signal), where=noise > 0)


def groupings(states: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    """Keys that group moves ever more finely: all together, by state, and by joint action."""
    cells = states.astype(np.uint64)
    for column in ranks.T:
        cells = cells * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    return [np.zeros_like(states), states, cells]


class Rollouts(NamedTuple):
    """What uniform play earned after n exits."""

    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    lengths: np.ndarray  # (n, m): the discounted length that was left
    returns: np.ndarray  # (n, m)


@dataclass(frozen=True, eq=False)
class ExitValues:
    """What each player earns after an exit, from rollouts of uniform play.

    A move that has no rollout of its own borrows those of its state, or else all of them. No side
    is favoured, so the values of a zero-sum pair stay opposed.
    """

    duration: Duration
    reward_range: np.ndarray
    saw_an_end: bool = False
    rollouts: Rollouts | None = None
    lines: tuple[_Lines, ...] = ()

    @property
    def is_sampled(self) -> bool:
        return self.rollouts is not None

    def after(self, t: int, states: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(n, m): the discounted value of what follows, if these moves at step `t` are exits."""
        length = self.duration.length_left(t + 1)
        values = np.zeros(ranks.shape)
        for lines, keys in zip(self.lines, groupings(states, ranks), strict=False):
            values = lines.refine(values, keys, length)
        bounds = return_bounds(self.reward_range, length, self.saw_an_end)
        return self.duration.discounts * values.clip(*bounds)

    def with_rollouts(self, more: Rollouts, saw_an_end: bool) -> "ExitValues":
        """The values, fitted again to the rollouts that were kept and to `more`."""
        if self.rollouts is not None:
            more = Rollouts(*map(np.concatenate, zip(self.rollouts, more, strict=True)))
        lines: list[_Lines] = []
        fit = np.zeros_like(more.returns)
        for keys in groupings(more.states, more.ranks):
            lines.append(_Lines.fitted(keys, more.lengths, more.returns, fit if lines else None))
            fit = lines[-1].refine(fit, keys, more.lengths)
        return replace(
            self,
            saw_an_end=self.saw_an_end or saw_an_end,
            rollouts=Rollouts(*(column[-KEPT_ROLLOUTS:] for column in more)),
            lines=tuple(lines),
        )
