"""Weighted FTRL as an online learner, with its regret (32) and two bounds on it."""

import math
from typing import Any, NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.errors import GameError
from markovgames.learners.qftrl.update import blend, moments, softmax
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.theory.schedule import Schedule, weights_of

MAX_LOSS = 1e100
"""The bound cubes the losses."""


class VarianceBound(NamedTuple):
    """The three terms of (36)."""

    variance: float
    entropy: float  # log A / eta_{n+1}
    large_steps: float  # from rounds in which eta-hat alpha |loss| is above 1/3

    @property
    def total(self) -> float:
        return self.variance + self.entropy + self.large_steps


class WeightedFTRL:
    """Exponential weights (34) on a running average of losses, by Q-FTRL's own update.

    Attributes:
        policy: (A,) what to play in the next round. It starts uniform, as Theorem 3 needs.
        rounds: The number of losses seen.
    """

    def __init__(self, actions: int, schedule: Schedule) -> None:
        actions = limits.whole_number(actions, "The number of actions", limits.MAX_ACTIONS)
        if not isinstance(schedule, Schedule):
            raise GameError(f"Expected a Schedule(alphas, etas), not {type(schedule).__name__}.")
        self.schedule, self.rounds = schedule, 0
        self.policy = np.full(actions, 1 / actions)
        self._gains = np.zeros(actions)  # -L_k, since the update is written for gains
        self._paid = self._variance = self._large = self._norm = 0.0

    def update(self, losses: Any) -> np.ndarray:
        """Take one round's `(A,)` losses, or `(n, A)` for n rounds. They may have either sign.

        Returns the policies that those rounds were played with, in the same shape.
        """
        losses = as_floats(losses, "`losses`")
        gains = -np.ascontiguousarray(self._checked(losses))
        now = slice(self.rounds, self.rounds + len(gains))
        policies = np.tile(self.policy, (len(gains) + 1, 1))
        means, variances = _follow(
            gains, self.schedule.alphas[now], self.schedule.etas[now], self._gains, policies
        )
        self._add_up(now, -means, variances, np.abs(gains).max(axis=1))
        self.policy, self.rounds = policies[-1].copy(), now.stop
        return policies[:-1].reshape(losses.shape)

    @property
    def regret(self) -> float:
        """(32): the weighted loss paid, less that of the best fixed action."""
        return float(self._paid + self._gains.max())

    @property
    def variance_bound(self) -> VarianceBound:
        """Theorem 3's bound on `regret`."""
        return VarianceBound(5 / 3 * self._variance, self._entropy(), 3 * self._large)

    @property
    def norm_bound(self) -> float:
        """The usual bound: log A / eta_{n+1} + 1/2 sum_k w_k eta-hat_k alpha_k max |loss_k|^2."""
        return self._entropy() + self._norm / 2

    def _entropy(self) -> float:
        eta = self.schedule.etas[self.rounds - 1] if self.rounds else math.inf
        return math.log(len(self.policy)) / float(eta)

    def _add_up(self, now: slice, paid: Any, variances: Any, norms: Any) -> None:
        """Each sum has the weights (5), so it is a running average too."""
        alphas = self.schedule.alphas[now]
        steps = self.schedule.eta_hats[now] * alphas
        large = np.where(steps * norms > 1 / 3, steps**2 * norms**3, 0)
        new = np.array([paid, steps * variances, large, steps * norms**2]) @ weights_of(alphas)
        old = np.array([self._paid, self._variance, self._large, self._norm])
        sums = old * np.prod(1 - alphas) + new
        self._paid, self._variance, self._large, self._norm = sums.tolist()

    def _checked(self, losses: np.ndarray) -> np.ndarray:
        rows, actions = np.atleast_2d(losses), len(self.policy)
        if rows.shape[1:] != (actions,) or not len(rows):
            raise GameError(
                f"`losses` has shape {losses.shape}, not ({actions},) or (n, {actions})."
            )
        if not (np.abs(rows) <= MAX_LOSS).all():
            raise GameError(f"`losses` must be finite, and at most {MAX_LOSS:g} in size.")
        if self.rounds + len(rows) > len(self.schedule):
            raise GameError(
                f"The schedule has {len(self.schedule):,} rounds, and these losses would make "
                f"{self.rounds + len(rows):,}. Give a longer schedule."
            )
        return rows


@kernel
def _follow(
    gains: np.ndarray, alphas: np.ndarray, etas: np.ndarray, average: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out[1:]` with policies. Returns each round's mean and variance of the gains."""
    rounds, actions = gains.shape
    means, variances, scratch = np.empty(rounds), np.empty(rounds), np.empty((2, 1))
    scores, policies = average.reshape(actions, 1), out.reshape(rounds + 1, actions, 1)
    for k in range(rounds):
        moments(policies[k], gains[k].reshape(actions, 1), means[k:], variances[k:])
        blend(average, gains[k], alphas[k])
        softmax(scores, etas[k:], policies[k + 1], scratch)
    return means, variances
