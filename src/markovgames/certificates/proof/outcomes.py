"""What a proof keeps of its calls: the rewards' moments, for each arm and next state."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.collection.tally import HASH_MULTIPLIER
from markovgames.model.space import offsets

DRAWN = -1
"""The rank of a player whose action is drawn from the policy at each call."""
MEAN, SQUARES, LEAST, MOST = range(4)
"""The moments of an entry's rewards. The squares are of distances from the mean."""

_STATE_BITS = 32


class Arms(NamedTuple):
    """n ways of calling the simulator. Each gives independent samples of one distribution."""

    steps: np.ndarray  # (n,)
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m), which may be DRAWN

    @property
    def is_listed(self) -> np.ndarray:
        """(n,): whether the arm is one joint action."""
        return (self.ranks != DRAWN).all(axis=1)

    def take(self, which: np.ndarray | slice) -> "Arms":
        return Arms(*(column[which] for column in self))


class Entries(NamedTuple):
    """Calls, grouped by arm and next state."""

    codes: np.ndarray  # (E,): the arm, above the next state plus 1
    counts: np.ndarray  # (E,)
    moments: np.ndarray  # (E, m, 4)

    @property
    def arms(self) -> np.ndarray:
        return self.codes >> _STATE_BITS

    @property
    def successors(self) -> np.ndarray:
        return (self.codes & ((1 << _STATE_BITS) - 1)) - 1

    def take(self, which: np.ndarray) -> "Entries":
        return Entries(*(column[which] for column in self))

    def renamed(self, arms: np.ndarray, successors: np.ndarray) -> "Entries":
        """The same entries, in another numbering."""
        return self._replace(codes=_coded(arms, successors))


class Outcomes(NamedTuple):
    """Entries in the order of their arms, as kernels read them."""

    start: np.ndarray  # (arms + 1,)
    successors: np.ndarray  # (E,), END included
    counts: np.ndarray  # (E,)
    moments: np.ndarray  # (E, m, 4)


def no_entries(players: int) -> Entries:
    return Entries(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, players, 4)))


def pooled(parts: Sequence[Entries]) -> Entries:
    """All these entries, with those of one code merged."""
    return Entries(*_pooled(*map(np.concatenate, zip(*parts, strict=True))))


def entries_of(
    arms: np.ndarray, successors: np.ndarray, rewards: np.ndarray, units: np.ndarray
) -> Entries:
    """The entries of n calls, whose (m, n) rewards are to be divided by the (m,) `units`."""
    moments = _lone_moments(rewards, units)
    return Entries(*_pooled(_coded(arms, successors), np.ones(len(arms)), moments))


def by_arm(entries: Entries, arms: int) -> tuple[Entries, Outcomes]:
    """The entries in the order of their codes, and the same as `Outcomes` of so many arms."""
    entries = entries.take(np.argsort(entries.codes, kind="stable"))
    start = offsets(np.bincount(entries.arms, minlength=arms))
    return entries, Outcomes(start, entries.successors, entries.counts, entries.moments)


def _coded(arms: np.ndarray, successors: np.ndarray) -> np.ndarray:
    return (arms << _STATE_BITS) + successors + 1


@kernel
def _lone_moments(rewards: np.ndarray, units: np.ndarray) -> np.ndarray:
    moments = np.zeros((rewards.shape[1], len(units), 4))
    for k in range(len(moments)):
        for i in range(len(units)):
            reward = rewards[i, k] / units[i]
            moments[k, i, MEAN] = moments[k, i, LEAST] = moments[k, i, MOST] = reward
    return moments


@kernel
def _pooled(
    codes: np.ndarray, counts: np.ndarray, moments: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge moments as Chan, Golub and LeVeque do. It works in place, towards the front."""
    size = 2
    while size < 2 * len(codes):
        size *= 2
    places = np.full(size, -1, np.int32)
    used = 0
    for k in range(len(codes)):
        row = ((codes[k] * HASH_MULTIPLIER) >> 33) & (size - 1)
        while places[row] >= 0 and codes[places[row]] != codes[k]:
            row = (row + 1) & (size - 1)
        if places[row] < 0:
            places[row] = used
            codes[used] = codes[k]
            counts[used] = counts[k]
            for i in range(moments.shape[1]):
                for moment in range(4):
                    moments[used, i, moment] = moments[k, i, moment]
            used += 1
            continue
        at = places[row]
        share = counts[k] / (counts[at] + counts[k])
        for i in range(moments.shape[1]):
            change = moments[k, i, MEAN] - moments[at, i, MEAN]
            moments[at, i, MEAN] += share * change
            moments[at, i, SQUARES] += moments[k, i, SQUARES] + change**2 * share * counts[at]
            moments[at, i, LEAST] = min(moments[at, i, LEAST], moments[k, i, LEAST])
            moments[at, i, MOST] = max(moments[at, i, MOST], moments[k, i, MOST])
        counts[at] += counts[k]
    return codes[:used].copy(), counts[:used].copy(), moments[:used].copy()
