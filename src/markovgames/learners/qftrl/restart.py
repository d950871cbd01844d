"""Forget what a huge penalty did to the first rounds of `QFTRL()`.

Those rounds try every action. The weight of a round falls only as 1 / k², which never makes up for
a penalty of 1e12, so the first rounds are left out of the output, and out of the step size.
"""

import numpy as np

from markovgames.learners.qftrl.kernel import Learners

TRIAL_SHARE = 1 / 16
"""The share of the updates that is left out of the output. They carry 0.4% of the weight."""
TRIAL_UPDATES = 6
"""Enough for a sure penalty to bring its action's probability under 1e-20."""
CONTENDERS = 1 / 8
"""The spread of this share of the actions, from the best down, is what is at stake."""
REMOTE = 100.0
"""A payoff that is this many times further away is not."""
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
    for player, variances in enumerate(state.variances):
        own = slice(first_slot[player], first_slot[player + 1])
        latest, average, policy = state.q_last[own], state.q_average[own], state.policy[own]
        if len(latest) == 1:
            continue
        ranked = np.sort(latest, axis=0)[::-1]
        best = ranked[0]
        remote = REMOTE * (best - ranked[max(1, int(CONTENDERS * len(ranked)))])
        # A windfall came from another player's penalty, which that player now avoids.
        np.copyto(average, latest, where=average > best + remote)
        is_inflated = variances > remote**2
        variances[is_inflated] = 0
        policy[policy < ABANDONED] = 0
        policy /= policy.sum(axis=0)
        state.marginals[own][:, is_inflated] = policy[:, is_inflated]


def clear_output(state: Learners) -> None:
    for average in (state.marginals, state.values, state.joint):
        average[:] = 0
