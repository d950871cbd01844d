"""Forget what a huge penalty did to the first rounds of `QFTRL()`.

Those rounds try every action. The weight of a round falls only as 1 / k², which never makes up for
a penalty of 1e12, so the first rounds are left out of the output, and out of the step size.
"""

import numpy as np

from markovgames._numba import kernel_noalloc
from markovgames.learners.qftrl.kernel import Learners

# Each of these numbers is a judgement, for the reason given.

TRIAL_SHARE = 1 / 16
"""The share of the updates that is left out of the output. They carry its square, 0.4%, of the
weight."""
TRIAL_UPDATES = 6
"""The fewest that are left out, so that a sure penalty has time to drive its action out of play."""
CONTENDERS = 1 / 8
"""What is at stake is the spread of the payoffs over this share of the actions, from the best."""
REMOTE = 100.0
"""A payoff that lies this many such spreads away comes from a penalty or a windfall."""
ABANDONED = 1e-5
"""An action that has fallen below this probability in the first updates is not played next."""


def trial_updates(updates: int) -> int:
    """How many first updates are left out of the output."""
    return min(updates // 2, max(TRIAL_UPDATES, int(TRIAL_SHARE * updates)))


def pauses(trial: int) -> list[int]:
    """The updates after which to call `forget_extremes`. They double, up to the trial's last."""
    return sorted({trial >> halvings for halvings in range(trial.bit_length())})


def forget_extremes(state: Learners, first_slot: np.ndarray) -> None:
    """Remember disasters, but neither windfalls nor the variance that either caused."""
    for first, last, variances in zip(first_slot, first_slot[1:], state.variances, strict=False):
        if last - first > 1:
            ranked = np.sort(state.q_last[first:last], axis=0)
            contender = ranked[-1 - max(1, int(CONTENDERS * len(ranked)))]
            own = slice(first, last)
            _forget(
                state.q_last[own],
                state.q_average[own],
                state.policy[own],
                state.marginals[own],
                variances,
                ranked[-1],
                contender,
            )


@kernel_noalloc
def _forget(
    latest: np.ndarray,
    average: np.ndarray,
    policy: np.ndarray,
    marginals: np.ndarray,
    variances: np.ndarray,
    best: np.ndarray,
    contender: np.ndarray,
) -> None:
    """For one player. The first four arrays are (actions, n), and the rest (n,)."""
    for s in range(len(best)):
        remote = REMOTE * (best[s] - contender[s])
        is_inflated = variances[s] > remote**2
        total = 0.0
        for a in range(len(policy)):
            # A windfall came from another player's penalty, which that player now avoids.
            if average[a, s] > best[s] + remote:
                average[a, s] = latest[a, s]
            if policy[a, s] < ABANDONED:
                policy[a, s] = 0.0
            total += policy[a, s]
        for a in range(len(policy)):
            policy[a, s] /= total
            if is_inflated:
                marginals[a, s] = policy[a, s]
        if is_inflated:
            variances[s] = 0.0


def clear_output(state: Learners) -> None:
    for average in (state.marginals, state.values, state.joint):
        average[:] = 0
