"""Weighted FTRL as an online learner, with its regret (32) and two bounds on it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames._numba import kernel
from markovgames.errors import GameError
from markovgames.learners.qftrl.update import blend, moments, softmax
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.theory.schedule import Schedule, weights_of

MAX_LOSS = 1e100
"""The variance bound cubes the losses, and the cube of this still fits in a float."""

LARGE_STEP = 1 / 3
"""Theorem 3 has a term for the rounds in which the step size times the loss is above this."""


class VarianceBound(NamedTuple):
    """The three terms of Theorem 3's bound (36) on the regret, after n rounds.

    Attributes:
        variance: The term that grows with the variance of each round's losses under its policy.
        entropy: log A / η_{n+1}, the price of starting from the uniform policy.
        large_steps: The term from the rounds k in which η̂_k α_k times the largest absolute loss is
            above 1/3.
    """

    variance: float
    entropy: float
    large_steps: float

    @property
    def total(self) -> float:
        """The bound itself, which is the sum of the three terms."""
        return self.variance + self.entropy + self.large_steps


class WeightedFTRL:
    """The online learner inside Q-FTRL, to run on losses of your own.

    It keeps a weighted running average of each action's losses, and plays exponential weights (34)
    on that average. It runs the same compiled update as Q-FTRL.

    Args:
        actions: A, the number of actions.
        schedule: The weights and the step sizes. Its length is the most rounds that can be played.

    Attributes:
        policy: `(A,)` action probabilities for the next round. They start uniform, as Theorem 3
            requires.
        rounds: The number of rounds played so far.

    Raises:
        GameError: If `actions` is not a whole number above 0, or `schedule` is not a `Schedule`.

    Example:
        >>> learner = mg.theory.WeightedFTRL(2, mg.theory.Schedule.paper(rounds=100, horizon=5))
        >>> learner.update([1.0, 0.0])
        array([0.5, 0.5])
        >>> learner.regret <= learner.variance_bound.total
        True
    """

    def __init__(self, actions: int, schedule: Schedule) -> None:
        actions = limits.whole_number(actions, "The number of actions", limits.MAX_ACTIONS)
        if not isinstance(schedule, Schedule):
            raise GameError(f"Expected a Schedule(alphas, etas), not {type(schedule).__name__}.")
        self.schedule = schedule
        self.rounds = 0
        self.policy = np.full(actions, 1 / actions)
        self._gains = np.zeros(actions)  # -L_k, since the update is written for gains
        self._paid = self._variance = self._large = self._norm = 0.0

    def update(self, losses: ArrayLike) -> np.ndarray:
        """Play one round, or several, and learn from the losses.

        Args:
            losses: Each action's loss: `(A,)` for one round, or `(n, A)` for n rounds. A loss may
                have either sign.

        Returns:
            The action probabilities with which those rounds were played, in the shape of `losses`.

        Raises:
            GameError: If `losses` has another shape, if a loss is NaN or above 1e100 in size, or if
                the schedule has too few rounds left.
        """
        losses = as_floats(losses, "`losses`")
        gains = -np.ascontiguousarray(self._checked(losses))
        now = slice(self.rounds, self.rounds + len(gains))
        policies = np.tile(self.policy, (len(gains) + 1, 1))
        means, variances = _follow(
            gains, self.schedule.alphas[now], self.schedule.etas[now], self._gains, policies
        )
        self._add_up(now, -means, variances, np.abs(gains).max(axis=1))
        self.policy = policies[-1].copy()
        self.rounds = now.stop
        return policies[:-1].reshape(losses.shape)

    @property
    def regret(self) -> float:
        """The regret (32) so far: the weighted loss paid, minus that of the best fixed action."""
        return float(self._paid + self._gains.max())

    @property
    def variance_bound(self) -> VarianceBound:
        """Theorem 3's bound (36) on `regret`, term by term."""
        return VarianceBound(5 / 3 * self._variance, self._entropy(), 3 * self._large)

    @property
    def norm_bound(self) -> float:
        """The usual bound on `regret`, which ignores the variance.

        After n rounds it is log A / η_{n+1} + ½ Σ_k w_k η̂_k α_k max |loss_k|². Here w are the
        weights (5), and η̂ the effective step sizes (35).
        """
        return self._entropy() + self._norm / 2

    def _entropy(self) -> float:
        eta = self.schedule.etas[self.rounds - 1] if self.rounds else math.inf
        return math.log(len(self.policy)) / float(eta)

    def _add_up(
        self, now: slice, paid: np.ndarray, variances: np.ndarray, norms: np.ndarray
    ) -> None:
        """Each sum has the weights (5), so it is a running average too."""
        alphas = self.schedule.alphas[now]
        steps = self.schedule.eta_hats[now] * alphas
        large = np.where(steps * norms > LARGE_STEP, steps**2 * norms**3, 0)
        new = np.array([paid, steps * variances, large, steps * norms**2]) @ weights_of(alphas)
        old = np.array([self._paid, self._variance, self._large, self._norm])
        sums = old * np.prod(1 - alphas) + new
        self._paid, self._variance, self._large, self._norm = sums.tolist()

    def _checked(self, losses: np.ndarray) -> np.ndarray:
        rows = np.atleast_2d(losses)
        actions = len(self.policy)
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
    means = np.empty(rounds)
    variances = np.empty(rounds)
    scratch = np.empty((2, 1))
    scores = average.reshape(actions, 1)
    policies = out.reshape(rounds + 1, actions, 1)
    for k in range(rounds):
        moments(policies[k], gains[k].reshape(actions, 1), means[k:], variances[k:])
        blend(average, gains[k], alphas[k])
        softmax(scores, etas[k:], policies[k + 1], scratch)
    return means, variances
