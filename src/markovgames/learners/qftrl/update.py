"""The update of weighted FTRL with entropy, over many learners at once (the last axis)."""

import numpy as np

from markovgames._numba import inline, kernel_fastmath

LOG2_OF_E = 1.4426950408889634
LOG_OF_2 = 0.6931471805599453


@inline
def learning_rate(round_: int, recency: float) -> float:
    """alpha_k of (22), the weight of round k in a running average. It is 1 in round 1.

    `recency` is the paper's c_alpha log K. The larger it is, the more the latest rounds count.
    """
    return recency / (round_ - 1 + recency)


@inline
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0, to about 12 digits, in a form that LLVM vectorises."""
    x = max(x, -700.0)  # Not far below this, the power of two would leave a float's range.
    # Write x = power log 2 + r. Then exp(r) is a short Taylor series, and 2**power an exponent.
    power = np.floor(x * LOG2_OF_E + 0.5)
    r = x - power * LOG_OF_2
    high = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r / 3628800)))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * high)))))
    return series * np.int64((np.int64(power) + 1023) << 52).view(np.float64)


@kernel_fastmath
def blend(average: np.ndarray, latest: np.ndarray, alpha: float) -> None:
    """The running average of (17), on flat arrays."""
    for k in range(len(average)):
        average[k] += alpha * (latest[k] - average[k])


@kernel_fastmath
def moments(policy: np.ndarray, gains: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> None:
    """<pi, q> and the centred Var_pi(q), from (A, n) arrays."""
    actions, learners = policy.shape
    for k in range(learners):
        mean[k] = variance[k] = 0.0
    for a in range(actions):
        for k in range(learners):
            mean[k] += policy[a, k] * gains[a, k]
    for a in range(actions):
        for k in range(learners):
            variance[k] += policy[a, k] * (gains[a, k] - mean[k]) ** 2


@kernel_fastmath
def softmax(scores: np.ndarray, eta: np.ndarray, policy: np.ndarray, scratch: np.ndarray) -> None:
    """Exponential weights, (18) and (34), from (A, n) scores. `scratch` is (2, n)."""
    actions, learners = scores.shape
    top = scratch[0]
    total = scratch[1]
    for k in range(learners):
        top[k] = scores[0, k]
        total[k] = 0.0
    for a in range(1, actions):
        for k in range(learners):
            top[k] = max(top[k], scores[a, k])
    for a in range(actions):
        for k in range(learners):
            weight = exp_of_negative(eta[k] * (scores[a, k] - top[k]))
            policy[a, k] = weight
            total[k] += weight
    for k in range(learners):
        total[k] = 1 / total[k]
    for a in range(actions):
        for k in range(learners):
            policy[a, k] *= total[k]
